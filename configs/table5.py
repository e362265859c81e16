"""Table 5: the sequence models.

    rcrnn sweep --config table5 --data posts.csv --workdir runs/paper

The paper's test scores: no hidden layer 45.15, one hidden layer 48.73, GRU 51.39.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.TABLE_5)
