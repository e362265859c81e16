"""Vocabularies: from posts to word ids, with the vectors that those ids stand for."""

import json
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.scripts import apart
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest, read_arrays, read_json, write_arrays
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.words import Encoded, Memo, Texts, chunks_of

Lookup = Callable[[list[list[str]]], list[list[int]]]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Whole words, or the sub-words of a Hugging Face tokenizer. Id 0 is padding, with a zero vector."""

    words: Sequence[str] = ()  # words[0] has id 1
    tokenizer: str | None = None  # a tokenizer.json; its id 0 is our id 1
    vectors: np.ndarray | None = None  # None: the network trains its own
    by_letter: bool = False  # whether it reads a script without spaces a letter at a time
    prefix: str = ""  # what a transformer reads before each post

    def __len__(self) -> int:
        return 1 + len(self.words) if self.vectors is None else len(self.vectors)

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            list(self.words), self.tokenizer, self.vectors, *filter(None, (self.by_letter, self.prefix))
        )

    @cached_property
    def lookup(self) -> Lookup:
        """From lists of words to lists of ids. Unknown words are skipped."""
        if self.tokenizer is not None:
            return self._subwords
        whole = _word_lookup(self.words)
        if not self.by_letter:
            return whole
        return lambda lists: whole([[piece for word in words for piece in apart(word)] for words in lists])

    def spell(self, ids: list[int]) -> str:
        """What is left of a text in its ids."""
        return (
            "".join(self.words[i - 1] for i in ids) if self.tokenizer is None else self._subwords.spell(ids)
        )

    @cached_property
    def frame(self) -> list[int]:
        """The ids that a transformer expects around a post: [CLS] and the prefix before, [SEP] after."""
        if self.tokenizer is None:
            raise UserError("The transformer encoder needs a Hugging Face model as vectors.source.")
        return self._subwords.frame(self.prefix)

    @cached_property
    def _subwords(self) -> "_Subwords":
        return _Subwords(self.tokenizer or "")

    def save(self, folder: Path) -> None:
        folder.mkdir()
        entries: dict[str, Any] = {"words": list(self.words), "tokenizer": self.tokenizer}
        entries |= {"by_letter": self.by_letter, "prefix": self.prefix}
        (folder / "vocabulary.json").write_text(json.dumps(entries), encoding="ascii")
        write_arrays(
            folder / "vectors.safetensors", {} if self.vectors is None else {"vectors": self.vectors}
        )

    @staticmethod
    def load(folder: Path) -> "Vocabulary":
        entries, arrays = read_json(folder / "vocabulary.json"), read_arrays(folder / "vectors.safetensors")
        return Vocabulary(**entries, vectors=arrays.get("vectors"))


def _word_lookup(words: Sequence[str]) -> Lookup:
    find = {word: i for i, word in enumerate(words, 1)}.get
    return lambda lists: [[i for word in each if (i := find(word) or find(word.lower()))] for each in lists]


class _Subwords:
    def __init__(self, definition: str) -> None:
        from tokenizers import Tokenizer

        settings = json.loads(definition) | {"padding": None, "truncation": None}
        self._tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        if hasattr(self._tokenizer, "compile"):  # a step from tokenizers 1.0 on; transformers needs 0.23
            self._tokenizer = self._tokenizer.compile()
        name = settings["model"].get("unk_token")
        self._unknown = self._tokenizer.token_to_id(name) if name else settings["model"].get("unk_id")

    def __call__(self, lists: list[list[str]]) -> list[list[int]]:
        texts = [" ".join(["", *words]) for words in lists]
        found = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        return [[i + 1 for i in each.ids if i != self._unknown] for each in found]

    def spell(self, ids: list[int]) -> str:
        return self._tokenizer.decode([i - 1 for i in ids])

    def frame(self, prefix: str) -> list[int]:
        if len(self._tokenizer.encode("", add_special_tokens=True).ids) != 2:
            raise UserError("That tokenizer.json marks no start and end of a text. Change vectors.source.")
        return [i + 1 for i in self._tokenizer.encode(prefix.rstrip(), add_special_tokens=True).ids]


class TextEncoder:
    """Turns posts into ids.

    A `framed` post gets the vocabulary's marks at its ends, and in a `bag` each word stands once.
    """

    def __init__(
        self,
        cleaner: Cleaner,
        vocabulary: Vocabulary,
        max_words: int,
        framed: bool = False,
        bag: bool = False,
    ) -> None:
        self.vocabulary, self.max_words, self._bag = vocabulary, max_words, bag
        self._frame = vocabulary.frame if framed else []
        if max_words <= len(self._frame):
            raise UserError(
                "text.max_words leaves no room beside the prefix and the marks of a post's ends. Raise it."
            )
        self._chunk_ids = Memo(
            lambda chunks: [
                array("i", ids).tobytes() for ids in vocabulary.lookup(list(map(cleaner, chunks)))
            ]
        )

    def __call__(self, texts: Posts | Texts) -> Encoded:
        chunks = chunks_of(texts)
        parts = self._chunk_ids(chunks.distinct)
        sizes = np.fromiter(map(len, parts), int, len(parts)) // 4
        posts = chunks.spelled(Encoded(np.frombuffer(b"".join(parts), np.int32), sizes))
        if self._bag:
            posts = posts.only(~pd.DataFrame({"post": posts.owners, "id": posts.ids}).duplicated().to_numpy())
        capacity = self.max_words - len(self._frame)
        if cut := (posts.lengths > capacity).sum():
            log.info(f"{cut:,} posts are read only up to their first {capacity} tokens (text.max_words).")
            posts = posts.only(posts.places < capacity)
        if not self._frame:
            return posts
        places = np.column_stack([*[posts.offsets] * (len(self._frame) - 1), posts.offsets + posts.lengths])
        ids = np.insert(posts.ids, places.ravel(), np.tile(self._frame, len(texts)))
        return Encoded(ids, posts.lengths + len(self._frame))
