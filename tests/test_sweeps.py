"""Sweeps from end to end: results, resuming, sharing among processes, launchers."""

import os
import runpy
import socket
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import jax
import pandas as pd
import pytest
from helpers import SMALL, assert_same_weights, run_command, small_flags, timelines

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.runs import exclusively
from rcrnn_jax.sweeps.grids import grid, values, variants

LAUNCH = Path(__file__).parents[1] / "launch"
LONGER = {"train.epochs": 12, "train.patience": 12, "train.optimizer": "adadelta", "train.learning_rate": 1}
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators add in no fixed order")


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "posts.csv"
    timelines(300).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def unbroken(posts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    rcrnn_jax.sweep(posts, "paper", folder, 5, SMALL | LONGER)
    return folder


def weights(folder):
    results = pd.read_csv(folder / "results.csv")
    assert results["seed"].tolist() == [0, 1, 2, 3, 4]
    return {run: rcrnn_jax.load(folder / run).model.params for run in results["run"]}


def test_any_run_of_a_sweep_tags_and_the_vectors_are_stored_once(posts, unbroken, tmp_path):
    results = pd.read_csv(unbroken / "results.csv")
    assert list(results.columns[:4]) == ["name", "seed", "dev_macro_f1", "test_macro_f1"]
    assert len(list(unbroken.rglob("vocabulary.json"))) == 1
    assert not list(unbroken.rglob("checkpoint"))
    rcrnn_jax.load(unbroken / results["run"][3]).save(tmp_path / "alone")
    assert list((tmp_path / "alone").rglob("vocabulary.json"))
    assert rcrnn_jax.load(tmp_path / "alone").evaluate(posts)["macro_f1"] == pytest.approx(
        results["test_macro_f1"][3]
    )
    with pytest.raises(UserError, match="holds a sweep"):
        rcrnn_jax.load(unbroken)


@on_cpu
def test_a_killed_sweep_resumes_to_the_same_weights(posts, unbroken, tmp_path):
    flags = ["--data", posts, "--seeds=5", "--workdir", tmp_path, *small_flags(LONGER)]
    with subprocess.Popen(
        [sys.executable, "-m", "rcrnn_jax", "sweep", *flags], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("runs/*/metrics.json")):
            time.sleep(0.005)
        process.kill()
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/metrics.json")}
    assert 0 < len(finished) < 5
    rcrnn_jax.sweep(posts, "paper", tmp_path, 5, SMALL | LONGER)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert_same_weights(weights(tmp_path), weights(unbroken), 2e-5)


@on_cpu
def test_two_processes_over_loopback_give_the_same_weights(posts, unbroken, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--data", posts, "--seeds=5", "--workdir", tmp_path, *small_flags(LONGER)]
    command = [
        sys.executable,
        LAUNCH / "multihost.py",
        *flags,
        f"--coordinator=127.0.0.1:{port}",
        "--hosts=2",
    ]
    direct = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    hosts = [
        subprocess.Popen([*command, f"--host_id={i}"], stderr=subprocess.PIPE, text=True, env=direct)
        for i in (0, 1)
    ]
    try:
        logs = [host.communicate(timeout=150)[1] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0], logs
    assert "3 of 5 runs to train" in logs[0]
    assert "2 of 5 runs to train" in logs[1]
    assert_same_weights(weights(tmp_path), weights(unbroken), 2e-5)


def test_more_seeds_and_cells_train_only_what_is_new(posts, tmp_path, said):
    rcrnn_jax.sweep(posts, grid("guess", variants({"a": {}})), tmp_path, 2)
    cells = variants({"a": {}, "the same": {"linear.c": 5}, "svm": {"method": "linear"}})
    results = rcrnn_jax.sweep(posts, grid("guess", cells), tmp_path, 3)
    assert "2 of 4 runs to train" in said()
    assert (len(results), results["run"].nunique()) == (9, 4)
    assert results["linear.c"].tolist() == [None] * 6 + [1.0] * 3


def test_tuning_chooses_on_dev(tmp_path):
    frame = timelines(300)
    frame.loc[frame["split"] == "test", "label"] = "B"  # so a model that favours B is better on test alone
    frame = frame.drop(frame.query("split == 'train' and label == 'B'").index[40:])
    results = rcrnn_jax.sweep(
        frame, grid("logistic", tuning=values("loss.class_weights", [1, 6])), tmp_path, 1, {"linear.c": 0.02}
    )
    chosen, other = results[results["chosen"]].iloc[0], results[~results["chosen"]].iloc[0]
    assert chosen["dev_macro_f1"] > other["dev_macro_f1"]
    assert chosen["test_macro_f1"] < other["test_macro_f1"]


def test_a_diverged_run_is_recorded_and_not_tried_again(posts, tmp_path, said):
    config = grid("paper", values("loss.gamma", [2, 3e38]))
    for _ in range(2):
        results = rcrnn_jax.sweep(posts, config, tmp_path, 1, SMALL | LONGER)
    assert results["status"].tolist() == ["finished", "diverged"]
    assert results["test_macro_f1"].isna().tolist() == [False, True]
    assert said().count("not finite") == said().count("0 of 2 runs to train") == 1
    assert "0/1, 1 diverged" in rcrnn_jax.report(tmp_path).read_text()


def test_workers_that_could_hold_the_same_run_exclude_each_other(posts, tmp_path):
    rcrnn_jax.sweep(posts, "guess", tmp_path, 4, shard=(0, 2))
    (lock,) = tmp_path.glob(".lock-0-of-2-*")
    with exclusively(tmp_path, lock.name):
        for shard in (0, 2), (0, 1):
            with pytest.raises(UserError, match="Another process"):
                rcrnn_jax.sweep(posts, "guess", tmp_path, 4, shard=shard)
        assert len(rcrnn_jax.sweep(posts, "guess", tmp_path, 4, shard=(1, 2))) == 4


def test_a_sweep_and_a_run_never_share_a_folder(posts, workdir, unbroken):
    with pytest.raises(UserError, match="belongs to no sweep"):
        rcrnn_jax.sweep(posts, "guess", workdir)
    with pytest.raises(UserError, match="belongs to no single run"):
        rcrnn_jax.train(posts, "guess", unbroken)


def test_dry_run_lists_the_groups_and_writes_nothing(capsys, posts, tmp_path):
    flags = "--config=table6", "--seeds=2", "--config.vectors.source=random", "--dry_run"
    status, out, _ = run_command(capsys, "sweep", "--data", posts, "--workdir", tmp_path / "w", *flags)
    assert status == 0
    assert "Group 2: 12 runs with loss.name=cross_entropy" in out
    assert "RCRNN, loss.gamma=4, seed 1" in out
    assert "18 runs in 2 groups, 18 to train" in out
    assert not (tmp_path / "w").exists()


def test_the_slurm_launcher_submits_an_array_of_the_unfinished_shares(posts, tmp_path, monkeypatch):
    for name, script in {
        "sbatch": f'cp "$1" {tmp_path}/submitted; echo Submitted batch job 7',
        "srun": "",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    rcrnn_jax.sweep(posts, "guess", tmp_path / "w", shard=(1, 3))
    cluster = "--partition=big", "--account=lab", "--gpus=2", "--time=30", "--tasks=3"
    flags = "--config=guess", "--data", posts, "--workdir", tmp_path / "w"
    subprocess.run([sys.executable, LAUNCH / "slurm.py", *flags, *cluster], check=True, capture_output=True)
    script = (tmp_path / "submitted").read_text()
    for option in "array=0-1", "partition=big", "account=lab", "gres=gpu:2", "time=30", "signal=USR2@":
        assert f"#SBATCH --{option}" in script


@on_cpu
def test_a_slurm_task_fails_without_the_gpu_it_asked_for():
    with pytest.raises(UserError, match="JAX finds none"):
        runpy.run_path(str(LAUNCH / "slurm.py"))["Task"]()(Namespace(gpus=1), {})
