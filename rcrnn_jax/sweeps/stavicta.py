"""The systems of the STAVICTA paper (Rahimi et al. 2014), as cells for grids."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.config import from_settings
from rcrnn_jax.presets import PRESETS
from rcrnn_jax.sweeps.grids import Table, grid, variants

FOLDS: dict[str, Any] = {"data.folds": 10}
BIGRAMS = PRESETS["replab_run1"]
_CLASSIFIERS = {
    "RidgeClassifier": "ridge",
    "LinearSVC": "svm",
    "PassiveAggressive": "passive_aggressive",
    "MultinomialNB": "naive_bayes",
}


def bag_of_words(ngram: str, classifier: str) -> dict[str, dict[str, Any]]:
    size = 1 + ("unigram", "bigram", "trigram", "4gram").index(ngram)
    settings = {"linear.ngrams": size, "linear.classifier": _CLASSIFIERS[classifier]}
    return {f"BoW-{ngram}-{classifier}": BIGRAMS | FOLDS | settings}


def study(title: str, cells: Mapping[str, Mapping[str, Any]], reference: str, option: str = "") -> ConfigDict:
    """With the option `no_entities`, the cells that need spaCy are left out."""
    if option not in ("", "no_entities"):
        raise ValueError(f"the only option is no_entities, not '{option}'")
    kept = {name: cell for name, cell in cells.items() if not (option and "linear.entities" in cell)}
    return grid(from_settings({}), variants(kept), tables=[Table(title, list(kept), reference)], seeds=3)
