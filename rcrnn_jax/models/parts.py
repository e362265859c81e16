"""What a network is made of: an encoder, a sequence model and a loss. Each declares what it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from rcrnn_jax.models.packed import Bucket, Packed, WordFeatures
from rcrnn_jax.text.words import Encoded


class Part(nn.Module):
    """A field that is named like a key of its config section takes that key. The others are `options`."""

    dtype: Any = jnp.float32  # of its large products

    further_keys: ClassVar[tuple[str, ...]] = ()  # config keys that it reads in other ways
    derived_fields: ClassVar[tuple[str, ...]] = ()  # those that `fields_for` gives
    tags_in_float32: ClassVar[bool] = True  # or else in the precision of training

    @classmethod
    def fields_for(cls, config: ConfigDict, classes: int, saved: Mapping[str, Any] | None) -> dict[str, Any]:
        """Fields that follow from the task or from files, or from the `details` that a model has saved."""
        return {}

    @nn.nowrap
    def details(self) -> dict[str, Any]:
        """What a saved model needs beside the config to build this part again."""
        return {}

    @nn.nowrap
    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Their values may be traced."""
        return self.clone(**options)


class Encoder(Part):
    """From a post's word vectors to one vector.

    It works in two stages on packed posts, so that what depends on one word alone is computed once a word.
    """

    framed: ClassVar[bool] = False  # a post gets the vocabulary's marks at its ends
    bag: ClassVar[bool] = False  # a post has each of its words once
    attends: ClassVar[bool] = False  # its cost grows with the square of a post's length
    explains: ClassVar[bool] = False  # its gradient singles out words
    semi_supervised: ClassVar[bool] = False  # it sows the losses `any_post` and `by_label`, [posts, classes]
    pretrained: ClassVar[bool] = False  # it starts from weights in files, and learns at a rate of its own

    @property
    def gap(self) -> int:
        """How many empty positions it needs after each post."""
        return 0

    def per_word(self, vectors: Float[Array, "tokens dim"]) -> WordFeatures:
        """Must map the zero vector, which is padding, to zero."""
        return vectors

    def per_post(self, features: WordFeatures, posts: Packed) -> Float[Array, "posts size"]:
        raise NotImplementedError

    def per_position(
        self, vectors: Float[Array, "positions dim"], posts: Packed
    ) -> Float[Array, "posts size"]:
        """Both stages, where training has a word's vector for each position."""
        return self.per_post(self.per_word(vectors), posts)

    def __call__(
        self, words: Float[Array, "*posts words dim"], mask: Bool[Array, "*posts words"]
    ) -> Float[Array, "*posts size"]:
        """For padded posts, which it packs."""
        check_mask(words, mask)
        leading, (length, dim) = mask.shape[:-1], words.shape[-2:]
        vectors = jnp.where(mask[..., None], words, 0).reshape(-1, dim)
        mask = mask.reshape(-1, length)
        gaps = (0, 0), (0, self.gap)
        tokens = jnp.pad(jnp.where(mask, 1 + jnp.arange(mask.size).reshape(mask.shape), 0), gaps).ravel()
        unused = jnp.pad(~mask, gaps).ravel()
        posts = Packed(
            tokens[jnp.argsort(unused, stable=True)], mask.sum(1), self.gap, (Bucket(*mask.shape),)
        )
        return self.per_post(self.per_word(jnp.pad(vectors, ((1, 0), (0, 0)))), posts).reshape(*leading, -1)

    @nn.nowrap
    def initial_weights(self, config: ConfigDict, posts: Encoded, words: int) -> dict[str, Any] | None:
        """Weights of the network that take the place of random ones. `posts` are the training posts."""
        return None

    @nn.nowrap
    def for_tagging(self, params: Any) -> Any:
        """Its weights, with what need be done to them only once."""
        return params


