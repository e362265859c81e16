"""A trained network with its vocabulary: tagging, saving and loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts, ranges
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import read_arrays, read_json, write_arrays, write_json, write_once
from rcrnn_jax.methods.base import Model, probabilities
from rcrnn_jax.methods.inputs import InputEncoder
from rcrnn_jax.models import catalogue, contracts, format_1
from rcrnn_jax.models.attribution import attribute
from rcrnn_jax.models.blocks import BLOCK, SMALL_BLOCK, Timelines, in_batches, scoring_buckets, window_shapes
from rcrnn_jax.models.custom import Custom
from rcrnn_jax.models.exported import Exported, ExportedEncoder, ExportedSequence
from rcrnn_jax.models.network import Embeddings
from rcrnn_jax.models.parts import Encoder
from rcrnn_jax.models.scoring import Scorer, Weights, scorer_of, with_none_column
from rcrnn_jax.runtime import cpu_has_bfloat16
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary

_EXPORTED: dict[str, type[Exported]] = {"encoder": ExportedEncoder, "sequence": ExportedSequence}


def text_encoder(config: ConfigDict, vocabulary: Vocabulary) -> TextEncoder:
    encoder = catalogue.built_in(config, "encoder") or Encoder
    cleaner = Cleaner(config.text.link, config.text.mention)
    return TextEncoder(cleaner, vocabulary, config.text.max_words, encoder.framed, encoder.bag)


def precision(config: ConfigDict) -> Any:
    if config.train.precision != "auto":
        return jnp.dtype(config.train.precision)
    return jnp.dtype("bfloat16" if jax.default_backend() != "cpu" or cpu_has_bfloat16() else "float32")


def as_scores(outputs: np.ndarray, classes: Classes, none_has_score: bool) -> np.ndarray:
    """Probabilities or, where the none class has no output, the network's own scores."""
    return probabilities(outputs) if none_has_score else with_none_column(outputs, len(classes.names))


