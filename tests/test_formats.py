"""What a release stored must open in every later one. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import STORED_POSTS, scores, small_config

import rcrnn_jax

FIXTURE = Path(__file__).with_name("fixtures") / "format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "stored")


@pytest.mark.parametrize("model", EXPECTED)
def test_a_model_of_each_kind_tags_as_it_did_far_from_its_sources(model, stored, monkeypatch):
    monkeypatch.chdir(stored)
    tagged = rcrnn_jax.load(model).predict(STORED_POSTS)
    np.testing.assert_allclose(tagged.filter(like="score_"), EXPECTED[model]["scores"], atol=1e-4)
    np.testing.assert_allclose(tagged["confidence"], EXPECTED[model]["confidence"], atol=1e-3)


def test_a_sweep_is_reported_and_its_runs_are_recognised(stored, said):
    results = pd.read_csv(stored / "sweep/results.csv")
    table = pd.read_csv(rcrnn_jax.report(stored / "sweep").with_name("tables.csv"))
    np.testing.assert_allclose(table["test_mean"], results["test_macro_f1"])
    rcrnn_jax.sweep(stored / "posts.csv", small_config(), stored / "sweep", 1)
    assert "0 of 1 runs to train" in said()


def test_a_checkpoint_resumes(stored, said):
    tagger = rcrnn_jax.train(stored / "posts.csv", small_config(), stored / "killed")
    assert "Resuming the run after epoch 1" in said()
    (unbroken,) = (each for name, each in EXPECTED.items() if name.startswith("sweep"))
    np.testing.assert_allclose(scores(tagger, STORED_POSTS), unbroken["scores"], atol=1e-3)


def test_a_state_carries_on():
    state = rcrnn_jax.State.load(FIXTURE / "state.safetensors")
    tagged = rcrnn_jax.load(FIXTURE / "models/fast").predict(STORED_POSTS[1:], state=state)
    np.testing.assert_allclose(tagged.filter(like="score_"), EXPECTED["models/fast"]["scores"][1:], atol=1e-4)
