"""Dividing posts into train, dev and test without letting one leak into another."""

from collections import Counter
from dataclasses import replace

import numpy as np

from rcrnn_jax.console import log
from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.table import Table

SPLITS = ("train", "dev", "test")
_HELD_OUT_SHARE = 0.1


def assign_splits(posts: Posts, table: Table, seed: int, none: str | None, folded: bool) -> Posts:
    """Keeps the table's splits, and draws by user those that training needs and the table lacks.

    If there will be folds, they take the place of dev, and nothing is drawn.
    """
    labelled, split = posts.label != "", posts.split.copy()
    if given := (split != "").any():
        for post in np.flatnonzero(~np.isin(split, SPLITS) & (labelled | (split != ""))):
            raise UserError(
                f"{table.where(posts.row[post])}: the split is '{split[post]}', not train, dev or test. "
                "Mend it, give the held-out files with --dev and --test, or let the splits be drawn with "
                "--config.data.columns.split=''."
            )
    split[(split == "") | (folded & (split == "dev"))] = "train"
    worded = copy_keys(posts.text)
    drawn = [] if folded or (labelled & (split == "dev")).any() else ["dev"] if given else ["test", "dev"]
    if drawn:
        pool = np.flatnonzero(split == "train")
        group = groups(posts, worded)
        split[pool] = _draw(group[pool], labelled[pool], drawn, seed)
        log.info(f"Split: a tenth each for {' and '.join(drawn)}, drawn by user.")

    trained = set(worded[labelled & (split == "train")]) - {""}
    copied = labelled & np.array([text in trained for text in worded])
    label = posts.label.copy()
    for name in ("dev", "test"):
        here = split == name
        if name in drawn:
            label[here] = without_copies(label[here], copied[here], none, name)
        elif count := copied[here].sum():
            fate = "the given split stands, so they are scored"
            log.info(f"{count:,} {name} posts are copies of training posts; {fate}.")
    if shared := len(set(posts.user[split == "train"]) & set(posts.user[split != "train"]) - {""}):
        log.info(f"{shared:,} users' names occur both in train and in dev or test. No timeline joins them.")
    return replace(posts, split=split, label=label)


def without_copies(labels: np.ndarray, copied: np.ndarray, none: str | None, split: str) -> np.ndarray:
    """Blanks the labels of held-out posts that training has seen, unless nothing would be left to score."""
    left = np.where(copied, "", labels)
    hopeless = not set(left) - {"", none}
    if count := copied.sum():
        fate = (
            "no others are left, so the score is for new users and not for new texts"
            if hopeless
            else "they are not scored"
        )
        log.info(f"{count:,} {split} posts are copies of training posts; {fate}.")
    return labels if hopeless else left


def groups(posts: Posts, worded: np.ndarray) -> np.ndarray:
    """What a drawn split keeps together: a user's posts or, without a user, a text's copies."""
    seen: Counter[str] = Counter()

    def alone(text: str) -> str:
        seen[text] += 1
        return f"{text} {seen[text]}"

    names = [
        user or words or alone(text) for user, words, text in zip(posts.user, worded, posts.text, strict=True)
    ]
    return np.array(names, dtype=object)


def _draw(group: np.ndarray, labelled: np.ndarray, names: list[str], seed: int) -> list[str]:
    """Gives each split in `names` whole groups, until it holds its share of the labelled posts."""
    keys, sizes = np.unique(group[labelled], return_counts=True)
    if len(keys) <= len(names):
        raise UserError(
            f"Too few users to split: {len(keys)} have labels, and {len(names) + 1} are needed. "
            "Add a split column, or let each post stand alone with --config.data.columns.user=''."
        )
    share = _HELD_OUT_SHARE * sizes.sum()
    order = lottery(keys, seed)
    order = order[np.argsort(np.maximum(sizes[order], 1.5 * share), kind="stable")]  # outsize groups go last
    split_of: dict[str, str] = {}
    for index, name in enumerate(names):
        enough = np.searchsorted(sizes[order].cumsum() - sizes[order] / 2, share)
        count = np.clip(enough, 1, len(order) - len(names) + index)
        split_of |= dict.fromkeys(keys[order[:count]], name)
        order = order[count:]
    return [split_of.get(key, "train") for key in group]
