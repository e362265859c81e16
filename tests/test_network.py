"""The packed, compiled network against the plain reference."""

import json
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
import reference
from helpers import assert_same_weights, small_config

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.models import catalogue
from rcrnn_jax.models.blocks import BLOCK, Timelines
from rcrnn_jax.models.packed import Bucket
from rcrnn_jax.models.scoring import Scorer, Weights
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.batches import EMPTY, TrainingSet, share_words
from rcrnn_jax.training.step import Learner, Tally, traced_settings

WORDS, CLASSES, COUNTS = 40, Classes(("B", "D", "I", "N"), True), np.array([2, 4, 5, 20])
OWN, ATTENTION = "own_encoders:MeanOfTanh", "own_parts:Attention"


class Case:
    """Random posts, with an empty one, a single word, a repeated word and a long one, in a random network."""

    def __init__(self, overrides, sizes=(4, 1, 3, 2, 1, 1, 2), lengths=(0, 1, 9, 30, 2, 0), dtype=np.float32):
        rng, self.config = np.random.default_rng(0), small_config(overrides)
        lengths = np.r_[lengths, rng.integers(1, 8, sum(sizes) - len(lengths))].astype(int)
        self.posts = [rng.integers(1, WORDS, n) for n in lengths]
        self.posts[2][:] = 7
        self.encoded = Encoded(np.concatenate(self.posts), lengths)
        self.timelines = np.split(np.arange(len(lengths)), np.cumsum(sizes)[:-1])
        self.starts = np.isin(np.arange(len(lengths)), [timeline[0] for timeline in self.timelines])
        self.labels = np.where(np.arange(len(lengths)) == 3, -1, rng.integers(4, size=len(lengths)))

        loss = catalogue.find_loss(self.config)
        parts = (catalogue.build_part(self.config, name, 4, dtype, True) for name in ("encoder", "sequence"))
        self.network = catalogue.build_network(self.config, CLASSES, WORDS, loss.none_has_score, *parts)
        options = json.dumps(catalogue.options_of(self.config, "loss"))
        self.learner = Learner(self.network, loss, options, "adadelta", dropout=False)
        train = TrainingSet(Timelines(self.encoded, self.starts, None), self.labels, self.network, 20, 4)
        self.step = train.plan(0, 0)[:1]
        slots = self.step.size
        layout = replace(train.layout, buckets=(Bucket(3, 32), Bucket(slots - 3, 8)))
        self.batch = jax.tree.map(lambda x: x[0], train.batches(self.step, layout))
        settings = traced_settings(self.config, COUNTS, True, 1, {})
        shapes = jax.eval_shape(self.learner.start, settings, None, self.batch)
        self.params = jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype("f4"), shapes.params)
        optimizer = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes.optimizer)
        self.state = type(shapes)(
            settings, self.params, self.params, optimizer, np.int32(0), Tally.empty(self.params)
        )

    def plain_scores(self, params):
        params = jax.tree.map(np.float64, params)
        parts = [
            reference.timeline_scores(params, [self.posts[i] for i in t], self.config) for t in self.timelines
        ]
        return np.concatenate(parts)

    def plain_loss(self, params):
        loss = {"ranking": reference.ranking_loss, "cross_entropy": reference.cross_entropy}.get(
            self.config.loss.name, reference.focal_loss
        )
        weights = COUNTS[-1] / COUNTS if self.config.loss.class_weights else np.ones(4)
        pairs = zip(self.plain_scores(params), self.labels, strict=True)
        return sum(weights[label] * loss(scores, label) for scores, label in pairs if label >= 0)

    def tagged(self):
        scorer, weights = Scorer(self.network, 0, self.config.sequence.max_posts), Weights(self.params, {})
        features = scorer.word_features(weights, (None, np.arange(WORDS)))
        return scorer(weights, features, scorer.plan(Timelines(self.encoded, self.starts, None)))

    def padded(self):
        """The scores from the network as a library, on arrays with rubbish in their padding."""
        shape = len(self.timelines), 5, 31
        words, mask, filled = np.full(shape, 3), np.zeros(shape, bool), np.zeros(shape[:2], bool)
        for row, timeline in enumerate(self.timelines):
            for place, ids in enumerate(self.posts[post] for post in timeline):
                words[row, place, : len(ids)], mask[row, place, : len(ids)], filled[row, place] = (
                    ids,
                    True,
                    True,
                )
        return jax.jit(self.network.apply)({"params": self.params}, words, mask, post_mask=filled)[filled]


