import numpy as np
import pytest
from helpers import scores, timelines
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import rcrnn_jax


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("preset", ["svm", "logistic"])
def test_linear_models_equal_a_scikit_learn_pipeline(preset, binary, tmp_path):
    frame = timelines().replace({"label": {"D": "N"} if binary else {}})
    frame.loc[::6, "label"] = "B"
    rcrnn_jax.train(frame, preset, tmp_path)
    tagger, train = rcrnn_jax.load(tmp_path), frame.query("split == 'train'")
    counts = train["label"].value_counts()
    weights = (counts["N"] / counts).to_dict()
    classifier = LinearSVC(class_weight=weights) if preset == "svm" else LogisticRegression()
    pipeline = make_pipeline(CountVectorizer(ngram_range=(1, 3)), classifier).fit(
        train["text"], train["label"]
    )
    assert tagger.predict(frame)["predicted"].tolist() == pipeline.predict(frame["text"]).tolist()
    expected = (
        pipeline.decision_function(frame["text"])
        if preset == "svm"
        else pipeline.predict_proba(frame["text"])
    )
    found = scores(tagger, frame)
    np.testing.assert_allclose(found[:, 1] if expected.ndim == 1 else found, expected, atol=2e-3)
    assert tagger.evaluate(frame) == tagger.metrics["test"]


def test_guesses_follow_the_training_frequencies_and_the_seed(tmp_path):
    texts, train = [f"post {i}" for i in range(20_000)], timelines().query("split == 'train'")
    rcrnn_jax.train(timelines(), "guess", tmp_path)
    guesses = scores(rcrnn_jax.load(tmp_path), texts)
    np.testing.assert_allclose(
        guesses.mean(0), train["label"].value_counts(normalize=True).sort_index(), atol=0.01
    )
    np.testing.assert_array_equal(scores(rcrnn_jax.load(tmp_path), texts[::-1]), guesses[::-1])
    other = rcrnn_jax.train(timelines(), rcrnn_jax.get_config("guess", {"seed": 1}))
    assert (scores(other, texts) != guesses).any(1).mean() > 0.5
