"""Each tag lands on its own post, in the labels' type, and with its context."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, hints, refusal, scores, succeeds, timelines

import rcrnn_jax
from rcrnn_jax import State, UserError


def test_a_series_keeps_its_index(svm):
    frame = pd.read_csv(CASES / "splits/test.csv").sort_values("text")
    frame.loc[frame.index[0], ["text", "label"]] = None
    frame["tag"] = rcrnn_jax.load(svm).predict(frame.text).predicted
    assert (frame["tag"] == frame["label"])[1:].all()


@pytest.mark.parametrize(
    "names", [{"B": 2, "D": 10, "N": 0}, {"B": True, "D": True, "N": False}, {"B": 0.5, "D": 1.0, "N": 0.0}]
)
def test_tags_have_the_type_that_the_labels_had(names, tmp_path):
    frame = timelines().assign(label=lambda posts: posts["label"].map(names))
    rcrnn_jax.train(frame, "strong_svm", tmp_path / "run")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for tagged in (
        rcrnn_jax.load(tmp_path / "run").predict(frame["text"]),
        rcrnn_jax.train(frame.drop(columns="label"), "strong_svm", labels=frame[["id", "label"]]).predict(
            frame["text"]
        ),
        rcrnn_jax.train(tmp_path / "a.csv", "strong_svm").predict(frame),
    ):
        pd.testing.assert_series_equal(tagged["predicted"], frame["label"], check_names=False)
    context = rcrnn_jax.load(tmp_path / "run").predict(frame[:2].assign(mentions_product=[True, False]))
    assert context["predicted"].tolist() == [frame["label"][0], pd.NA]


def test_predict_stops_at_a_likely_column_that_it_did_not_use(tagger, workdir, svm, tmp_path, capsys):
    frame, path = timelines().drop(columns=["split", "id"])[::-1], tmp_path / "a.csv"

    def tagged(*flags):
        out, err = succeeds(capsys, "predict", "--model", workdir, "--data", path, *flags)
        return pd.read_csv(io.StringIO(out)).filter(like="score_"), err

    for role, name, alone in (
        ("user", "handle", frame[["text"]]),
        ("time", "posted", frame[["user", "text"]]),
    ):
        frame.rename(columns={role: name}).to_csv(path, index=False)
        use, ignore = hints(refusal(capsys, "predict", "--model", workdir, "--data", path))
        found, err = tagged(*use)
        assert f"{role} '{name}'" in err
        np.testing.assert_allclose(found, scores(tagger, frame), atol=1e-5)
        np.testing.assert_allclose(tagged(*ignore)[0], scores(tagger, alone), atol=1e-5)
        with pytest.raises(UserError, match=name):
            tagger.evaluate(path)
        assert len(rcrnn_jax.load(svm).predict(path)) == len(frame)  # it reads no context
    assert len(tagger.predict(frame.assign(user_created="2020-01-01").drop(columns="time"))) == len(frame)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    "splits",
    [
        "train train - -",
        "- - test test",
        "train test - -",
        "train - train -",
        "test train test -",
        "old new - new",
    ],
)
def test_a_state_equals_tagging_at_once_whatever_the_splits(splits, timed, tagger, tmp_path):
    frame = pd.DataFrame({"user": "u", "text": ["want w1", "bought w2", "w3 w4", "w5"]})
    frame["split"] = splits.replace("-", "").split(" ")
    if timed:
        frame["time"] = ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"]
    for first in (1, 2):
        state, found = State(), []
        for part in (frame[:first], *(frame[row : row + 1] for row in range(first, 4))):
            given = part if part["split"].any() else part.drop(columns="split")
            found.append(tagger.predict(given, state=state).filter(like="score_"))
            state.save(tmp_path / "state.safetensors")
            state = State.load(tmp_path / "state.safetensors")
        np.testing.assert_allclose(np.vstack(found), scores(tagger, frame), atol=1e-5)


def test_listed_mentions_and_names_in_unspaced_text_are_found():
    corpus = rcrnn_jax.prepare(CASES / "handles.csv", CASES / "handles.txt").posts
    assert corpus["product"].tolist() == ["United", "Southwest", "US Airways; Southwest"]
    posts = ["我买了iPhone很好", "我的华为手机", "@iphone_fan hi", "ＩＰＨＯＮＥ"]
    found = rcrnn_jax.prepare([{"user": "u", "text": text} for text in posts], ["iPhone", "华为"]).posts
    assert found["product"].tolist() == ["iPhone", "华为", "", "iPhone"]
