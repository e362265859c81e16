"""What a release stored must open in every later one. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import scores, small_config

import rcrnn_jax

POSTS = [{"user": "u", "text": text} for text in ("w1 bought w2 :)", "@a want w3 sooooo", "")]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("fixtures") / "format-1", tmp_path / "stored")


def test_a_model_of_each_kind_scores_as_it_did(stored):
    expected = json.loads((stored / "scores.json").read_text())
    assert len(expected) == 5
    for run, values in expected.items():
        np.testing.assert_allclose(scores(rcrnn_jax.load(stored / "sweep" / run), POSTS), values, atol=1e-4)


def test_a_sweep_is_reported_and_its_runs_are_recognised(stored, said):
    results = pd.read_csv(stored / "sweep/results.csv")
    table = pd.read_csv(rcrnn_jax.report(stored / "sweep").with_name("tables.csv"))
    np.testing.assert_allclose(table["test_mean"], results["test_macro_f1"])
    rcrnn_jax.sweep(stored / "posts.csv", small_config(), stored / "sweep", 1)
    assert "0 of 1 runs to train" in said()


def test_a_checkpoint_resumes(stored, said):
    tagger = rcrnn_jax.train(stored / "posts.csv", small_config(), stored / "killed")
    assert "Resuming the run after epoch 1" in said()
    unbroken = next(iter(json.loads((stored / "scores.json").read_text()).values()))
    np.testing.assert_allclose(scores(tagger, POSTS), unbroken, atol=1e-3)
