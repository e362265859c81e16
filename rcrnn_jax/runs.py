"""A run and its folder: what identifies it, what it leaves there, and `train`, which is a sweep of one."""

import json
import os
import shutil
import uuid
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from rcrnn_jax import metrics
from rcrnn_jax.config import ConfigLike, changed, get_config
from rcrnn_jax.console import log
from rcrnn_jax.curation.labels import with_labels
from rcrnn_jax.data.dataset import Dataset, load_dataset
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import BUILT_IN_CORPUS, FORMAT_VERSION, exclusively, read_json, write_json, write_text
from rcrnn_jax.fitting.calibration import Calibration, calibrate
from rcrnn_jax.fitting.comparison import compare
from rcrnn_jax.fitting.jobs import fit_jobs
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.metrics import History
from rcrnn_jax.tables.sources import Source, paths_in
from rcrnn_jax.tagger import Tagger, load


def labelled(data: Source | None, labels: Source | None, config: ConfigDict) -> Source | None:
    """What a run trains on. None stands for the built-in corpus."""
    if data is not None:
        return with_labels(data, labels, config.data)
    if labels is not None:
        raise UserError("A sheet of labels needs the posts that it was drawn from. Give them with --data.")
    return None


class Sources(NamedTuple):
    data: Source
    labels: Source | None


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

    @property
    def is_finished(self) -> bool:
        return self.metrics.exists() and self.model.exists()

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

    def write_sources(self, sources: Sources) -> None:
        """Where the run's posts lie, if they came from files."""
        files = [[str(path.absolute()) for path in paths_in(source)] for source in sources]
        if all(names or source is None for names, source in zip(files, sources, strict=True)):
            write_json(self.path / "sources.json", files)

    def read_sources(self) -> Sources | None:
        """None unless all the files are still there."""
        if not (self.path / "sources.json").is_file():
            return None
        data, labels = (list(map(Path, names)) for names in read_json(self.path / "sources.json"))
        return Sources(data, labels or None) if all(map(Path.exists, data + labels)) else None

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


def make_tagger(
    fit: Fit, dataset: Dataset, seen: Seen | None = None, calibration: Calibration | None = None
) -> Tagger:
    """What is not given follows from the dataset."""
    if fit.model is None:
        raise UserError(divergence(fit))
    splits, classes = dataset.splits, dataset.classes
    figures = {
        name: metrics.measure(splits[name].label, scores.argmax(1), classes)
        for name, scores in fit.scores.items()
    }
    calibration = calibration or calibrate(fit.model.logits(fit.scores["dev"]), dataset.targets["dev"])
    return Tagger(fit.job.config, classes, fit.model, calibration, seen or dataset.seen, figures)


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
    folder, hardware = (
        None if workdir is None else RunFolder(Path(workdir)),
        Hardware(data_parallel=data_parallel),
    )
    tagger = train_on(dataset, chosen, folder, hardware)
    if folder:
        folder.write_sources(Sources(BUILT_IN_CORPUS if data is None else data, labels))
    return tagger


def train_on(dataset: Dataset, config: ConfigDict, folder: RunFolder | None, hardware: Hardware) -> Tagger:
    if dataset.folds:
        config.data.folds = dataset.folds.count
    method = find_method(config.method)(config, dataset)
    identity = identify(config, method)
    with exclusively(folder.path) if folder else nullcontext():
        if folder:
            folder.claim(identity)
            if folder.is_finished:
                log.info(f"The run in {folder.path} is already finished.")
                return load(folder.path)
        tagger = make_tagger(fit := fit_one(method, folder, hardware), dataset)
        if dataset.folds:  # out-of-fold scores chose nothing of their own, so they can stand for a test split
            tagger.metrics.setdefault("test", tagger.metrics["dev"])
        tagger.metrics["comparison"] = compare(fit, dataset)
        if folder:
            folder.finish(tagger)
            log.info(f"Saved in {folder.path}.")
        return tagger


def fit_one(method: Method, folder: RunFolder | None, hardware: Hardware, attempt: str = "") -> Fit:
    """Fits the method's own config, and tells of each epoch. Each `attempt` has a checkpoint of its own."""

    def on_epoch(history: History) -> None:
        if folder:
            folder.write_history(history)
        _tell_epoch(history, method.config.train.patience > 0)

    job = Job(method.config, checkpoint=folder.checkpoint / attempt if folder else None, on_epoch=on_epoch)
    (fit,) = fit_jobs(method, [job], hardware)
    if folder and fit.model:
        folder.write_history(fit.history)
    return fit


def _tell_epoch(history: History, keeps_best: bool) -> None:
    last = history[-1]
    score = last.get("dev_macro_f1")
    dev = "" if score is None else f", dev macro F1 {score:5.2f}"
    best = bool(keeps_best and score and metrics.best_epoch(history) == len(history))
    log.info(
        f"Epoch {last['epoch']:>2}: loss {last['loss']:.4f}{dev}, {last['seconds']:.1f} s{' (best)' * best}"
    )
