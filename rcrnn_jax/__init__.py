"""Label each post in a timeline when nearly all posts belong to no class of interest."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rcrnn_jax.config import get_config
    from rcrnn_jax.errors import UserError
    from rcrnn_jax.reports.report import report
    from rcrnn_jax.runs import train
    from rcrnn_jax.sweeps.sweep import sweep
    from rcrnn_jax.tagger import Tagger, load

__all__ = ["Tagger", "UserError", "get_config", "load", "report", "sweep", "train"]
_HOMES = {
    "Tagger": "tagger",
    "UserError": "errors",
    "get_config": "config",
    "load": "tagger",
    "report": "reports.report",
    "sweep": "sweeps.sweep",
    "train": "runs",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `rcrnn --help` waits for neither JAX nor pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rcrnn_jax' has no attribute '{name}'")
    return getattr(importlib.import_module(f"rcrnn_jax.{_HOMES[name]}"), name)
