"""Counting the word and character n-grams of posts.

An n-gram is known by a 64-bit hash, which NumPy computes for all posts at once. Among ten million
different n-grams, the chance that any two share a hash is three in a million.
"""

import hashlib
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rcrnn_jax.text.entities import EntityTagger, Name
from rcrnn_jax.text.tokens import Cleaner

_CACHED_CHUNKS = 200_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Words:
    """Many posts' words, end to end."""

    distinct: Sequence[str]
    ids: np.ndarray  # into `distinct`
    lengths: np.ndarray

    def __getitem__(self, posts: np.ndarray) -> "Words":
        lengths = self.lengths[posts]
        shifts = (self.lengths.cumsum() - self.lengths)[posts] - (lengths.cumsum() - lengths)
        ids, used = pd.factorize(self.ids[np.repeat(shifts, lengths) + np.arange(lengths.sum())])
        return Words([self.distinct[word] for word in used], ids, lengths)

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def places(self) -> np.ndarray:
        """How far each word lies into its post."""
        return np.arange(len(self.ids)) - np.repeat(self.lengths.cumsum() - self.lengths, self.lengths)

    def counts(self) -> sparse.csr_matrix:
        """[posts, distinct words]."""
        return _tally(self.owners, self.ids, (len(self.lengths), len(self.distinct)))


class WordSplitter:
    """Lower-cases and cleans posts. With a tagger, each name's kind follows the post or replaces the name."""

    def __init__(self, clean: Cleaner, tagger: EntityTagger | None = None, replace: bool = False) -> None:
        self._tagger, self._replace = tagger, replace
        self._clean, self._chunks = clean, _ChunkIds(clean)

    def __call__(self, texts: Any) -> Words:
        if len(self._chunks) > _CACHED_CHUNKS:
            self._chunks = _ChunkIds(self._clean)
        chunks = self._chunks

        def ids(text: str) -> bytes:
            return b"".join(map(chunks.__getitem__, text.lower().split()))

        def with_names(text: str, names: list[Name]) -> bytes:
            if not self._replace:
                return ids(text) + chunks.of_words([kind for *_, kind in names])
            ends = [0, *(end for _, end, _ in names)]
            parts = (
                ids(text[done:start]) + chunks.of_words([kind])
                for done, (start, _, kind) in zip(ends, names, strict=False)
            )
            return b"".join(parts) + ids(text[ends[-1] :])

        posts = list(map(with_names, texts, self._tagger(texts)) if self._tagger else map(ids, texts))
        own, used = pd.factorize(np.frombuffer(b"".join(posts), np.int32))
        lengths = np.fromiter(map(len, posts), int, len(posts)) // 4
        return Words([chunks.words[word] for word in used.tolist()], own, lengths)


class _ChunkIds(dict[str, bytes]):
    """The word ids of each space-delimited chunk, remembered since most recur."""

    def __init__(self, clean: Cleaner) -> None:
        self._clean, self._ids, self.words = clean, dict[str, bytes](), list[str]()
        self._numbering = threading.Lock()  # threads that share a tagger must not give two words one id

    def of_words(self, words: list[str]) -> bytes:
        with self._numbering:
            for word in words:
                if word not in self._ids:
                    self._ids[word] = len(self.words).to_bytes(4, sys.byteorder)
                    self.words.append(word)
        return b"".join(map(self._ids.__getitem__, words))

    def __missing__(self, chunk: str) -> bytes:
        return self.setdefault(chunk, self.of_words(self._clean(chunk)))


@lru_cache(_CACHED_CHUNKS)
def _word_hash(word: str) -> bytes:
    return hashlib.blake2b(word.encode(errors="replace"), digest_size=8).digest()


def word_hashes(words: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(_word_hash, words)), "<u8")


def _ngrams(symbols: np.ndarray, lengths: np.ndarray, sizes: range) -> tuple[np.ndarray, np.ndarray]:
    """For each n-gram in sequences that lie end to end: its sequence, and its hash."""
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    hashes, found = np.zeros(len(symbols) + 1, np.uint64), []
    for size in range(1, sizes.stop):
        hashes = (hashes[:-1] + symbols[size - 1 :] + np.uint64(size)) * _MIXER
        hashes ^= hashes >> np.uint64(32)
        if size in sizes:
            whole = owners[: len(hashes)] == owners[size - 1 :]
            found.append((owners[: len(hashes)][whole], hashes[whole]))
    return np.concatenate([owner for owner, _ in found]), np.concatenate([each for _, each in found])


def _tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _count(
    symbols: np.ndarray, lengths: np.ndarray, sizes: range, known: pd.Index | None
) -> tuple[sparse.csr_matrix, pd.Index]:
    owners, hashes = _ngrams(symbols, lengths, sizes)
    known = pd.Index(np.sort(pd.unique(hashes))) if known is None else known
    columns = known.get_indexer(hashes)
    return _tally(owners[columns >= 0], columns[columns >= 0], (len(lengths), len(known))), known


def count_words(
    words: Words, longest: int, known: pd.Index | None = None
) -> tuple[sparse.csr_matrix, pd.Index]:
    """[posts, n-grams of 1 to `longest` words], and each column's hash: `known`, or all that occur."""
    return _count(word_hashes(words.distinct)[words.ids], words.lengths, range(1, longest + 1), known)


def count_characters(
    words: Words, longest: int, known: pd.Index | None = None
) -> tuple[sparse.csr_matrix, pd.Index]:
    """The same for 2 to `longest` characters of one word, which has a space on either side."""
    spaced = "".join([f" {word} " for word in words.distinct]).encode("utf-32-le", "replace")
    lengths = np.fromiter(map(len, words.distinct), int, len(words.distinct)) + 2
    of_words, known = _count(np.frombuffer(spaced, "<u4"), lengths, range(2, longest + 1), known)
    return words.counts() @ of_words, known
