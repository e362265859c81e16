"""Table 3 of the STAVICTA paper: its four submitted runs against the task's baseline, on test.

    rcrnn sweep --config replab_table3 --data replab.csv --workdir runs/replab

The paper's accuracy and macro F1: baseline 62.2 and 38.0, run 1 69.5 and 48.9, run 2 68.5 and 47.5,
run 3 66.1 and 48.2, run 4 70.3 and 46.9. The folds are there so that each model is fitted on all labels.
"""

from ml_collections import ConfigDict

from rcrnn_jax.presets import PRESETS
from rcrnn_jax.sweeps.stavicta import FOLDS, study

CELLS = {
    "baseline: presence SVM": "replab_baseline",
    "run1: LinearSVC": "replab_run1",
    "run2: MultinomialNB": "replab_run2",
    "run3: PassiveAggressive": "replab_run3",
    "run4: RidgeClassifier": "replab_run4",
}


def get_config() -> ConfigDict:
    cells = {name: PRESETS[preset] | FOLDS for name, preset in CELLS.items()}
    return study("Table 3: the submitted runs", cells, "baseline: presence SVM")
