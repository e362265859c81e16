"""The CNN with the ranking loss on that loss's own benchmark, SemEval-2010 Task 8.

    rcrnn sweep --config semeval --data tfds:semeval2010 --config.vectors.source=spacy.txt --workdir runs/se

It reads the span between the two nominals. dos Santos et al. 2015 published 84.1 by the official measure,
with whole sentences and position embeddings. docs/results.md has this grid's score.
"""

from ml_collections import ConfigDict

from rcrnn_jax.config import from_settings
from rcrnn_jax.sweeps.grids import grid

SETTINGS = {
    "encoder.filters": 500,
    "encoder.pool": 1,
    "sequence.name": "linear",
    "train.epochs": 20,
    "train.patience": 0,
    "train.batch_posts": 48,
    "train.optimizer": "adam",
    "train.learning_rate": 1e-3,
    "train.schedule": "linear",
    "train.dropout": 0.5,
    "train.word_dropout": 0.1,
}


def get_config() -> ConfigDict:
    return grid(from_settings(SETTINGS), seeds=3)
