"""Which posts a model has learned from and which it was measured on, known by their hashes alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rcrnn_jax.data.copies import OPENING, cut_wording, wording
from rcrnn_jax.data.hashing import hashes
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.files import digest, read_arrays, write_arrays, write_once


@dataclass(frozen=True, eq=False)
class Seen:
    """Copies and retweets of a post count as that post."""

    learned: np.ndarray  # labelled training posts, sorted
    withheld: np.ndarray  # labelled dev and test posts, and their users unless those are in train too
    labels: np.ndarray  # the class that each of `learned` had, where that is known and there was only one

    @staticmethod
    def of(train: Posts, labels: np.ndarray, others: Sequence[Posts]) -> "Seen":
        """`labels` are the class indexes of `train`."""
        users = {user for posts in others for user in posts.user} - {"", *train.user}
        withheld = [
            _user_hashes(users),
            *(_stored(posts.text[posts.label != ""]).ravel() for posts in others),
        ]
        learned = _stored(train.text[labels != UNLABELLED])
        classes = np.repeat(labels[labels != UNLABELLED], learned.shape[1])
        return _distinct(learned.ravel(), np.concatenate(withheld), classes)

    def __or__(self, other: "Seen") -> "Seen":
        return _distinct(
            *(np.append(getattr(self, n), getattr(other, n)) for n in ("learned", "withheld", "labels"))
        )

    def find(self, posts: Posts) -> "Found":
        keys = _sought(posts.text)
        learned, _ = self._look_up(keys)
        withheld = np.isin(keys, self.withheld).sum(1) > 0
        return Found(learned, withheld, withheld | np.isin(_user_hashes(posts.user), self.withheld))

    def learned_labels(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Whether each text was learned, and with which class if that is known."""
        return self._look_up(_sought(texts))

    def _look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = np.searchsorted(self.learned, keys)
        matches = np.append(self.learned, np.uint64(0))[at] == keys
        labels = np.where(matches, np.append(self.labels, UNLABELLED)[at], UNLABELLED)
        return matches.any(1), labels.max(1)

    @cached_property
    def _name(self) -> str:
        return f"seen-{digest(self.learned, self.withheld, self.labels)}.safetensors"

    def save(self, folder: Path) -> str:
        """Returns the file's name."""
        arrays = {"learned": self.learned, "withheld": self.withheld, "labels": self.labels}
        write_once(folder / self._name, lambda path: write_arrays(path, arrays))
        return self._name

    @staticmethod
    def load(path: Path) -> "Seen":
        """Format 1 has no labels."""
        saved = read_arrays(path)
        return Seen(**{"labels": np.full(len(saved["learned"]), UNLABELLED, np.int16)} | saved)


@dataclass(frozen=True)
class Found:
    """A flag a post. A text can be both learned and withheld."""

    learned: np.ndarray
    withheld_text: np.ndarray
    withheld: np.ndarray  # its text or its user


def _distinct(learned: np.ndarray, withheld: np.ndarray, labels: np.ndarray) -> Seen:
    keys, first, index = np.unique(learned, return_index=True, return_inverse=True)
    agreed = np.bincount(index, labels != labels[first][index], len(keys)) == 0
    return Seen(keys, np.unique(withheld), np.where(agreed, labels[first], UNLABELLED).astype(np.int16))


def identity(text: str) -> str:
    """What a post shares with its whole copies."""
    return wording(text) or _as_written(text)


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    return hashes(map(identity, texts))


def _as_written(text: str) -> str:
    return " ".join(text.casefold().split())


def _stored(texts: Iterable[str]) -> np.ndarray:
    """Two hashes a post. One that was cut short is known by its opening, and a whole one by all of it.

    The second hash, marked with a tab, lets a cut copy find its original.
    """
    keys: list[str] = []
    for text in texts:
        whole, start = identity(text), cut_wording(text)
        keys += (whole[:OPENING] if start else whole), f"\t{whole[:OPENING]}"
    return hashes(keys).reshape(-1, 2)


def _sought(texts: Iterable[str]) -> np.ndarray:
    """The hashes that a post may be stored under. Format 1 has openings, and unspaced texts as written."""
    keys: list[str] = []
    for text in texts:
        whole = identity(text)
        keys += whole, whole[:OPENING], f"\t{whole[:OPENING]}" if cut_wording(text) else _as_written(text)
    return hashes(keys).reshape(-1, 3)


def _user_hashes(users: Iterable[str]) -> np.ndarray:
    return hashes(f"\n{user}" for user in users)  # no text's key has a line break