@dataclass(eq=False)
class NetworkModel(Model):
    config: ConfigDict
    classes: Classes
    text: TextEncoder
    inputs: InputEncoder
    table: Embeddings  # the vocabulary's vectors on the device, which a sweep's models share
    scorer: Scorer
    weights: Weights
    none_has_score: bool
    saw_timelines: bool  # False: it reads each post alone, since the weights for context would be noise

    @property
    def params(self) -> Any:
        return self.weights.params

    @property
    def probabilistic(self) -> bool:
        return self.none_has_score

    def scores(self, posts: Posts) -> np.ndarray:
        return self.score_timelines(self._read(posts))

    def _read(self, posts: Posts) -> Timelines:
        return Timelines(self.text(posts), posts.starts, self.inputs(posts))

    def score_timelines(self, posts: Timelines) -> np.ndarray:
        plan = self.scorer.plan(posts._replace(starts=posts.starts | (not self.saw_timelines)))
        return self._as_scores(self.scorer(*self._on_device, plan))

    def _as_scores(self, outputs: np.ndarray) -> np.ndarray:
        if not np.isfinite(outputs).all():
            raise UserError(
                f"The network's scores are not finite for {(~np.isfinite(outputs).all(1)).sum():,} posts. "
                "Check how any part of your own treats long or empty inputs, and train again."
            )
        return as_scores(outputs, self.classes, self.none_has_score)

    @property
    def state_size(self) -> int | None:
        sequence = self.scorer.network.sequence
        if not (self.saw_timelines and sequence.reads_context):
            return 0
        return sequence.hidden if self.scorer.directions == ("forward",) else None

    @property
    def reads_context(self) -> bool:
        return self.state_size != 0 or bool(self.inputs.context)

    def continued(self, posts: Posts, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.state_size:
            return self.scores(posts), states
        outputs, states = self.scorer.continued(*self._on_device, self._read(posts), states)
        return self._as_scores(outputs), states

    @property
    def has_transformer(self) -> bool:
        return self.scorer.network.encoder.attends

    @property
    def explains(self) -> bool:
        return self.scorer.network.encoder.explains

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        encoded, words = self.text(list(map(" ".join, posts))), [word for post in posts for word in post]
        neutral = np.zeros((len(posts), self.inputs.size), np.float32) if self.inputs.size else None
        alone = Timelines(encoded, np.ones(len(posts), bool), neutral)
        of_ids = attribute(self.scorer.network, len(self.classes.names), *self._on_device, alone, tags)
        sizes = self.text(words).lengths
        firsts = np.append(0, sizes.cumsum())[np.cumsum([0, *map(len, posts)])[:-1]]
        word_of_id = np.repeat(np.arange(len(words)), sizes)[ranges(firsts, encoded.lengths)]
        return np.bincount(word_of_id, of_ids, len(words))

    def vectors(self, posts: Posts) -> np.ndarray:
        encode = partial(self.scorer.post_vectors, *self._on_device)
        return in_batches(encode, self.text(posts), self.scorer.network.encoder.gap)

    @cached_property
    def _on_device(self) -> tuple[Weights, Any]:
        """The weights, and the word table with the encoder's first stage folded in."""
        own = self.scorer.network.encoder.for_tagging(self.params.get("encoder", {}))
        weights = jax.device_put(self.weights._replace(params={**self.params, "encoder": own}))
        words = np.arange(len(self.text.vocabulary), dtype=np.int32)
        return weights, self.scorer.word_features(weights, (self.table, words))

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in jax.tree.leaves(self.params))

    def save(self, folder: Path, shared: Path | None) -> None:
        vocabulary, network = self.text.vocabulary, self.scorer.network.with_options(self.weights.options)
        name = f"vocabulary-{vocabulary.fingerprint}"
        write_once((shared or folder) / name, vocabulary.save)
        write_arrays(folder / "weights.safetensors", flatten_dict(self.params, sep="/"))
        details = {
            "vocabulary": name,
            "reads_context": self.saw_timelines,
            "none_has_score": self.none_has_score,
            "inputs": vars(self.inputs),
        }
        write_json(folder / "network.json", details | network.encoder.details() | network.sequence.details())
        for section, kind in _EXPORTED.items():
            part = getattr(network, section)
            if isinstance(part, Custom):
                part = kind.of(part, self.params.get(section, {}), *self._shapes(section))
            if isinstance(part, Exported):
                part.save(folder / section)

    def _shapes(self, section: str) -> tuple[int, list[Any], bool]:
        """The size of the vectors that a part is given, its masks' shapes, and if it needs a gradient."""
        dim = self.config.vectors.dim if self.table is None else self.table.shape[1]
        if section == "encoder":
            longest = self.config.text.max_words
            return (
                dim,
                sorted({each for size in (SMALL_BLOCK, BLOCK) for each in scoring_buckets(longest, size)}),
                False,
            )
        size = contracts.output_size(self.scorer.network.encoder, dim) + self.inputs.size
        return size, [(1, 1), *window_shapes(self.config.sequence.max_posts)], self.explains

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "NetworkModel":
        details = read_json(folder / "network.json")
        vocabulary = Vocabulary.load((shared or folder) / details["vocabulary"])
        none_has_score = details.get("none_has_score", config.loss.name != "ranking")  # format 1 has neither
        inputs = InputEncoder(**details.get("inputs", {"context": {}, "features": {}}))
        parts = (
            kind.load(folder / section)
            if catalogue.is_custom(config, section)
            else catalogue.build_part(config, section, len(classes.names), precision(config), False, details)
            for section, kind in _EXPORTED.items()
        )
        network = catalogue.build_network(config, classes, len(vocabulary), none_has_score, *parts)
        params = unflatten_dict(format_1.upgraded(read_arrays(folder / "weights.safetensors")), sep="/")
        return cls(
            config,
            classes,
            text_encoder(config, vocabulary),
            inputs,
            jax.device_put(vocabulary.vectors),
            scorer_of(network, inputs.size, config.sequence.max_posts),
            Weights(params, {}),
            none_has_score,
            details["reads_context"],
        )
