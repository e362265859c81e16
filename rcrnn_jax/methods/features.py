"""What the linear methods see of a post: weighted n-grams, and sums or rows of word vectors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy import sparse

from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.text.entities import EntityTagger
from rcrnn_jax.text.ngrams import (
    WordSplitter,
    characters_of_words,
    count_characters,
    count_words,
    word_counts,
    word_hashes,
)
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.words import Words

CONCATENATED_WORDS = 20
_HELD_POSTS = 1024
_COUNTERS = {"words": count_words, "characters": count_characters}
_MOST_VALUES = 2.5e8  # in the training matrix; the solvers need about 30 bytes for each


def units(config: ConfigDict) -> list[str]:
    """The kinds of feature that the config uses."""
    used = config.linear.ngrams, config.linear.characters, config.indexing.compose != "off"
    return [unit for unit, on in zip(("words", "characters", "vectors"), used, strict=True) if on]


def splitter(config: ConfigDict, tagger: EntityTagger | None = None) -> WordSplitter:
    return WordSplitter(
        Cleaner(config.text.link, config.text.mention), tagger, config.linear.entities == "replace"
    )


@dataclass(frozen=True, eq=False)
class Featurizer:
    """One kind of feature. For `vectors` a column is a word, at one place if they are concatenated."""

    unit: str
    config: ConfigDict
    known: pd.Index  # the hashes of its n-grams or words
    idf: np.ndarray  # an n-gram's inverse document frequency

    def __post_init__(self) -> None:
        # pandas fills its hash table at the first look-up, and another thread would read it half filled.
        self.known.get_indexer(np.zeros(1, np.uint64))

    def __call__(self, words: Words) -> sparse.csr_matrix:
        if self.unit != "vectors":
            return self.weigh(_COUNTERS[self.unit](words, _longest(self.config, self.unit), self.known)[0])
        found = self.known.get_indexer(word_hashes(words.distinct))[words.ids]
        places = CONCATENATED_WORDS if self.config.indexing.compose == "concatenate" else 1
        place = words.places * (places > 1)
        kept = (found >= 0) & (place < places)
        cells = words.owners[kept], (place * len(self.known) + found)[kept]
        return sparse.csr_matrix(
            (np.ones(kept.sum(), "f4"), cells), (len(words.lengths), places * len(self.known))
        )

    def times(self, kernel: np.ndarray, words: Words) -> np.ndarray:
        """The posts' features times a kernel. Characters give so many that a few posts' are held at once."""
        if self.unit != "characters" or len(words.lengths) <= _HELD_POSTS:
            return self(words) @ kernel
        posts, (of_words, _) = (
            word_counts(words),
            characters_of_words(words, self.config.linear.characters, self.known),
        )
        parts = (posts[first : first + _HELD_POSTS] for first in range(0, len(words.lengths), _HELD_POSTS))
        return np.concatenate([self.weigh(part @ of_words) @ kernel for part in parts])

    def weigh(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """In place. TF-IDF gets unit length, so dividing by the post's length would change nothing."""
        values, weighting = counts.data, self.config.linear.weighting
        if weighting == "presence":
            values = np.ones_like(values)
        elif weighting != "counts":
            values = self.idf.take(counts.indices)
            values *= 1 + np.log(counts.data) if weighting == "log_tfidf" else counts.data
            filled = np.flatnonzero(sizes := np.diff(counts.indptr))
            lengths = np.sqrt(np.add.reduceat(values * values, counts.indptr[filled]))
            values *= np.repeat(1 / np.where(lengths > 0, lengths, 1), sizes[filled])
        counts.data = values
        return counts


def _longest(config: ConfigDict, unit: str) -> int:
    return config.linear.ngrams if unit == "words" else config.linear.characters


@dataclass(frozen=True)
class Fitted:
    features: Featurizer
    train: sparse.csr_matrix  # what the classifier learns from
    held_out: dict[str, sparse.csr_matrix]
    # From the classifier's weights to those of the features' own columns.
    fold_in: Callable[[np.ndarray], np.ndarray] = lambda kernel: kernel


