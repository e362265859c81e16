"""Counting the word and character n-grams of posts.

An n-gram is known by a 64-bit hash, which NumPy computes for all posts at once. Among ten million
different n-grams, the chance that any two share a hash is three in a million.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from rcrnn_jax.data.posts import Posts
from rcrnn_jax.text.entities import EntityTagger, Name
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.words import Encoded, Memo, Texts, Words, chunks_of, split

_FEW_WORDS = 200  # sorting their n-grams is quicker than a product, which clears a whole row of scratch
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class WordSplitter:
    """Lower-cases and cleans posts. With a tagger, each name's kind follows the post or replaces the name."""

    def __init__(self, clean: Cleaner, tagger: EntityTagger | None = None, replace: bool = False) -> None:
        self._tagger, self._replace = tagger, replace
        self._cleaned = Memo(lambda chunks: [" ".join(clean(chunk.lower())) for chunk in chunks])

    def __call__(self, texts: Posts | Texts) -> Words:
        if self._tagger:
            texts = texts.text if isinstance(texts, Posts) else texts
            return split(list(map(self._with_names, texts, self._tagger(texts))))
        chunks = chunks_of(texts)
        words = split(self._cleaned(chunks.distinct))
        posts = chunks.spelled(words)
        return Words(posts.ids, posts.lengths, words.distinct)

    def _with_names(self, text: str, names: list[Name]) -> str:
        words, done = list[str](), 0
        for start, end, kind in names if self._replace else [(len(text), len(text), k) for *_, k in names]:
            words += *self._cleaned(text[done:start].split()), kind
            done = end
        return " ".join(words + self._cleaned(text[done:].split()))


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * _MIXER
    return values ^ values >> np.uint64(32)


def _characters(words: Sequence[str]) -> Encoded:
    """Of each word, with a space on either side."""
    spaced = f" {'  '.join(words)} ".encode("utf-32-le", "replace")
    lengths = np.fromiter(map(len, words), int, len(words)) + 2
    return Encoded(np.frombuffer(spaced, "<u4", lengths.sum()), lengths)


def word_hashes(words: Sequence[str]) -> np.ndarray:
    spelled = _characters(words)
    each = _mixed(_mixed(_mixed(spelled.ids | spelled.places.astype(np.uint64) << np.uint64(32))))
    return np.add.reduceat(each, spelled.offsets)


def _ngrams(sequences: Encoded, sizes: range) -> tuple[np.ndarray, np.ndarray]:
    """For each n-gram of the sequences' symbols, in their order: its sequence, and its hash."""
    symbols, owners = sequences.ids, sequences.owners
    hashes, found = np.zeros(len(symbols) + 1, np.uint64), np.zeros((len(symbols), len(sizes)), np.uint64)
    for size in range(1, sizes.stop):
        hashes = _mixed(hashes[:-1] + symbols[size - 1 :] + np.uint64(size))
        if size in sizes:
            found[: len(hashes), size - sizes.start] = hashes
    whole = (sequences.lengths[owners] - sequences.places)[:, None] >= np.array(sizes)
    return np.broadcast_to(owners[:, None], whole.shape)[whole], found[whole]


def _tally(lengths: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    """From each row's columns, end to end. A column that a row repeats keeps an entry for each time."""
    parts = np.ones(len(columns), np.float32), columns.astype(np.int32), np.append(0, lengths.cumsum())
    return sparse.csr_matrix(parts, (len(lengths), width))


def word_counts(words: Words) -> sparse.csr_matrix:
    """[posts, distinct words], with an entry an occurrence."""
    return _tally(words.lengths, words.ids, len(words.distinct))


def _count(symbols: Encoded, sizes: range, known: pd.Index | None) -> tuple[sparse.csr_matrix, pd.Index]:
    owners, hashes = _ngrams(symbols, sizes)
    known = pd.Index(np.sort(pd.unique(hashes))) if known is None else known
    kept = (columns := known.get_indexer(hashes)) >= 0
    return _tally(np.bincount(owners[kept], minlength=len(symbols.lengths)), columns[kept], len(known)), known


def count_words(
    words: Words, longest: int, known: pd.Index | None = None
) -> tuple[sparse.csr_matrix, pd.Index]:
    """[posts, n-grams of 1 to `longest` words], and each column's hash: `known`, or all that occur."""
    symbols = Encoded(word_hashes(words.distinct)[words.ids], words.lengths)
    counts, known = _count(symbols, range(1, longest + 1), known)
    counts.sum_duplicates()
    return counts, known


def count_characters(
    words: Words, longest: int, known: pd.Index | None = None
) -> tuple[sparse.csr_matrix, pd.Index]:
    """The same for 2 to `longest` characters of one word, which has a space on either side."""
    of_words, known = characters_of_words(words, longest, known)
    if len(words.ids) > _FEW_WORDS:
        return word_counts(words) @ of_words, known
    posts = words.spelled(Encoded(of_words.indices, np.diff(of_words.indptr)))
    counts = _tally(posts.lengths, posts.ids, len(known))
    counts.sum_duplicates()
    return counts, known


def characters_of_words(
    words: Words, longest: int, known: pd.Index | None
) -> tuple[sparse.csr_matrix, pd.Index]:
    """[distinct words, their n-grams]."""
    return _count(_characters(words.distinct), range(2, longest + 1), known)
