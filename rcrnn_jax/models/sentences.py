"""A frozen transformer's vector for each post."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np

from rcrnn_jax.console import progress_bar
from rcrnn_jax.models.blocks import in_batches
from rcrnn_jax.models.packed import Packed
from rcrnn_jax.models.products import compiled
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.vocabulary import TextEncoder

LAYERS = 2  # the last ones; the one before the last keeps more of a post's tense and mood


@lru_cache(4)
def _program(encoder: Transformer) -> Any:
    def layer_means(params: Any, table: Any, posts: Packed) -> Any:
        return encoder.apply({"params": params}, table, posts, LAYERS, method="layer_means")

    return compiled(layer_means)


@dataclass(eq=False)
class SentenceEncoder:
    text: TextEncoder
    encoder: Transformer
    params: Any

    @cached_property
    def _on_device(self) -> Any:
        return jax.device_put((self.encoder.for_tagging(self.params), self.text.vocabulary.vectors))

    def __call__(self, texts: Any, description: str = "") -> np.ndarray:
        """[posts, LAYERS, size]. With a `description` it shows its progress."""
        if not len(texts):
            return np.zeros((0, LAYERS, self._on_device[1].shape[1]), np.float32)
        with progress_bar(desc=description, total=len(texts), unit=" posts", silent=not description) as bar:

            def encode(posts: Packed) -> Any:
                bar.update(np.count_nonzero(posts.lengths))
                return _program(self.encoder)(*self._on_device, posts)

            return in_batches(encode, self.text(texts), 0)