VARIANTS = {
    "rcrnn": {},
    "several widths": {"encoder.widths": (1, 2, 4), "sequence.name": "linear"},
    "1-max": {
        "encoder.widths": (1,),
        "encoder.pool": 1,
        "sequence.name": "feed_forward",
        "sequence.direct": True,
    },
    "average": {"encoder.name": "average", "sequence.name": "bigru", "loss.name": "cross_entropy"},
    "attention": {"encoder.name": "gru_attention", "loss.name": "cross_entropy", "loss.class_weights": 1},
    "own": {"encoder.name": OWN, "sequence.name": "bigru", "sequence.direct": True},
    "own sequence model and loss": {
        "encoder.name": "average",
        "sequence.name": ATTENTION,
        "loss.name": "own_parts:focal",
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_and_gradients_match_the_reference(variant):
    case, rng = Case(VARIANTS[variant]), np.random.default_rng(1)
    expected, posts = case.plain_scores(case.params), case.step.ravel()
    assert sorted(posts[posts != EMPTY]) == list(range(len(expected)))
    np.testing.assert_allclose(case.tagged(), expected, atol=2e-5)
    np.testing.assert_allclose(case.padded(), expected, atol=2e-5)

    @jax.jit
    def packed(batch):
        loss, gradients = jax.value_and_grad(case.learner.summed_loss)(case.params, case.state, batch, None)
        return case.network.apply({"params": case.params}, None, batch, method="packed"), loss, gradients

    results = [packed(batch) for batch in (case.batch, share_words(case.batch, 64))]
    for scores, loss, _ in results:
        np.testing.assert_allclose(scores[posts != EMPTY], expected[posts[posts != EMPTY]], atol=2e-5)
        assert float(loss) == pytest.approx(case.plain_loss(case.params), rel=1e-5)

    leaves, tree = jax.tree.flatten(jax.tree.map(np.float64, case.params))
    for index in [*range(len(leaves))] * 2:  # central differences along random directions in each array
        nudge = 1e-6 * rng.normal(size=leaves[index].shape)
        up, down = (
            case.plain_loss(
                tree.unflatten([x + sign * nudge if i == index else x for i, x in enumerate(leaves)])
            )
            for sign in (1, -1)
        )
        for _, _, gradients in results:
            slope = (np.asarray(jax.tree.leaves(gradients)[index]) * nudge).sum() / 1e-6
            assert slope == pytest.approx((up - down) / 2e-6, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("variant", ["rcrnn", "average"])
def test_the_loops_that_accelerators_unroll_give_the_same_loss_and_gradients(variant, monkeypatch):
    case = Case(VARIANTS[variant])

    def compiled():
        step = jax.jit(
            lambda params: jax.value_and_grad(case.learner.summed_loss)(params, case.state, case.batch, None)
        )
        return step.lower(case.params).as_text(), step(case.params)

    rolled, (_, expected) = compiled()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    unrolled, (loss, gradients) = compiled()
    assert unrolled.count("stablehlo.while") == 0
    assert rolled != unrolled or jax.devices()[0].platform != "cpu"
    assert float(loss) == pytest.approx(case.plain_loss(case.params), rel=1e-5)
    assert_same_weights(gradients, expected, 1e-4)


def test_a_step_is_l2_then_clipping_then_adadelta():
    case = Case({"train.l2": 0.01, "train.clip": 0.25, "train.learning_rate": 1.0})
    gradient = jax.jit(
        partial(jax.grad(case.learner.summed_loss), state=case.state, batch=case.batch, table=None)
    )
    weights, tree = jax.tree.flatten(case.params)
    squares, moves, state = [0.0] * len(weights), [0.0] * len(weights), case.state
    for _ in range(3):
        raw = jax.tree.leaves(gradient(tree.unflatten(weights)))
        full = [
            g / (case.labels >= 0).sum() + 0.02 * w * (w.ndim > 1) for g, w in zip(raw, weights, strict=True)
        ]
        norm = np.sqrt(sum((g**2).sum() for g in full))
        assert norm > 0.25
        for i, g in enumerate(np.asarray(0.25 * g / norm) for g in full):
            squares[i] = 0.95 * squares[i] + 0.05 * g**2
            move = np.sqrt((moves[i] + 1e-6) / (squares[i] + 1e-6)) * g
            moves[i], weights[i] = 0.95 * moves[i] + 0.05 * move**2, weights[i] - move
        state = jax.jit(case.learner.step)(state, case.batch, None)
    for found, expected in zip(jax.tree.leaves(state.params), weights, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("sequence", ["gru", "bigru"])
def test_timelines_across_blocks_are_exact(sequence):
    sizes = (3, 2 * BLOCK + 7, *[2] * 70, BLOCK - 150, 1, 40)
    case = Case({"encoder.name": "average", "sequence.name": sequence}, sizes)
    np.testing.assert_allclose(case.tagged(), case.plain_scores(case.params), atol=2e-5)


def test_timelines_up_to_the_stated_length_are_read_whole_and_longer_ones_in_overlapping_windows():
    sizes = (3, 40, *[2] * 70, 1, 17, *[39] * 110)
    case = Case({"encoder.name": "average", "sequence.name": ATTENTION, "sequence.max_posts": 40}, sizes)
    np.testing.assert_allclose(case.tagged(), case.plain_scores(case.params), atol=2e-5)

    settings = {"encoder.name": "average", "sequence.name": "own_parts:TwoBack", "sequence.max_posts": 12}
    case = Case(settings, (5, 13, 2 * BLOCK + 7, 30))
    vectors = [reference.average(None, case.params["table"][ids], None) for ids in case.posts]
    expected = [vectors[post - 2] * (post - 2 >= each[0]) for each in case.timelines for post in each]
    np.testing.assert_allclose(
        case.tagged(), reference.dense(case.params["output"], np.array(expected)), atol=2e-5
    )


def test_a_timeline_of_100000_posts_carries_its_state_throughout():
    case = Case({"encoder.name": "average"}, (100_000,))
    case.params["sequence"]["grus_0"]["bias"][5:10] = (
        7  # an update gate that remembers for thousands of posts
    )
    np.testing.assert_allclose(case.tagged(), case.plain_scores(case.params), atol=1e-3)


@pytest.mark.parametrize("encoder", ["cnn", "average", "gru_attention", OWN])
def test_posts_without_a_known_word_have_finite_scores_and_gradients(encoder):
    case = Case({"encoder.name": encoder}, lengths=[0] * 14)
    gradients = jax.jit(jax.grad(case.learner.summed_loss))(case.params, case.state, case.batch, None)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradients))
    np.testing.assert_allclose(case.tagged(), case.plain_scores(case.params), atol=2e-5)
