"""Posts a class and their share: in all, by group, or by period."""

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.counts import Tallies, corrected, count
from rcrnn_jax.analyst.tagged import Tagged
from rcrnn_jax.evaluation.statistics import share_interval

FEWEST_SAMPLED = 30  # labels that a group needs before its estimate is its own


def post_counts(tagged: Tagged, by: str) -> pd.DataFrame:
    """By `all`, `period` or the report's column: raw and, with a sample, corrected. Shares are in percent."""
    posts = tagged.posts if by in ("all", "period") else tagged.mentions
    if by == "period":
        posts, every = posts[posts["time"].notna()], tagged.periods
        groups, names = every.get_indexer(posts["time"].dt.to_period(every.freq)), every.start_time.date
    else:
        groups, names = pd.factorize(np.full(len(posts), "all") if by == "all" else posts["group"], sort=True)
    shape = len(names), tagged.classes
    # A sample's labels go into the correction, and not into what it corrects.
    raw = posts["class"].mask(posts["sampled"], posts["tag"]) if tagged.is_corrected else posts["class"]
    figures = {"raw": count(groups, raw.to_numpy(), shape)}
    sizes = figures["raw"].sum(1, keepdims=True)
    if tagged.is_corrected:
        figures |= _corrected(posts, groups, shape)
        shares = [figures[name] / np.where(sizes, sizes, np.nan) for name in ("corrected", "low", "high")]
    else:
        shares = share_interval(figures["raw"], sizes)
    figures = {name: values.round(1) if values.dtype == float else values for name, values in figures.items()}
    figures |= {
        "posts": sizes,
        **dict(zip(("share", "share_low", "share_high"), np.round(100 * np.array(shares), 2), strict=True)),
    }
    index = pd.MultiIndex.from_product([names, tagged.shown], names=["group", "class"])
    columns = {
        name: np.broadcast_to(values, shape)[:, : len(tagged.shown)].ravel()
        for name, values in figures.items()
    }
    return pd.DataFrame(columns, index).reset_index()


def _corrected(posts: pd.DataFrame, groups: np.ndarray, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    """Posts with a label from outside the sample count by it. Those that it passed over form groups apart."""
    tags, labels, sampled = (posts[name].to_numpy() for name in ("tag", "label", "sampled"))
    known = (labels >= 0) & ~sampled
    apart = groups + shape[0] * posts["passed_over"].to_numpy()
    tallies = Tallies.of(apart[~known], tags[~known], labels[~known], (2 * shape[0], shape[1]))
    certain = count(groups[known], labels[known], shape)
    estimate, low, high = (certain + np.add(*np.split(each, 2)) for each in corrected(tallies))
    size, open_ = (np.bincount(groups[which], minlength=shape[0])[:, None] for which in (sampled, labels < 0))
    too_small = (size < FEWEST_SAMPLED) & (open_ > 0)
    return {"corrected": estimate, "low": low, "high": high, "sampled": size, "sample_too_small": too_small}