class FeatureFitter:
    """Fits features on a training set. The table's labelled posts are split and counted once, for every fold.

    The others may be millions, and are never scored: a held-out one stands as an empty post.
    """

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        self.labelled = dataset.targets["train"] != UNLABELLED
        self._posts = dataset.posts[dataset.posts.label != ""]
        place = pd.Index(self._posts.row).get_indexer
        self._rows = {
            name: place(posts.row) % (len(self._posts) + 1) for name, posts in dataset.splits.items()
        }
        self._train = self._rows.pop("train")[self.labelled]

    @cached_property
    def tagger(self) -> EntityTagger | None:
        if (settings := self.config.linear).entities == "off":
            return None
        return self.dataset.whole.remember(
            digest("tagger", settings.tagger), lambda: EntityTagger(settings.tagger)
        )

    def _once(self, make: Callable[[], Any], *key: Any) -> Any:
        reading = self.config.text.to_dict(), self.config.linear.entities, self.config.linear.tagger
        return self.dataset.whole.remember(digest(*reading, *key), make)

    @property
    def _words(self) -> Words:
        return self._once(lambda: splitter(self.config, self.tagger)([*self._posts.text, ""]), "words")

    def ngrams(self, unit: str) -> Fitted:
        longest, settings = _longest(self.config, unit), self.config.linear
        counts, hashes = self._once(lambda: _COUNTERS[unit](self._words, longest), unit, longest)
        train = counts[self._train]
        frequency = np.bincount(train.indices, minlength=len(hashes))
        kept = np.argsort(-frequency, kind="stable")  # the commonest lie together, in the CPU's cache
        kept = kept[frequency[kept] >= settings.min_df]
        idf = np.log(train.shape[0] / frequency[kept]) + (settings.weighting == "log_tfidf")
        features = Featurizer(unit, self.config, hashes[kept], idf.astype(np.float32))
        held_out = {name: features.weigh(counts[rows][:, kept]) for name, rows in self._rows.items()}
        return Fitted(features, features.weigh(train[:, kept]), held_out)

    def vectors(self, seed: int) -> Fitted:
        """A score is linear in the words' vectors, so the model keeps a weight a word, and no vectors."""
        from rcrnn_jax.text.indexing import random_indexing

        settings, words = self.config.indexing, self._words
        every = (
            words[self._train]
            if self.labelled.all()
            else splitter(self.config, self.tagger)(self.dataset.splits["train"].text)
        )
        known, table = random_indexing(every, self._background, settings.dim, self.config.vectors.keep, seed)
        features = Featurizer("vectors", self.config, pd.Index(word_hashes(known)), np.zeros(0, np.float32))
        chosen = features(words[self._train])
        places = [chosen[:, first : first + len(known)] for first in range(0, chosen.shape[1], len(known))]
        filled = np.count_nonzero(table, 1)
        if sum(np.minimum(each @ filled, settings.dim).sum() for each in places) > _MOST_VALUES:
            raise UserError("These posts' vectors would need over 8 GB to train on. Lower indexing.dim.")
        train = sparse.hstack([sparse.csr_matrix(each @ table) for each in places], "csr")
        scale = np.sqrt(train.shape[0] / max(train.data @ train.data, 1e-12))  # a typical post gets length 1
        train.data *= scale

        def fold_in(kernel: np.ndarray) -> np.ndarray:
            return np.concatenate([table @ (scale * part) for part in np.split(kernel, len(places))])

        return Fitted(features, train, {name: features(words[r]) for name, r in self._rows.items()}, fold_in)

    def _background(self) -> Iterator[Words]:
        from rcrnn_jax.text.indexing import background_blocks

        if path := self.config.indexing.background:
            blocks = background_blocks(Path(path).expanduser(), self.dataset.posts.text)
            yield from map(splitter(self.config), blocks)
