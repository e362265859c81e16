"""What identifies a run, and `train`, which is a sweep of one."""

import json
import os
from contextlib import nullcontext
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax import metrics, provenance
from rcrnn_jax.config import FILE_KEYS, PLACE_KEYS, ConfigLike, changed, get_config
from rcrnn_jax.console import log
from rcrnn_jax.curation.labels import with_labels
from rcrnn_jax.data.dataset import Dataset, load_dataset
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import BUILT_IN_CORPUS, exclusively, local_path
from rcrnn_jax.fitting.calibration import Calibration, calibrate
from rcrnn_jax.fitting.comparison import compare
from rcrnn_jax.fitting.jobs import fit_jobs
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.metrics import History
from rcrnn_jax.run_folder import OldResults, RunFolder, Sources
from rcrnn_jax.tables.sources import Plain, Source, with_splits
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
    if key in (
        *FILE_KEYS,
        "data.keep_labels",
        "data.several_labels",
    ):  # the data's fingerprint shows what was read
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
    for place in PLACE_KEYS:
        settings.pop(place, None)
    if ":" in settings.get("encoder.name", ""):
        settings["encoder.name"] = ":" + settings["encoder.name"].rpartition(":")[2]
    return {"settings": settings, "inputs": {"data": method.dataset.fingerprint, **method.inputs}}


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
    return Tagger(
        fit.job.config, classes, fit.model, calibration, seen or dataset.seen, figures, dataset.label_type
    )


def train(
    data: Source | None = None,
    config: ConfigLike = None,
    workdir: str | os.PathLike[str] | None = None,
    *,
    labels: Source | None = None,
    dev: Plain | None = None,
    test: Plain | None = None,
    data_parallel: bool = False,
    old_results: OldResults = None,
) -> Tagger:
    """Fits one config on a labelled table, by default the built-in corpus. `labels` is a sheet to join to it.

    With a `workdir` the run is saved there, and the same call resumes it or returns its result. If other code
    has worked there, `old_results` must say whether to "retrain" or to "accept" its work.
    """
    chosen, data = get_config(config), with_splits(data, dev, test)
    folder = None if workdir is None else RunFolder(local_path(workdir))
    dataset = load_dataset(labelled(data, labels, chosen), chosen.data, may_fold=True)
    tagger = train_on(dataset, chosen, folder, Hardware(data_parallel=data_parallel), old_results)
    if folder:
        folder.write_sources(
            Sources(BUILT_IN_CORPUS if data is None else data, labels), chosen.vectors.source
        )
    return tagger


def train_on(
    dataset: Dataset,
    config: ConfigDict,
    folder: RunFolder | None,
    hardware: Hardware,
    old_results: OldResults = None,
) -> Tagger:
    if dataset.folds:
        config.data.folds = dataset.folds.count
    method = find_method(config.method)(config, dataset)
    method.suit_language()
    identity, record = identify(config, method), provenance.record(method.hardware(config))
    with exclusively(folder.path) if folder else nullcontext():
        if folder:
            folder.claim(identity, record["source"], old_results)
            if folder.is_finished:
                log.info(f"The run in {folder.path} is already finished.")
                return load(folder.path)
            folder.begin(identity, record)
        if config.ensemble.svm:
            log.info("The model's scores include the strong SVM's vote (ensemble.svm).")
        tagger = make_tagger(fit := fit_one(method, folder, hardware), dataset)
        tagger.provenance = provenance.without_commands([record])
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
