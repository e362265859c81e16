"""The recursive autoencoder and the deep belief network."""

import itertools
import re

import jax
import numpy as np
import pytest
from helpers import scores, timelines
from scipy.special import expit, log_softmax

import rcrnn_jax
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.models import catalogue
from rcrnn_jax.models.autoencoder import Weights, greedy_merges
from rcrnn_jax.models.blocks import Timelines
from rcrnn_jax.models.rbm import RBM, contrastive_divergence
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.batches import TrainingSet
from rcrnn_jax.training.step import Learner, traced_settings

DIM = 6


def plain_tree(weights, nodes):
    """Merges the pair of least error and recurs. Nodes are (vector, first word, words)."""

    def merged(a, b):
        raw = np.tanh(np.r_[a[0], b[0]] @ weights.encoder + weights.encoder_bias)
        parent = raw / np.linalg.norm(raw)
        left, right = np.split(parent @ weights.decoder + weights.decoder_bias, 2)
        error = (a[2] * ((left - a[0]) ** 2).sum() + b[2] * ((right - b[0]) ** 2).sum()) / (a[2] + b[2])
        return error, (parent, a[1], a[2] + b[2]), (a[1], b[1])

    if len(nodes) < 2:
        return []
    options = [merged(a, b) for a, b in itertools.pairwise(nodes)]
    best = int(np.argmin([option[0] for option in options]))
    return [options[best], *plain_tree(weights, [*nodes[:best], options[best][1], *nodes[best + 2 :]])]


def leaves(words):
    return [(word, place, 1) for place, word in enumerate(words)]


def test_batched_trees_equal_the_recursive_ones():
    rng, lengths = np.random.default_rng(0), np.array([0, 1, 2, 3, 16, 16, *range(4, 16)])
    weights = Weights(*(rng.normal(0, 0.5, s) for s in ((2 * DIM, DIM), DIM, (DIM, 2 * DIM), 2 * DIM)))
    words = rng.normal(0, 0.5, (len(lengths), 16, DIM))
    merges = jax.jit(greedy_merges)(weights, words, lengths)
    for post, length in enumerate(lengths):
        expected = [pair for *_, pair in plain_tree(weights, leaves(words[post, :length]))]
        assert (
            list(zip(merges.left[:, post].tolist(), merges.right[:, post].tolist(), strict=True))[
                : len(expected)
            ]
            == expected
        )


def test_the_autoencoders_loss_and_gradients_match_the_recursive_reference():
    rng, config = np.random.default_rng(1), rcrnn_jax.get_config("rae", {"vectors.dim": DIM})
    lengths, labels = np.array([5, 1, 0, 2, 9, 4]), np.array([0, 1, 2, 2, -1, 1])
    posts = np.split(rng.permutation(np.arange(1, 22)), lengths.cumsum()[:-1])
    parts = (catalogue.build_part(config, name, 3, np.float32, True) for name in ("encoder", "sequence"))
    network = catalogue.build_network(config, Classes(("B", "D", "N"), True), 22, True, *parts)
    alone = Timelines(Encoded(np.concatenate(posts), lengths), np.ones(6, bool), None)
    train = TrainingSet(alone, labels, network, 6, 1)
    batch = jax.tree.map(lambda x: x[0], train.batches(train.plan(0, 0)[:1], train.layout))
    learner = Learner(network, catalogue.find_loss(config), "{}", "adam", False)
    settings = traced_settings(config, np.ones(3), True, 1, {})
    state = jax.jit(learner.start)(settings, None, batch)
    start = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), state.params)

    def trees(params):
        weights = Weights(*(params["encoder"][name] for name in Weights._fields))
        for ids in posts:
            tree = plain_tree(weights, leaves(params["table"][ids]))
            yield np.array([*params["table"][ids], *(node[0] for _, node, _ in tree)]).reshape(-1, DIM), tree

    def plain_loss(params):
        """The classifier reads the tree's vectors as constants, so it takes those of `start`."""
        total, label, output = 0, params["encoder"]["label"], params["output"]
        for (nodes, tree), (fixed, _), gold in zip(trees(params), trees(start), labels, strict=True):
            total += 0.2 * sum(error for error, *_ in tree)
            if gold >= 0:
                vector = np.r_[fixed[-1], fixed.mean(0)] if len(fixed) else np.zeros(2 * DIM)
                total -= log_softmax(vector @ output["kernel"] + output["bias"])[gold]
                total -= 0.8 * sum(
                    log_softmax(node @ label["kernel"] + label["bias"])[gold] for node in nodes
                )
        return total

    loss, gradients = jax.jit(jax.value_and_grad(learner.summed_loss))(start, state, batch, None)
    assert float(loss) == pytest.approx(plain_loss(start), rel=1e-5)
    arrays, structure = jax.tree.flatten(start)
    for index, gradient in enumerate(jax.tree.leaves(gradients)):
        nudge = 1e-6 * rng.normal(size=gradient.shape)
        up, down = (
            plain_loss(
                structure.unflatten([x + sign * nudge if i == index else x for i, x in enumerate(arrays)])
            )
            for sign in (1, -1)
        )
        assert (np.asarray(gradient) * nudge).sum() / 1e-6 == pytest.approx(
            (up - down) / 2e-6, rel=1e-3, abs=1e-3
        )


