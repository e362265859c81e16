"""Pooling and the losses, on worked examples and against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from rcrnn_jax.data.labels import class_weights
from rcrnn_jax.models import losses
from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.pooling import k_max

compiled_k_max = jax.jit(k_max, static_argnums=(2, 3))


def pool(posts):
    """3-max of up to three posts, followed by padding that would win if it could."""
    values = np.full((30, 1), 1e9, np.float32)
    values[: sum(map(len, posts)), 0] = np.concatenate(posts)
    lengths = np.array([*map(len, posts), 0, 0][:3])
    packed = Packed(np.zeros(30, int), lengths, 0, (Bucket(3, 10),))
    return np.asarray(compiled_k_max(values, packed, 3, 0))[: len(posts), :, 0].tolist()


def test_pooling_keeps_word_order_and_padding_never_wins():
    assert pool([[4, 1, 9, 6], [-5, -7, -6, -1], [-2]]) == [[4, 9, 6], [-5, -6, -1], [-2, 0, 0]]


def test_pooling_tells_neighbouring_floats_apart():
    above = float(np.nextafter(np.float32(1), 2))
    assert pool([[1, 5, 7, above]]) == [[5, 7, above]]


@given(st.lists(st.lists(st.integers(-3, 3), max_size=10), min_size=1, max_size=3))
def test_pooling_matches_a_stable_sort(posts):
    assert pool(posts) == [
        reference.k_max(np.array(post, float)[:, None], 3)[:, 0].tolist() for post in posts
    ]


def ranking(scores, label):
    return losses.ranking(scores[None], jnp.array([label]), 2.0, 2.5, 0.5)[0]


@pytest.mark.parametrize(
    ("scores", "label", "expected", "gradient"),
    [
        ([2.5, -0.5, -3.0], 0, 2 * np.log(2), [-1, 1, 0]),  # gold is not its own rival; both terms pull
        ([-4.0, -0.5, -3.0], 3, np.log(2), [0, 1, 0]),  # none: the second term alone
        ([2.5], 0, np.log(2), [-1]),  # one real class: no rival
        ([-0.5], 1, np.log(2), [1]),
        ([-1000.0, 1000.0], 0, 4006, [-2, 2]),
        ([1000.0, -1000.0], 0, 0, [0, 0]),
        ([1.0, 2.0], -1, 0, [0, 0]),  # unlabelled
    ],
)
def test_ranking_loss(scores, label, expected, gradient):
    value, found = jax.value_and_grad(ranking)(jnp.array(scores), label)
    assert float(value) == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(found, gradient, atol=1e-6)


def test_cross_entropy_skips_unlabelled_posts_and_stays_finite():
    scores = jnp.array([[0.0, 0.0], [1000.0, -1000.0], [3.0, 1.0]])
    np.testing.assert_allclose(
        losses.cross_entropy(scores, jnp.array([1, 1, -1])), [np.log(2), 2000, 0], rtol=1e-6
    )


def test_class_weights_are_inverse_frequencies_with_none_at_one():
    counts = np.array([10, 80, 40])
    assert class_weights(counts, True, 1).tolist() == [4, 0.5, 1]
    assert class_weights(counts, False, 1).tolist() == [8, 1, 2]
    assert class_weights(counts, True, 0).tolist() == [1, 1, 1]
