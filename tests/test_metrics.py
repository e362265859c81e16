import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.metrics import measure


def figures(pairs, classes):
    gold, predicted = zip(*pairs, strict=True)
    scores = np.eye(len(classes.names))[[classes.names.index(name) for name in predicted]]
    return measure(np.array(gold, dtype=object), scores.argmax(1), classes)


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
