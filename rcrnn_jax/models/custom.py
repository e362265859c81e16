"""A researcher's own encoder, sequence model or loss: finding it, and holding it as a part."""

import inspect
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array

from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.parts import Encoder, Part, SequenceModel

_IN_TRAINING = {"train": True, "training": True, "is_training": True, "deterministic": False}


def source_files(found: Any) -> list[bytes]:
    """Of a function, or of a class and its own bases. There are none in a notebook."""
    owners = (
        [base for base in found.__mro__ if base not in nn.Module.__mro__]
        if isinstance(found, type)
        else [found]
    )
    modules = (sys.modules.get(getattr(owner, "__module__", "")) for owner in owners)
    return [Path(file).read_bytes() for module in modules if (file := getattr(module, "__file__", None))]


class Custom(Part):
    module_class: Any = None
    options: str = "{}"  # as JSON
    traced: Any = None  # further options

    def setup(self) -> None:
        self.module = self.module_class(**(json.loads(self.options) | dict(self.traced or {})))

    @nn.nowrap
    def with_options(self, options: Mapping[str, Any]) -> Self:
        return self.clone(traced=options)

    def run(self, values: Array, mask: Array, kept_axes: int) -> Array:
        """An empty row is shown as one zero vector, so that a mean over the mask stays finite."""
        arguments = inspect.signature(self.module_class.__call__).parameters
        mode = {
            name: self.has_rng("dropout") == value
            for name, value in _IN_TRAINING.items()
            if name in arguments
        }
        result = self.module(values, jnp.asarray(mask).at[:, 0].set(True), **mode)
        shape = getattr(result, "shape", None)
        if shape is None or shape[:-1] != values.shape[:kept_axes]:
            found = type(result).__name__ if shape is None else f"shape {shape}"
            raise TypeError(f"it returned {found} for an input of shape {values.shape}")
        return result.astype(jnp.float32)


class CustomEncoder(Custom, Encoder):
    """Hands padded posts to the user's module. A post with no known word gets the zero vector."""

    def per_post(self, features: Array, posts: Packed) -> Array:
        return posts.map_padded(self, features.astype(jnp.float32))

    def __call__(self, words: Array, mask: Array) -> Array:
        vectors = self.run(words, mask, 1)
        return jnp.where(mask[:, :1], vectors, 0)


class CustomSequence(Custom, SequenceModel):
    def __call__(self, vectors: Array, mask: Array) -> Array:
        states = self.run(jnp.where(mask[..., None], vectors, 0).astype(jnp.float32), mask, 2)
        return jnp.where(mask[..., None], states, 0)