@struct.dataclass
class Rows:
    """Timelines that lie end to end in rows of post slots."""

    starts: Bool[Array, "rows slots"]  # the first post of a timeline, or an empty slot
    filled: Bool[Array, "rows slots"]
    capacity: int = struct.field(pytree_node=False)  # the most timelines that the rows may hold


class SequenceModel(Part):
    """From the vectors of a timeline's posts to a state a post. A subclass needs only `__call__`."""

    reads_context: ClassVar[bool] = True  # False: a post's state depends on that post alone
    has_weights: ClassVar[bool] = True

    def __call__(
        self, vectors: Float[Array, "timelines posts size"], mask: Bool[Array, "timelines posts"]
    ) -> Float[Array, "timelines posts state"]:
        """A row is one timeline, padded at its end."""
        raise NotImplementedError

    def packed(
        self, vectors: Float[Array, "rows slots size"], rows: Rows
    ) -> Float[Array, "rows slots state"]:
        """The same for training's rows. Each timeline is given a padded row of its own."""
        if not self.reads_context:
            return self(vectors, rows.filled)
        slots = jnp.arange(rows.starts.shape[1])
        timeline = (rows.starts & rows.filled).cumsum().reshape(rows.starts.shape) - 1
        place = slots - jax.lax.cummax(jnp.where(rows.starts, slots, 0), 1)
        cells = jnp.where(rows.filled, timeline, rows.capacity), place
        shape = rows.capacity, len(slots)
        padded = jnp.zeros((*shape, vectors.shape[2]), vectors.dtype).at[cells].set(vectors, mode="drop")
        mask = jnp.zeros(shape, bool).at[cells].set(True, mode="drop")
        return self(padded, mask.at[:, 0].set(True)).at[cells].get(mode="fill", fill_value=0)


class Recurrent(SequenceModel):
    """A sequence model with a streaming form: it scores timelines of any length exactly, a block at a time.

    It reads in one or both directions, and a post's state is theirs side by side.
    """

    hidden: int = 100

    directions: ClassVar[tuple[str, ...]] = ("forward",)

    def project(self, vectors: Float[Array, "*posts size"]) -> list[Array]:
        """For each direction, the work on a post that needs no order."""
        raise NotImplementedError

    def step(self, direction: int, state: Float[Array, "lanes hidden"], projected: Array) -> Array:
        raise NotImplementedError

    def packed(
        self, vectors: Float[Array, "rows slots size"], rows: Rows
    ) -> Float[Array, "rows slots state"]:
        """It must begin afresh at each of `rows.starts`."""
        raise NotImplementedError

    def __call__(self, vectors: Array, mask: Array) -> Array:
        check_mask(vectors, mask)
        starts = jnp.logical_not(mask).at[:, 0].set(True)
        return self.packed(jnp.where(mask[..., None], vectors, 0), Rows(starts, mask, len(mask)))


@dataclass(frozen=True)
class Loss:
    """A function of logits and labels with a value a post. Its other arguments are as a part's fields."""

    function: Callable[..., Array]
    none_has_score: bool = True  # False: the none class has no output, and wins if all others are below 0
    soft: Callable[[Array, Array], Array] | None = None  # its form for a distribution a post

    def __call__(
        self, scores: Float[Array, "posts outputs"], labels: Int[Array, " posts"], **options: Any
    ) -> Float[Array, " posts"]:
        """The function never sees the label -1, of padding and unlabelled posts, whose loss is 0."""
        labelled = labels >= 0
        each = self.function(jnp.where(labelled[:, None], scores, 0), jnp.maximum(labels, 0), **options)
        if jnp.shape(each) != labels.shape:
            raise TypeError(f"it returned shape {jnp.shape(each)} for scores of shape {scores.shape}")
        return jnp.where(labelled, each, 0)


def check_mask(values: Array, mask: Array) -> None:
    if mask.shape != values.shape[:-1] or mask.dtype != bool:
        raise ValueError(f"Values of shape {values.shape} need a boolean mask of shape {values.shape[:-1]}.")
