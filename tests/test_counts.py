"""Corrected counts, and the counting sheet that they come from."""

import numpy as np
import pandas as pd
import pytest
from helpers import refusal, succeeds, timelines
from scipy import stats

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.analyst.counts import Tallies, corrected, count
from rcrnn_jax.tables.writing import write_table


def counts(folder, posts, sample):
    page = rcrnn_jax.report_funnel(posts, folder, sample)
    return pd.read_csv(page.with_name("counts.csv")).set_index(
        ["by", "group", "class"]
    ).sort_index(), page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("recall", "false_alarms"),
    [([0.7] * 3, [0.03] * 3), ([0.9, 0.6, 0.4], [0.01, 0.05, 0.02])],
    ids=["alike", "unlike"],
)
def test_every_groups_interval_covers_and_the_estimates_beat_the_tags_and_the_sample(recall, false_alarms):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 5000)
    truth = rng.random(len(groups)) < np.array([0.12, 0.04, 0.005])[groups]
    tagged = rng.random(len(groups)) < np.where(
        truth, np.array(recall)[groups], np.array(false_alarms)[groups]
    )
    labels, tags, true = 1 - truth, 1 - tagged, np.bincount(groups, truth)
    results, alone = [], []
    for _ in range(200):
        sampled = rng.permutation(len(groups)) < 500
        results.append(
            np.array(corrected(Tallies.of(groups, tags, np.where(sampled, labels, -1), (3, 2))))[..., 0]
        )
        alone.append(5000 * np.bincount(groups[sampled], truth[sampled]) / np.bincount(groups[sampled]))
    estimate, low, high = np.swapaxes(results, 0, 1)
    assert (((low <= true) & (true <= high)).mean(0) >= 0.92).all()
    assert abs(estimate - true).mean() < min(
        abs(np.bincount(groups, tagged) - true).mean(), abs(alone - true).mean()
    )
    assert (high - low).mean() < 1.2 * 2 * 1.96 * np.std(alone, 0).mean()


def test_flawless_tags_stay_as_they_are_within_the_exact_bounds_for_no_error():
    tags, one = np.arange(11_000) % 11, np.zeros(11_000, int)
    estimate, low, high = corrected(
        Tallies.of(one, tags, np.where(np.arange(11_000) < 495, tags, -1), (1, 11))
    )
    np.testing.assert_allclose(estimate, count(one, tags, (1, 11)), atol=1e-6)
    for distance, size, sampled in ((estimate - low, 1000, 45), (high - estimate, 10_000, 450)):
        bound = size * stats.binomtest(0, sampled).proportion_ci().high
        np.testing.assert_allclose(distance, bound, rtol=0.02)


def test_a_census_is_exact_and_no_sample_leaves_all_open():
    groups, tags, labels = (
        np.repeat([0, 1], 4),
        np.array([0, 0, 0, 1] * 2),
        np.array([0, 1, 1, 1, -1, -1, -1, -1]),
    )
    estimate, low, high = np.array(corrected(Tallies.of(groups, tags, labels, (2, 2))))[..., 0]
    assert (estimate[0], low.tolist(), high.tolist()) == (1, [1, 0], [1, 4])


POSTS = pd.DataFrame(
    {
        "id": range(2000),
        "text": "post",
        "time": np.repeat(["2024-01-01", "2024-01-02"], 1000),
        "product": np.where(np.arange(2000) % 97, "common", "rare"),
        "predicted": np.where(np.arange(2000) % 5, "N", "B"),
    }
)
TRUTH = POSTS[["id"]].assign(label=np.where(np.arange(2000) % 15, "N", "B"))  # a third of the tags are right


def test_the_page_says_where_the_sample_is_too_small(tmp_path):
    found, page = counts(tmp_path, POSTS, TRUTH[::7])
    total = found.loc["all", "all", "B"]
    assert (total["raw"], total["corrected"]) == (400, pytest.approx(134, abs=10))
    assert 80 < total["low"] < 134 < total["high"] < 200
    assert found.loc["product", "sample_too_small"].tolist() == [False, True]
    assert "too small for 1 of the groups" in page


