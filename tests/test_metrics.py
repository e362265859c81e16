import itertools
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.evaluation.statistics import UserBootstrap
from rcrnn_jax.methods.thresholds import tune_offsets


def figures(pairs, classes):
    gold, predicted = zip(*pairs, strict=True)
    scores = np.eye(len(classes.names))[[classes.names.index(name) for name in predicted]]
    return metrics.figures(np.array(gold, dtype=object), scores.argmax(1), classes)


def test_figure_2_of_the_paper():
    counts = [
        [1853, 16, 19, 19, 27],
        [52, 31, 6, 0, 0],
        [61, 8, 75, 1, 0],
        [44, 2, 5, 60, 1],
        [37, 0, 2, 0, 22],
    ]
    pairs = [("NIDBU"[i], "NIDBU"[j]) for (i, j), count in np.ndenumerate(counts) for _ in range(count)]
    assert figures(pairs, Classes(tuple("IDBUN"), True))["macro_f1"] == pytest.approx(51.03, abs=0.005)


@given(st.lists(st.tuples(st.sampled_from(["B", "D", "N", "X", ""]), st.sampled_from("BDN"))), st.booleans())
def test_figures_match_scikit_learn(pairs, has_none):
    pairs = [("B", "B"), ("N", "D"), *pairs]
    found = figures(pairs, Classes(tuple("BDN"), has_none))
    gold, predicted = zip(*(pair for pair in pairs if pair[0]), strict=True)
    over, labels = sorted(set(gold) - ({"N"} if has_none else set())), found["labels"]
    assert found["macro_over"] == over
    assert found["macro_f1"] == pytest.approx(
        100 * sklearn_metrics.f1_score(gold, predicted, labels=over, average="macro")
    )
    assert found["accuracy"] == pytest.approx(100 * sklearn_metrics.accuracy_score(gold, predicted))
    assert found["confusion"] == sklearn_metrics.confusion_matrix(gold, predicted, labels=labels).tolist()
    expected = sklearn_metrics.precision_recall_fscore_support(
        gold, predicted, labels=labels, average=None, zero_division=0
    )
    table = [list(found["per_class"][label].values()) for label in labels]
    np.testing.assert_allclose(table, np.transpose(expected) * [100, 100, 100, 1])


def by_scikit_learn(measure, gold, scores, weights=None):
    tags, present = scores.argmax(1), [label for label in sorted(set(gold[weights > 0])) if label != 2]
    f1 = partial(sklearn_metrics.f1_score, gold, tags, sample_weight=weights, zero_division=0)
    precision = partial(sklearn_metrics.average_precision_score, sample_weight=weights)
    return (
        100
        * {
            "macro_f1": lambda: f1(labels=present, average="macro"),
            "macro_f1_all": lambda: f1(labels=sorted(set(gold[weights > 0])), average="macro"),
            "micro_f1": lambda: f1(labels=[0, 1], average="micro"),
            "weighted_f1": lambda: f1(average="weighted"),
            "accuracy": lambda: sklearn_metrics.accuracy_score(gold, tags, sample_weight=weights),
            "average_precision": lambda: np.mean([precision(gold == c, scores[:, c]) for c in present]),
        }[measure]()
    )


@pytest.mark.parametrize("measure", metrics.MEASURES)
def test_every_measure_and_its_redraws_equal_scikit_learns(measure):
    rng, classes = np.random.default_rng(0), Classes(("B", "D", "N"), True)
    gold, users = rng.choice(3, 300, p=[0.1, 0.2, 0.7]), rng.integers(40, size=300)
    scores = (np.eye(3)[gold] + rng.normal(size=(300, 3))).round(1)  # with ties
    labels, expected = (
        np.array(classes.names, object)[gold],
        by_scikit_learn(measure, gold, scores, np.ones(300)),
    )
    assert metrics.score(measure, scores, gold, classes) == pytest.approx(expected)
    assert metrics.figures(labels, scores.argmax(1), classes, scores)[measure] == pytest.approx(expected)
    draws = np.random.default_rng(0).multinomial(40, np.full(40, 1 / 40), 3)
    redrawn = [by_scikit_learn(measure, gold, scores, times[users]) for times in draws]
    np.testing.assert_allclose(
        UserBootstrap(labels, users, 3).score(measure, scores, classes), [expected, *redrawn]
    )


def test_thresholds_serve_the_chosen_measure():
    rng, classes = np.random.default_rng(0), Classes(("B", "D", "N"), True)
    gold = rng.choice(3, 20_000, p=[0.03, 0.07, 0.9])
    scores = 1.2 * np.eye(3)[gold] + rng.normal(size=(len(gold), 3))
    moved = {name: scores + tune_offsets(scores, gold, classes, name) for name in ("macro_f1", "accuracy")}
    for name, other in itertools.permutations(moved):
        assert (
            metrics.score(name, moved[name], gold, classes)
            > metrics.score(name, moved[other], gold, classes) + 2
        )
