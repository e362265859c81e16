"""Saying where a run ceased to be finite."""

import jax
import numpy as np

from rcrnn_jax.training.step import TrainState

_FORWARD = ("table", "encoder", "sequence", "shortcut", "output")  # the order in which values pass the parts


def diagnose(state: TrainState, epoch: int) -> str:
    """`state` is as the run stopped. A bad weight spreads forwards, and a bad gradient backwards."""
    named = jax.tree.leaves_with_path(state.params)
    names = [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in named]
    order = sorted(range(len(names)), key=lambda index: _FORWARD.index(names[index].split("/")[0]))
    weights = [names[index] for index in order if not np.isfinite(named[index][1]).all()]
    gradients = [names[index] for index in order[::-1] if not state.tally.finite_gradients[index]]
    if weights:
        return f"The weight {weights[0]} is not finite in epoch {epoch}, after step {state.step}"
    faults = ["the loss"] * (not np.isfinite(state.tally.loss)) + [
        f"the gradient of {name}" for name in gradients[:1]
    ]
    if not faults:
        return f"The scores on dev are not finite in epoch {epoch}, after step {state.step}"
    subject = " and ".join(faults) + (" are" if len(faults) > 1 else " is")
    return f"T{subject[1:]} not finite in epoch {epoch}, at step {state.step + 1}"
