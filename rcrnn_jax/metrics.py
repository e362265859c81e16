"""Confusion counts, and all that follows from them."""

from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED, Classes

History = list[dict[str, Any]]  # a run's figures, an entry an epoch


def best_epoch(history: History) -> int:
    """The first with the best dev score; the last while all are 0."""
    scores = [epoch["dev_macro_f1"] for epoch in history]
    return 1 + int(np.argmax(scores)) if any(scores) else len(scores)


def confusion(gold: np.ndarray, predicted: np.ndarray, size: int) -> np.ndarray:
    """Counts by gold class (rows) and predicted class (columns). Unlabelled posts are not scored."""
    cells = (gold.astype(int) * size + predicted)[gold != UNLABELLED]
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.maximum(whole, 1)


def f1(right: np.ndarray, support: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """From counts a class."""
    return _percent(2 * right, support + predicted)


def of_interest(support: np.ndarray, classes: Classes) -> np.ndarray:
    """The classes that macro F1 is over: those with a gold post, other than none."""
    present = support > 0
    if classes.has_none:
        present[..., len(classes.names) - 1] = False
    return present


def macro_f1(right: np.ndarray, support: np.ndarray, predicted: np.ndarray, classes: Classes) -> np.ndarray:
    """From counts along the last axis; 0 without a class of interest."""
    over = of_interest(support, classes)
    return (f1(right, support, predicted) * over).sum(-1) / np.maximum(over.sum(-1), 1)


def totals(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's right, gold and predicted posts in a confusion matrix."""
    return counts.diagonal(), counts.sum(1), counts.sum(0)


def measure(labels: np.ndarray, tags: np.ndarray, classes: Classes) -> dict[str, Any]:
    """Every figure for one split, in percent. `labels` are as written, '' for unlabelled."""
    gold, names = classes.number(labels)
    counts = confusion(gold, tags, len(names))
    right, support, predicted = totals(counts)
    columns = {
        "precision": _percent(right, predicted),
        "recall": _percent(right, support),
        "f1": f1(right, support, predicted),
        "support": support,
    }
    return {
        "macro_f1": float(macro_f1(right, support, predicted, classes)),
        "accuracy": float(_percent(right.sum(), support.sum())),
        "weighted_f1": float(columns["f1"] @ support / max(support.sum(), 1)),
        "macro_over": [names[i] for i in np.flatnonzero(of_interest(support, classes))],
        "labels": list(names),
        "per_class": {name: {k: v[i].item() for k, v in columns.items()} for i, name in enumerate(names)},
        "confusion": counts.tolist(),
    }
