"""Grids over corpora, training sizes, texts and measures. The linear models keep them quick."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from helpers import dataset, timelines
from sklearn import metrics

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.sweeps.grids import Corpus, grid, product, values, variants

MODELS = variants({"SVM": {}, "LR": {"linear.classifier": "logistic"}})


def noisy(users=200, seed=0):
    posts = timelines(users, seed)
    wrong = np.random.default_rng(seed).random(len(posts)) < 0.3
    return posts.assign(label=posts["label"].mask(wrong, np.roll(posts["label"], 7)))


def foreign():
    """The same task under other names, and a class of its own."""
    posts = noisy(seed=1).rename(columns={"text": "body", "label": "stage"})
    posts.loc[::10, "stage"] = "unsure"
    return posts.replace({"stage": {"B": "bought", "D": "wants", "N": "none"}})


def report(folder):
    return pd.read_csv(rcrnn_jax.report(folder).with_name("tables.csv"))


def test_each_corpus_has_its_own_settings_and_the_scores_of_a_sweep_of_its_own(tmp_path):
    own = {"data.columns.label": "stage", "data.leave_out": "unsure", "measure": "accuracy"}
    tuning = values("linear.c", [0.001, 1])
    config = grid("strong_svm", MODELS, tuning, seeds=1, corpora={"A": noisy(), "B": Corpus(foreign(), own)})
    rcrnn_jax.sweep(None, config, tmp_path / "both")
    rcrnn_jax.sweep(foreign(), grid("strong_svm", MODELS, tuning), tmp_path / "alone", 1, own)
    both, alone = report(tmp_path / "both"), report(tmp_path / "alone")
    assert both["measure"].tolist() == ["macro_f1"] * 2 + ["accuracy"] * 2
    columns = ["tuned", "test_mean", "interval_low", "difference_high"]
    pd.testing.assert_frame_equal(both[columns][2:].reset_index(drop=True), alone[columns])
    np.testing.assert_allclose(alone["test_mean"], alone["test_accuracy_mean"])
    with pytest.raises(UserError, match="names its own corpora"):
        rcrnn_jax.sweep(noisy(), config, tmp_path / "both")


def test_a_model_is_scored_on_another_corpus_through_a_map_of_labels(tmp_path):
    names = {"bought": "B", "wants": "D", "none": "N", "unsure": ""}
    reading = {"data.columns.label": "stage", "data.label_map": names}
    corpora = {"A": noisy(), "B": Corpus(foreign(), reading, trained_on="A")}
    results = rcrnn_jax.sweep(None, grid("strong_svm", corpora=corpora), tmp_path, 1).set_index("corpus")
    tagger, test = rcrnn_jax.load(tmp_path / results["run"]["A"]), foreign().query("split == 'test'")
    test = tagger.predict(test).query("stage != 'unsure'")
    expected = 100 * metrics.f1_score(
        test["stage"].map(names), test["predicted"], labels=["B", "D"], average="macro"
    )
    assert results["test_macro_f1"]["B"] == pytest.approx(expected)
    assert tagger.evaluate(foreign(), reading)["macro_f1"] == pytest.approx(expected)

    renamed = tagger.evaluate(
        foreign(),
        {"data.columns.label": "stage", "data.label_map": {"unsure": ""}},
        class_map={new: old for old, new in names.items() if new},
    )
    assert renamed["average_precision"] == tagger.evaluate(foreign(), reading)["average_precision"]

    coarse = {"data.columns.label": "stage", "data.label_map": {"wants": "bought", "unsure": ""}}
    merged = tagger.evaluate(foreign(), coarse, class_map={"B": "bought", "D": "bought", "N": "none"})
    assert merged["macro_f1"] == pytest.approx(
        100 * metrics.f1_score(test["stage"] != "none", test["predicted"] != "N")
    )

    corpora["B"] = Corpus(foreign(), {"data.columns.label": "stage"}, trained_on="A")
    with pytest.raises(UserError, match="'B' has the labels bought, none, unsure, wants"):
        rcrnn_jax.sweep(None, grid("strong_svm", corpora=corpora), tmp_path, 1)


def test_train_size_keeps_whole_timelines_and_a_larger_one_keeps_those():
    posts, kept = noisy(), set()
    for size in (30, 100, 10_000):
        found = dataset(posts, {"data.train_size": size})
        train = found.splits["train"]
        assert min(size, (posts["split"] == "train").sum()) - 4 < len(train) <= size
        assert set(train.id) == set(posts["id"][posts["user"].isin(train.user)]) > kept
        assert len(found.splits["test"]) == (posts["split"] == "test").sum()
        kept = set(train.id)


def test_the_page_plots_scores_against_the_size_and_shows_the_posts_before_an_error(tmp_path):
    posts = noisy().assign(text=lambda posts: posts["text"] + " #" + posts["id"])
    rcrnn_jax.sweep(
        posts, grid("strong_svm", product(MODELS, values("data.train_size", [40, 0]))), tmp_path, 1
    )
    table, page = report(tmp_path), (tmp_path / "report/index.html").read_text()
    assert table["difference"][1:].notna().all()
    assert table["train_labels"][1] == (posts["split"] == "train").sum()
    plot = base64.b64decode(re.search(r'base64,([^"]+)" alt="Scores against', page)[1]).decode()
    assert all(f">{text}<" in plot for text in ("SVM", "LR", "Training labels"))
    errors = [
        list(map(int, re.findall(r"#(\d+)", cell)))
        for cell in re.findall(r'"post">(.*?)</td>', page, re.DOTALL)
    ]
    assert max(map(len, errors)) > 2
    for ids in errors:
        assert ids == [i for i in posts.index[posts["user"] == posts["user"][ids[-1]]] if i <= ids[-1]]


def test_cells_that_read_another_text_of_the_same_posts_are_compared(tmp_path):
    posts = noisy().drop(columns=["user", "split"]).assign(shouted=lambda posts: "hey " + posts["text"])
    results = rcrnn_jax.sweep(
        posts, grid("strong_svm", values("data.columns.text", ["text", "shouted"])), tmp_path, 1
    )
    first, second = (rcrnn_jax.read_scores(tmp_path / run) for run in results["run"])
    assert first["id"].tolist() == second["id"].tolist()
    assert not np.allclose(first["score_B"], second["score_B"])
    assert report(tmp_path)["p_holm"].notna().tolist() == [False, True]


def test_each_class_has_its_f1_and_average_precision_within_an_interval(tmp_path):
    (run,) = rcrnn_jax.sweep(noisy(), "strong_svm", tmp_path, 1)["run"]
    found = pd.read_csv(rcrnn_jax.report(tmp_path).with_name("classes.csv")).set_index("class")
    test = rcrnn_jax.read_scores(tmp_path / run).query("split == 'test'")
    for name in "BDN":
        gold, row = test["label"] == name, found.loc[name]
        assert row["f1"] == pytest.approx(100 * metrics.f1_score(gold, test["predicted"] == name))
        assert row["average_precision"] == pytest.approx(
            100 * metrics.average_precision_score(gold, test[f"score_{name}"])
        )
        assert all(row[f"{key}_low"] < row[key] < row[f"{key}_high"] for key in ("f1", "average_precision"))


def test_a_corpus_may_be_files_by_name_whose_inputs_a_linear_model_passes_over(tmp_path):
    for split, posts in noisy().assign(who="a", at="00:01:02,5").groupby("split"):
        posts.drop(columns="split").to_csv(tmp_path / f"{split}_sent.csv", index=False)
    settings = {"data.columns.speaker": "who", "data.columns.time": "at"}
    corpus = Corpus(list(map(str, tmp_path.glob("*.csv"))), settings)
    (run,) = rcrnn_jax.sweep(None, grid("strong_svm", corpora={"A": corpus}), tmp_path / "out", 1)["run"]
    assert set(rcrnn_jax.read_scores(tmp_path / "out" / run)["id"]) == set(
        noisy().query("split != 'train'")["id"]
    )
