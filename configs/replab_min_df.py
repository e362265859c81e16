"""The minimum document frequency, for each length of n-gram under the SVM.

    rcrnn sweep --config replab_min_df --data replab.csv --workdir runs/replab

The STAVICTA paper gives no figures, and says that dropping the n-grams of one tweet alone is best.
"""

from ml_collections import ConfigDict

from rcrnn_jax.sweeps.stavicta import BIGRAMS, FOLDS, study


def get_config() -> ConfigDict:
    cells = {
        f"{size}-grams, min_df {least}": BIGRAMS | FOLDS | {"linear.ngrams": size, "linear.min_df": least}
        for size in (1, 2, 3, 4)
        for least in (1, 2, 3, 5)
    }
    return study("Minimum document frequency", cells, "2-grams, min_df 2")
