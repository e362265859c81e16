"""The classes' shares that a model expects, and a model that is fitted to those of other posts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.config import get_config
from rcrnn_jax.console import aligned, log
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.marks import COUNTING, MARKED, REVIEW, SUGGESTED, drawn_for, unmarked
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.sheets import Sheet, match, read_sheet, refuse_blank_class
from rcrnn_jax.errors import UserError
from rcrnn_jax.methods import shift
from rcrnn_jax.methods.ensemble import Ensemble, Member
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tagging.rows import score_some

if TYPE_CHECKING:
    from rcrnn_jax.tagging.tagger import Tagger

FEWEST_POSTS = 200
_MOST_POSTS, _MOST_FOR_TRANSFORMER = 50_000, 3000
_FIRST_LOOK = 400  # posts that a transformer reads before it is clear that the shares differ


class TooFewPosts(UserError):
    """To tell their classes' shares."""


def expected_shares(metrics: Mapping[str, Any], classes: Classes) -> tuple[np.ndarray, int] | None:
    """With the number of labels behind the calibration. None for a model that had no held-out labels."""
    if "dev" not in metrics:
        return None
    support = np.array(
        [metrics["dev"]["per_class"].get(name, {}).get("support", 0) for name in classes.names]
    )
    fitted = metrics.get("shares", {}).get("expected")
    shares = np.array(fitted) if fitted else (support + 0.5) / (support + 0.5).sum()
    return shares, max(int(support.sum()), 1)


def tell_if_far(calibrated: np.ndarray, expected: tuple[np.ndarray, int], classes: Classes) -> None:
    """`calibrated` are the probabilities of a file's posts, or of a sample of them."""
    if len(calibrated) < FEWEST_POSTS or not shift.seems_shifted(calibrated, *expected):
        return
    shares = shift.estimate_shares(calibrated, *expected, classes.has_none)
    if shift.are_far(shares, expected[0]):
        index = abs(shares - expected[0]).argmax()
        log.info(
            f"About {shares[index]:.1%} of these posts seem to be '{classes.names[index]}', where the model "
            f"expects {expected[0][index]:.1%}. Its thresholds and confidence are then off; `rcrnn calibrate "
            "--model MODEL --data POSTS --output NEW_MODEL` fits them."
        )


def fitted_to_table(
    tagger: "Tagger", table: Table, posts: Posts, sheet: Source | None, settings: ConfigDict
) -> "Tagger":
    """Posts that the model has learned, blank ones, and those that are only context have no say."""
    wanted = np.array([bool(text.strip()) for text in posts.text], bool)
    if MARKED in table.frame:
        wanted &= ~np.array(unmarked(table.frame[MARKED].tolist()), bool)[posts.row]
    index = np.random.default_rng(0).permutation(np.flatnonzero(wanted))[:_MOST_POSTS]
    index = index[~tagger.seen.find(posts[index]).learned]
    if len(index) < FEWEST_POSTS:
        raise TooFewPosts(
            f"{table.name} has {len(index):,} posts that the model has not learned, and their shares need "
            f"{FEWEST_POSTS}. Give more of the posts that it will tag."
        )
    sample = np.zeros(0, int) if sheet is None else _sample(tagger, table, posts[wanted], sheet, settings)
    if not len(sample) and "dev" not in tagger.metrics:
        raise UserError(
            "The model had no held-out labels, so it cannot estimate shares. Give a random labelled sample "
            "with --labels."
        )
    return _fitted_to(tagger, posts, index, sample)


def _sample(tagger: "Tagger", table: Table, posts: Posts, source: Source, settings: ConfigDict) -> np.ndarray:
    """The class indexes of the sheet's random labels for these posts. A counting sheet's come alone."""
    sheet, classes = read_sheet(source, settings), tagger.classes
    fair = ~(drawn_for(sheet.table, SUGGESTED) | drawn_for(sheet.table, REVIEW))
    if (counting := drawn_for(sheet.table, COUNTING)).any():
        fair = counting
    labels = np.where(fair, np.array(sheet.cells("label"), object), "")
    refuse_blank_class(labels[fair], classes.none, sheet.table.name)
    found = np.array(match(Sheet.of(table, settings), sheet).take(labels.tolist()), object)[posts.row]
    gold, names = classes.number(found[found != ""])
    if (learned := tagger.seen.find(posts[found != ""]).learned).sum() > len(gold) / 4:
        gold = gold[:0]  # the rest of a training sheet is no sample either
    else:
        gold = gold[~learned]
    if unknown := names[len(classes.names) :]:
        raise UserError(
            f"The model has no class {', '.join(unknown)}, as in {sheet.table.name}. Rename or blank those "
            "labels."
        )
    if (gold == UNLABELLED).all():
        raise UserError(
            f"{sheet.table.name} is no random sample that is new to the model. Label the "
            "sheet from `rcrnn prepare --counting_sheet`, or leave out --labels."
        )
    return gold[gold != UNLABELLED]


def _fitted_to(tagger: "Tagger", posts: Posts, index: np.ndarray, sample: np.ndarray) -> "Tagger":
    """`sample` are the class indexes of random posts, and `index` names others in a random order.

    Where no shift shows, the same tagger.
    """
    known, classes, model = expected_shares(tagger.metrics, tagger.classes), tagger.classes, tagger.model
    expected, labels = known or (np.full(len(classes.names), 1 / len(classes.names)), 1)

    def logits_of(chosen: np.ndarray) -> np.ndarray:
        return model.logits(score_some(model, posts, chosen)).astype(float)

    first, most = (
        (_FIRST_LOOK, _MOST_FOR_TRANSFORMER) if model.has_transformer else (_MOST_POSTS, _MOST_POSTS)
    )
    logits = logits_of(index[:first])
    shifted = len(sample) > 0 or shift.seems_shifted(
        tagger.calibration.probabilities(logits), expected, labels
    )
    if shifted and len(index[first:most]):
        logits = np.vstack([logits, logits_of(index[first:most])])
    calibrated = tagger.calibration.probabilities(logits)
    shares = (
        shift.estimate_shares(calibrated, expected, labels, classes.has_none) if known else calibrated.mean(0)
    )
    if len(sample):
        shares = shift.with_sample(shares, sample)
        shifted = not known or shift.seems_shifted(np.eye(len(shares))[sample], expected, labels)
        shifted |= shift.seems_shifted(calibrated, expected, labels)
    if not (shifted and (not known or shift.are_far(shares, expected))):
        log.info("The posts' classes have about the shares that the model expects, so its thresholds stay.")
        return tagger

    rows = (
        [name, f"{old:.1%}" if known else "-", f"{new:.1%}"]
        for name, old, new in zip(classes.names, expected, shares, strict=True)
    )
    log.info("\n" + aligned([["", "expected", "in these posts"], *rows]) + "\n")
    log.info(
        "The thresholds and the confidence are fitted to these posts. Scores from training are for the old "
        "shares."
    )
    offsets, calibration = shift.refit(logits, tagger.calibration, shares, classes, tagger.config.measure)
    ensemble = (
        model
        if isinstance(model, Ensemble)
        else Ensemble([Member("member-1", 1, tagger.config, model)], 0 * offsets)
    )
    return replace(
        tagger,
        config=get_config(tagger.config, {"ensemble.thresholds": True}),
        model=replace(ensemble, offsets=ensemble.offsets + offsets),
        calibration=calibration,
        metrics=tagger.metrics
        | {"shares": {"expected": shares.tolist(), "posts": len(logits), "labels": len(sample)}},
        _saved_fingerprint="",
    )
