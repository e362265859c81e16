"""The unlabelled posts that are most worth labelling next."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.config import reading_settings
from rcrnn_jax.curation.labels import sheet_of, with_labels
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.data.hashing import hashes
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.seen import text_hashes
from rcrnn_jax.tables.columns import MARKED, SUGGESTED, unmarked
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagger import Tagger, load
from rcrnn_jax.tagging.rows import score_posts


def suggest(
    model: Tagger | str | os.PathLike[str],
    data: Source,
    size: int = 500,
    overrides: Mapping[str, Any] | None = None,
    *,
    labels: Source | None = None,
) -> pd.DataFrame:
    """A sheet to label, best first. It holds no post of dev or test, and no copy of one that has a label."""
    tagger = model if isinstance(model, Tagger) else load(model)
    table = with_labels(data, labels, reading_settings(overrides, tagger.config))
    settings = tagger.settings_for(list(table.frame), overrides)
    cells = read_cells(table, settings, ("text",))
    posts = arrange(cells, settings.gap_days).posts
    learned, withheld = tagger.seen.sort(posts, texts := text_hashes(posts.text))
    held_out = withheld | np.isin(posts.split, ("dev", "test"))
    open_ = ~(learned | held_out | np.isin(texts, texts[posts.label != ""]))
    open_ &= np.array([bool(text.strip()) for text in posts.text])
    if MARKED in table.frame:
        open_ &= ~np.array(unmarked(table.frame[MARKED].tolist()))[posts.row]
    if not any(cells.id):  # a label will find its post by user and text, so no other may share both
        names = hashes(
            f"{user} {' '.join(text.split())}" for user, text in zip(posts.user, posts.text, strict=True)
        )
        open_ &= ~pd.Series(names).duplicated(keep=False).to_numpy()
    found = np.flatnonzero(open_)[np.sort(np.unique(texts[open_], return_index=True)[1])]
    chances = tagger.calibration.chances(tagger.model.logits(score_posts(tagger.model, posts)[found]))
    best = in_turn(chances[:, : len(tagger.classes.of_interest)])
    return sheet_of(cells, posts.row[found[best]], size, SUGGESTED)


def in_turn(chances: np.ndarray) -> np.ndarray:
    """An order of the posts: the classes take turns, and each takes the post that it is most in doubt of.

    For a rare class those are its likeliest members, and it gets as many turns as a common one.
    """
    ranks = np.argsort(-chances * (1 - chances), 0, kind="stable").argsort(0)
    return np.argsort(ranks.min(1), kind="stable")
