"""A trained network with its vocabulary: tagging, saving and loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts, ranges
from rcrnn_jax.files import read_arrays, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Model, probabilities
from rcrnn_jax.models import custom
from rcrnn_jax.models.network import Table, build_network
from rcrnn_jax.models.transformer import Architecture, Transformer
from rcrnn_jax.runtime import cpu_has_bfloat16
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary
from rcrnn_jax.text.words import Encoded
from rcrnn_jax.training.attribution import attribute
from rcrnn_jax.training.blocks import BLOCK, SMALL_BLOCK, scoring_tiers
from rcrnn_jax.training.scoring import Scorer, scorer_of, with_none_column


def text_encoder(config: ConfigDict, vocabulary: Vocabulary) -> TextEncoder:
    cleaner, encoder = Cleaner(config.text.link, config.text.mention), config.encoder.name
    return TextEncoder(
        cleaner, vocabulary, config.text.max_words, encoder == "transformer", encoder == "belief"
    )


def precision(config: ConfigDict) -> Any:
    if config.train.precision != "auto":
        return jnp.dtype(config.train.precision)
    return jnp.dtype("bfloat16" if jax.default_backend() != "cpu" or cpu_has_bfloat16() else "float32")


@dataclass(eq=False)
class NetworkModel(Model):
    config: ConfigDict
    classes: Classes
    text: TextEncoder
    table: Table  # the vocabulary's vectors on the device, which a sweep's models share
    scorer: Scorer
    params: Any
    reads_context: bool  # False if training had no timelines: the recurrent weights would be noise

    @property
    def probabilistic(self) -> bool:
        return self.config.loss.name != "ranking"

    def scores(self, posts: Posts) -> np.ndarray:
        return self.score_encoded(self.text(posts), posts.starts)

    def score_encoded(self, posts: Encoded, starts: np.ndarray) -> np.ndarray:
        plan = self.scorer.plan(posts, starts | (not self.reads_context))
        return self._as_scores(self.scorer(*self._on_device, plan, len(starts)))

    @property
    def state_size(self) -> int | None:
        first, *others = self.scorer.network.readers
        if not (self.reads_context and first.recurrent):
            return 0
        return None if others else first.hidden

    def continued(self, posts: Posts, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.state_size:
            return self.scores(posts), states
        outputs, states = self.scorer.continued(*self._on_device, self.text(posts), posts.starts, states)
        return self._as_scores(outputs), states

    @property
    def explains(self) -> bool:
        return self.config.encoder.name == "cnn"

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        encoded, words = self.text(list(map(" ".join, posts))), [word for post in posts for word in post]
        of_ids = attribute(self.scorer.network, len(self.classes.names), *self._on_device, encoded, tags)
        sizes = self.text(words).lengths
        firsts = np.append(0, sizes.cumsum())[np.cumsum([0, *map(len, posts)])[:-1]]
        word_of_id = np.repeat(np.arange(len(words)), sizes)[ranges(firsts, encoded.lengths)]
        return np.bincount(word_of_id, of_ids, len(words))

    def _as_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Under the ranking loss the network's own scores; under cross-entropy, probabilities."""
        return (
            probabilities(outputs)
            if self.probabilistic
            else with_none_column(outputs, len(self.classes.names))
        )

    @cached_property
    def _on_device(self) -> tuple[Any, jax.Array]:
        """The weights, and the word table with the encoder's first stage folded in."""
        own = self.scorer.network.encoder.for_tagging(self.params.get("encoder", {}))
        params, words = (
            jax.device_put({**self.params, "encoder": own}),
            np.arange(len(self.text.vocabulary), dtype=np.int32),
        )
        return params, self.scorer.word_features(params, (self.table, words))

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in jax.tree.leaves(self.params))

    def save(self, folder: Path, shared: Path | None) -> None:
        vocabulary, encoder = self.text.vocabulary, self.scorer.network.encoder
        name = f"vocabulary-{vocabulary.fingerprint}"
        write_once((shared or folder) / name, vocabulary.save)
        write_arrays(folder / "weights.safetensors", flatten_dict(self.params, sep="/"))
        details: dict[str, Any] = {"vocabulary": name, "reads_context": self.reads_context}
        if isinstance(encoder, Transformer):
            details["transformer"] = vars(encoder.architecture)
        write_json(folder / "network.json", details)
        if isinstance(encoder, custom.Custom):
            dim, longest = self._on_device[1].shape[1], self.config.text.max_words
            tiers = {tier for size in (SMALL_BLOCK, BLOCK) for tier in scoring_tiers(longest, size)}
            encoder = custom.export(encoder, self.params.get("encoder", {}), dim, tiers)
        if isinstance(encoder, custom.Exported):
            encoder.save(folder / "encoder")

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "NetworkModel":
        details = read_json(folder / "network.json")
        vocabulary = Vocabulary.load((shared or folder) / details["vocabulary"])
        encoder: Any = custom.Exported.load(folder / "encoder") if ":" in config.encoder.name else None
        if "transformer" in details:
            encoder = Transformer(precision(config), Architecture(**details["transformer"]))
        scorer = scorer_of(build_network(config, classes, len(vocabulary), encoder=encoder))
        params = unflatten_dict(read_arrays(folder / "weights.safetensors"), sep="/")
        text, table = text_encoder(config, vocabulary), jax.device_put(vocabulary.vectors)
        return cls(config, classes, text, table, scorer, params, details["reads_context"])
