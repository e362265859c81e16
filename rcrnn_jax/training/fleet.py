"""Seats for runs on this process's devices: `pmap` over devices, `vmap` over a device's slots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

AXIS = "devices"
_MEMORY_SHARE = 0.7
_MAX_SLOTS = 128  # more gains little, and leaves more of them idle as the last runs end


def compiled(function: Callable[..., Any], donate: bool = False, **options: Any) -> Callable[..., Any]:
    """`jax.jit`, free to use AVX-512 where the CPU has it. `donate` gives up the first argument's memory."""
    wide = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return jax.jit(function, donate_argnums=(0,) if donate else (), compiler_options=wide, **options)


@dataclass(frozen=True)
class Fleet:
    """Arrays that belong to runs have the leading axes [devices, slots]; shared ones have [devices]."""

    devices: tuple[Any, ...]
    slots: int
    sharded: bool = False  # every device holds the same runs, and takes a share of each step

    @property
    def seats(self) -> int:
        return self.slots * (1 if self.sharded else len(self.devices))

    def lift(self, function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
        """Compiles `function` for all seats. Its first `own` arguments are a run's; the rest are shared."""

        def on_device(*arguments: Any) -> Any:
            owned, shared = arguments[:own], arguments[own:]
            if self.slots == 1:  # even a batch axis of one stops XLA from fusing gathers
                return jax.tree.map(
                    lambda x: x[None], function(*jax.tree.map(lambda x: x[0], owned), *shared)
                )
            return jax.vmap(lambda *each: function(*each, *shared))(*owned)

        return self.pmap(on_device, donate)

    def pmap(self, function: Callable[..., Any], donate: bool = False) -> Callable[..., Any]:
        mapped = jax.pmap(function, AXIS, devices=self.devices)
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

    def spread(self, per_seat: Sequence[Any] | np.ndarray) -> np.ndarray:
        """From [seats, ...] to [devices, slots, ...]."""
        values = np.asarray(per_seat)
        grid = values.reshape(-1, self.slots, *values.shape[1:])
        return np.broadcast_to(grid, (len(self.devices), *grid.shape[1:]))

    def gather(self, array: Any) -> np.ndarray:
        """From [devices, slots, ...] to [seats, ...]."""
        return np.asarray(array).reshape(-1, *array.shape[2:])[: self.seats]

    def address(self, seat: int) -> np.ndarray:
        """The seat's slot on each device; past the last slot on a device that does not hold it."""
        holds = self.sharded | (np.arange(len(self.devices)) == seat // self.slots)
        return np.where(holds, seat % self.slots, self.slots).astype(np.int32)


def fit_fleet(runs: int, run_bytes: Callable[[], int], slots: int | None, sharded: bool) -> Fleet:
    """As many seats as help and fit. A CPU gains nothing from `vmap`, so it gets a slot a device."""
    devices = tuple(jax.local_devices()[: None if sharded else runs])
    if slots is None:
        memory = (devices[0].memory_stats() or {}).get("bytes_limit")
        slots = 1 if memory is None else int(np.clip(_MEMORY_SHARE * memory // run_bytes(), 1, _MAX_SLOTS))
    each = runs if sharded else math.ceil(runs / len(devices))
    return Fleet(devices, math.ceil(each / math.ceil(each / slots)), sharded)  # rounds of equal size
