"""The settings that follow the data: the weight of the SVM's vote, and the training window."""

import numpy as np
import pandas as pd
import pytest
from helpers import scores, small_config

import rcrnn_jax
from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.posts import fitted_window
from rcrnn_jax.methods.vote import vote_factor

ADAPTING = {"loss.name": "cross_entropy", "ensemble.svm": 3, "adapt": "ensemble.svm,train.window"}


def witnesses(posts, seed=0):
    """Two independent sets of true log odds, whose best mix is their plain sum; and the labels."""
    rng = np.random.default_rng(seed)
    gold = rng.integers(3, size=posts)
    return *(np.eye(3)[gold] + rng.normal(size=(2, posts, 3))), gold


def test_the_vote_gets_the_weight_that_bayes_gives_it():
    logits, vote, gold = witnesses(5000)
    assert vote_factor(logits, vote, gold) == pytest.approx(1, abs=0.1)
    assert vote_factor(logits, 3 * vote, gold) == pytest.approx(1 / 3, abs=0.1)
    assert vote_factor(logits, vote[::-1], gold) == 0


def test_a_few_posts_neither_drop_nor_double_a_good_vote():
    assert all(0.3 < vote_factor(*witnesses(12, seed)) < 1.8 for seed in range(5))


def test_posts_that_cannot_be_right_have_no_say_in_the_vote():
    logits, vote, gold = witnesses(300)
    expected = vote_factor(logits[3:], vote[3:], gold[3:])
    gold[:2], logits[2, gold[2]] = (-1, 3), np.log(1e-30)
    assert vote_factor(logits, vote, gold) == expected


@pytest.mark.parametrize(
    ("sizes", "every", "window"),
    [
        ([2] * 2000 + [100], 1, 2),
        ([40] * 100, 1, 40),
        ([500] * 100, 1, 64),
        ([500] * 100, 4, 16),
        ([100] * 10, 1, 20),
    ],
    ids=["one long timeline", "whole timelines", "the limit", "sparse labels", "few labels"],
)
def test_the_window_follows_the_timelines(sizes, every, window):
    starts = np.concatenate([np.arange(size) == 0 for size in sizes])
    assert fitted_window(starts, np.arange(len(starts)) % every == 0, min_steps=50) == window


def test_a_key_that_is_set_is_not_adapted():
    assert get_config().adapt == ("ensemble.svm", "train.window")
    assert get_config("fast", {"train.window": 4}).adapt == ("ensemble.svm",)
    assert get_config({"ensemble.svm": 1}).adapt == ("train.window",)
    assert get_config("best", {"ensemble.svm": 1, "adapt": "ensemble.svm"}).adapt == ("ensemble.svm",)
    assert get_config("fast", {"method": "linear"}).adapt == ()
    with pytest.raises(UserError, match="must be one of: ensemble"):
        get_config("fast", {"adapt": "train.epochs"})


def threads(count=150, length=20):
    """Each post's label is told by its thread's first post alone."""
    rng = np.random.default_rng(0)
    rows = [
        (f"t{thread}", f"{label if place == 0 else 'reply'} w{rng.integers(30)} n{thread}x{place}", label)
        for thread, label in enumerate(rng.choice(["north", "south"], count))
        for place in range(length)
    ]
    frame = pd.DataFrame(rows, columns=["user", "text", "label"])
    return frame.assign(split=np.resize(["train", "train", "train", "dev", "test"], count).repeat(length))


def test_adapting_learns_long_threads_and_tags_them_in_instalments(tmp_path):
    frame = threads()
    config = small_config(ADAPTING | {"train.epochs": 4, "vectors.keep": 33})
    figures = rcrnn_jax.train(frame, config, tmp_path).metrics
    assert figures["test"]["accuracy"] > 99
    assert figures["adapted"]["train.window"] == 20
    fixed = rcrnn_jax.train(frame, get_config(config, {"train.window": 4}))
    assert fixed.metrics["test"]["accuracy"] < 99

    tagger, state, early = rcrnn_jax.load(tmp_path), rcrnn_jax.State(), frame.index % 20 < 7
    parts = [tagger.predict(frame[rows], state=state) for rows in (early, ~early)]
    assert sum(member.weight for member in tagger.model.members[1:]) == figures["adapted"]["ensemble.svm"]
    found = pd.concat(parts).sort_index().filter(like="score_")
    np.testing.assert_allclose(found, scores(tagger, frame), atol=1e-5)
