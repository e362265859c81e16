"""Footnote 5: the losses under the other two encoders.

    rcrnn sweep --config footnote5 --data posts.csv --workdir runs/paper

The paper found ranking best under both, and gives no figure.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(*paper.FOOTNOTE_5)
