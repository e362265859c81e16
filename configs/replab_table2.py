"""Table 2 of the STAVICTA paper, with `fast` beside it. `replab_table2:no_entities` needs no spaCy.

    rcrnn sweep --config replab_table2 --data replab.csv --workdir runs/replab

As in the paper, the two deep models get one split and the others ten folds. The paper's accuracies: 77.0 for
the bigram SVM, 83 for the autoencoder, 49 for the belief network and 67.5 for summed word vectors.
"""

from ml_collections import ConfigDict

from rcrnn_jax.presets import PRESETS
from rcrnn_jax.sweeps.stavicta import FOLDS, bag_of_words, study

CELLS = {
    **bag_of_words("unigram", "RidgeClassifier"),
    **bag_of_words("unigram", "LinearSVC"),
    **bag_of_words("bigram", "RidgeClassifier"),
    **bag_of_words("bigram", "LinearSVC"),
    **bag_of_words("bigram", "PassiveAggressive"),
    **bag_of_words("bigram", "MultinomialNB"),
    "MultinomialNB-bigram-NER": PRESETS["replab_run2"] | FOLDS | {"linear.entities": "add"},
    **bag_of_words("trigram", "RidgeClassifier"),
    **bag_of_words("trigram", "LinearSVC"),
    "Recursive-autoencoder": PRESETS["rae"],
    "DBN-3layer-1000node": PRESETS["dbn"],
    "DSM-sum": PRESETS["random_indexing"] | FOLDS,
    "fast": PRESETS["fast"] | FOLDS,
}


def get_config(option: str = "") -> ConfigDict:
    return study("Table 2: cross-validation", CELLS, "BoW-bigram-LinearSVC", option)
