"""A researcher's part as a saved model holds it: StableHLO with the weights inside, a program a shape.

It runs without its source, and loading it runs no one's Python.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array

from rcrnn_jax.errors import UserError
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.parts import Encoder, Part, SequenceModel

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


class Exported(Part):
    programs: tuple[tuple[Any, bytes], ...] = ()  # each with its serialised form

    def __call__(self, values: Array, mask: Array) -> Array:
        """By the smallest program that holds the input."""
        fitting = (p for p, _ in self.programs if p.in_avals[1].shape[1] == mask.shape[1])
        program = min(
            (p for p in fitting if p.in_avals[1].shape[0] >= len(mask)), key=lambda p: p.in_avals[1].size
        )
        more = (0, program.in_avals[1].shape[0] - len(mask)), (0, 0)
        values = jnp.pad(values.astype(jnp.float32), (*more, (0, 0)))
        return program.call(values, jnp.pad(mask, more))[: len(mask)]

    @classmethod
    def of(
        cls, part: Part, params: Any, size: int, shapes: Iterable[tuple[int, int]], gradient: bool
    ) -> Self:
        """`size` is that of the part's input vectors, and `shapes` are those of its masks."""
        function = jax.jit(lambda values, mask: part.apply({"params": params}, values, mask))
        export = jax.export.export(function, platforms=_PLATFORMS)
        setting = "jax_traceback_in_locations_limit"
        limit = jax.config.values[setting]
        jax.config.update(setting, 0)  # or the programs would name the author's folders
        try:
            programs = [
                export(jax.ShapeDtypeStruct((*shape, size), "float32"), jax.ShapeDtypeStruct(shape, "bool"))
                for shape in shapes
            ]
            return cls(programs=tuple((each, bytes(each.serialize(int(gradient)))) for each in programs))
        finally:
            jax.config.update(setting, limit)

    @nn.nowrap
    def save(self, folder: Path) -> None:
        folder.mkdir()
        for program, serialised in self.programs:
            (folder / "{}x{}.stablehlo".format(*program.in_avals[1].shape)).write_bytes(serialised)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (files := [file.read_bytes() for file in sorted(folder.glob("*.stablehlo"))]):
            raise UserError(f"{folder} is not whole. Restore it from a copy.")
        return cls(programs=tuple((jax.export.deserialize(bytearray(each)), each) for each in files))


class ExportedEncoder(Exported, Encoder):
    def per_post(self, features: Array, posts: Packed) -> Array:
        return posts.map_padded(self, features)


class ExportedSequence(Exported, SequenceModel):
    pass
