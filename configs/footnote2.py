"""Footnote 2: a bidirectional GRU over the timeline.

    rcrnn sweep --config footnote2 --data posts.csv --workdir runs/paper

The paper found it worse than the one-way GRU, and gives no figure.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.FOOTNOTE_2)
