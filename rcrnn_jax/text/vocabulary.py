"""Vocabularies: from posts to word ids, with the vectors that those ids stand for."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from rcrnn_jax.console import log
from rcrnn_jax.files import digest, read_json, write_arrays
from rcrnn_jax.text.tokens import Cleaner

Lookup = Callable[[list[str]], list[int]]
_CACHED_CHUNKS = 500_000


@dataclass(frozen=True, eq=False)
class Encoded:
    """Many posts' word ids, end to end."""

    ids: np.ndarray
    lengths: np.ndarray

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Whole words, or the sub-words of a Hugging Face tokenizer. Id 0 is padding, with a zero vector."""

    words: Sequence[str] = ()  # words[0] has id 1
    tokenizer: str | None = None  # a tokenizer.json; its id 0 is our id 1
    vectors: np.ndarray | None = None  # None: the network trains its own

    def __len__(self) -> int:
        return 1 + len(self.words) if self.vectors is None else len(self.vectors)

    @cached_property
    def fingerprint(self) -> str:
        return digest(list(self.words), self.tokenizer, self.vectors)

    @cached_property
    def lookup(self) -> Lookup:
        """From words to ids. Unknown words are skipped."""
        return _word_lookup(self.words) if self.tokenizer is None else _subword_lookup(self.tokenizer)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        entries = {"words": list(self.words), "tokenizer": self.tokenizer}
        (folder / "vocabulary.json").write_text(json.dumps(entries), encoding="ascii")
        write_arrays(
            folder / "vectors.safetensors", {} if self.vectors is None else {"vectors": self.vectors}
        )

    @staticmethod
    def load(folder: Path) -> "Vocabulary":
        entries, arrays = read_json(folder / "vocabulary.json"), load_file(folder / "vectors.safetensors")
        return Vocabulary(entries["words"], entries["tokenizer"], arrays.get("vectors"))


def _word_lookup(words: Sequence[str]) -> Lookup:
    find = {word: i for i, word in enumerate(words, 1)}.get
    return lambda tokens: [i for token in tokens if (i := find(token) or find(token.lower()))]


def _subword_lookup(definition: str) -> Lookup:
    from tokenizers import Tokenizer

    settings = json.loads(definition) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # a step from tokenizers 1.0 on; transformers still needs 0.23
        tokenizer = tokenizer.compile()
    name = settings["model"].get("unk_token")
    unknown = tokenizer.token_to_id(name) if name else settings["model"].get("unk_id")

    def lookup(tokens: list[str]) -> list[int]:
        ids = tokenizer.encode("".join(f" {token}" for token in tokens), add_special_tokens=False).ids
        return [i + 1 for i in ids if i != unknown]

    return lookup


class TextEncoder:
    """Turns posts into ids. It remembers the ids of each space-delimited chunk, since most recur."""

    def __init__(self, cleaner: Cleaner, vocabulary: Vocabulary, max_words: int) -> None:
        self.vocabulary, self.max_words = vocabulary, max_words
        self._chunk_ids = lru_cache(_CACHED_CHUNKS)(
            lambda chunk: np.array(vocabulary.lookup(cleaner(chunk)), np.int32).tobytes()
        )

    def __call__(self, texts: Iterable[str]) -> Encoded:
        posts = [b"".join(map(self._chunk_ids, text.split())) for text in texts]
        lengths = np.fromiter(map(len, posts), np.int32, len(posts)) // 4
        if cut := (lengths > self.max_words).sum():
            log.info(
                f"{cut:,} posts are read only up to their first {self.max_words} tokens (text.max_words)."
            )
        ids = np.frombuffer(b"".join([post[: 4 * self.max_words] for post in posts]), np.int32)
        return Encoded(ids, np.minimum(lengths, self.max_words))
