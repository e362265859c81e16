"""Table 3: RCRNN against guessing and bag-of-words models, with and without class weights.

    rcrnn sweep --config table3 --data posts.csv --workdir runs/paper

The paper's test scores: guessing 4.02, SVM 43.97, LR 42.32, weighted SVM 50.89, RCRNN 51.39.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps import paper


def get_config() -> ConfigDict:
    return paper.study(paper.TABLE_3)
