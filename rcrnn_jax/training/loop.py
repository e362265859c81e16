"""The one training loop. Runs share epochs; each has its own order, patience, best weights and checkpoint."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rcrnn_jax.console import log, progress_bar
from rcrnn_jax.metrics import History, best_epoch
from rcrnn_jax.training.group import Group
from rcrnn_jax.training.step import Settings

_WORK_PER_SAVE = 20  # checkpoints take at most about a twentieth of the time
_SAVE_SECONDS = 0.02  # for one run, until it has been measured


@dataclass(eq=False)
class Run:
    name: str
    settings: Settings
    epochs: int
    patience: int  # 0: dev has no say, and the last weights are kept
    chance: float  # the dev score of guessing
    checkpoint: Path | None = None
    on_epoch: Callable[[History], None] = lambda history: None
    pretrained: Callable[[], Any] = lambda: None  # weights to start from
    history: History = field(default_factory=list)

    @property
    def finished(self) -> bool:
        """Patience counts once the run beats chance. Before that, a lucky first epoch would end it."""
        if len(self.history) >= self.epochs or not self.patience:
            return len(self.history) >= self.epochs
        learning = any(epoch["dev_macro_f1"] > self.chance for epoch in self.history)
        return learning and len(self.history) >= best_epoch(self.history) + self.patience

    @property
    def improved(self) -> bool:
        """Whether the newest weights are the ones to keep."""
        return not self.patience or best_epoch(self.history) == len(self.history)


def train_runs(
    group: Group, runs: Sequence[Run], dev_macro_f1: Callable[[np.ndarray], float]
) -> Iterator[tuple[Run, Any]]:
    """Yields each run as it stops, with its best weights or, if it diverged, None. Its seat is refilled."""
    waiting, seats = deque(runs), list[Run | None]([None] * group.fleet.seats)
    next_save = time.perf_counter() + _WORK_PER_SAVE * _SAVE_SECONDS * (len(seats) - 1)
    with progress_bar(total=100, bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}") as bar:
        while waiting or any(seats):
            for seat in [seat for seat, run in enumerate(seats) if run is None][: len(waiting)]:
                seats[seat] = _seat(group, seat, waiting.popleft())
            active = {seat: run for seat, run in enumerate(seats) if run}
            bar.reset()
            bar.set_description_str(_describe(list(active.values()), len(waiting)))

            diverged = _epoch(group, active, dev_macro_f1, bar.update)
            going = {seat: run for seat, run in active.items() if seat not in diverged and not run.finished}
            if (now := time.perf_counter()) >= next_save:
                for seat, run in going.items():
                    _save(group, seat, run)
                next_save = now + _WORK_PER_SAVE * (time.perf_counter() - now)
            for seat, run in active.items():
                if seat not in diverged:
                    run.on_epoch(run.history)
                if seat not in going:
                    seats[seat] = None
                    yield run, None if seat in diverged else group.read(seat, lambda slot: slot.best_params)


def _epoch(
    group: Group,
    active: dict[int, Run],
    dev_macro_f1: Callable[[np.ndarray], float],
    advance: Callable[[int], Any],
) -> set[int]:
    """Adds an epoch to each seated run's history. Returns the seats of those that diverged instead."""
    began = time.perf_counter()
    plans = {
        seat: group.train.plan(int(run.settings["seed"]), len(run.history)) for seat, run in active.items()
    }
    losses = group.train_epoch(plans, advance)
    scores = group.dev_scores()
    diverged = {
        seat for seat in active if not (np.isfinite(losses[seat]) and np.isfinite(scores[seat]).all())
    }
    improved = [False] * group.fleet.seats
    for seat in active.keys() - diverged:
        history = active[seat].history
        figures = {"loss": float(losses[seat] / group.train.learned.sum())}
        if scores.size:
            figures["dev_macro_f1"] = dev_macro_f1(scores[seat])
        history.append({"epoch": len(history) + 1, **figures, "seconds": time.perf_counter() - began})
        improved[seat] = active[seat].improved
    group.end_epoch(improved)
    return diverged


def _seat(group: Group, seat: int, run: Run) -> Run:
    if run.checkpoint:
        from rcrnn_jax.training import checkpoints

        if saved := checkpoints.load(run.checkpoint, like=replace(group.slots, settings={})):
            slot, run.history = saved
            group.restore(seat, replace(slot, settings=run.settings))
            log.info(f"Resuming {run.name} after epoch {len(run.history)}.")
            return run
    group.start(seat, run.settings, run.pretrained())
    return run


def _save(group: Group, seat: int, run: Run) -> None:
    if run.checkpoint:
        from rcrnn_jax.training import checkpoints  # Orbax is slow to import, and tagging needs none of it

        checkpoints.save(run.checkpoint, group.read(seat, partial(replace, settings={})), run.history)


def _describe(active: list[Run], waiting: int) -> str:
    if len(active) == 1 and not waiting:
        return f"Epoch {len(active[0].history) + 1} of up to {active[0].epochs}"
    return f"An epoch of {len(active)} runs, {waiting} waiting"