def test_posts_that_the_sample_passed_over_are_left_open(tmp_path):
    found, page = counts(tmp_path, POSTS, TRUTH[:1000:3])
    assert found.loc["period", "2024-01-02", "B"][["low", "high"]].tolist() == [0, 1000]
    assert found.loc["all", "all", "B"]["high"] > 1000
    assert "not drawn from 1,000 of the posts" in page


def test_known_labels_count_as_they_are_and_stand_for_no_other_post(tmp_path):
    learned = POSTS["id"] % 2 == 0
    posts = POSTS.assign(predicted=POSTS["predicted"].mask(learned, TRUTH["label"]))
    sample, training = TRUTH[~learned][::4], TRUTH[learned].assign(drawn_for="training")
    ways = (
        (posts.assign(learned_label=TRUTH["label"].where(learned, "")), sample),
        (posts.assign(label=TRUTH["label"].where(learned, "")), pd.concat([sample, TRUTH[learned][:100]])),
        (posts, pd.concat([sample, training])),
    )
    totals = {counts(tmp_path, *way)[0].loc["all", "all", "B"]["corrected"] for way in ways}
    assert list(totals) == [pytest.approx(134, abs=8)]
    with pytest.raises(UserError, match="drawn for training"):
        counts(tmp_path, posts, training)
    with pytest.raises(UserError, match="no class of the model"):
        counts(tmp_path, posts, sample.assign(label="positive"))


def test_the_counting_sheet_scores_honestly_and_is_never_learned_or_labelled_twice(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    frame = timelines(400).drop(columns="split")
    frame["text"] += [f" n{row} m{row} k{row} j{row}" for row in frame.index]
    frame["label"] = np.random.default_rng(0).permutation(frame["label"])  # only rote learning can score
    frame.drop(columns="label").to_csv("export.csv", index=False)
    sheets = (
        "--sheet",
        "train.csv",
        "--sheet_size",
        500,
        "--counting_sheet",
        "count.csv",
        "--counting_size",
        300,
    )
    succeeds(capsys, "prepare", "--data", "export.csv", "--output", "corpus.csv", *sheets)
    ids = []
    for name in ("train.csv", "count.csv"):
        sheet = pd.read_csv(name)
        write_table(sheet.assign(label=frame["label"][sheet["id"]].tolist()), name)
        ids += sheet["id"].tolist()

    training = "train", "--config=strong_svm", "--config.linear.min_df=1", "--workdir"
    assert "counting sheet" in refusal(capsys, *training, "alone", "--data", "count.csv")
    out = succeeds(capsys, *training, "run", "--data", "corpus.csv", "--labels", "train.csv")[0]
    assert (
        succeeds(capsys, *training, "both", "--data", "corpus.csv", "--labels", "train.csv", "count.csv")[0]
        == out
    )
    for data in (
        ["count.csv"],
        ["corpus.csv", "--labels", "count.csv"],
        ["corpus.csv", "--labels", "train.csv", "count.csv"],
    ):
        out, err = succeeds(capsys, "evaluate", "--model", "run", "--data", *data)
        assert "Scoring 300 labelled posts of the counting sheet" in err
        assert float(out.split("macro F1 ")[1].split()[0]) < 35

    succeeds(capsys, "suggest", "--model", "run", "--data", "corpus.csv", "--output", "next.csv")
    ids += pd.read_csv("next.csv")["id"].tolist()
    assert sorted(ids) == list(range(len(frame)))

    succeeds(capsys, "predict", "--model", "run", "--data", "corpus.csv", "--output", "tagged.csv")
    assert (
        pd.read_csv("tagged.csv")["learned_label"].dropna().to_dict()
        == frame["label"][sorted(ids[:500])].to_dict()
    )
    found = counts(tmp_path, "tagged.csv", "count.csv")[0].loc["all", "all"]
    true = frame["label"].value_counts()[found.index]
    assert ((found["low"] <= true) & (true <= found["high"]) & (found["high"] - found["low"] < 45)).all()
