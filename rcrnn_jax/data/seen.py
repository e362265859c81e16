"""Which posts a model has learned from and which it was measured on, known by their hashes alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from rcrnn_jax.data.hashing import hashes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.splits import wording
from rcrnn_jax.files import digest, write_arrays, write_once


@dataclass(frozen=True, eq=False)
class Seen:
    """Copies and retweets of a post count as that post."""

    learned: np.ndarray  # labelled training posts
    withheld: np.ndarray  # labelled dev and test posts, and their users unless those are in train too

    @staticmethod
    def of(train: Posts, others: Sequence[Posts]) -> "Seen":
        users = {user for posts in others for user in posts.user} - {"", *train.user}
        withheld = [_user_hashes(users), *(text_hashes(posts.text[posts.label != ""]) for posts in others)]
        return Seen(
            np.unique(text_hashes(train.text[train.label != ""])), np.unique(np.concatenate(withheld))
        )

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(np.union1d(self.learned, other.learned), np.union1d(self.withheld, other.withheld))

    def sort(self, posts: Posts, texts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Whether each post was learned, and whether it was withheld. A text can be both.

        `texts` are the posts' `text_hashes`, if the caller has them.
        """
        texts, users = text_hashes(posts.text) if texts is None else texts, _user_hashes(posts.user)
        return np.isin(texts, self.learned), np.isin(texts, self.withheld) | np.isin(users, self.withheld)

    @cached_property
    def _name(self) -> str:
        return f"seen-{digest(self.learned, self.withheld)}.safetensors"

    def save(self, folder: Path) -> str:
        """Returns the file's name."""
        arrays = {"learned": self.learned, "withheld": self.withheld}
        write_once(folder / self._name, lambda path: write_arrays(path, arrays))
        return self._name

    @staticmethod
    def load(path: Path) -> "Seen":
        return Seen(**load_file(path))


def identity(text: str) -> str:
    """What a post shares with its copies."""
    return wording(text[:1000]) or " ".join(text.casefold().split())


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    return hashes(map(identity, texts))


def _user_hashes(users: Iterable[str]) -> np.ndarray:
    return hashes(f"\n{user}" for user in users)  # no text's key has a line break
