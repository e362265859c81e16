"""A run and its folder: what identifies it, what it leaves there, and `train`, which is a sweep of one."""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax import metrics
from rcrnn_jax.config import ConfigLike, changed, get_config
from rcrnn_jax.console import log
from rcrnn_jax.curation.labels import with_labels
from rcrnn_jax.data.dataset import Dataset, load_dataset
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, exclusively, read_json, write_json, write_text
from rcrnn_jax.fitting.comparison import compare
from rcrnn_jax.fitting.jobs import fit_jobs
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.metrics import History
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagger import Tagger, load


def labelled(data: Source | None, labels: Source | None, config: ConfigDict) -> Source | None:
    """What a run trains on. None stands for the built-in corpus."""
    if data is not None:
        return with_labels(data, labels, config.data)
    if labels is not None:
        raise UserError("A sheet of labels needs the posts that it was drawn from. Give them with --data.")
    return None


def matters(key: str, config: ConfigDict) -> bool:
    """Whether the key's value can change this config's result."""
    if key == "data.skip_bad_rows":  # the data's fingerprint shows what was read
        return False
    if key == "method" or key.startswith(("data.", "ensemble.")):
        return key != "ensemble.seeds" or matters("seed", config)
    return find_method(config.method).uses(key, config)


def effective_settings(config: ConfigDict) -> dict[str, Any]:
    """The settings that matter and differ from the defaults, as JSON holds them."""
    return json.loads(json.dumps({k: v for k, v in changed(config).items() if matters(k, config)}))


def identify(config: ConfigDict, method: Method) -> dict[str, Any]:
    """All that a run's result depends on. Files count by their content, not by where they lie."""
    settings = effective_settings(config)
    for place in ("vectors.source", "indexing.background", "linear.tagger"):
        settings.pop(place, None)
    if ":" in settings.get("encoder.name", ""):
        settings["encoder.name"] = ":" + settings["encoder.name"].rpartition(":")[2]
    return {"settings": settings, "inputs": {"data": method.dataset.fingerprint, **method.inputs}}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity, self.checkpoint, self.model = path / "run.json", path / "checkpoint", path / "model"
        self.history, self.metrics = path / "history.jsonl", path / "metrics.json"
        self.scores, self.diverged = path / "scores.safetensors", path / "diverged.json"  # in a sweep

    @property
    def status(self) -> str:
        return "finished" if self.metrics.exists() else "diverged" if self.diverged.exists() else "waiting"

    def claim(self, identity: dict[str, Any]) -> None:
        """Makes the folder this run's, unless it holds another run or files that this one would replace."""
        if not self.identity.exists():
            ours = (
                self.checkpoint,
                self.model,
                self.history,
                self.metrics,
                self.path / "model.json",
                self.path / "sweep.json",
            )
            for path in filter(Path.exists, ours):
                raise UserError(f"{path} exists, and belongs to no single run. Use another --workdir.")
            return write_json(self.identity, {"format_version": FORMAT_VERSION, **identity})
        held = read_json(self.identity)
        differing = [
            key
            for part in ("settings", "inputs")
            for key in sorted(held.get(part, {}).keys() | identity[part].keys())
            if held.get(part, {}).get(key) != identity[part].get(key)
        ]
        if differing:
            raise UserError(
                f"{self.path} holds a run that differs in: {', '.join(differing)}. "
                "Use another --workdir, or delete this one."
            )
        return None

    def write_history(self, history: History) -> None:
        write_text(self.history, "".join(json.dumps(epoch) + "\n" for epoch in history))

    def read_history(self) -> History:
        return [json.loads(line) for line in self.history.read_bytes().splitlines()]

    def finish(self, tagger: Tagger, shared: Path | None = None) -> None:
        """Writes metrics.json last: a run is finished when that exists."""
        if self.model.exists():  # from an attempt that was killed just here
            self.model.rename(self.path / f".partial-{uuid.uuid4()}")
        tagger.save(self.model, shared)
        write_json(self.metrics, tagger.metrics)
        for leftover in (self.checkpoint, *self.path.glob(".partial-*")):
            shutil.rmtree(leftover, ignore_errors=True)


def divergence(fit: Fit) -> str:
    return (
        f"The loss is not finite in epoch {len(fit.history) + 1}, so {fit.job.name} was stopped. "
        "Lower train.learning_rate or loss.gamma, or check the vectors and any encoder of your own."
    )


def make_tagger(fit: Fit, dataset: Dataset) -> Tagger:
    if fit.model is None:
        raise UserError(divergence(fit))
    splits, classes = dataset.splits, dataset.classes
    figures = {
        name: metrics.measure(splits[name].label, scores, classes) for name, scores in fit.scores.items()
    }
    return Tagger(fit.job.config, classes, fit.model, figures)


def train(
    data: Source | None = None,
    config: ConfigLike = None,
    workdir: str | os.PathLike[str] | None = None,
    *,
    labels: Source | None = None,
    data_parallel: bool = False,
) -> Tagger:
    """Fits one config on a labelled table, by default the built-in corpus. `labels` is a sheet to join to it.

    With a `workdir` the run is saved there, and the same call resumes it or returns its result.
    """
    chosen = get_config(config)
    dataset = load_dataset(labelled(data, labels, chosen), chosen.data, may_fold=True)
    if dataset.folds:
        chosen.data.folds = dataset.folds.count
    method, hardware = find_method(chosen.method)(chosen, dataset), Hardware(data_parallel=data_parallel)
    identity = identify(chosen, method)

    def fit_once(checkpoint: Path | None, keep: Callable[[History], None]) -> Tagger:
        def on_epoch(history: History) -> None:
            keep(history)
            _tell_epoch(history, chosen.train.patience > 0)

        (fit,) = fit_jobs(method, [Job(chosen, checkpoint=checkpoint, on_epoch=on_epoch)], hardware)
        tagger = make_tagger(fit, dataset)
        keep(fit.history)
        if dataset.folds:  # out-of-fold scores chose nothing of their own, so they can stand for a test split
            tagger.metrics.setdefault("test", tagger.metrics["dev"])
        tagger.metrics["comparison"] = compare(fit, dataset)
        return tagger

    if workdir is None:
        return fit_once(None, lambda history: None)
    folder = RunFolder(Path(workdir))
    with exclusively(folder.path):
        folder.claim(identity)
        if folder.metrics.exists() and folder.model.exists():
            log.info(f"The run in {folder.path} is already finished.")
            return load(folder.path)
        folder.finish(tagger := fit_once(folder.checkpoint, folder.write_history))
        log.info(f"Saved in {folder.path}.")
        return tagger


def _tell_epoch(history: History, keeps_best: bool) -> None:
    last = history[-1]
    score = last.get("dev_macro_f1")
    dev = "" if score is None else f", dev macro F1 {score:5.2f}"
    best = bool(keeps_best and score and metrics.best_epoch(history) == len(history))
    log.info(
        f"Epoch {last['epoch']:>2}: loss {last['loss']:.4f}{dev}, {last['seconds']:.1f} s{' (best)' * best}"
    )
