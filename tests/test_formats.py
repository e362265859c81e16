"""What a release stored must open in every later one. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import STORED_POSTS, scores, small_config

import rcrnn_jax
from rcrnn_jax.files import FORMAT_VERSION

FIXTURES = [Path(__file__).with_name("fixtures") / f"format-{n}" for n in range(1, FORMAT_VERSION + 1)]
EXPECTED = {fixture: json.loads((fixture / "expected.json").read_text()) for fixture in FIXTURES}
each_format = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name)


@pytest.fixture
def stored(fixture, tmp_path):
    return shutil.copytree(fixture, tmp_path / "stored")


@pytest.mark.parametrize(
    ("fixture", "model"), [pytest.param(f, m, id=f"{f.name}/{m}") for f in FIXTURES for m in EXPECTED[f]]
)
def test_a_model_of_each_kind_tags_as_it_did_far_from_its_sources(fixture, model, stored, monkeypatch):
    monkeypatch.chdir(stored)
    tagged, expected = rcrnn_jax.load(model).predict(STORED_POSTS), EXPECTED[fixture][model]
    np.testing.assert_allclose(tagged.filter(like="score_"), expected["scores"], atol=1e-4)
    np.testing.assert_allclose(tagged["confidence"], expected["confidence"], atol=1e-3)


@each_format
def test_a_model_knows_the_posts_that_it_has_learned(fixture):
    tagger = rcrnn_jax.load(fixture / "models/naive-bayes")
    figures = tagger.evaluate(fixture / "posts.csv")
    assert all(figures[name] == tagger.metrics["test"][name] for name in ("macro_f1", "confusion"))
    with pytest.raises(rcrnn_jax.UserError, match="has learned all"):
        tagger.evaluate(pd.read_csv(fixture / "posts.csv").query("split == 'train' and text.str.len() > 15"))


@each_format
def test_a_sweep_is_reported_and_its_runs_are_recognised(stored, said):
    results = pd.read_csv(stored / "sweep/results.csv")
    table = pd.read_csv(rcrnn_jax.report(stored / "sweep").with_name("tables.csv"))
    np.testing.assert_allclose(table["test_mean"], results["test_macro_f1"])
    with pytest.raises(rcrnn_jax.UserError, match="by other code"):
        rcrnn_jax.sweep(stored / "posts.csv", small_config(), stored / "sweep", 1)
    rcrnn_jax.sweep(stored / "posts.csv", small_config(), stored / "sweep", 1, old_results="accept")
    assert "0 of 1 runs to train" in said()


@each_format
def test_a_checkpoint_resumes(fixture, stored, said):
    tagger = rcrnn_jax.train(stored / "posts.csv", small_config(), stored / "killed", old_results="accept")
    assert "Resuming the run after epoch 1" in said()
    assert len({record["source"] for record in tagger.provenance}) == 2
    (unbroken,) = (each for name, each in EXPECTED[fixture].items() if name.startswith("sweep"))
    np.testing.assert_allclose(scores(tagger, STORED_POSTS), unbroken["scores"], atol=1e-3)


@each_format
def test_a_state_carries_on_also_with_its_model_saved_anew(fixture, tmp_path):
    rcrnn_jax.load(fixture / "models/fast").save(tmp_path / "again")
    for model in (fixture / "models/fast", tmp_path / "again"):
        state = rcrnn_jax.State.load(fixture / "state.safetensors")
        found = rcrnn_jax.load(model).predict(STORED_POSTS[1:], state=state).filter(like="score_")
        np.testing.assert_allclose(found, EXPECTED[fixture]["models/fast"]["scores"][1:], atol=1e-4)
