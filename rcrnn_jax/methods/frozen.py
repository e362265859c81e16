"""For few labels: class-balanced ridge regression on a frozen transformer's vectors and character n-grams.

It is solved over the posts and not the features, which also gives each post's score without it, exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method
from rcrnn_jax.methods.calibration import posterior_mean
from rcrnn_jax.methods.features import Featurizer, splitter
from rcrnn_jax.methods.frozen_model import FrozenModel, character_config, directions, sentence_encoder
from rcrnn_jax.methods.linear import LinearModel
from rcrnn_jax.methods.network import NetworkMethod
from rcrnn_jax.models.pretrained import read_architecture, read_layers
from rcrnn_jax.models.sentences import SentenceEncoder
from rcrnn_jax.text.ngrams import count_characters
from rcrnn_jax.text.sources import build_vocabulary, is_hub_model, without_private
from rcrnn_jax.text.tokens import Cleaner

MOST_POSTS = 6000  # labels and examples together; time grows with the cube
_CENTRING_POSTS = 300  # unlabelled posts make up the labelled ones to this many
_CHARACTER_SHARE = 0.4  # of the kernel, beside 1 for the vectors
_EXAMPLE_WEIGHTS = np.array([0.3, 1, 2, 4, 8])  # the choices, as a number of labels
_PHRASES_A_CLASS = 3  # with more examples than this, the choices fall with the root of their number
_NONE_LEAD = 1.5  # in spreads of a post's scores. Examples say nothing of how common the none class is.


class FrozenMethod(Method):
    varying_keys = ("linear.c",)
    refits_quickly = True
    environment = staticmethod(NetworkMethod.environment)

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        return key.startswith("text.") or key in ("vectors.source", "linear.c", "train.precision")

    def read_language(self) -> None:
        self._encoder  # noqa: B018

    def fingerprints(self, config: ConfigDict) -> dict[str, str]:
        sentences, fingerprint = self._encoder
        return {"word vectors": sentences.text.vocabulary.fingerprint, "transformer": fingerprint}

    def check(self, config: ConfigDict) -> None:
        if (count := self.dataset.class_counts.sum() + len(self.dataset.example_targets)) > MOST_POSTS:
            raise UserError(
                f"There are {count:,} labels and examples, and a frozen transformer takes {MOST_POSTS:,}. "
                "Give fewer examples or, without any, use --config best or --config fast."
            )

    @cached_property
    def _texts(self) -> dict[str, np.ndarray]:
        """Of the whole table: all that any fold reads. The `spare` ones are unlabelled training posts."""
        whole = self.dataset.whole
        train = whole.splits["train"]
        unlabelled = np.unique(train.text[train.label == ""]) if len(train) else train.text
        wanted = max(_CENTRING_POSTS - np.count_nonzero(train.label != ""), 0)
        return {
            "labelled": np.concatenate([posts.text[posts.label != ""] for posts in whole.splits.values()]),
            "examples": whole.examples.text if whole.examples else train.text[:0],
            "spare": unlabelled[lottery(unlabelled, 0)[:wanted]] if wanted else unlabelled[:0],
        }

    def _shared(self, name: str, make: Callable[[], Any]) -> Any:
        """Made once for all folds, and all cells that read the text alike."""
        config = self.config
        return self.dataset.whole.remember(
            digest(name, config.text.to_dict(), config.vectors.source, config.train.precision), make
        )

    @cached_property
    def _encoder(self) -> tuple[SentenceEncoder, str]:
        """With a fingerprint of its layers."""
        config, source = self.config, self.config.vectors.source

        def load() -> tuple[SentenceEncoder, str]:
            if not is_hub_model(source):
                raise UserError("A frozen transformer needs a Hugging Face model as vectors.source.")
            train = self.dataset.whole.splits["train"]
            texts = [*train.text[train.label != ""], *self._texts["spare"]]
            cleaner = Cleaner(config.text.link, config.text.mention)
            vocabulary = build_vocabulary(config.vectors, cleaner, texts, (), config.text.prefix)
            architecture = read_architecture(source, config.text.max_words)
            params = read_layers(source, architecture)
            fingerprint = digest(vars(architecture), *jax.tree.leaves(params))
            return sentence_encoder(config, vocabulary, architecture, params), fingerprint

        return self._shared("sentence encoder", load)

    def _vectors(self, texts: np.ndarray) -> np.ndarray:
        def encode() -> tuple[pd.Index, np.ndarray]:
            distinct = pd.Index(np.concatenate(list(self._texts.values())), dtype=object).unique()
            return distinct, self._encoder[0](distinct.to_numpy(), "The posts' vectors")

        distinct, vectors = self._shared("sentence vectors", encode)
        return vectors[distinct.get_indexer(pd.Index(texts, dtype=object))]

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        dataset, train = self.dataset, self.dataset.splits["train"]
        labelled, examples = dataset.targets["train"] != UNLABELLED, self._texts["examples"]
        posts = np.append(train.text[labelled], self._texts["spare"])
        centre = self._vectors(posts if len(posts) else examples).mean(0)
        moved = self._vectors(examples) - _style(self._vectors(examples), dataset, centre)
        vectors = directions(np.concatenate([self._vectors(train.text[labelled]), moved]), centre)
        features, characters = self._characters(np.append(train.text[labelled], examples))
        kernel = vectors @ vectors.T + _CHARACTER_SHARE * (characters @ characters.T).toarray() + 1
        gold = np.append(dataset.targets["train"][labelled], dataset.example_targets)
        problem = _Ridge(kernel.astype(float), gold, labelled.sum(), len(dataset.classes.names))

        for job in jobs:
            weight = problem.example_weight(job.config.linear.c)
            dual = problem.solve(job.config.linear.c, weight)[0]
            of_characters = (_CHARACTER_SHARE * (characters.T @ dual)).astype(np.float32)
            # A class with neither a label nor an example is never given.
            bias = np.where(np.isin(np.arange(dual.shape[1]), gold), dual.sum(0), -1).astype(np.float32)
            linear = LinearModel(features.config, None, [features], [of_characters], bias)
            model = FrozenModel(*self._encoder, centre, (vectors.T @ dual).astype(np.float32), linear)
            if len(examples) and dataset.classes.has_none and len(posts):
                spread = model.score_vectors(self._vectors(posts), posts).std(1).mean()
                linear.bias[-1] += _NONE_LEAD * spread * problem.example_share(weight) ** 2
            adapted = {"examples' weight": weight} if len(examples) else {}
            yield Fit(
                job, model, {name: self._scores(model, name) for name in dataset.held_out}, adapted=adapted
            )

    def _characters(self, texts: np.ndarray) -> tuple[Featurizer, Any]:
        """The n-grams of these texts, with the IDF that they have among them and the spare posts."""
        config = character_config(self.config)
        words = splitter(config)(list(map(without_private, [*texts, *self._texts["spare"]])))
        counts, hashes = count_characters(words, config.linear.characters)
        frequency = np.bincount(counts.indices, minlength=len(hashes))
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + frequency))
        features = Featurizer("characters", config, hashes, idf.astype(np.float32))
        return features, features.weigh(counts[: len(texts)])

    def _scores(self, model: FrozenModel, split: str) -> np.ndarray:
        """A post without a label is never scored, so it gets no vector."""
        posts = self.dataset.splits[split]
        scores, texts = (
            np.zeros((len(posts), model.kernel.shape[1]), np.float32),
            posts.text[posts.label != ""],
        )
        if len(texts):
            scores[posts.label != ""] = model.score_vectors(self._vectors(texts), texts)
        return scores


def _style(vectors: np.ndarray, dataset: Dataset, centre: np.ndarray) -> np.ndarray:
    """What sets examples apart from posts, whatever their class. Examples of one class cannot show that."""
    gold = dataset.example_targets
    if len(covered := np.unique(gold)) < 2:
        return 0 * centre
    mean = np.mean([vectors[gold == index].mean(0) for index in covered], 0)
    return (mean - centre) * (len(covered) - 1) / (len(dataset.classes.names) - 1)


@dataclass(frozen=True)
class _Ridge:
    kernel: np.ndarray  # of the labelled posts, and then the examples
    gold: np.ndarray
    labels: int
    classes: int

    def solve(self, c: float, example_weight: float) -> tuple[np.ndarray, np.ndarray]:
        """The dual weights, and each labelled post's scores if it had been left out."""
        weights = np.where(np.arange(len(self.gold)) < self.labels, 1, example_weight)
        balanced = weights / np.bincount(self.gold, weights)[self.gold]
        balanced *= weights.sum() / balanced.sum()
        inverse = np.linalg.inv(self.kernel + np.diag(1 / (c * balanced)))
        targets = np.eye(self.classes)[self.gold] - 1 / self.classes
        dual = inverse @ targets
        return dual, (targets - dual / inverse.diagonal()[:, None])[: self.labels]

    def example_weight(self, c: float) -> float:
        if not (examples := len(self.gold) - self.labels):
            return 1.0
        choices = _EXAMPLE_WEIGHTS * min(1, _PHRASES_A_CLASS * self.classes / examples) ** 0.5
        left_out = [self.solve(c, weight)[1] for weight in choices]
        return round(float(np.exp(posterior_mean(np.log(choices), left_out, self.gold[: self.labels]))), 3)

    def example_share(self, weight: float) -> float:
        examples = weight * (len(self.gold) - self.labels)
        return examples / (examples + self.labels)
