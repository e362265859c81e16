"""The measures, in percent, and the confusion counts that most of them follow from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED, Classes

History = list[dict[str, Any]]  # a run's figures, an entry an epoch
MEASURES = {
    "macro_f1": "macro F1",
    "macro_f1_all": "macro F1 over all classes",
    "micro_f1": "micro F1",
    "weighted_f1": "weighted F1",
    "accuracy": "accuracy",
    "average_precision": "average precision",
}
WITHOUT_NONE = ("macro_f1", "micro_f1", "average_precision")
_POOLED = ("micro_f1", "accuracy")  # accuracy is the micro F1 of all classes
Tally = Callable[[np.ndarray, np.ndarray, int], np.ndarray]  # as `tally`, but it may add leading axes


def best_epoch(history: History, measure: str = "macro_f1") -> int:
    """The first with the best dev score; the last while all are 0."""
    scores = [epoch[f"dev_{measure}"] for epoch in history]
    return 1 + int(np.argmax(scores)) if any(scores) else len(scores)


def confusion(gold: np.ndarray, predicted: np.ndarray, size: int) -> np.ndarray:
    """Counts by gold class (rows) and predicted class (columns). Unlabelled posts are not scored."""
    cells = (gold.astype(int) * size + predicted)[gold != UNLABELLED]
    return np.bincount(cells, minlength=size * size).reshape(size, size)


def totals(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's right, gold and predicted posts in a confusion matrix."""
    return counts.diagonal(), counts.sum(1), counts.sum(0)


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.maximum(whole, 1)


def f1(right: np.ndarray, support: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return _percent(2 * right, support + predicted)


def class_shares(measure: str, support: np.ndarray, classes: Classes) -> np.ndarray:
    """How much each class counts, along the last axis. In a mean, one without a gold post has no say."""
    shares = {"weighted_f1": support, **dict.fromkeys(_POOLED, np.ones_like(support))}.get(
        measure, support > 0
    )
    shares = shares.astype(float)
    if classes.has_none and measure in WITHOUT_NONE:
        shares[..., len(classes.names) - 1] = 0
    return shares if measure in _POOLED else shares / np.maximum(shares.sum(-1, keepdims=True), 1e-9)


def is_pooled(measure: str) -> bool:
    """Whether it adds up the classes' counts, and not their scores."""
    return measure in _POOLED


def from_counts(
    measure: str, right: np.ndarray, support: np.ndarray, predicted: np.ndarray, classes: Classes
) -> np.ndarray:
    """Any measure but average precision, from counts a class along the last axis."""
    shares = class_shares(measure, support, classes)
    if measure in _POOLED:
        return f1(*((shares * counts).sum(-1) for counts in (right, support, predicted)))
    return (shares * f1(right, support, predicted)).sum(-1)


def tally(posts: np.ndarray, bins: np.ndarray, size: int) -> np.ndarray:
    """How many of the flagged posts lie in each bin."""
    return np.bincount(bins[posts], minlength=size)


def average_precisions(scores: np.ndarray, gold: np.ndarray, size: int, count: Tally = tally) -> np.ndarray:
    """For each of `size` classes, along the last axis. One that has no score or no gold post gets 0."""
    found = []
    for index in range(scores.shape[1]):
        thresholds = np.unique(scores[gold == index, index])
        rank = len(thresholds) - np.searchsorted(thresholds, scores[:, index], "right")  # of those above it
        reaches = (rank < len(thresholds)) & (gold != UNLABELLED)
        hits, taken = (count(posts, rank, len(thresholds)) for posts in (gold == index, reaches))
        precisions = _percent(hits.cumsum(-1), taken.cumsum(-1))
        found.append((hits * precisions).sum(-1) / np.maximum(hits.sum(-1), 1))
    return np.stack(found + [0 * found[0]] * (size - len(found)), -1)


def score(measure: str, scores: np.ndarray, gold: np.ndarray, classes: Classes) -> float:
    """`gold` are class indexes, past the last for a label that the model lacks."""
    counts = confusion(gold, scores.argmax(1), max(scores.shape[1], gold.max() + 1))
    if measure != "average_precision":
        return float(from_counts(measure, *totals(counts), classes))
    return float(
        class_shares(measure, counts.sum(1), classes) @ average_precisions(scores, gold, len(counts))
    )


def of_guessing(measure: str, trained: np.ndarray, gold: np.ndarray, classes: Classes) -> float:
    """What guessing by the numbers of `trained` posts can expect."""
    support = np.bincount(gold[gold != UNLABELLED], minlength=len(trained))
    if measure == "average_precision":
        return float(class_shares(measure, support, classes) @ _percent(support, support.sum()))
    shares = np.pad(trained / trained.sum(), (0, len(support) - len(trained)))
    return float(from_counts(measure, support * shares, support, support.sum() * shares, classes))


def figures(
    labels: np.ndarray, tags: np.ndarray, classes: Classes, scores: np.ndarray | None = None
) -> dict[str, Any]:
    """Every figure for one split. `labels` are as written, '' for unlabelled."""
    gold, names = classes.number(labels)
    counts = confusion(gold, tags, len(names))
    right, support, predicted = totals(counts)
    columns = {
        "precision": _percent(right, predicted),
        "recall": _percent(right, support),
        "f1": f1(right, support, predicted),
        "support": support,
    }
    by_counts = (name for name in MEASURES if name != "average_precision")
    overall = {name: float(from_counts(name, right, support, predicted, classes)) for name in by_counts}
    shares = class_shares("macro_f1", support, classes)
    if scores is not None:
        columns["average_precision"] = average_precisions(scores, gold, len(names))
        overall["average_precision"] = float(shares @ columns["average_precision"])
    return overall | {
        "macro_over": [names[i] for i in np.flatnonzero(shares)],
        "labels": list(names),
        "per_class": {name: {k: v[i].item() for k, v in columns.items()} for i, name in enumerate(names)},
        "confusion": counts.tolist(),
    }
