"""Confidence, wanted precision and explanations."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import CUES, SMALL, run_command, timelines
from scipy import special
from sklearn.metrics import precision_score

import rcrnn_jax
from rcrnn_jax.methods.calibration import calibrate
from rcrnn_jax.tagging.explanations import phrases


def drawn(rng, count):
    """True probabilities, labels drawn from them, and the logits of an overconfident, biased model."""
    logits = rng.normal(0, 2, (count, 3))
    gold = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return special.softmax(logits, 1), gold, 3 * logits + [2, 0, -1]


def graded(users, seed):
    """The more often a post says 'maybe', the likelier it is B."""
    rng = np.random.default_rng(seed)
    times = rng.integers(0, 10, users)
    texts = [" ".join(["maybe"] * n + [f"w{i}" for i in rng.integers(9, size=3)]) for n in times]
    labels = np.where(rng.random(users) < special.expit(0.6 * times - 3), "B", "N")
    return pd.DataFrame({"text": texts, "label": labels, "split": np.resize(["train", "dev"], users)})


@pytest.fixture(scope="module")
def unsure():
    config = rcrnn_jax.get_config("svm", {"linear.ngrams": 1, "linear.c": 0.1})
    return rcrnn_jax.train(graded(6000, 0), config)


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    (_, gold, logits), (truth, _, new) = drawn(rng, 20_000), drawn(rng, 1000)
    np.testing.assert_allclose(calibrate(logits, gold).probabilities(new), truth, atol=0.03)


def test_a_few_posts_that_are_all_right_give_no_certainty_and_vouch_for_no_precision():
    found = calibrate(np.array([[9.0, 0], [0, 9]] * 3), np.array([0, 1] * 3))
    assert 0.8 < found.probabilities(np.array([[9.0, 0]]))[0, 0] < 0.95
    assert found.highest_precision(0) == 0


@pytest.mark.parametrize("percent", [50, 80, 95])
def test_a_threshold_keeps_its_precision_on_new_posts(percent):
    rng = np.random.default_rng(1)
    (_, gold, logits), (_, new_gold, new) = drawn(rng, 20_000), drawn(rng, 20_000)
    found = calibrate(logits, gold)
    taken = found.probabilities(new)[:, 1] >= found.threshold(1, percent)
    assert 100 * (new_gold[taken] == 1).mean() == pytest.approx(percent, abs=2)


def test_confidence_is_the_share_that_is_right_even_for_an_svm(unsure):
    tagged = unsure.predict(graded(6000, 1))
    tagged["right"] = tagged["predicted"] == tagged["label"]
    bins = tagged.groupby(pd.qcut(tagged["confidence"], 3), observed=True)[["confidence", "right"]].mean()
    np.testing.assert_allclose(bins["confidence"], bins["right"], atol=0.04)
    assert np.ptp(bins["right"]) > 0.15


@pytest.mark.parametrize("wanted", ["B=85", "b=85%", "0.85", "B=60"])
def test_a_wanted_precision_moves_the_tags_either_way(unsure, wanted, capsys, tmp_path):
    unsure.save(tmp_path / "model")
    graded(6000, 2).to_csv(tmp_path / "new.csv", index=False)
    flags = "--model", tmp_path / "model", "--data", tmp_path / "new.csv", "--precision", wanted
    tagged = pd.read_csv(io.StringIO(run_command(capsys, "predict", *flags)[1]))
    found = 100 * precision_score(tagged["label"], tagged["predicted"], pos_label="B")
    assert found == pytest.approx(60 if "60" in wanted else 85, abs=3)
    assert f"{found:.1f}" in run_command(capsys, "evaluate", *flags, "--split=all")[1].splitlines()[1]


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ({"B": 99}, r"99% cannot be reached for 'B'.* 9\d% at most"),
        ({"X": 80}, "the labels are: B, N"),
        ({"B": "lots"}, "must be a percentage"),
        (120, "must be a percentage"),
        ({"B": 60, "N": 60}, "Leave one class"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(unsure, precision, message):
    with pytest.raises(rcrnn_jax.UserError, match=message):
        unsure.predict(["maybe"], precision=precision)


def test_the_users_own_confidence_column_is_kept_through_two_taggings(unsure):
    once = unsure.predict([{"text": "maybe", "confidence": "high"}])
    assert list(once) == ["text", "confidence", "predicted", "predicted_confidence", "score_B", "score_N"]
    pd.testing.assert_frame_equal(unsure.predict(once), once)


def test_the_explanation_leads_with_the_cue_and_none_has_none():
    settings = SMALL | {"encoder.filters": 16, "encoder.widths": (1, 2), "train.epochs": 4}
    tagger = rcrnn_jax.train(timelines(400), rcrnn_jax.get_config("fast", settings))
    posts = timelines(60, seed=3)
    posts.loc[0, ["text", "label"]] = "unknown " * 3 + "w1,w2 " * 8 + "BOUGHT! " + "w3 " * 40, "B"
    tagged = tagger.predict(posts, explain=True).query("predicted == label")
    assert tagged.index[0] == 0
    assert set(tagged.query("label == 'N'")["explanation"]) == {""}
    found = tagged.query("label != 'N'")
    firsts = found["explanation"].str.split(" | ", regex=False).str[0].str.lower()
    assert len(found) > 40
    assert np.mean([CUES[label] in first for label, first in zip(found["label"], firsts, strict=True)]) > 0.95
    assert "BOUGHT!" in found["explanation"][0]
    cut_off = pd.DataFrame({"text": ["want\ud83d", "weather"]}, index=[7, 7], dtype=object)
    assert tagger.predict(cut_off, explain=True)["explanation"].tolist() == ["want\ud83d", ""]


def test_phrases_join_neighbours_and_put_the_strongest_first():
    assert phrases(["a", "b", "c", "d", "e", "f"], np.array([2.0, 0.1, -5, 3, 1, 0.8])) == "d e | a"
    assert phrases(["a"], np.array([-1.0])) == phrases([], np.zeros(0)) == ""


def test_only_a_cnn_explains(unsure):
    with pytest.raises(rcrnn_jax.UserError, match="Only a CNN"):
        unsure.predict(["maybe"], explain=True)
