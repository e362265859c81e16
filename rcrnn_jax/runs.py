"""What identifies a run, and `train`, which is a sweep of one."""

import json
import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax import provenance
from rcrnn_jax.config import FILE_KEYS, PART_KEYS, PLACE_KEYS, ConfigLike, changed, get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset, load_labelled, make_dataset
from rcrnn_jax.data.examples import read_examples
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.default_preset import default_for, names_no_model
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.evaluation.metrics import History
from rcrnn_jax.files import BUILT_IN_CORPUS, exclusively, local_path
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.calibration import Calibration, calibrate, uncalibrated
from rcrnn_jax.methods.comparison import compare
from rcrnn_jax.methods.fitting import fit_jobs
from rcrnn_jax.methods.learning_curve import learning_curve
from rcrnn_jax.run_folder import OldResults, RunFolder, Sources
from rcrnn_jax.tables.sources import Plain, Source, with_splits
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tagging.shares import TooFewPosts, fitted_to_table
from rcrnn_jax.tagging.tagger import Tagger, load
from rcrnn_jax.tracking import NO_TRACKING, Callback, Tracking

_SAMPLED_POSTS = 64
_SHOWN_BY_DATA = (*FILE_KEYS, "data.keep_labels", "data.several_labels")  # its fingerprint shows their effect


def matters(key: str, config: ConfigDict) -> bool:
    """Whether the key's value can change this config's result."""
    if key in _SHOWN_BY_DATA:
        return False
    if key in ("method", "measure", "adapt") or key.startswith(("data.", "ensemble.")):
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
    for key in (key for key in PART_KEYS if ":" in settings.get(key, "")):
        settings[key] = ":" + settings[key].rpartition(":")[2]
    inputs = {"data": method.dataset.fingerprint, **method.fingerprints(config)}
    return {"settings": settings, "inputs": inputs}


def divergence(fit: Fit) -> str:
    return (
        f"{fit.divergence}, so {fit.job.name} was stopped. Lower "
        f"train.learning_rate{' or loss.gamma' * matters('loss.gamma', fit.job.config)}, or check the "
        "vectors and any part of your own."
    )


def make_tagger(
    fit: Fit, dataset: Dataset, seen: Seen | None = None, calibration: Calibration | None = None
) -> Tagger:
    """What is not given follows from the dataset."""
    if fit.model is None:
        raise UserError(divergence(fit))
    splits, classes = dataset.splits, dataset.classes
    figures: dict[str, Any] = {
        name: metrics.figures(splits[name].label, scores.argmax(1), classes, scores)
        for name, scores in fit.scores.items()
    }
    if fit.adapted:
        figures["adapted"] = fit.adapted
    if calibration is None and "dev" in fit.scores:
        calibration = calibrate(fit.model.logits(fit.scores["dev"]), dataset.targets["dev"])
    elif calibration is None:
        calibration = uncalibrated(fit.model.logits(fit.model.scores(dataset.posts[:_SAMPLED_POSTS])))
    return Tagger(
        fit.job.config, classes, fit.model, calibration, seen or dataset.seen, figures, dataset.label_type
    )


def train(
    data: Source | None = None,
    config: ConfigLike = None,
    workdir: str | os.PathLike[str] | None = None,
    *,
    labels: Source | None = None,
    examples: Source | None = None,
    dev: Plain | None = None,
    test: Plain | None = None,
    data_parallel: bool = False,
    old_results: OldResults = None,
    tensorboard: bool = False,
    callback: Callback | str | None = None,
) -> Tagger:
    """Fits one config on a labelled table, by default the built-in corpus. `labels` is a sheet to join to it.

    `examples` are texts with labels that are learned and never scored; `data` then needs no labels. Where
    `config` names no model, the preset is `few` for examples or few labels, and otherwise `fast`.
    With a `workdir` the run is saved there, and the same call resumes it or returns its result. If other code
    has worked there, `old_results` must say whether to "retrain" or to "accept" its work.
    After each epoch, `callback` is given the run's name and that epoch's figures.
    """
    if tensorboard and workdir is None:
        raise UserError("TensorBoard's curves need a workdir to be written in. Give one.")
    tracking = Tracking.of(tensorboard, callback)
    chosen, data = get_config(config), with_splits(data, dev, test)
    effective_settings(chosen)  # refuses an unknown part before the data is read
    folder = None if workdir is None else RunFolder(local_path(workdir))
    dataset, chosen, table = _prepare(data, labels, examples, config, chosen)
    export = None if labels is None and examples is None else table
    hardware = Hardware(data_parallel=data_parallel)
    tagger = train_on(dataset, chosen, folder, hardware, old_results, tracking, export)
    if folder:
        folder.write_sources(
            Sources(BUILT_IN_CORPUS if data is None else data, labels), chosen.vectors.source
        )
    return tagger


