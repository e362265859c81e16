"""Saying how long a slow model will take."""

import time

import numpy as np

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.methods.base import Model

_TIMED_POSTS, _MANY_POSTS = 200, 3000
_LONG_SECONDS = 60


def tell_duration(model: Model, sample: Cells, count: int) -> None:
    """For `count` posts like those of the `sample`."""
    if not model.has_transformer or count < _MANY_POSTS or not len(sample):
        return
    rows = np.unique(np.linspace(0, len(sample) - 1, _TIMED_POSTS).astype(int))
    blanks, features = [""] * len(rows), [[column[row] for row in rows] for column in sample.features]
    texts = [sample.text[row] for row in rows]
    posts = arrange(
        Cells(texts, blanks, blanks, blanks, blanks, sample.time[rows], False, None, features), 0
    ).posts
    model.scores(posts)  # compiles
    began = time.perf_counter()
    model.scores(posts)
    seconds = (time.perf_counter() - began) * count / len(posts)
    if seconds > _LONG_SECONDS:
        duration = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} min"
        log.info(
            f"This model will take about {duration} for {count:,} posts. `rcrnn distill --model MODEL --data "
            "POSTS --workdir DIR` teaches one that tags hundreds of times as fast."
        )
