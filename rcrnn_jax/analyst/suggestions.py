"""The unlabelled posts that are most worth labelling next."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.data.hashing import hashes, lottery
from rcrnn_jax.data.marks import COUNTING, MARKED, SUGGESTED, drawn_for, unmarked
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.seen import text_hashes
from rcrnn_jax.data.sheets import sheet_of
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagging.pace import tell_duration
from rcrnn_jax.tagging.rows import score_some
from rcrnn_jax.tagging.tagger import Tagger, load

_MOST_FOR_TRANSFORMER = 10_000  # posts to choose among


def suggest(
    model: Tagger | str | os.PathLike[str],
    data: Source,
    size: int = 500,
    overrides: Mapping[str, Any] | None = None,
    *,
    labels: Source | None = None,
) -> pd.DataFrame:
    """A sheet to label, best first. It has no post of dev, test or a counting sheet, and no labelled one."""
    tagger = model if isinstance(model, Tagger) else load(model)
    table, cells, settings = tagger.read(data, labels, overrides, ("text",))
    if not len(cells):
        raise UserError(f"{table.name} has no rows. Give the posts to choose from.")
    posts = arrange(cells, settings.gap_days).posts
    seen, texts = tagger.seen.find(posts), text_hashes(posts.text)
    held_out = seen.withheld | np.isin(posts.split, ("dev", "test"))
    on_a_sheet = (posts.label != "") | drawn_for(table, COUNTING)[posts.row]
    open_ = ~(seen.learned | held_out | np.isin(texts, texts[on_a_sheet]))
    open_ &= np.array([bool(text.strip()) for text in posts.text])
    if MARKED in table.frame:
        open_ &= ~np.array(unmarked(table.frame[MARKED].tolist()))[posts.row]
    if not any(cells.id):  # a label will find its post by user and text, so no other may share both
        names = hashes(
            f"{user} {' '.join(text.split())}" for user, text in zip(posts.user, posts.text, strict=True)
        )
        open_ &= ~pd.Series(names).duplicated(keep=False).to_numpy()
    found = np.flatnonzero(open_)[np.sort(np.unique(texts[open_], return_index=True)[1])]
    if tagger.model.has_transformer and len(found) > (most := max(_MOST_FOR_TRANSFORMER, 10 * size)):
        log.info(
            f"This model is slow, so it chooses among {most:,} of the {len(found):,} posts, drawn at random."
        )
        found = np.sort(found[lottery(posts.text[found], len(tagger.seen.learned))[:most]])
    if not len(found):
        return sheet_of(cells, found, size, SUGGESTED)  # which says that none is left
    tell_duration(tagger.model, cells, len(found))
    scores = score_some(tagger.model, posts, found)
    probabilities = tagger.calibration.probabilities(tagger.model.logits(scores))
    # Without held-out labels a model cannot know its doubts, so the likeliest members come first.
    interest = probabilities * (1 - probabilities) if "dev" in tagger.metrics else probabilities
    best = in_turn(interest[:, : len(tagger.classes.of_interest)])
    return sheet_of(cells, posts.row[found[best]], size, SUGGESTED)


def in_turn(interest: np.ndarray) -> np.ndarray:
    """An order of the posts: the classes take turns, and each takes the post of most interest to it.

    A rare class gets as many turns as a common one.
    """
    ranks = np.argsort(-interest, 0, kind="stable").argsort(0)
    return np.argsort(ranks.min(1), kind="stable")
