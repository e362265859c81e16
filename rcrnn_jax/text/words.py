"""Many posts as arrays of ids. Python sees each distinct word once, and NumPy does the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from rcrnn_jax.data.posts import Posts, ranges
from rcrnn_jax.tables.arrow import from_arrow, to_arrow
from rcrnn_jax.text.tokens import ALIKE

Texts = Sequence[str] | np.ndarray
Value = TypeVar("Value")
_FEW = 40  # texts that Python splits sooner than Arrow is called
_REMEMBERED = 150_000


@dataclass(frozen=True, eq=False)
class Encoded:
    """Many posts' ids, end to end."""

    ids: np.ndarray
    lengths: np.ndarray

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def places(self) -> np.ndarray:
        """How far each id lies into its post."""
        return np.arange(len(self.ids)) - np.repeat(self.offsets, self.lengths)

    def only(self, kept: np.ndarray) -> "Encoded":
        return Encoded(self.ids[kept], np.bincount(self.owners[kept], minlength=len(self.lengths)))

    def spelled(self, spellings: "Encoded") -> "Encoded":
        """Each id i gives way to the ids of the i-th of `spellings`."""
        sizes = spellings.lengths[self.ids]
        ends = np.append(0, sizes.cumsum())[np.append(0, self.lengths.cumsum())]
        return Encoded(spellings.ids[ranges(spellings.offsets[self.ids], sizes)], np.diff(ends))


@dataclass(frozen=True, eq=False)
class Words(Encoded):
    distinct: Sequence[str]  # what the ids stand for

    def __getitem__(self, posts: np.ndarray) -> "Words":
        ids, used = pd.factorize(self.ids[ranges(self.offsets[posts], self.lengths[posts])])
        return Words(ids, self.lengths[posts], [self.distinct[word] for word in used])


def split(texts: Texts, merging: bool = False) -> Words:
    """Chunks between white space. With `merging`, plain links may count as one chunk, and mentions too."""
    if len(texts) <= _FEW:
        own, index = [text.split() for text in texts], dict[str, int]()
        found = [index.setdefault(chunk, len(index)) for post in own for chunk in post]
        return Words(np.array(found, np.int32), np.array(list(map(len, own)), np.int32), list(index))
    posts = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(to_arrow(texts)))
    chunks = posts.flatten().dictionary_encode()
    ids, distinct = chunks.indices.to_numpy(), chunks.dictionary
    if merging:
        for pattern, example in ALIKE.items():
            alike = pc.match_substring_regex(distinct.cast("large_binary"), pattern)
            distinct = pc.if_else(alike, example, distinct)
        merged = distinct.dictionary_encode()
        ids, distinct = merged.indices.to_numpy()[ids], merged.dictionary
    words = Words(ids, np.diff(posts.offsets.to_numpy()), from_arrow(distinct))
    if "" not in words.distinct:
        return words
    filled = words.only(ids != words.distinct.index(""))  # Arrow finds an empty chunk in an empty text
    return Words(filled.ids, filled.lengths, words.distinct)


_CHUNKS = WeakKeyDictionary[Posts, Words]()


def chunks_of(posts: Posts | Texts) -> Words:
    """The models of an ensemble read the same `Posts`, which are split once."""
    if not isinstance(posts, Posts):
        return split(posts, merging=True)
    if posts not in _CHUNKS:
        _CHUNKS[posts] = split(posts.text, merging=True)
    return _CHUNKS[posts]


class Memo(Generic[Value]):
    """Remembers a function of chunks, since most recur. The function takes all the new ones at once."""

    def __init__(self, function: Callable[[list[str]], Iterable[Value]]) -> None:
        self._function, self._known = function, dict[str, Value]()

    def __call__(self, chunks: Sequence[str]) -> list[Value]:
        known = self._known  # another thread may put a new one in its place, but never takes from it
        values: list[Any] = list(map(known.get, chunks))
        if new := [at for at, value in enumerate(values) if value is None]:
            for at, value in zip(new, self._function([chunks[at] for at in new]), strict=True):
                values[at] = known[chunks[at]] = value
        if len(known) > _REMEMBERED:
            self._known = dict(zip(chunks[: _REMEMBERED // 2], values, strict=False))
        return values
