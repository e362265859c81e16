"""The labels that correct the counts: a random sample, and those that are simply known."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.labels import label_key
from rcrnn_jax.data.marks import COUNTING, LEARNED, REVIEW, SUGGESTED, TRAINING, drawn_for
from rcrnn_jax.data.sheets import Sheet, match, read_sheet, refuse_blank_class
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table

_MISSED_LABELS = 10  # a random sample passes over posts that should have had this many once in 20,000 draws


def read_labels(
    table: Table, source: Source | None, settings: ConfigDict, classes: Collection[str], commonest: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, or '', and whether it is from the random sample. `classes` are the model's keys.

    A model errs seldom on what it has learned, so such posts count by their labels and stand for no others.
    """
    posts = Sheet.of(table, settings)
    given, sampled = np.full(len(table.frame), "", object), np.zeros(len(table.frame), bool)
    if source is not None:
        given, sampled = _from_sheet(posts, read_sheet(source, settings), settings, classes, commonest)
    own = _without(posts.cells("label"), settings.leave_out)
    if (own != "")[~sampled].any() and _are_classes(own, classes, table.name):
        sampled &= (own == "") | drawn_for(table, COUNTING)
        sampled |= (own != "") & drawn_for(table, COUNTING)
        given = np.where(given == "", own, given)
    if LEARNED in table.frame:
        learned = np.array(table.strings(LEARNED), object)
        sampled &= learned == ""
        given = np.where(given == "", learned, given)
    return given, sampled


def _from_sheet(
    posts: Sheet, sheet: Sheet, settings: ConfigDict, classes: Collection[str], commonest: str | None
) -> tuple[np.ndarray, np.ndarray]:
    training = np.any([drawn_for(sheet.table, each) for each in (TRAINING, SUGGESTED, REVIEW)], 0)
    if training.all():
        raise UserError(
            f"{sheet.table.name} was drawn for training, and a model errs too seldom on posts that it has "
            "learned. Label the sheet from `rcrnn prepare --counting_sheet` instead."
        )
    refuse_blank_class(np.array(sheet.cells("label"), object)[~training], commonest, sheet.table.name)
    found = match(posts, sheet)
    given = _without(found.take(sheet.cells("label")), settings.leave_out)
    if not _are_classes(given, classes, sheet.table.name):
        raise UserError(f"Most labels in {sheet.table.name} are no class of the model. Rename them.")
    return given, (given != "") & ~training[found.row]


def _without(labels: list[str], left_out: Collection[str]) -> np.ndarray:
    keys = set(map(label_key, left_out))
    blank = {label for label in set(labels) if label_key(label) in keys}
    return np.array(["" if label in blank else label for label in labels], object)


def _are_classes(labels: np.ndarray, classes: Collection[str], name: str) -> bool:
    """Whether most are; a column of another task's labels must not correct anything."""
    counts = pd.Series(labels[labels != ""], dtype=object).value_counts()
    others = counts[[label_key(label) not in classes for label in counts.index]]
    mostly = 2 * others.sum() <= counts.sum()
    if len(others):
        fate = "count as none of them" if mostly else "are not used"
        log.info(
            f"{others.sum():,} labels in {name} are no class of the model ({', '.join(others.index[:5])}), "
            f"and {fate}."
        )
    return mostly


def passed_over(sampled: np.ndarray, times: pd.Series, *parts: np.ndarray) -> np.ndarray:
    """The posts that the sample was plainly not drawn from, such as those of a later day or another file.

    Each of `parts` divides the posts in some way.
    """
    first, last = times[sampled].min(), times[sampled].max()
    outside = np.zeros(len(sampled), bool)
    for part in ((times > last).to_numpy(int) - (times < first).to_numpy(int), *parts):
        groups = pd.Series(sampled).groupby(part)
        expected = groups.transform("size") * sampled.mean()
        outside |= ((groups.transform("sum") == 0) & (expected >= _MISSED_LABELS)).to_numpy()
    return outside
