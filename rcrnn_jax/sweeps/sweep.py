"""Running a sweep, or one worker's share of it."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from rcrnn_jax import provenance
from rcrnn_jax.config import ConfigLike
from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import History
from rcrnn_jax.files import local_path
from rcrnn_jax.methods.base import Hardware, Job
from rcrnn_jax.methods.fitting import fit_jobs
from rcrnn_jax.run_folder import OldResults
from rcrnn_jax.sweeps.grids import load_grid, unnamed
from rcrnn_jax.sweeps.plan import PlannedRun, RunGroup, make_plan
from rcrnn_jax.sweeps.results import write_results
from rcrnn_jax.sweeps.store import SweepFolder
from rcrnn_jax.tables.sources import Plain, Source, with_splits
from rcrnn_jax.tracking import Callback, Tracking, curves_name


def sweep(
    data: Source | None,
    config: ConfigLike,
    workdir: str | os.PathLike[str],
    seeds: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    labels: Source | None = None,
    dev: Plain | None = None,
    test: Plain | None = None,
    group_size: int | None = None,
    shard: tuple[int, int] = (0, 1),
    old_results: OldResults = None,
    tensorboard: bool = False,
    callback: Callback | str | None = None,
) -> pd.DataFrame:
    """Trains those runs of a grid that `workdir` does not hold yet, and returns the table of results.csv.

    With `shard` (index, count), this process takes only its share of the runs. If other code has worked on
    some of them, `old_results` must say whether to "retrain" them or to "accept" them. After each epoch,
    `callback` is given the run's name and that epoch's figures.
    """
    index, count = shard
    if not 0 <= index < count:
        raise UserError(f"There is no shard {index} of {count}: they count from 0.")
    if group_size is not None and group_size < 1:
        raise UserError("group_size must be 1 or more.")
    folder, tracking = SweepFolder(local_path(workdir).absolute()), Tracking.of(tensorboard, callback)
    plan = make_plan(load_grid(config), with_splits(data, dev, test), seeds, overrides or {}, labels)
    with folder.worker(plan, index, count):
        folder.settle_old_results(plan, provenance.source_fingerprint(), old_results)
        groups = plan.share(index, count)
        for group in groups:
            group.runs = [run for run in group.runs if folder.run(run.id).status == "waiting"]
        groups = [group for group in groups if group.runs]
        for group in groups:
            for run in group.runs:
                group.method.check(run.config)
        folder.declare(plan)
        total = sum(len(group.runs) for group in plan.groups)
        log.info(f"{sum(len(group.runs) for group in groups):,} of {total:,} runs to train.")
        for number, group in enumerate(groups, 1):
            log.info(f"Group {number} of {len(groups)}: {_describe(group)}")
            write_results(folder)
            _fit(group, folder, Hardware(group_size), tracking)
        return write_results(folder)


def _fit(group: RunGroup, folder: SweepFolder, hardware: Hardware, tracking: Tracking) -> None:
    def on_epoch(run: PlannedRun, history: History) -> None:
        tracking.epoch_ended(
            run.name, history[-1], folder.path / "tensorboard" / curves_name(run.name, run.id)
        )

    jobs = {
        Job(run.config, run.name, folder.run(run.id).checkpoint, partial(on_epoch, run)): run
        for run in group.runs
    }
    record = provenance.record(group.method.environment(group.method.config))
    for run in group.runs:
        folder.run(run.id).check(run.identity)
        folder.run(run.id).begin(run.identity, record)
    for fit in fit_jobs(group.method, list(jobs), hardware):
        folder.keep(jobs[fit.job].id, fit, group.method.dataset)


def _describe(group: RunGroup) -> str:
    settings = unnamed({k: v for k, v in group.settings.items() if not k.startswith("data.")}).name
    return f"{len(group.runs):,} runs" + (f" with {settings}" if settings else "")


def dry_run(
    data: Source | None,
    config: ConfigLike,
    workdir: str | os.PathLike[str] | None,
    seeds: int | None,
    overrides: Mapping[str, Any],
    labels: Source | None = None,
) -> str:
    """The runs by group, each with its state in `workdir`. Nothing is written."""
    plan, text = make_plan(load_grid(config), data, seeds, overrides, labels), []
    states: Counter[str] = Counter()
    folder = SweepFolder(local_path(workdir)) if workdir else None
    old = set(folder.of_other_code(plan, provenance.source_fingerprint())) if folder else set()
    for number, group in enumerate(plan.groups, 1):
        text.append(f"Group {number}: {_describe(group)}")
        for run in group.runs:
            status = "old code" if run.id in old else folder.run(run.id).status if folder else "waiting"
            states[status] += 1
            text.append(f"  {run.id}  {status:8}  {run.name}")
    summary = f"{states.total():,} runs in {len(plan.groups)} groups, {states['waiting']:,} to train"
    summary += f", {len(old):,} by other code" * bool(old)
    return "\n".join([*text, f"{summary}; they fill {len(plan.lines):,} lines of results.csv."])
