"""The linear methods against plain scikit-learn, and guessing."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import as_words, dataset, scores, timelines
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import rcrnn_jax
from rcrnn_jax import UserError, get_config
from rcrnn_jax.text.ngrams import count_characters, count_words


class PapersTfidf(TfidfTransformer):
    """log(|D| / df), without the 1 that scikit-learn adds."""

    def fit(self, counts, labels=None):
        self.set_params(smooth_idf=False)
        self.idf_ = super().fit(counts).idf_ - 1
        return self


def noisy():
    frame = timelines(150)
    frame.loc[::6, "label"] = "B"
    return frame


def bigrams():
    return CountVectorizer(ngram_range=(1, 2), min_df=2), PapersTfidf()


PIPELINES = {
    "replab_baseline": lambda: make_pipeline(CountVectorizer(binary=True), LinearSVC()),
    "replab_run1": lambda: make_pipeline(*bigrams(), LinearSVC()),
    "replab_run2": lambda: make_pipeline(*bigrams(), MultinomialNB()),
    "replab_run3": lambda: make_pipeline(
        *bigrams(), SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, random_state=0)
    ),
    "replab_run4": lambda: make_pipeline(*bigrams(), RidgeClassifier()),
    "strong_svm": lambda: make_pipeline(
        make_union(
            *(
                TfidfVectorizer(
                    analyzer=unit, ngram_range=sizes, min_df=2, sublinear_tf=True, smooth_idf=False
                )
                for unit, sizes in (("word", (1, 2)), ("char_wb", (2, 5)))
            )
        ),
        LinearSVC(C=get_config("strong_svm").linear.c, class_weight="balanced"),
    ),
}


@given(st.lists(st.lists(st.text("abé😀", min_size=1, max_size=4), max_size=6), min_size=1, max_size=5))
@pytest.mark.parametrize("copies", [1, 70])
def test_ngram_counts_equal_scikit_learns(copies, posts):
    posts = posts * copies
    texts, words = ["a", *map(" ".join, posts)], as_words([["a"], *posts])
    for count, plain in (
        (count_words, CountVectorizer(ngram_range=(1, 4), token_pattern=r"\S+")),
        (count_characters, CountVectorizer(ngram_range=(2, 4), analyzer="char_wb")),
    ):
        ours, known = count(words, 4)
        assert sorted(ours.toarray().T.tolist()) == sorted(plain.fit_transform(texts).toarray().T.tolist())
        np.testing.assert_array_equal(
            count(words[np.arange(1, len(texts))], 4, known)[0].toarray(), ours[1:].toarray()
        )


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("preset", PIPELINES)
def test_tfidf_presets_equal_a_scikit_learn_pipeline(preset, binary, tmp_path):
    frame = noisy().replace({"label": {"D": "N"} if binary else {}}).drop(columns=["user", "time"])
    train = frame.query("split == 'train'")
    rcrnn_jax.train(frame, preset, tmp_path)
    tagger, plain = rcrnn_jax.load(tmp_path), PIPELINES[preset]().fit(train["text"], train["label"])
    assert tagger.predict(frame)["predicted"].tolist() == plain.predict(frame["text"]).tolist()
    expected = (plain.predict_proba if preset == "replab_run2" else plain.decision_function)(frame["text"])
    found = scores(tagger, frame)
    np.testing.assert_allclose(found[:, 1] if expected.ndim == 1 else found, expected, atol=2e-3)
    assert tagger.evaluate(frame) == tagger.metrics["test"]


def test_a_sweeps_folds_fit_their_own_features(tmp_path):
    frame = noisy().drop(columns="split")
    row = rcrnn_jax.sweep(frame, "replab_run1", tmp_path, 1, {"data.folds": 10}).iloc[0]
    whole = dataset(frame, {"data.folds": 10})
    posts = whole.splits["train"]
    folds = PredefinedSplit(whole.folds.of(posts))
    predicted = cross_val_predict(PIPELINES["replab_run1"](), posts.text, posts.label, cv=folds)
    assert row["dev_accuracy"] == pytest.approx(100 * accuracy_score(posts.label, predicted))
    assert row["dev_weighted_f1"] == pytest.approx(100 * f1_score(posts.label, predicted, average="weighted"))
    macro = f1_score(posts.label, predicted, labels=["B", "D"], average="macro")
    assert row["dev_macro_f1"] == pytest.approx(100 * macro)
    assert f"{row['dev_weighted_f1']:.1f}" in rcrnn_jax.report(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("preset", "settings", "message"),
    [
        ("svm", {"linear.ngrams": 0}, "no features"),
        ("svm", {"linear.min_df": 1000}, "share no words"),
        ("random_indexing", {"linear.classifier": "naive_bayes"}, "no negative features"),
        ("random_indexing", {"indexing.background": "absent.txt"}, "no such file"),
        ("dbn", {"vectors.source": "word2vec"}, "vectors.source=random"),
    ],
)
def test_settings_that_cannot_work_name_the_cause(preset, settings, message):
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(timelines(), get_config(preset, settings))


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


def test_threads_that_share_a_freshly_loaded_model_get_the_same_scores(tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"{word:x}" for word in post) for post in rng.integers(2**40, size=(3000, 20))]
    posts = pd.DataFrame(
        {"text": texts, "label": rng.choice(["B", "N"], 3000), "split": ["train", "dev"] * 1500}
    )
    tagger = rcrnn_jax.train(posts, get_config("strong_svm", {"linear.min_df": 1}))
    tagger.save(tmp_path / "model")
    loaded = rcrnn_jax.load(tmp_path / "model")
    for found in ThreadPoolExecutor(4).map(lambda _: scores(loaded, texts[:9]), range(4)):
        np.testing.assert_array_equal(found, scores(tagger, texts[:9]))
