"""Footnote 1: the source of the word vectors. Further sources may follow a colon.

    rcrnn sweep --config footnote1:twitter.bin,news.bin --data posts.csv --workdir runs/vectors

The paper found vectors from news consistently worse than vectors from tweets, and gives no figure.
"""

from pathlib import Path

from ml_collections import ConfigDict

from rcrnn_jax.config_keys import DEFAULTS
from rcrnn_jax.sweeps import paper
from rcrnn_jax.sweeps.grids import Point, grid


def get_config(more: str = "") -> ConfigDict:
    sources = [DEFAULTS["vectors.source"], "word2vec", "random", *filter(None, more.split(","))]
    cells = tuple(Point(Path(source).name, {"vectors.source": source}) for source in sources)
    return grid("paper", cells, paper.TUNING)
