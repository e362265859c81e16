"""SemEval-2010 Task 8's official measure: macro F1 over nine relations, where a wrong direction is an error.

python benchmarks/semeval.py TABLE MODEL [MODEL ...]
"""

import sys

import numpy as np

import rcrnn_jax


def official(figures: dict) -> float:
    """Labels look like `Cause-Effect(e1,e2)`."""
    counts, relations = np.array(figures["confusion"]), [name.partition("(")[0] for name in figures["labels"]]
    members = np.array([[own == each for own in relations] for each in sorted(set(relations) - {"Other"})])
    return float(np.mean(200 * (members @ counts.diagonal()) / (members @ (counts.sum(0) + counts.sum(1)))))


if __name__ == "__main__":
    table, *models = sys.argv[1:]
    for split in ("dev", "test"):
        scores = [official(rcrnn_jax.load(model).evaluate(table, split=split)) for model in models]
        print(f"{split}: {np.mean(scores):.1f} ± {np.std(scores, ddof=len(scores) > 1):.1f}")
