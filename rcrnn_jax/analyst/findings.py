"""What a report finds, in a few sentences."""

import pandas as pd

from rcrnn_jax.analyst.dates import PERIODS
from rcrnn_jax.analyst.tagged import PURCHASE_STAGES, Tagged

_MEANINGS = PURCHASE_STAGES | {"U": "Unhappiness"}
_NAMED_RISES = 3


def named(tagged: Tagged, label: str) -> str:
    return f"{_MEANINGS[label]} ({label})" if tagged.stages and label in _MEANINGS else label


def period_name(tagged: Tagged) -> str:
    return next(name for name, code in PERIODS.items() if tagged.periods.freqstr.startswith(code))


def findings(
    tagged: Tagged, counts: dict[str, pd.DataFrame], rises: pd.DataFrame, conversions: pd.DataFrame
) -> list[str]:
    kind = "corrected" if tagged.is_corrected else "raw"
    top = counts["all"].loc[counts["all"]["share"].idxmax()]
    if not top[kind]:
        return ["No post is of a class of interest."]
    found = [
        f"The commonest class of interest is {named(tagged, top['class'])}: {'about ' * tagged.is_corrected}"
        f"{top[kind]:,.0f} posts, or {top['share']:.1f}% of all."
    ]
    groups = counts[tagged.by]
    groups = groups[groups["class"] == top["class"]]
    if (
        len(groups) > 1
        and (high := groups.loc[groups["share_low"].idxmax()])["share_low"] > top["share_high"]
    ):
        found.append(f"It stands out most for {high['group']}, at {high['share']:.1f}% of the posts.")
    for rise in rises.head(_NAMED_RISES).to_dict("records"):
        found.append(
            f"{named(tagged, rise['class'])} is rising "
            f"{'for ' + rise['group'] if rise['group'] else 'overall'}: {rise['share']:.1f}% of the posts "
            f"since {rise['since']}, against {rise['share_before']:.1f}% before."
        )
    if len(rises) > _NAMED_RISES:
        found.append(f"The table below has all {len(rises):,} rises.")
    if rises.empty and len(tagged.periods) > 1:
        found.append("No class is rising by more than chance would explain.")
    if len(conversions) and (step := conversions.iloc[-1])["users"]:
        found.append(
            f"Of {step['users']:,} users at {named(tagged, step['from'])}, {step['rate']:.1f}% later reached "
            f"{named(tagged, step['to'])}."
        )
    return found
