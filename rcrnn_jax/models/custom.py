"""A researcher's own Flax module, `(words, mask) -> vectors`, as a tweet encoder."""

import importlib
import inspect
import json
import sys
from collections.abc import Iterable
from dataclasses import field
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest, import_file
from rcrnn_jax.models.encoders import Encoder
from rcrnn_jax.models.packed import Packed, Tier


class Custom(Encoder):
    """Hands padded posts to the user's module. A post with no known word gets the zero vector."""

    module_class: Any = None
    options: str = "{}"
    # Sets it apart from earlier ones, whose compiled programs may hold code that has since been edited.
    token: object = field(default_factory=object)

    def setup(self) -> None:
        self.module = self.module_class(**json.loads(self.options))

    def per_post(self, features: Array, posts: Packed) -> Array:
        return posts.map_padded(self.padded, features.astype(jnp.float32))

    def padded(self, words: Array, mask: Array) -> Array:
        # An empty post is shown as one zero word, so that a mean or a softmax over the mask stays finite.
        arguments = inspect.signature(self.module_class.__call__).parameters
        mode = {"train": self.has_rng("dropout")} if "train" in arguments else {}
        vectors = self.module(words, mask.at[:, 0].set(True), **mode)
        if jnp.ndim(vectors) != 2 or len(vectors) != len(words):
            raise TypeError(f"it returned shape {jnp.shape(vectors)} for words of shape {words.shape}")
        return jnp.where(mask[:, :1], vectors.astype(jnp.float32), 0)


class Exported(Encoder):
    """A custom encoder as a saved model holds it: StableHLO with the weights inside, a program a shape."""

    programs: tuple[Any, ...] = ()

    def per_post(self, features: Array, posts: Packed) -> Array:
        by_shape = {program.in_avals[1].shape: program for program in self.programs}
        return posts.map_padded(lambda words, mask: by_shape[mask.shape].call(words, mask), features)

    @nn.nowrap
    def save(self, folder: Path) -> None:
        folder.mkdir()
        for program in self.programs:
            (folder / "{}x{}.stablehlo".format(*program.in_avals[1].shape)).write_bytes(program.serialize())

    @staticmethod
    def load(folder: Path) -> "Exported":
        files = sorted(file for file in folder.iterdir() if file.suffix == ".stablehlo")
        return Exported(programs=tuple(jax.export.deserialize(bytearray(f.read_bytes())) for f in files))


def find_class(name: str) -> type[nn.Module]:
    """The class that 'FILE.py:CLASS' or 'MODULE:CLASS' names."""
    place, _, attribute = name.rpartition(":")
    try:
        module = import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except (ImportError, SyntaxError, TypeError) as error:
        raise UserError(
            f"encoder.name: '{place}' cannot be imported ({error}). Try FILE.py:CLASS."
        ) from error
    found = getattr(module, attribute, None)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"encoder.name: '{place}' has no Flax linen module named '{attribute}'.")
    return found


def fingerprint(encoder: Custom, dim: int) -> str:
    """Changes with the class's source files, and with what it computes through code that lies elsewhere.

    Tracing it here also reports a mistake in it before any training.
    """

    def trained(key: Array, words: Array, mask: Array) -> Any:
        keys = {"params": key, "dropout": key}
        vectors, variables = encoder.init_with_output(keys, words, mask, method="padded")
        if others := set(variables) - {"params"}:
            raise TypeError(f"it keeps {', '.join(others)}, but only params are trained and saved")
        return vectors, variables

    shapes = jax.eval_shape(lambda: (jax.random.key(0), jnp.zeros((5, 16, dim)), jnp.ones((5, 16), bool)))
    try:
        program = jax.jit(trained).trace(*shapes).lower(lowering_platforms=("cpu",)).as_text()
    except Exception as error:
        raise UserError(
            f"The encoder {encoder.module_class.__name__} must map words [posts, words, dim] and a mask "
            f"[posts, words] to [posts, size]. {type(error).__name__}: {error}"
        ) from error
    own = [base for base in encoder.module_class.__mro__ if base not in nn.Module.__mro__]
    files = [getattr(sys.modules[base.__module__], "__file__", None) for base in own]  # none in a notebook
    return digest(program, *(Path(file).read_bytes().hex() for file in files if file))


def export(encoder: Custom, params: Any, dim: int, tiers: Iterable[Tier]) -> Exported:
    """The encoder in a form that runs without its source, and whose loading runs no one's Python."""
    function = jax.jit(lambda *post: encoder.apply({"params": params}, *post, method="padded"))
    lower = jax.export.export(function, platforms=("cpu", "cuda", "rocm", "tpu"))
    shape = jax.ShapeDtypeStruct
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update(
        "jax_traceback_in_locations_limit", 0
    )  # or the programs would name the author's folders
    try:
        return Exported(programs=tuple(lower(shape((*t, dim), "float32"), shape(t, "bool")) for t in tiers))
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
