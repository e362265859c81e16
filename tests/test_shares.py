"""Thresholds and confidence for posts with other shares of classes than the labels had."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_command, succeeds
from scipy.special import softmax

import rcrnn_jax
from rcrnn_jax.methods.shift import estimate_shares

LABELLED, RARE = (0.25, 0.25, 0.5), (0.02, 0.02, 0.96)


def drawn(count, shares, seed):
    """A post's class makes its own cue words likelier, and no more."""
    rng = np.random.default_rng(seed)
    gold = rng.choice(3, count, p=shares)
    cues = np.where(rng.random((count, 8)) < 0.4, gold[:, None], rng.integers(3, size=(count, 8)))
    texts = [" ".join(f"{'abc'[cue]}{rng.integers(9)}" for cue in row) for row in cues]
    return pd.DataFrame(
        {"id": [f"{seed}-{i}" for i in range(count)], "text": texts, "label": np.array(list("BDN"))[gold]}
    )


CONFIG = rcrnn_jax.get_config("logistic", {"linear.ngrams": 1, "data.folds": 3})


@pytest.fixture(scope="module")
def model():
    return rcrnn_jax.train(drawn(1500, LABELLED, 0), CONFIG)


def overconfidence(tagged):
    own = tagged[tagged["predicted"] != "N"]
    return own["confidence"].mean() - (own["predicted"] == own["label"]).mean()


def test_shares_are_recovered_from_true_probabilities():
    rng = np.random.default_rng(0)
    gold = rng.choice(3, 20_000, p=RARE)
    calibrated = softmax(2 * (2 * np.eye(3)[gold] + rng.normal(size=(20_000, 3))) + np.log(LABELLED), 1)
    np.testing.assert_allclose(estimate_shares(calibrated, np.array(LABELLED), 10**6, True), RARE, atol=0.004)


def test_a_model_that_is_fitted_to_a_rare_stream_scores_better_and_knows_it(model, tmp_path, capsys):
    stream, new = drawn(4000, RARE, 1), drawn(4000, RARE, 2)
    model.save(tmp_path / "old")
    stream.to_csv(tmp_path / "stream.csv", index=False)
    predict = "predict", "--data", tmp_path / "stream.csv", "--model"
    assert "`rcrnn calibrate" in succeeds(capsys, *predict, tmp_path / "old")[1]
    calibrate = (
        "calibrate",
        "--model",
        tmp_path / "old",
        "--data",
        tmp_path / "stream.csv",
        "--output",
        tmp_path / "new",
    )
    succeeds(capsys, *calibrate)
    assert run_command(capsys, *calibrate)[0] == 2
    assert "`rcrnn calibrate" not in succeeds(capsys, *predict, tmp_path / "new")[1]

    fitted = rcrnn_jax.load(tmp_path / "new")
    assert fitted.evaluate(new)["macro_f1"] > model.evaluate(new)["macro_f1"] + 10
    tagged = fitted.predict(new, probabilities=True)
    assert abs(overconfidence(tagged)) < 0.1 < overconfidence(model.predict(new))
    np.testing.assert_allclose(tagged.filter(like="probability_").mean(), RARE, atol=0.015)
    assert (tagged.filter(like="score_").idxmax(axis=1) == "score_" + tagged["predicted"]).all()
    pd.testing.assert_frame_equal(fitted.predict(new[:5], probabilities=True), tagged[:5])


def test_the_same_shares_leave_a_model_as_it_is(model):
    for seed in range(3, 8):
        assert model.calibrated(posts := drawn(1000, LABELLED, seed)) is model
    assert model.calibrated(posts[["id", "text"]], labels=posts[:200]) is model


def test_a_random_sample_outweighs_the_estimate(model):
    stream = drawn(3000, RARE, 1)
    sample = stream[:1500].assign(label=np.resize(list("BNNNN"), 1500))
    expected = model.calibrated(stream[["id", "text"]], labels=sample).metrics["shares"]["expected"]
    np.testing.assert_allclose(expected, [0.185, 0, 0.815], atol=0.01)
    with pytest.raises(rcrnn_jax.UserError, match="no random sample"):
        model.calibrated(stream[["id", "text"]], labels=sample.assign(drawn_for="training (suggested)"))
    with pytest.raises(rcrnn_jax.UserError, match="their shares need 200"):
        model.calibrated(stream[:50])


def test_train_fits_to_the_export_only_where_the_labels_come_apart():
    labelled, stream = drawn(1500, LABELLED, 0), drawn(3000, RARE, 1).assign(label="")
    together = pd.concat([labelled, stream])
    assert "shares" not in rcrnn_jax.train(together, CONFIG).metrics
    apart = rcrnn_jax.train(together[["id", "text"]], CONFIG, labels=labelled)
    np.testing.assert_allclose(apart.metrics["shares"]["expected"], RARE, atol=0.02)
    assert apart.calibration.highest_precision(0) < 100
    with pytest.raises(rcrnn_jax.UserError, match="no random sample"):
        apart.calibrated(together[["id", "text"]], labels=labelled)


def test_learned_and_blank_posts_say_nothing_of_the_shares(model, said):
    posts = pd.concat([drawn(1500, LABELLED, 0).query("label == 'N'"), drawn(400, LABELLED, 9)])
    posts = pd.concat([posts, posts.assign(text="", id="")])
    model.predict(posts)
    assert model.calibrated(posts) is model
    assert "rcrnn calibrate" not in said()


def test_tagging_again_renews_the_probabilities(model):
    tagged = model.predict(drawn(5, LABELLED, 1), probabilities=True)
    pd.testing.assert_frame_equal(model.predict(tagged.assign(probability_N=2.0)), tagged)
