"""Folds by user, for cross-validation."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.splits import groups, without_copies
from rcrnn_jax.errors import UserError

FEW_LABELS_FOLDS = 5
_FEW_LABELS = 1500  # of all the classes of interest
_FEW_OF_A_CLASS = 200


@dataclass(frozen=True, eq=False)
class Folds:
    """Users are dealt into twice as many parts as there are folds, so that half a fold can serve as dev."""

    count: int
    part_of_row: np.ndarray  # -1 for a user without a label, who is in every training set

    def of(self, posts: Posts) -> np.ndarray:
        parts = self.part_of_row[posts.row]
        return np.where(parts < 0, -1, parts % self.count)

    def in_dev(self, posts: Posts, fold: int) -> np.ndarray:
        return self.part_of_row[posts.row] == (fold + 1) % self.count


def too_few_to_split(posts: Posts, none: str | None) -> bool:
    """Whether a tenth of the labels would measure nothing, while there are users enough for folds."""
    counts = pd.Series(posts.label).value_counts().drop(["", none], errors="ignore")
    if posts.split.any() or counts.sum() > _FEW_LABELS or counts.min() >= _FEW_OF_A_CLASS:
        return False
    return len(set(groups(posts, copy_keys(posts.text))[posts.label != ""])) >= 2 * FEW_LABELS_FOLDS


def can_fold(posts: Posts) -> bool:
    """Whether folds would have users enough, and two classes."""
    posts, classes = posts[posts.label != ""], set(posts.label) - {""}
    return len(classes) > 1 and len(set(groups(posts, copy_keys(posts.text)))) >= 2 * FEW_LABELS_FOLDS


def draw_folds(posts: Posts, count: int, seed: int, none: str | None) -> tuple[Folds, Posts]:
    """The folds, and the posts that they score. Users are dealt in turn, by their rarest class."""
    wording, labelled = copy_keys(posts.text), posts.label != ""
    group, names = pd.factorize(groups(posts, wording), sort=True)
    label, _ = pd.factorize(posts.label[labelled], sort=True)
    rank = np.bincount(label).argsort(kind="stable").argsort()
    rarest, sizes = np.full(len(names), len(rank)), np.bincount(group[labelled], minlength=len(names))
    np.minimum.at(rarest, group[labelled], rank[label])
    order = np.lexsort((lottery(names, seed).argsort(), -sizes, rarest))[: np.count_nonzero(sizes)]
    if len(order) < 2 * count:
        raise UserError(
            f"{count} folds need {2 * count} users with labels, and there are {len(order)}. "
            "Lower data.folds, or let each post stand alone with --config.data.columns.user=''."
        )
    part, part_of_row = np.full(len(names), -1), np.full(posts.row.max() + 1, -1)
    part[order] = np.arange(len(order)) % (2 * count)
    part_of_row[posts.row] = part[group]
    folds = Folds(count, part_of_row)
    fold = folds.of(posts)
    log.info(f"Split: {count}-fold cross-validation by user. Dev holds every fold's held-out posts.")
    spans = pd.Series(fold[labelled]).groupby(wording[labelled]).nunique()
    copied = labelled & pd.Series(wording).isin(set(spans.index[spans > 1]) - {""}).to_numpy()
    return folds, replace(posts, label=without_copies(posts.label, copied, none, "dev"))[fold >= 0]
