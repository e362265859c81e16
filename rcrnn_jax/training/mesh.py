"""Runs on this process's devices: `pmap` over devices, `vmap` over a device's runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from rcrnn_jax.models.products import compiled

AXIS = "devices"
_MEMORY_SHARE = 0.7
_MOST_RUNS_PER_DEVICE = 128  # more gains little, and leaves more of them idle as the last runs end


@dataclass(frozen=True)
class DeviceMesh:
    """Arrays that belong to runs have the leading axes [devices, runs]; shared ones have [devices]."""

    devices: tuple[Any, ...]
    runs_per_device: int
    sharded: bool = False  # every device holds the same runs, and takes a share of each step

    @property
    def capacity(self) -> int:
        return self.runs_per_device * (1 if self.sharded else len(self.devices))

    def lift(self, function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
        """Compiles `function` for all runs. Its first `own` arguments are a run's; the rest are shared."""

        def on_device(*arguments: Any) -> Any:
            owned, shared = arguments[:own], arguments[own:]
            if self.runs_per_device == 1:  # even a batch axis of one stops XLA from fusing gathers
                return jax.tree.map(
                    lambda x: x[None], function(*jax.tree.map(lambda x: x[0], owned), *shared)
                )
            return jax.vmap(lambda *each: function(*each, *shared))(*owned)

        return self.pmap(on_device, donate)

    def pmap(self, function: Callable[..., Any], donate: bool = False) -> Callable[..., Any]:
        def on_share(*shares: Any) -> Any:
            return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], shares)))

        if jax.process_count() == 1:
            mapped = jax.pmap(function, AXIS, devices=self.devices)
        else:  # pmap would have to be given the same devices in every process
            mesh, split = self._sharding.mesh, self._sharding.spec
            mapped = jax.shard_map(on_share, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
        program = compiled(mapped, donate, out_shardings=self._sharding)
        return lambda *arguments: program(*jax.tree.map(self._place, arguments))

    def _place(self, array: Any) -> jax.Array:
        return array if isinstance(array, jax.Array) else jax.device_put(array, self._sharding)

    @cached_property
    def _sharding(self) -> jax.NamedSharding:
        return jax.NamedSharding(jax.sharding.Mesh(np.array(self.devices), (AXIS,)), jax.P(AXIS))

    def share(self, tree: Any) -> Any:
        """A copy on each device."""
        copies = jax.tree.map(lambda x: np.broadcast_to(x, (len(self.devices), *np.shape(x))), tree)
        return jax.device_put(copies, self._sharding)

    def spread(self, per_run: Sequence[Any] | np.ndarray) -> np.ndarray:
        """From [all runs, ...] to [devices, runs, ...]."""
        values = np.asarray(per_run)
        grid = values.reshape(-1, self.runs_per_device, *values.shape[1:])
        return np.broadcast_to(grid, (len(self.devices), *grid.shape[1:]))

    def gather(self, array: Any) -> np.ndarray:
        """From [devices, runs, ...] to [all runs, ...]."""
        return np.asarray(array).reshape(-1, *array.shape[2:])[: self.capacity]

    def address(self, index: int) -> np.ndarray:
        """The run's place on each device; past the last on a device that does not hold it."""
        holds = self.sharded | (np.arange(len(self.devices)) == index // self.runs_per_device)
        return np.where(holds, index % self.runs_per_device, self.runs_per_device).astype(np.int32)


def fit_mesh(
    runs: int, run_bytes: Callable[[], int], runs_per_device: int | None, sharded: bool
) -> DeviceMesh:
    """As many runs at once as help and fit. A CPU gains nothing from `vmap`, so it gets one a device."""
    devices = tuple(jax.local_devices()[: None if sharded else runs])
    if runs_per_device is None:
        memory = (devices[0].memory_stats() or {}).get("bytes_limit")
        runs_per_device = (
            1
            if memory is None
            else int(np.clip(_MEMORY_SHARE * memory // run_bytes(), 1, _MOST_RUNS_PER_DEVICE))
        )
    each = runs if sharded else math.ceil(runs / len(devices))
    rounds = math.ceil(each / runs_per_device)
    return DeviceMesh(devices, math.ceil(each / rounds), sharded)
