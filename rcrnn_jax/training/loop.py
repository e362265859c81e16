"""The one training loop. Runs share epochs; each has its own order, patience, best weights and checkpoint."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rcrnn_jax.console import log, progress_bar
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import History, best_epoch
from rcrnn_jax.training.divergence import diagnose
from rcrnn_jax.training.group import Group, Workload
from rcrnn_jax.training.mesh import DeviceMesh
from rcrnn_jax.training.step import Settings, Tally

_WORK_PER_SAVE = 20  # checkpoints take at most about a twentieth of the time
_SAVE_SECONDS = 0.02  # for one run, until it has been measured
DevFigures = Callable[["Run", np.ndarray], dict[str, float]]  # from a run's scores, for its history


@dataclass(eq=False)
class Run:
    name: str
    settings: Settings
    epochs: int
    patience: int  # 0: dev has no say, and the last weights are kept
    baseline: float  # the dev score of guessing
    measure: str = "macro_f1"
    checkpoint: Path | None = None
    on_epoch: Callable[[History], None] = lambda history: None
    initial_weights: Callable[[], Any] = lambda: None
    history: History = field(default_factory=list)
    divergence: str = ""  # what was not finite, and when

    @property
    def finished(self) -> bool:
        """Patience counts once the run beats guessing. Before that, a lucky first epoch would end it."""
        if len(self.history) >= self.epochs or not self.patience:
            return len(self.history) >= self.epochs
        learning = any(epoch[f"dev_{self.measure}"] > self.baseline for epoch in self.history)
        return learning and len(self.history) >= best_epoch(self.history, self.measure) + self.patience

    @property
    def improved(self) -> bool:
        """Whether the newest weights are the ones to keep."""
        return not self.patience or best_epoch(self.history, self.measure) == len(self.history)


def train_runs(
    work: Workload, mesh: DeviceMesh, runs: Sequence[Run], dev_figures: DevFigures
) -> Iterator[tuple[Run, Any]]:
    """Yields each run as it stops, with its best weights or, if it diverged, None.

    If the devices run out of memory, the others go on from their checkpoints, half as many at once.
    """
    left = list(runs)
    while left:
        try:
            for run, params in _train_group(Group(work, mesh, left[0].settings), left, dev_figures):
                left.remove(run)
                yield run, params
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            if mesh.runs_per_device == 1:
                raise UserError(
                    "One run does not fit in the device's free memory. Stop other programs that use it, or "
                    "lower train.batch_posts, train.window or text.max_words."
                ) from error
            mesh = replace(mesh, runs_per_device=mesh.runs_per_device // 2)
            log.info(f"The device ran out of memory. Going on with {mesh.runs_per_device} runs at once.")
            for run in left:
                run.history, run.divergence = [], ""


def _train_group(group: Group, runs: Sequence[Run], dev_figures: DevFigures) -> Iterator[tuple[Run, Any]]:
    waiting, active = deque(runs), dict[int, Run]()
    next_save = time.perf_counter() + _WORK_PER_SAVE * _SAVE_SECONDS * (group.mesh.capacity - 1)
    with progress_bar(total=100, bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}") as bar:
        while waiting or active:
            free = [index for index in range(group.mesh.capacity) if index not in active]
            for index in free[: len(waiting)]:
                active[index] = _start(group, index, waiting.popleft())
            bar.reset()
            bar.set_description_str(_describe(list(active.values()), len(waiting)))

            _epoch(group, active, dev_figures, bar.update)
            going = {index: run for index, run in active.items() if not (run.divergence or run.finished)}
            if (now := time.perf_counter()) >= next_save:
                for index, run in going.items():
                    _save(group, index, run)
                next_save = now + _WORK_PER_SAVE * (time.perf_counter() - now)
            for index, run in active.items():
                if not run.divergence:
                    run.on_epoch(run.history)
                if index not in going:
                    yield run, None if run.divergence else group.read(index, lambda state: state.best_params)
            active = going


def _epoch(
    group: Group, active: dict[int, Run], dev_figures: DevFigures, advance: Callable[[int], Any]
) -> None:
    """Adds an epoch to each run's history, or notes its divergence."""
    began = time.perf_counter()
    epochs = {index: (int(run.settings["seed"]), len(run.history)) for index, run in active.items()}
    tally = group.train_epoch(epochs, advance)
    scores = group.dev_scores()
    improved = [False] * group.mesh.capacity
    for index, run in active.items():
        epoch = len(run.history) + 1
        if tally.failed[index] or not np.isfinite(scores[index]).all():
            run.divergence = diagnose(group.read(index), epoch)
            continue
        figures = {
            "loss": float(tally.loss[index] / group.train.learned.sum()),
            **(dev_figures(run, scores[index]) if scores.size else {}),
            "gradient_norm": float(tally.gradient_norm[index]) / max(float(tally.steps[index]), 1),
            "largest_gradient_norm": float(tally.largest_norm[index]),
        }
        run.history.append({"epoch": epoch, **figures, "seconds": time.perf_counter() - began})
        improved[index] = run.improved
    group.end_epoch(improved)


def _start(group: Group, index: int, run: Run) -> Run:
    if run.checkpoint:
        from rcrnn_jax.training import checkpoints

        if saved := checkpoints.load(run.checkpoint, like=_lasting(group.states)):
            state, run.history = saved
            group.restore(index, replace(state, settings=run.settings, tally=Tally.empty(state.params)))
            log.info(f"Resuming {run.name} after epoch {len(run.history)}.")
            return run
    group.start(index, run.settings, run.initial_weights())
    return run


def _save(group: Group, index: int, run: Run) -> None:
    if run.checkpoint:
        from rcrnn_jax.training import checkpoints  # Orbax is slow to import, and tagging needs none of it

        checkpoints.save(run.checkpoint, group.read(index, _lasting), run.history)


_lasting = partial(replace, settings={}, tally=None)  # what a checkpoint holds of a state


def _describe(active: list[Run], waiting: int) -> str:
    if len(active) == 1 and not waiting:
        return f"Epoch {len(active[0].history) + 1} of up to {active[0].epochs}"
    return f"An epoch of {len(active)} runs, {waiting} waiting"
