"""Fitting a method's jobs on a dataset, by cross-validation where that has folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rcrnn_jax.config import get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.evaluation.metrics import History, best_epoch
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method


def fit_or_cross_validate(method: Method, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
    if not method.dataset.folds:
        yield from method.fit(jobs, hardware)
        return
    stopping = [
        job for job in jobs if method.uses("train.patience", job.config) and job.config.train.patience
    ]
    for these, with_dev in ((stopping, True), ([job for job in jobs if job not in stopping], False)):
        if these:
            yield from _cross_validate(method, these, hardware, with_dev)


def _cross_validate(method: Method, jobs: Sequence[Job], hardware: Hardware, with_dev: bool) -> Iterator[Fit]:
    """Dev's scores come from the folds, and the model from all labels.

    No fold's held-out posts choose its epoch: jobs that stop early get a dev set from the other folds.
    """
    dataset, folds = method.dataset, method.dataset.folds
    assert folds
    fold_of = folds.of(dataset.splits["dev"])
    scores = {job: np.zeros((len(fold_of), len(dataset.classes.names)), np.float32) for job in jobs}
    histories: dict[Job, list[History]] = {job: [] for job in jobs}
    for index in range(folds.count):
        if method.uses("train.epochs", method.config):
            log.info(f"Fold {index + 1} of {folds.count}.")
        fold, parts = dataset.fold(index, with_dev), {job.part(f"fold {index + 1}"): job for job in scores}
        for fit in type(method)(method.config, fold).fit(list(parts), hardware) if parts else ():
            job = parts[fit.job]
            if fit.model is None:
                del scores[job]
                yield replace(fit, job=job)
            else:
                scores[job][fold_of == index] = _in_all_classes(fit, fold, dataset)
                histories[job].append(fit.history)

    finals = {_final(job, histories[job] if with_dev else []): job for job in scores}
    for fit in (
        type(method)(method.config, dataset.without_dev()).fit(list(finals), hardware) if finals else ()
    ):
        job = finals[fit.job]
        yield replace(fit, job=job, scores={"dev": scores[job], **fit.scores})


def _in_all_classes(fit: Fit, fold: Dataset, whole: Dataset) -> np.ndarray:
    """A class that the fold had no training post of is never predicted there."""
    scores, names = fit.scores["test"], whole.classes.names
    lowest = 0 if fit.model and fit.model.probabilistic else scores.min() - 1
    filled = np.full((len(scores), len(names)), lowest, np.float32)
    filled[:, [names.index(name) for name in fold.classes.names]] = scores
    return filled


def _final(job: Job, stopped: list[History]) -> Job:
    """The job for all labels. It trains for as many epochs as were best in the median fold."""
    best = [best_epoch(history, job.config.measure) for history in stopped]
    epochs = round(np.median(best)) if best else job.config.train.epochs
    config = get_config(job.config, {"train.epochs": epochs, "train.patience": 0})
    return replace(job.part("all labels"), config=config, on_epoch=job.on_epoch)
