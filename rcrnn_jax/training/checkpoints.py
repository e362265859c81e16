"""A run's Orbax checkpoint: its state and history after a whole epoch. Only the newest is kept."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import History
from rcrnn_jax.files import read_arrays, read_json, write_arrays, write_json
from rcrnn_jax.models import format_1
from rcrnn_jax.training.step import TrainState

_ARRAYS = "slot.safetensors"


class _RunHandler(ocp.CheckpointHandler):
    """A run belongs to one host, but Orbax's own handlers write NumPy arrays on host 0 alone."""

    def save(self, directory: Any, args: "_Progress") -> None:
        arrays = {_name(_path(path)): array for path, array in jax.tree.leaves_with_path(args.state)}
        write_arrays(Path(directory, _ARRAYS), arrays)
        write_json(Path(directory, "history.json"), args.history)

    def restore(self, directory: Any, args: "_Progress") -> "_Progress":
        saved = format_1.upgraded(read_arrays(Path(directory, _ARRAYS)))
        arrays = {"optimizer/count": saved["step"]} | {_name(name): array for name, array in saved.items()}
        state = jax.tree.map_with_path(lambda path, _: arrays[_name(_path(path))], args.state)
        return _Progress(state, read_json(Path(directory, "history.json")))


@ocp.args.register_with_handler(_RunHandler, for_save=True, for_restore=True)
@dataclass
class _Progress(ocp.args.CheckpointArgs):
    state: TrainState
    history: History


def _name(path: str) -> str:
    """Without its place in the optimiser's chain, so that a new link breaks no checkpoint."""
    return re.sub(r"^optimizer/(\d+/)+", "optimizer/", path)


def _path(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host. Orbax's v1 API always does."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"host{me}")
    return ocp.Checkpointer(_RunHandler(), multiprocessing_options=alone)


def save(folder: Path, state: TrainState, history: History) -> None:
    newest = folder.resolve() / str(len(history))
    folder.mkdir(parents=True, exist_ok=True)
    _checkpointer().save(newest, args=_Progress(state, history))
    for older in set(newest.parent.iterdir()) - {newest}:
        shutil.rmtree(older)


def load(folder: Path, like: TrainState) -> tuple[TrainState, History] | None:
    """The newest whole checkpoint. One that was cut short still has Orbax's temporary name."""
    if not (epochs := [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]):
        return None
    try:
        found = _checkpointer().restore(folder.resolve() / str(max(epochs)), args=_Progress(like, []))
    except (OSError, ValueError, KeyError) as error:
        raise UserError(f"The checkpoint in {folder} cannot be read. Delete it to start afresh.") from error
    return found.state, found.history