def _prepare(
    data: Source | None, labels: Source | None, examples: Source | None, given: ConfigLike, config: ConfigDict
) -> tuple[Dataset, ConfigDict, Table]:
    """The dataset, the config for it, and its table. `config` is what `given` means under `fast`."""
    if examples is not None and data is None:
        raise UserError(
            "Examples need the posts that they are for. Give those with --data; they need no labels."
        )
    if (
        examples is not None
        and not names_no_model(given)
        and (config.method != "frozen" or config.ensemble.svm)
    ):
        raise UserError(
            "Only the preset `few` learns from examples, and without the SVM's vote. Use --config few; "
            "`rcrnn distill` then teaches a network."
        )
    phrases, label_type = (None, "") if examples is None else read_examples(examples, config.data)
    table, cells = load_labelled(data, config.data, labels, ("text",) if phrases else ("text", "label"))
    if names_no_model(given):
        config = default_for(cells, given, bool(phrases))
    prefers_folds = config.method == "frozen"
    dataset = make_dataset(table, cells, config.data, True, prefers_folds=prefers_folds, examples=phrases)
    if "dev" not in dataset.splits:
        config.ensemble.thresholds, config.data.folds = False, 0
    return dataset if any(cells.label) else replace(dataset, label_type=label_type), config, table


def train_on(
    dataset: Dataset,
    config: ConfigDict,
    folder: RunFolder | None,
    hardware: Hardware,
    old_results: OldResults = None,
    tracking: Tracking = NO_TRACKING,
    export: Table | None = None,
) -> Tagger:
    """`export` is the dataset's table, if that is also what the model will tag."""
    if dataset.folds:
        config.data.folds = dataset.folds.count
    method = find_method(config.method)(config, dataset)
    method.suit_language()
    identity, record = identify(config, method), provenance.record(method.environment(config))
    with exclusively(folder.path) if folder else nullcontext():
        if folder:
            folder.claim(identity, record["source"], old_results)
            if folder.is_finished:
                log.info(f"The run in {folder.path} is already finished.")
                return load(folder.path)
        method.check(config)
        if folder:
            folder.begin(identity, record)
        if config.ensemble.svm and "ensemble.svm" not in config.adapt:
            log.info("The model's scores include the strong SVM's vote (ensemble.svm).")
        fit = fit_one(method, folder, hardware, tracking=tracking)
        tagger = make_tagger(fit, dataset)
        tagger.provenance = provenance.without_commands([record])
        if dataset.folds:  # out-of-fold scores chose nothing of their own, so they can stand for a test split
            tagger.metrics.setdefault("test", tagger.metrics["dev"])
        if fit.scores:
            tagger.metrics["comparison"] = compare(fit, dataset)
        if method.refits_quickly and "dev" in fit.scores and (curve := learning_curve(method, fit)):
            tagger.metrics["learning_curve"] = curve
        if export and "dev" in fit.scores:
            with suppress(TooFewPosts):
                tagger = fitted_to_table(tagger, export, dataset.posts, None, config.data)
        if folder:
            folder.write_scores(fit.scores, dataset)
            folder.finish(tagger)
            log.info(f"Saved in {folder.path}.")
        return tagger


def fit_one(
    method: Method,
    folder: RunFolder | None,
    hardware: Hardware,
    attempt: str = "",
    tracking: Tracking = NO_TRACKING,
) -> Fit:
    """Fits the method's own config, and tells of each epoch. Each `attempt` has a checkpoint of its own."""

    def on_epoch(history: History) -> None:
        if folder:
            folder.write_history(history)
        _tell_epoch(history, method.config)
        name = folder.path.resolve().name if folder else "run"
        tracking.epoch_ended(name, history[-1], folder.curves if folder else None)

    job = Job(method.config, checkpoint=folder.checkpoint / attempt if folder else None, on_epoch=on_epoch)
    (fit,) = fit_jobs(method, [job], hardware)
    if folder and fit.model:
        folder.write_history(fit.history)
    return fit


def _tell_epoch(history: History, config: ConfigDict) -> None:
    last, measure = history[-1], config.measure
    score = last.get(f"dev_{measure}")
    dev = "" if score is None else f", dev {metrics.MEASURES[measure]} {score:5.2f}"
    best = bool(config.train.patience and score and metrics.best_epoch(history, measure) == len(history))
    log.info(
        f"Epoch {last['epoch']:>2}: loss {last['loss']:.4f}{dev}, gradient norm {last['gradient_norm']:.3g}, "
        f"{last['seconds']:.1f} s{' (best)' * best}"
    )
