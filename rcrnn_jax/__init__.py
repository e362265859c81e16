"""Label each post in a timeline when nearly all posts belong to no class of interest."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rcrnn_jax.config import get_config
    from rcrnn_jax.curation.agreement import agree
    from rcrnn_jax.curation.prepare import prepare
    from rcrnn_jax.distillation.distill import distill
    from rcrnn_jax.errors import UserError
    from rcrnn_jax.reports.funnel import report_funnel
    from rcrnn_jax.reports.report import report
    from rcrnn_jax.runs import train
    from rcrnn_jax.suggestions import suggest
    from rcrnn_jax.sweeps.sweep import sweep
    from rcrnn_jax.tagger import Tagger, load
    from rcrnn_jax.tagging.state import State

__all__ = [
    "State",
    "Tagger",
    "UserError",
    "agree",
    "distill",
    "get_config",
    "load",
    "prepare",
    "report",
    "report_funnel",
    "suggest",
    "sweep",
    "train",
]
_HOMES = {
    "State": "tagging.state",
    "agree": "curation.agreement",
    "distill": "distillation.distill",
    "suggest": "suggestions",
    "prepare": "curation.prepare",
    "report_funnel": "reports.funnel",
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
