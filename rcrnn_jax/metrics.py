"""Confusion counts, and all that follows from them."""

from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED, Classes


def confusion(gold: np.ndarray, predicted: np.ndarray, size: int) -> np.ndarray:
    """Counts by gold class (rows) and predicted class (columns). Unlabelled posts are not scored."""
    cells = (gold.astype(int) * size + predicted)[gold != UNLABELLED]
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.maximum(whole, 1)


def f1(counts: np.ndarray) -> np.ndarray:
    return _percent(2 * counts.diagonal(), counts.sum(0) + counts.sum(1))


def of_interest(counts: np.ndarray, classes: Classes) -> np.ndarray:
    """The classes that macro F1 is over: those with a gold post, other than none."""
    present = counts.sum(1) > 0
    if classes.has_none:
        present[len(classes.names) - 1] = False
    return present


def macro_f1(counts: np.ndarray, classes: Classes) -> float:
    over = of_interest(counts, classes)
    return float(f1(counts)[over].mean()) if over.any() else 0.0


def measure(labels: np.ndarray, scores: np.ndarray, classes: Classes) -> dict[str, Any]:
    """Every figure for one split, in percent. `labels` are as written, '' for unlabelled."""
    gold, names = classes.number(labels)
    counts = confusion(gold, scores.argmax(-1), len(names))
    right, support = counts.diagonal(), counts.sum(1)
    columns = {
        "precision": _percent(right, counts.sum(0)),
        "recall": _percent(right, support),
        "f1": f1(counts),
        "support": support,
    }
    return {
        "macro_f1": macro_f1(counts, classes),
        "accuracy": float(_percent(right.sum(), support.sum())),
        "macro_over": [names[i] for i in np.flatnonzero(of_interest(counts, classes))],
        "labels": list(names),
        "per_class": {name: {k: v[i].item() for k, v in columns.items()} for i, name in enumerate(names)},
        "confusion": counts.tolist(),
    }
