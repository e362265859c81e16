"""Telling of each epoch as it ends: TensorBoard's curves, and a user's own tracker."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.files import import_named

Callback = Callable[[str, dict[str, Any]], object]  # of a run's name and its newest line of history


@dataclass(frozen=True)
class Tracking:
    tensorboard: bool = False
    callback: Callback | None = None

    @staticmethod
    def of(tensorboard: bool, callback: Callback | str | None) -> "Tracking":
        """A callback may be named as FILE.py:NAME. What is missing is refused before any training."""
        if tensorboard:
            import_extra("tensorboardX", "tensorboard", "--tensorboard")
        found = import_named(callback, "--callback") if isinstance(callback, str) else callback
        if not (found is None or callable(found)):
            raise UserError("The callback is no function. Give one of (name, figures).")
        return Tracking(tensorboard, found)

    def epoch_ended(self, name: str, figures: dict[str, Any], curves: Path | None) -> None:
        if self.tensorboard and curves:
            write_curves(curves, [figures])
        if self.callback:
            self.callback(name, dict(figures))


NO_TRACKING = Tracking()


def curves_name(name: str, run: str) -> str:
    """The folder for the curves of one of a sweep's runs."""
    return re.sub(r"[^\w=+.,-]+", "_", name).encode()[:150].decode(errors="ignore") + f"-{run[:6]}"


def write_curves(folder: Path, epochs: Iterable[dict[str, Any]]) -> None:
    """Adds a file of events. None stays open, since a sweep may have a thousand runs under way."""
    writer = import_extra("tensorboardX", "tensorboard", "--tensorboard").SummaryWriter
    epochs = list(epochs)
    with writer(str(folder), filename_suffix=f".{epochs[0]['epoch']:05}") as events:
        for epoch in epochs:
            for key in epoch.keys() - {"epoch"}:
                events.add_scalar(key, epoch[key], epoch["epoch"])
