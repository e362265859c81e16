"""A result says which code made it, and other code never hands it back unasked."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest
from helpers import CASES, hints, refusal, small_config, succeeds, timelines

import rcrnn_jax
from rcrnn_jax import UserError, provenance, runs


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits the loss in a copy of the package, which the fingerprint is then taken of."""
    package = shutil.copytree(
        Path(rcrnn_jax.__file__).parent, tmp_path / "rcrnn_jax", ignore=shutil.ignore_patterns("*.pyc")
    )
    monkeypatch.setattr(provenance, "_PACKAGE", package)
    loss = package / "models/losses.py"
    return lambda: loss.write_text(
        loss.read_text(encoding="utf-8").replace("(gamma *", "(2 * gamma *"), encoding="utf-8"
    )


def contents(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*.safetensors"))


def test_the_version_has_a_fingerprint_that_follows_the_source(edit, tmp_path, capsys):
    before = succeeds(capsys, "--version")[0]
    assert before == f"rcrnn_jax 0.2.0 (source {provenance.source_fingerprint()})\n"
    edit()
    command = [sys.executable, "-m", "rcrnn_jax", "--version"]
    after = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert after.startswith("rcrnn_jax 0.2.0")
    assert len({before, after, succeeds(capsys, "--version")[0]}) == 3  # the last is a process of two minds


def test_a_run_records_what_made_it(workdir, tagger):
    (record,) = json.loads((workdir / "run.json").read_text())["provenance"]
    assert (record["source"], record["precision"]) == (provenance.source_fingerprint(), "float32")
    assert record["libraries"]["jax"] == jax.__version__
    assert record["device"].startswith("CPU") == (jax.default_backend() == "cpu")
    assert record.pop("command")
    assert tagger.provenance == [record]


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_after_an_edit_old_results_need_a_choice_and_none_is_deleted(command, edit, tmp_path, capsys):
    folder = tmp_path / "work"
    words = command, "--data", CASES / "splits", "--config=svm", "--workdir", folder
    first, _ = succeeds(capsys, *words)
    before, old_source = contents(folder), provenance.source_fingerprint()
    assert succeeds(capsys, *words)[0] == first
    edit()
    retrain, accept = hints(refusal(capsys, *words))
    out, err = succeeds(capsys, *words, *accept)
    assert (out, "that is accepted" in err, contents(folder)) == (first, True, before)
    refusal(capsys, *words)

    assert "old results are now in" in succeeds(capsys, *words, *retrain)[1]
    succeeds(capsys, *words)
    for place, source in ((folder, provenance.source_fingerprint()), (folder / "superseded/1", old_source)):
        if command == "sweep":
            assert f"| source | {source} |" in succeeds(capsys, "report", "--workdir", place)[0]
            assert set(pd.read_csv(place / "results.csv", dtype=str)["source"]) == {source}
            (place,) = (place / "runs").iterdir()
        assert [record["source"] for record in rcrnn_jax.load(place).provenance] == [source]


def test_more_seeds_do_not_mix_with_old_ones_unasked(edit, tmp_path, capsys):
    words = "sweep", "--data", CASES / "splits", "--config=guess", "--workdir", tmp_path / "work"
    succeeds(capsys, *words, "--seeds=2")
    edit()
    assert "2 by other code" in succeeds(capsys, *words, "--dry_run")[0]
    succeeds(capsys, *words, *hints(refusal(capsys, *words))[1])
    assert "from 2 versions of the code" in succeeds(capsys, "report", "--workdir", tmp_path / "work")[0]


def test_a_checkpoint_of_other_code_is_not_resumed_unasked(edit, tmp_path, monkeypatch, said):
    with monkeypatch.context() as killing, pytest.raises(ZeroDivisionError):
        killing.setattr(runs, "_tell_epoch", lambda *_: 1 / 0)
        rcrnn_jax.train(timelines(), small_config(), tmp_path / "run")
    edit()
    with pytest.raises(UserError, match="was begun by other code"):
        rcrnn_jax.train(timelines(), small_config(), tmp_path / "run")
    assert (
        len(rcrnn_jax.train(timelines(), small_config(), tmp_path / "run", old_results="retrain").provenance)
        == 1
    )
    assert "Resuming" not in said()
    assert (tmp_path / "run/superseded/1/checkpoint").is_dir()
