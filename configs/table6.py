"""Table 6: the losses.

    rcrnn sweep --config table6 --data posts.csv --workdir runs/paper

The paper's test scores: cross-entropy 48.43, with class weights 49.01, ranking 51.39.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.TABLE_6)
