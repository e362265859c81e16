"""The feature sets that the STAVICTA paper tried and left out of its table, under the SVM.

    rcrnn sweep --config replab_features --data replab.csv --workdir runs/replab

The paper says that none beats bigrams. All get one split, since concatenated vectors are slow to fit.
`replab_features:no_entities` needs no spaCy.
"""

from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.sweeps.stavicta import BIGRAMS, study

CHANGES: dict[str, dict[str, Any]] = {
    "bigrams": {},
    "4-grams": {"linear.ngrams": 4},
    "entities added": {"linear.entities": "add"},
    "entities replacing names": {"linear.entities": "replace"},
    "vectors summed": {"linear.ngrams": 0, "indexing.compose": "sum"},
    "vectors concatenated": {"linear.ngrams": 0, "indexing.compose": "concatenate"},
    "bigrams and summed vectors": {"indexing.compose": "sum"},
}


def get_config(option: str = "") -> ConfigDict:
    return study(
        "Feature sets", {name: BIGRAMS | change for name, change in CHANGES.items()}, "bigrams", option
    )
