"""The columns that our own commands add to a table of posts, and read back."""

from collections.abc import Sequence

import numpy as np

from rcrnn_jax.tables.table import Table

PRODUCT, MARKED = "product", "mentions_product"  # from `prepare`
LEARNED = "learned_label"  # in which `predict` shows a corpus's training posts
# The column that says which sheet a post was drawn for, and its values.
DRAWN_FOR, TRAINING, COUNTING, SUGGESTED = "drawn_for", "training", "counting", "training (suggested)"
REVIEW = "review"  # its labels overrule those of any other sheet


def drawn_for(table: Table, purpose: str) -> np.ndarray:
    if DRAWN_FOR not in table.frame:
        return np.zeros(len(table.frame), bool)
    return np.array([cell.strip().casefold() == purpose for cell in table.strings(DRAWN_FOR)], bool)


def unmarked(cells: Sequence[object]) -> list[bool]:
    return [str(cell).strip().casefold() in ("false", "0", "0.0", "no") for cell in cells]
