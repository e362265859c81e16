"""Random indexing: word vectors from the documents that the words occur in.

Each document has an index vector of a few random ±1. A word's vector is the sum of the index vectors of its
documents, each weighted by PPMI(w, d) = max(0, log(n(w, d) N / (n(w) n(d)))), and is scaled to unit length.
The documents are read twice, a block at a time, so memory follows the vocabulary and not the corpus.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from rcrnn_jax.data.seen import identity
from rcrnn_jax.files import format_of
from rcrnn_jax.tables.columns import find_columns
from rcrnn_jax.tables.reading import read_chunks, read_lines
from rcrnn_jax.text.ngrams import word_counts
from rcrnn_jax.text.words import Words

NONZEROS = 8  # in an index vector; half are +1
_BLOCK_CHARACTERS = 2_000_000
_MOST_COUNTED = 2_000_000  # beyond this many different words, the rarer half is forgotten


def background_blocks(path: Path, excluded: Collection[str]) -> Iterator[list[str]]:
    """The documents of a text file or table, less the copies of the `excluded` posts."""
    seen, block, size = set(map(identity, excluded)), [], 0
    for text in _documents(path):
        if identity(text) not in seen:
            block.append(text)
            size += len(text)
        if size > _BLOCK_CHARACTERS:
            yield block
            block, size = [], 0
    yield block


def _documents(path: Path) -> Iterator[str]:
    if format_of(path) == ".txt":
        yield from read_lines(path)
        return
    for table in read_chunks(path, splits_by_name=False):
        yield from table.strings(
            find_columns(list(table.frame), {"text": None}, ["text"], table.name)["text"]
        )


def index_vectors(documents: int, dim: int, rng: np.random.Generator) -> sparse.csr_matrix:
    """One value in each of NONZEROS equal stretches, so that no two fall together."""
    draws, stretch = rng.random((documents, 2, NONZEROS)), dim // NONZEROS
    columns = (draws[:, 0] * stretch).astype(int) + stretch * np.arange(NONZEROS)
    signs = np.where(draws[:, 1].argsort(1) % 2, np.float32(1), np.float32(-1))
    return sparse.csr_matrix(
        (signs.ravel(), columns.ravel(), NONZEROS * np.arange(documents + 1)), (documents, dim)
    )


def random_indexing(
    train: Words, background: Callable[[], Iterable[Words]], dim: int, keep: int, seed: int
) -> tuple[list[str], np.ndarray]:
    """The training posts' words and the `keep` commonest, with their vectors."""
    frequency: Counter[str] = Counter()
    total = 0
    for block in itertools.chain(background(), [train]):
        if len(frequency) > _MOST_COUNTED:
            frequency = Counter(dict(frequency.most_common(_MOST_COUNTED // 2)))
        frequency.update(dict(zip(block.distinct, np.bincount(block.ids).tolist(), strict=True)))
        total += len(block.ids)
    words = sorted({*train.distinct, *(word for word, _ in frequency.most_common(keep))})
    known, counts = pd.Index(words, object), np.array([frequency[word] for word in words])

    vectors, rng = np.zeros((len(words), dim), np.float32), np.random.default_rng(seed)
    for block in itertools.chain(background(), [train]):
        pairs, index = word_counts(block), index_vectors(len(block.lengths), dim, rng)
        pairs.sum_duplicates()
        pairs = pairs.tocoo()
        word = known.get_indexer(block.distinct)[pairs.col]
        word, document, together = word[word >= 0], pairs.row[word >= 0], pairs.data[word >= 0]
        ppmi = np.log(together * (total / counts[word]) / block.lengths[document]).clip(0)
        added = (sparse.csr_matrix((ppmi, (word, document)), (len(words), index.shape[0])) @ index).tocoo()
        vectors[added.row, added.col] += added.data
    vectors /= np.sqrt(np.einsum("wd,wd->w", vectors, vectors)).clip(1e-12)[:, None]
    return words, vectors
