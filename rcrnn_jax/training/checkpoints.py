"""A run's Orbax checkpoint: its slot and history after a whole epoch. Only the newest is kept."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import staged
from rcrnn_jax.training.step import Slot

History = list[dict[str, Any]]


def _orbax() -> tuple[Any, Any]:
    """Orbax, and a context in which this process works alone: a run belongs to one host."""
    from orbax.checkpoint import v1 as ocp

    context, me = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host = me
    context.multiprocessing.active_processes = {me}
    context.multiprocessing.barrier_sync_key_prefix = f"host{me}"
    return ocp, context


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def latest(folder: Path) -> Path | None:
    return max(folder.glob("epoch-*"), key=lambda path: int(path.name.removeprefix("epoch-")), default=None)


def save(folder: Path, slot: Slot, history: History) -> None:
    ocp, context = _orbax()
    newest = folder.resolve() / f"epoch-{len(history)}"
    arrays = {_name(path): array for path, array in jax.tree.leaves_with_path(slot)}
    with context, staged(newest) as draft:
        ocp.save(draft, arrays, custom_metadata={"history": history})
    for older in set(newest.parent.iterdir()) - {newest}:
        shutil.rmtree(older)


def load(path: Path, like: Slot) -> tuple[Slot, History]:
    ocp, context = _orbax()
    try:
        with context:
            arrays, history = (
                ocp.load(path.resolve()),
                ocp.metadata(path.resolve()).custom_metadata["history"],
            )
        return jax.tree.map_with_path(lambda at, x: np.asarray(arrays[_name(at)], x.dtype), like), history
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise UserError(
            f"The checkpoint {path} cannot be read ({error}). Delete it to start afresh."
        ) from error