def test_cd_statistics_equal_their_enumerated_expectation():
    rng = np.random.default_rng(0)
    rbm = RBM(rng.normal(size=(3, 2)), rng.normal(size=3), rng.normal(size=2))
    visible, hidden = (np.array(list(itertools.product((0.0, 1.0), repeat=n))) for n in (3, 2))
    energy = -(
        visible @ rbm.kernel @ hidden.T + (visible @ rbm.visible_bias)[:, None] + hidden @ rbm.hidden_bias
    )
    joint, data = np.exp(-energy), np.array([0, 0.5, 0, 0, 0, 0.25, 0.25, 0])
    hidden_given, visible_given = joint / joint.sum(1, keepdims=True), (joint / joint.sum(0)).T
    change = (data - data @ hidden_given @ visible_given)[:, None] * hidden_given  # of each state's weight
    expected = visible.T @ change @ hidden, change.sum(1) @ visible, change.sum(0) @ hidden
    step, _ = jax.jit(contrastive_divergence)(rbm, visible[[1, 1, 5, 6] * 50_000], jax.random.key(0))
    for found, exact in zip(step, expected, strict=True):
        np.testing.assert_allclose(found, exact, atol=0.004)
    assert np.abs(expected[0]).max() > 0.1


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    def fit(preset, settings):
        settings |= {"train.learning_rate": 0.03, "train.batch_posts": 16, "train.patience": 10}
        folder = tmp_path_factory.mktemp(preset)
        trained = rcrnn_jax.train(timelines(200), rcrnn_jax.get_config(preset, settings), folder)
        assert trained.metrics["test"]["accuracy"] > 90
        loaded = rcrnn_jax.load(folder)
        assert loaded.evaluate(timelines(200)) == trained.metrics["test"]
        return loaded

    return fit


def test_the_autoencoder_learns_and_reads_word_order(fitted):
    forward, backward = scores(fitted("rae", {"vectors.dim": 12}), ["w1 w2 bought", "bought w2 w1"])
    assert forward.argmax() == backward.argmax() == 0
    assert not np.array_equal(forward, backward)


def test_each_rbm_improves_and_the_belief_network_is_a_stack_of_sigmoids_on_presence(fitted, said):
    tagger = fitted("dbn", {"vectors.dim": 24, "encoder.pretraining": 150, "encoder.rate": 2})
    errors = np.array(re.findall(r"RBM \d: reconstruction error ([\d.]+), then ([\d.]+)\.", said()), float)
    assert len(errors) == 3
    assert (errors[:, 1] < 0.9 * errors[:, 0]).all()
    params, ids = tagger.model.params, tagger.model.text.vocabulary.lookup([["want", "w1"]])[0]
    units = expit(params["table"][ids].sum(0) + params["encoder"]["bias"])
    for layer in (params["encoder"]["layer_1"], params["encoder"]["layer_2"]):
        units = expit(units @ layer["kernel"] + layer["bias"])
    output = params["output"]
    expected = np.exp(log_softmax(units @ output["kernel"] + output["bias"]))
    np.testing.assert_allclose(scores(tagger, ["w1 want W1 unknown w1"])[0], expected, atol=1e-5)
