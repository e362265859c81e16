"""From configs to finished models: the one way in which `train` and sweeps call a method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rcrnn_jax.config import get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.cross_validation import fit_or_cross_validate
from rcrnn_jax.methods.ensemble import Ensemble, Member, is_ensemble, seed_count
from rcrnn_jax.methods.thresholds import tune_offsets
from rcrnn_jax.methods.vote import vote_factor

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
    """A fold is scored with the vote and the thresholds that the other folds choose."""
    weight = _svm_weight(job, seeds, dataset, slice(None))
    if job.config.ensemble.svm and "ensemble.svm" in job.config.adapt:
        log.info(
            f"In {job.name}, held-out posts give the strong SVM's vote a weight of {weight:.2g} (adapt)."
        )
    fit = _assembled(job, seeds, dataset, weight, slice(None))
    if dataset.folds:
        fold_of = dataset.folds.of(dataset.splits["dev"])
        for own in (fold_of == fold for fold in range(dataset.folds.count)):
            others = _assembled(job, seeds, dataset, _svm_weight(job, seeds, dataset, ~own), ~own)
            fit.scores["dev"][own] = others.scores["dev"][own]
    return fit


def _svm_weight(job: Job, seeds: list[Fit], dataset: Dataset, deciding: np.ndarray | slice) -> float:
    """`deciding` are the dev posts that have a say, here and below."""
    weight = job.config.ensemble.svm
    if not (weight and "ensemble.svm" in job.config.adapt and "dev" in dataset.splits):
        return weight
    logits = np.mean([fit.model.logits(fit.scores["dev"]) for fit in seeds if fit.model], 0)
    vote = weight * strong_svm(dataset).scores["dev"]
    return round(weight * vote_factor(logits[deciding], vote[deciding], dataset.targets["dev"][deciding]), 6)


def _assembled(
    job: Job, seeds: list[Fit], dataset: Dataset, svm_weight: float, deciding: np.ndarray | slice
) -> Fit:
    parts = [(f"member-{index + 1}", 1 / len(seeds), fit) for index, fit in enumerate(seeds)]
    if svm_weight:
        parts.append(("svm", svm_weight, strong_svm(dataset)))
    members = [Member(name, weight, fit.job.config, fit.model) for name, weight, fit in parts if fit.model]
    ensemble = Ensemble(members, np.zeros(len(dataset.classes.names)))
    votes = {name: ensemble.votes([fit.scores[name] for *_, fit in parts]) for name in seeds[0].scores}
    if job.config.ensemble.thresholds:
        gold = dataset.targets["dev"][deciding]
        ensemble.offsets = tune_offsets(votes["dev"][deciding], gold, dataset.classes, job.config.measure)
    scores = {name: ensemble.decide(each, ensemble.offsets) for name, each in votes.items()}
    adapted = {"ensemble.svm": svm_weight} if "ensemble.svm" in job.config.adapt else {}
    return Fit(job, ensemble, scores, seeds[0].history, adapted=seeds[0].adapted | adapted)
