"""Named entities and random indexing."""

import gzip
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import as_words, scores, timelines
from sklearn.svm import LinearSVC

import rcrnn_jax
from rcrnn_jax import UserError, get_config
from rcrnn_jax.text import indexing
from rcrnn_jax.text.entities import EntityTagger
from rcrnn_jax.text.indexing import NONZEROS, background_blocks, index_vectors, random_indexing
from rcrnn_jax.text.ngrams import WordSplitter
from rcrnn_jax.text.tokens import Cleaner


@pytest.fixture
def pipeline(tmp_path):
    """A spaCy pipeline that knows its names by rule, so that no model has to be downloaded."""
    names = {"PER": ["John", "María López"], "ORG": ["Ford", "Seat"], "MISC": ["Fiesta"]}
    blank = pytest.importorskip("spacy").blank("xx")
    blank.add_pipe("entity_ruler").add_patterns([{"label": k, "pattern": n} for k in names for n in names[k]])
    blank.to_disk(tmp_path / "pipeline")
    return tmp_path / "pipeline"


def test_names_are_added_or_replaced(pipeline):
    def split(replace):
        words = WordSplitter(Cleaner("URL", "USER"), EntityTagger(pipeline), replace)(
            ["John left Ford \ud83d Fiesta!"]
        )
        return " ".join(words.distinct[i] for i in words.ids)

    assert split(True) == "PERSON left ORGANIZATION fiesta !"
    assert split(False) == "john left ford fiesta ! PERSON ORGANIZATION"


def test_a_saved_model_holds_its_tagger_and_generalises_over_names(pipeline, tmp_path):
    frame = timelines()
    frame["text"] = frame["text"].str.replace("bought", "Ford").str.replace("want", "John")
    config = get_config("replab_run1", {"linear.entities": "replace", "linear.tagger": str(pipeline)})
    rcrnn_jax.train(frame, config, tmp_path / "run")
    shutil.rmtree(pipeline)
    assert rcrnn_jax.load(tmp_path / "run").predict(["Seat", "María López"])["predicted"].tolist() == [
        "B",
        "D",
    ]


def test_entities_without_spacy_or_its_pipeline_say_what_to_install(monkeypatch):
    pytest.importorskip("spacy")
    with pytest.raises(UserError, match="spacy download no_such_pipeline"):
        EntityTagger("no_such_pipeline")
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(UserError, match="'entities' extra"):
        rcrnn_jax.train(timelines(), get_config("svm", {"linear.entities": "add"}))


def test_index_vectors_are_sparse_balanced_and_nearly_orthogonal():
    vectors = index_vectors(300, 2048, np.random.default_rng(0)).toarray()
    assert set((vectors == 1).sum(1)) == set((vectors == -1).sum(1)) == {NONZEROS // 2}
    assert np.abs(vectors @ vectors.T - NONZEROS * np.eye(300)).mean() < 0.05


def plain_vectors(documents, dim, seed):
    words = sorted({word for document in documents for word in document})
    counts = np.array([[document.count(word) for document in documents] for word in words], float)
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    ppmi = np.log(np.maximum(counts / np.maximum(expected, 1e-9), 1))
    vectors = ppmi @ index_vectors(len(documents), dim, np.random.default_rng(seed)).toarray()
    return dict(zip(words, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))


def test_streamed_vectors_equal_the_projected_ppmi_matrix():
    documents = [text.split() for text in timelines()["text"]]
    documents[3], documents[4] = [], ["rare", "often", "often", *["w1"] * 50]
    documents[5] = ["often"] * 40
    blocks = [as_words(documents[:50]), as_words([]), as_words(documents[50:120])]
    words, vectors = random_indexing(as_words(documents[120:]), lambda: blocks, 64, 30, seed=3)
    expected = plain_vectors(documents, 64, 3)
    assert set(expected) - set(words) == {"rare"}
    np.testing.assert_allclose(vectors, [expected[word] for word in words], atol=1e-5)


@pytest.mark.parametrize("compose", ["sum", "concatenate"])
def test_folded_weights_score_as_an_svm_on_the_vectors_does(compose, tmp_path):
    frame = timelines().drop(columns=["user", "time"])
    frame.loc[0, "text"] += " w1" * 25
    frame.loc[frame.index[-1], "text"] = "unknown " + frame["text"].iloc[-1]
    train = (frame["split"] == "train").to_numpy()
    vectors = plain_vectors([text.split() for text in frame["text"][train]], 32, 0)
    rows = [np.array([vectors.get(word, np.zeros(32)) for word in text.split()]) for text in frame["text"]]
    joined = (np.pad(row[:20], ((0, 20 - len(row[:20])), (0, 0))).ravel() for row in rows)
    x = np.array([row.sum(0) for row in rows] if compose == "sum" else list(joined))
    x /= np.sqrt((x[train] ** 2).sum(1).mean())
    config = get_config("random_indexing", {"indexing.compose": compose, "indexing.dim": 32})
    rcrnn_jax.train(frame, config, tmp_path)
    expected = LinearSVC().fit(x[train], frame["label"][train]).decision_function(x)
    np.testing.assert_allclose(scores(rcrnn_jax.load(tmp_path), frame), expected, atol=5e-3)


def test_background_text_relates_new_words_and_never_holds_the_tables_posts(tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_BLOCK_CHARACTERS", 500)
    frame, path = timelines(), tmp_path / "background.txt.gz"
    own = [
        f"{word} {other} thing{i}"
        for i in range(150)
        for word, other in (("bought", "purchased"), ("want", "crave"))
    ]
    copies = [f"RT @someone {text}" if len(text.split()) >= 5 else text.upper() for text in frame["text"]]
    path.write_bytes(gzip.compress("\r\n".join(copies + own).encode("utf-8-sig")))
    pd.DataFrame({"Tweet": copies + own}).to_csv(tmp_path / "background.csv", index=False)
    for each in (path, tmp_path / "background.csv"):
        assert [text.strip() for block in background_blocks(each, frame["text"]) for text in block] == own
    config = get_config("random_indexing", {"indexing.background": str(path), "linear.ngrams": 1})
    tagged = rcrnn_jax.train(frame, config).predict(["purchased", "crave"])
    assert (tagged["score_B"] > tagged["score_D"]).tolist() == [True, False]
    path.write_bytes(b"not gzip")
    with pytest.raises(UserError, match="cannot be read"):
        rcrnn_jax.train(frame, config)
