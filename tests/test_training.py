"""The loop: learning, stopping, groups and devices, resuming."""

import json
import signal
import subprocess
import sys
import time

import jax
import pytest
from helpers import assert_same_weights, dataset, small_config, small_flags, timelines

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.evaluation.metrics import best_epoch
from rcrnn_jax.methods.base import Hardware, Job
from rcrnn_jax.methods.network import NetworkMethod
from rcrnn_jax.runs import exclusively
from rcrnn_jax.training.loop import Run

EVEN = {"loss.name": "cross_entropy", "loss.class_weights": 1.0}  # so that early tags are of every class
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators add in no fixed order")


def history_of(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def test_it_learns(workdir, tagger):
    history = history_of(workdir)
    assert history[-1]["loss"] < history[0]["loss"] / 3
    assert tagger.metrics["test"]["macro_f1"] > 90


@on_cpu
def test_it_keeps_the_best_epochs_weights_and_not_the_last(tmp_path):
    frame = timelines()
    dev = frame["split"] == "dev"
    frame.loc[dev, "label"] = frame["label"].map({"B": "D", "D": "B", "N": "B"})  # learning makes dev worse
    kept = rcrnn_jax.train(frame, small_config({"train.epochs": 12, "train.patience": 12} | EVEN), tmp_path)
    history = history_of(tmp_path)
    best = best_epoch(history)
    assert history[best - 1]["dev_macro_f1"] == kept.metrics["dev"]["macro_f1"] > history[-1]["dev_macro_f1"]
    stopped = rcrnn_jax.train(frame, small_config({"train.epochs": best, "train.patience": 0} | EVEN))
    assert_same_weights(kept.model.params, stopped.model.params)


@pytest.mark.parametrize(
    ("scores", "best", "finished"),
    [
        ([5, 9, 9], 2, False),
        ([5, 9, 9, 8], 2, True),
        ([0, 0, 0, 0], 4, False),
        ([3, 0, 1, 2], 1, False),
        ([1, 2, 3, 4, 5], 5, True),
    ],
)
def test_patience_counts_from_the_first_best_score_above_chance(scores, best, finished):
    run = Run("", {}, epochs=5, patience=2, baseline=4, history=[{"dev_macro_f1": score} for score in scores])
    assert (best_epoch(run.history), run.finished) == (best, finished)


def test_early_stopping_follows_the_measure(tmp_path):
    config = small_config({"measure": "average_precision", "train.epochs": 12, "train.patience": 2})
    tagger, history = rcrnn_jax.train(timelines(), config, tmp_path), history_of(tmp_path)
    scores = [epoch["dev_average_precision"] for epoch in history]
    assert len(history) == 1 + scores.index(max(scores)) + 2 < 12
    assert tagger.metrics["dev"]["average_precision"] == pytest.approx(max(scores))
    assert tagger.metrics["comparison"]["model"]["average_precision"] == pytest.approx(
        tagger.metrics["test"]["average_precision"]
    )


ADADELTA = {"train.optimizer": "adadelta", "train.learning_rate": 1.0}
CHANGES = [
    {"seed": 1, "train.epochs": 3},
    {"seed": 2, "loss.gamma": 3e38},
    {"seed": 3, "loss.gamma": 1.0, "train.l2": 1e-3, "train.epochs": 1},
    {"seed": 4, "loss.class_weights": 1.0, "loss.margin_positive": 2.0},
    {"seed": 5, "train.dropout": 0.3},
]


def fit(changes, hardware):
    jobs = [Job(small_config(ADADELTA | change)) for change in changes]
    fits = NetworkMethod(jobs[0].config, dataset(timelines())).fit(jobs, hardware)
    return {fit.job.config.seed: fit.model and fit.model.params for fit in fits}


@pytest.fixture(scope="module")
def alone():
    return {seed: params for change in CHANGES for seed, params in fit([change], Hardware()).items()}


@on_cpu
@pytest.mark.parametrize(("devices", "group_size"), [(1, 3), (2, 1), (2, 2)])
def test_weights_are_the_same_alone_and_in_a_group_beside_a_diverging_run(
    alone, devices, group_size, monkeypatch
):
    available = jax.local_devices()[:devices]
    monkeypatch.setattr(jax, "local_devices", lambda: available)
    assert [seed for seed, params in alone.items() if params is None] == [2]
    assert_same_weights(fit(CHANGES, Hardware(group_size)), alone, 2e-5)


@on_cpu
def test_data_parallel_training_gives_the_same_weights(alone):
    assert_same_weights(fit(CHANGES[:1], Hardware(data_parallel=True))[1], alone[1], 2e-5)


def test_bfloat16_products_learn_too():
    config = small_config({"train.precision": "bfloat16", "train.epochs": 12, "train.dropout": 0.1})
    assert rcrnn_jax.train(timelines(), config).metrics["test"]["macro_f1"] > 90


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    with pytest.raises(UserError, match="not finite in epoch 1"):
        rcrnn_jax.train(timelines(), small_config(ADADELTA | CHANGES[1]), tmp_path)
    assert not (tmp_path / "model").exists()


@on_cpu
def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    timelines(600).to_csv(tmp_path / "posts.csv", index=False)
    # So slow a learner is still improving when it is killed: the best weights come from after the resume.
    slow = {"train.epochs": 60, "train.patience": 60, "train.dropout": 0.2, "train.learning_rate": 1e-4}
    slow |= {"encoder.name": "average", "loss.name": "cross_entropy"}
    killed = tmp_path / "killed"
    command = [
        sys.executable,
        "-m",
        "rcrnn_jax",
        "train",
        "--data",
        tmp_path / "posts.csv",
        *small_flags(slow),
    ]
    with subprocess.Popen([*command, "--workdir", killed], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (killed / "history.jsonl").exists():
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(UserError, match="again to finish"):
        rcrnn_jax.load(killed)

    resumed = subprocess.run([*command, "--workdir", killed], capture_output=True, text=True, check=True)
    assert "Resuming the run after epoch" in resumed.stderr
    unbroken = rcrnn_jax.train(tmp_path / "posts.csv", small_config(slow), tmp_path / "unbroken")
    assert_same_weights(rcrnn_jax.load(killed).model.params, unbroken.model.params)
    histories = [
        [epoch | {"seconds": 0} for epoch in history_of(tmp_path / n)] for n in ("killed", "unbroken")
    ]
    assert histories[0] == histories[1]
    assert max(histories[0], key=lambda epoch: epoch["dev_macro_f1"])["epoch"] > 20


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_a_workdir_takes_only_its_own_run(workdir, tagger):
    before, same = contents(workdir), {"train.epochs": 12}
    with pytest.raises(UserError, match="differs in: seed"):
        rcrnn_jax.train(timelines(), small_config(same | {"seed": 1}), workdir)
    with pytest.raises(UserError, match="differs in: data"):
        rcrnn_jax.train(timelines()[:-1], small_config(same), workdir)
    with exclusively(workdir), pytest.raises(UserError, match="Another process"):
        rcrnn_jax.train(timelines(), small_config(same), workdir)
    assert rcrnn_jax.train(timelines()[::-1], small_config(same), workdir).metrics == tagger.metrics
    assert contents(workdir) == before


def test_a_strangers_files_are_not_overwritten(tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(UserError, match="belongs to no single run"):
        rcrnn_jax.train(timelines(), small_config(), tmp_path)
    assert (tmp_path / "metrics.json").read_text() == "mine"
