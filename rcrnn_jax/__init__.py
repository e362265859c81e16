"""Label each post in a timeline when nearly all posts belong to no class of interest."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rcrnn_jax.analyst.agreement import agree
    from rcrnn_jax.analyst.paired import compare
    from rcrnn_jax.analyst.prepare import prepare
    from rcrnn_jax.analyst.report import report_funnel
    from rcrnn_jax.analyst.review import label_errors
    from rcrnn_jax.analyst.suggestions import suggest
    from rcrnn_jax.classifier import Classifier
    from rcrnn_jax.config import get_config
    from rcrnn_jax.distillation.distill import distill
    from rcrnn_jax.errors import UserError
    from rcrnn_jax.run_folder import read_scores
    from rcrnn_jax.runs import train
    from rcrnn_jax.sweeps.report.writing import report
    from rcrnn_jax.sweeps.sweep import sweep
    from rcrnn_jax.tagging.state import State
    from rcrnn_jax.tagging.tagger import Tagger, load

__all__ = [
    "Classifier",
    "State",
    "Tagger",
    "UserError",
    "agree",
    "compare",
    "distill",
    "get_config",
    "label_errors",
    "load",
    "prepare",
    "read_scores",
    "report",
    "report_funnel",
    "suggest",
    "sweep",
    "train",
]
_HOMES = {
    "Classifier": "classifier",
    "compare": "analyst.paired",
    "label_errors": "analyst.review",
    "State": "tagging.state",
    "agree": "analyst.agreement",
    "distill": "distillation.distill",
    "suggest": "analyst.suggestions",
    "prepare": "analyst.prepare",
    "report_funnel": "analyst.report",
    "Tagger": "tagging.tagger",
    "UserError": "errors",
    "get_config": "config",
    "load": "tagging.tagger",
    "read_scores": "run_folder",
    "report": "sweeps.report.writing",
    "sweep": "sweeps.sweep",
    "train": "runs",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `rcrnn --help` waits for neither JAX nor pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rcrnn_jax' has no attribute '{name}'")
    return getattr(importlib.import_module(f"rcrnn_jax.{_HOMES[name]}"), name)
