"""Table 4: the tweet encoders.

    rcrnn sweep --config table4 --data posts.csv --workdir runs/paper

The paper's test scores: average 45.21, GRU with attention 50.75, CNN 51.39.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.TABLE_4)
