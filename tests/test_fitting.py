"""Cross-validation, ensembles, thresholds and the comparison with the SVM."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, dataset, run_command, scores, small_config, timelines
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import f1_score

import rcrnn_jax
from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.methods.thresholds import tune_offsets
from rcrnn_jax.training.step import Learner, rate_share

CLASSES = Classes(("A", "B", "N"), True)
FEW = timelines(30).drop(columns=["split", "time"])


def noisy(users=120):
    """No split, and a fifth of the labels wrong."""
    frame = timelines(users).drop(columns="split")
    frame.loc[::5, "label"] = np.random.default_rng(0).choice(list("BDN"), len(frame[::5]))
    return frame


def cautious_scores(posts, seed):
    """True log probabilities of rare classes, whose argmax is therefore too cautious for F1."""
    rng, shares = np.random.default_rng(seed), [0.03, 0.07, 0.9]
    gold = rng.choice(3, posts, p=shares)
    return 1.3 * (1.3 * np.eye(3)[gold] + rng.normal(size=(posts, 3))) + np.log(shares), gold


def test_tuned_thresholds_come_near_the_best_of_a_grid_on_new_posts():
    offsets, (new, gold) = tune_offsets(*cautious_scores(5000, 0), CLASSES), cautious_scores(20_000, 1)

    def f1(moved):
        return f1_score(gold, (new + moved).argmax(1), labels=[0, 1], average="macro")

    best = max(f1([a, b, 0]) for a in np.arange(0.5, 3, 0.5) for b in np.arange(0.5, 3, 0.5))
    assert f1(offsets) > max(best - 0.01, f1(0) + 0.04)
    assert offsets[2] == 0


def test_thresholds_shrink_with_fewer_posts_and_follow_the_scores_scale():
    votes, gold = cautious_scores(200, 0)
    few, many = (
        tune_offsets(votes, gold, CLASSES),
        tune_offsets(np.tile(votes, (50, 1)), np.tile(gold, 50), CLASSES),
    )
    assert np.linalg.norm(few) < np.linalg.norm(many)
    np.testing.assert_allclose(tune_offsets(10 * votes, gold, CLASSES), 10 * few, atol=1e-3)
    assert not tune_offsets(0 * votes, gold, CLASSES).any()


def test_the_linear_schedule_rises_for_a_tenth_and_falls_to_zero():
    shares = rate_share(np.array([0, 49, 549, 999, 1200]), np.float32(1000))
    np.testing.assert_allclose(shares, [0.005, 0.495, 0.4505 / 0.9, 0.0005 / 0.9, 0], atol=1e-6)
    assert rate_share(np.int32(7), np.float32(0)) == 1


def test_an_ensemble_is_its_members_mean_plus_the_svms_vote_and_the_offsets(tmp_path):
    settings = {
        "loss.name": "cross_entropy",
        "ensemble.seeds": 2,
        "ensemble.svm": 0.5,
        "ensemble.thresholds": True,
    }
    trained = rcrnn_jax.train(timelines(), small_config(settings), tmp_path / "run")
    tagger = rcrnn_jax.load(shutil.move(tmp_path / "run/model", tmp_path / "moved"))
    alone = rcrnn_jax.sweep(timelines(), small_config({"loss.name": "cross_entropy"}), tmp_path / "first", 1)
    second = rcrnn_jax.train(timelines(), small_config({"loss.name": "cross_entropy", "seed": 1_000_003}))
    members = [
        scores(each, timelines()) for each in (rcrnn_jax.load(tmp_path / "first" / alone["run"][0]), second)
    ]
    svm = scores(rcrnn_jax.train(timelines(), "strong_svm"), timelines())
    expected = softmax(np.log(members).mean(0) + 0.5 * svm + tagger.model.offsets, 1)
    np.testing.assert_allclose(scores(tagger, timelines()), expected, atol=1e-4)
    assert tagger.evaluate(timelines()) == trained.metrics["test"]
    assert len(list((tmp_path / "moved").rglob("vocabulary.json"))) == 1


@pytest.mark.parametrize(
    "config",
    [
        get_config("strong_svm", {"ensemble.thresholds": True, "data.folds": 3}),
        small_config({"train.epochs": 6, "train.patience": 2}),
        small_config(
            {
                "loss.name": "cross_entropy",
                "ensemble.svm": 1,
                "ensemble.thresholds": True,
                "adapt": "ensemble.svm",
            }
        ),
        get_config("guess"),
    ],
    ids=["folds", "early stopping", "vote and thresholds", "guess"],
)
def test_test_posts_have_no_say_in_a_model(config):
    frame = timelines()
    frame.loc[::5, "label"] = "B"
    is_test = frame["split"] == "test"
    changed = frame.assign(
        label=frame["label"].mask(is_test, "D"), text=frame["text"].mask(is_test, "new words")
    )
    one, other = (rcrnn_jax.train(each, config).predict(frame) for each in (frame, changed))
    pd.testing.assert_frame_equal(one, other, check_exact=True)


@given(st.integers(2, 7), st.integers(0, 5), st.booleans())
def test_folds_share_no_user_and_hold_out_each_post_once(count, seed, with_dev):
    whole = dataset(FEW, {"data.folds": count, "data.seed": seed, "data.keep_none": 0.5})
    folds = [whole.fold(index, with_dev).splits for index in range(count)]
    assert sorted(row for fold in folds for row in fold["test"].row) == list(range(len(FEW)))
    for fold in folds:
        users = [set(posts.user) for posts in fold.values()]
        assert len(set.union(*users)) == sum(map(len, users))
        assert ("dev" in fold) == with_dev


def test_a_rare_class_is_spread_over_the_folds():
    frame = timelines(100).drop(columns="split")
    frame.loc[frame.drop_duplicates("user").index[::20], "label"] = "rare"
    whole = dataset(frame, {"data.folds": 5})
    assert [list(whole.fold(i, False).splits["test"].label).count("rare") for i in range(5)] == [1] * 5


def test_only_few_labels_without_a_split_are_cross_validated():
    def folds(data, overrides=None, may_fold=True):
        found = load_dataset(data, get_config(overrides).data, may_fold=may_fold).folds
        return found and found.count

    assert folds(noisy()) == 5
    assert not folds(noisy(), may_fold=False)
    assert not folds(noisy(), {"data.folds": 1})
    assert not folds(timelines())
    assert not folds(noisy(500))
    assert not folds(None)
    with pytest.raises(UserError, match="20 folds need 40 users"):
        folds(FEW, {"data.folds": 20})


def test_cross_validation_equals_training_on_each_fold_and_then_on_all():
    frame, tagger = noisy(), rcrnn_jax.train(noisy(), "strong_svm")
    whole = dataset(frame, {"data.folds": 5})
    scored, predicted = whole.splits["dev"], pd.Series("", frame.index)
    spare = frame[:9].assign(split="dev", user="spare", id="")
    for fold in range(5):
        rows = scored.row[whole.folds.of(scored) == fold]
        model = rcrnn_jax.train(pd.concat([frame.drop(rows).assign(split="train"), spare]), "strong_svm")
        predicted[rows] = model.predict(frame.loc[rows])["predicted"]
    rows = scored.row[scored.label != ""]
    expected = f1_score(frame["label"][rows], predicted[rows], labels=["B", "D"], average="macro")
    assert tagger.metrics["test"]["macro_f1"] == pytest.approx(100 * expected)
    on_all = rcrnn_jax.train(pd.concat([frame.assign(split="train"), spare]), "strong_svm")
    np.testing.assert_allclose(scores(tagger, frame), scores(on_all, frame), atol=1e-3)
    with pytest.raises(UserError, match="fitted on all labels"):
        tagger.evaluate(frame, split="test")


def test_shuffled_labels_cross_validate_to_chance():
    frame = noisy()
    frame["label"] = np.random.default_rng(1).permutation(frame["label"])
    tagger = rcrnn_jax.train(frame, get_config("strong_svm", {"ensemble.thresholds": True}))
    assert tagger.metrics["test"]["macro_f1"] < 40
    assert tagger.evaluate(frame, split="all")["macro_f1"] > 60


def test_a_class_of_one_user_counts_as_missed_while_it_is_held_out():
    frame = noisy()
    frame.loc[frame["user"] == "u3", ["label", "text"]] = "A", "unique"
    tagger = rcrnn_jax.train(frame, "strong_svm")
    assert tagger.metrics["test"]["per_class"]["A"]["recall"] == 0
    assert tagger.predict(["unique"])["predicted"].item() == "A"


def test_a_network_that_stops_early_is_refitted_for_the_folds_best_epochs(tmp_path):
    config = small_config({"data.folds": 2, "train.epochs": 30, "train.patience": 2})
    tagger = rcrnn_jax.train(timelines(), config, tmp_path)
    history = [json.loads(line) for line in (tmp_path / "history.jsonl").read_text().splitlines()]
    assert 1 < len(history) < 30
    assert "dev_macro_f1" not in history[0]
    assert tagger.metrics["dev"]["per_class"]["N"]["support"] == len(
        timelines().query("split != 'test' & label == 'N'")
    )
    assert tagger.metrics["test"] == rcrnn_jax.load(tmp_path).evaluate(timelines())


def test_train_shows_an_interval_and_the_svm_on_the_same_split(tmp_path, capsys):
    frame = noisy(200).assign(split=timelines(200)["split"])
    frame.to_csv(tmp_path / "posts.csv", index=False)
    flags = (f"--config.{key}={value}" for key, value in SMALL.items())
    _, out, _ = run_command(capsys, "train", "--data", tmp_path / "posts.csv", "--workdir", tmp_path, *flags)
    figures = json.loads((tmp_path / "metrics.json").read_text())
    ours, svm = figures["test"]["macro_f1"], rcrnn_jax.train(frame, "strong_svm").metrics["test"]["macro_f1"]
    for key, value in (("model", ours), ("strong_svm", svm), ("difference", ours - svm)):
        low, high = figures["comparison"][key]["interval"]
        assert figures["comparison"][key]["macro_f1"] == pytest.approx(value)
        assert low <= value <= high < low + 45
        assert f"{abs(value):.2f}" in out.split("95% interval")[1]


def test_folds_and_the_last_fit_share_one_compiled_step(monkeypatch):
    traces, step = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda *given: traces.append(1) or step(*given))
    source = Path(__file__).with_name("fixtures") / "transformers/roberta"
    settings = {"vectors.source": source, "data.folds": 3, "train.patience": 0, "encoder.filters": 3}
    tagger = rcrnn_jax.train(timelines(200).drop(columns="split"), small_config(settings))
    assert (len(traces), tagger.metrics["comparison"]["folds"]) == (1, 3)
