"""From configs to finished models: the one way in which `train` and sweeps call a method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rcrnn_jax.config import get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.cross_validation import fit_or_cross_validate
from rcrnn_jax.methods.ensemble import Ensemble, Member, is_ensemble, seed_count
from rcrnn_jax.methods.thresholds import tune_offsets

_SEED_STRIDE = 1_000_003  # so that the ensembles of neighbouring seeds share no member


def fit_jobs(method: Method, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
    """Yields each job's result as soon as all its seeds are fitted."""
    members = {job: _members(job) for job in jobs}
    owners = {member: job for job in jobs for member in members[job]}
    fits: dict[Job, Fit] = {}
    for fit in fit_or_cross_validate(method, list(owners), hardware):
        fits[fit.job], job = fit, owners[fit.job]
        if all(member in fits for member in members[job]):
            own = [fits.pop(member) for member in members[job]]
            if diverged := [each for each in own if each.model is None]:
                yield replace(diverged[0], job=job)
            else:
                yield _ensemble(job, own, method.dataset) if is_ensemble(job.config) else fit


def strong_svm(dataset: Dataset) -> Fit:
    """The preset of that name, fitted once for a dataset."""

    def fit() -> Fit:
        log.info("Fitting the strong SVM.")
        config = get_config("strong_svm")
        method = find_method(config.method)(config, dataset)
        return next(fit_or_cross_validate(method, [Job(config, "the strong SVM")], Hardware()))

    return dataset.remember("strong SVM", fit)


def _members(job: Job) -> list[Job]:
    if (count := seed_count(job.config)) == 1:
        return [job]
    seeds = [(job.config.seed + index * _SEED_STRIDE) % 2**31 for index in range(count)]
    first, *others = (
        replace(job.part(f"member {index + 1}"), config=get_config(job.config, {"seed": seed}))
        for index, seed in enumerate(seeds)
    )
    return [replace(first, on_epoch=job.on_epoch), *others]


def _ensemble(job: Job, seeds: list[Fit], dataset: Dataset) -> Fit:
    settings = job.config.ensemble
    parts = [(f"member-{index + 1}", 1 / len(seeds), fit) for index, fit in enumerate(seeds)]
    if settings.svm:
        parts.append(("svm", settings.svm, strong_svm(dataset)))
    members = [Member(name, weight, fit.job.config, fit.model) for name, weight, fit in parts if fit.model]
    ensemble = Ensemble(members, np.zeros(len(dataset.classes.names)))
    votes = {name: ensemble.votes([fit.scores[name] for *_, fit in parts]) for name in seeds[0].scores}
    tune = partial(tune_offsets, classes=dataset.classes, measure=job.config.measure)
    if settings.thresholds:
        ensemble.offsets = tune(votes["dev"], dataset.targets["dev"])
    scores = {name: ensemble.decide(each, ensemble.offsets) for name, each in votes.items()}
    if settings.thresholds and dataset.folds:  # a fold is scored with the thresholds that the others give
        dev, gold, fold_of = votes["dev"], dataset.targets["dev"], dataset.folds.of(dataset.splits["dev"])
        for own in (fold_of == fold for fold in range(dataset.folds.count)):
            scores["dev"][own] = ensemble.decide(dev[own], tune(dev[~own], gold[~own]))
    return Fit(job, ensemble, scores, seeds[0].history)
