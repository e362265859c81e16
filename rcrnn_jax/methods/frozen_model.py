"""A linear model of a frozen transformer's vectors and of character n-grams: tagging, saving and loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from rcrnn_jax.config import from_settings
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.files import read_arrays, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Model
from rcrnn_jax.methods.linear import LinearModel
from rcrnn_jax.methods.network_model import precision
from rcrnn_jax.models.pretrained import Architecture
from rcrnn_jax.models.sentences import SentenceEncoder
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary

_BLOCK = 4096  # posts whose vectors are held at once


def sentence_encoder(
    config: ConfigDict, vocabulary: Vocabulary, architecture: Architecture, params: Any
) -> SentenceEncoder:
    text = TextEncoder(
        Cleaner(config.text.link, config.text.mention), vocabulary, config.text.max_words, True
    )
    return SentenceEncoder(text, Transformer(precision(config), architecture), params)


def directions(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Each layer's direction from the centre, side by side, with length 1 together."""
    offsets = vectors - centre
    units = offsets / np.maximum(np.linalg.norm(offsets, axis=-1, keepdims=True), 1e-6)
    return units.reshape(len(units), centre.size) / np.sqrt(len(centre))


@dataclass(eq=False)
class FrozenModel(Model):
    sentences: SentenceEncoder
    fingerprint: str  # of the transformer's weights
    centre: np.ndarray  # [layers, size]
    kernel: np.ndarray  # [layers * size, classes]
    characters: LinearModel  # it has the bias

    @property
    def has_transformer(self) -> bool:
        return True

    def scores(self, posts: Posts) -> np.ndarray:
        blocks = (posts.text[first : first + _BLOCK] for first in range(0, len(posts), _BLOCK))
        return np.concatenate([self.score_vectors(self.sentences(texts), texts) for texts in blocks])

    def score_vectors(self, vectors: np.ndarray, texts: np.ndarray) -> np.ndarray:
        return (directions(vectors, self.centre) @ self.kernel + self.characters.scores(texts)).astype("f4")

    @property
    def explains(self) -> bool:
        return True

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        """What each word would score for the tag if it were a post, beyond what a post without words does."""
        words, index = np.unique(["", *(word for post in posts for word in post)], return_inverse=True)
        words = words.astype(object)
        scores = self.score_vectors(self.sentences(words), words)
        return (scores - scores[index[0]])[index[1:], np.repeat(tags, list(map(len, posts)))]

    def vectors(self, posts: Posts) -> np.ndarray:
        return directions(self.sentences(posts.text), self.centre)

    @property
    def parameter_count(self) -> int:
        return self.kernel.size + self.characters.parameter_count

    def save(self, folder: Path, shared: Path | None) -> None:
        vocabulary, layers = self.sentences.text.vocabulary, flatten_dict(self.sentences.params, sep="/")
        names = {
            "vocabulary": f"vocabulary-{vocabulary.fingerprint}",
            "layers": f"layers-{self.fingerprint}.safetensors",
        }
        write_once((shared or folder) / names["vocabulary"], vocabulary.save)
        write_once((shared or folder) / names["layers"], lambda path: write_arrays(path, layers))
        write_arrays(folder / "head.safetensors", {"centre": self.centre, "kernel": self.kernel})
        details = self.sentences.encoder.details() | {"fingerprint": self.fingerprint}
        write_json(folder / "frozen.json", names | details)
        self.characters.save(folder / "characters", shared)

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "FrozenModel":
        details, head = read_json(folder / "frozen.json"), read_arrays(folder / "head.safetensors")
        vocabulary = Vocabulary.load((shared or folder) / details["vocabulary"])
        params = unflatten_dict(read_arrays((shared or folder) / details["layers"]), sep="/")
        sentences = sentence_encoder(config, vocabulary, Architecture.of(details["transformer"]), params)
        characters = LinearModel.load(folder / "characters", shared, character_config(config), classes)
        return cls(sentences, details["fingerprint"], head["centre"], head["kernel"], characters)


def character_config(config: ConfigDict) -> ConfigDict:
    """The linear method's, for the part that reads characters."""
    own = {"method": "linear", "text.link": config.text.link, "text.mention": config.text.mention}
    return from_settings(own | {"linear.ngrams": 0, "linear.characters": 5, "linear.weighting": "log_tfidf"})
