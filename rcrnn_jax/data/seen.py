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

_NAMED = 2  # of a post's own keys, the first hold its id and its user


@dataclass(frozen=True, eq=False)
class Seen:
    """A post is known by its text with its id or else its user. A copy is known by its wording."""

    learned: np.ndarray  # labelled training posts, sorted
    withheld: np.ndarray  # labelled dev and test posts, and their users unless those are in train too
    labels: np.ndarray  # the class that each of `learned` had, where that is known and there was only one

    @staticmethod
    def of(train: Posts, labels: np.ndarray, others: Sequence[Posts]) -> "Seen":
        """`labels` are the class indexes of `train`."""
        users = {user for posts in others for user in posts.user} - {"", *train.user}
        withheld = [_user_hashes(users), *(_stored(posts[posts.label != ""]).ravel() for posts in others)]
        withheld += [_copy_keys(posts.text[posts.label != ""])[:, 0] for posts in others]  # of few words too
        learned = _stored(train[labels != UNLABELLED])
        classes = np.repeat(labels[labels != UNLABELLED], learned.shape[1])
        return _distinct(learned.ravel(), np.concatenate(withheld), classes)

    @staticmethod
    def of_examples(examples: Posts) -> "Seen":
        """Their labels are no one's judgement of a post, and are not kept."""
        keys = _stored(examples).ravel()
        return _distinct(keys, keys[:0], np.full(len(keys), UNLABELLED))

    def __or__(self, other: "Seen") -> "Seen":
        return _distinct(
            *(np.append(getattr(self, n), getattr(other, n)) for n in ("learned", "withheld", "labels"))
        )

    def find(self, posts: Posts) -> "Found":
        own, of_copies = _own_keys(posts.id, posts.user, posts.text), _copy_keys(posts.text)
        learned_itself, withheld_itself, learned_copy, withheld_copy = (
            np.isin(keys, stored).sum(1) > 0
            for keys in (own, of_copies)
            for stored in (self.learned, self.withheld)
        )
        withheld = withheld_itself | withheld_copy | np.isin(_user_hashes(posts.user), self.withheld)
        return Found(learned_itself | learned_copy, learned_itself, withheld, withheld_itself)

    def has_learned(self, texts: Sequence[str]) -> np.ndarray:
        """By their wording alone."""
        return np.isin(_copy_keys(texts), self.learned).sum(1) > 0

    def learned_labels(
        self, ids: Sequence[str], users: Sequence[str], texts: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whether each post itself was learned, and with which class if that is known."""
        keys = _own_keys(ids, users, texts)
        at = np.searchsorted(self.learned, keys)
        matches = np.append(self.learned, np.uint64(0))[at] == keys
        for post in np.flatnonzero(
            matches[:, _NAMED:].any(1)
        ).tolist():  # a few words alone single out no post
            matches[post, _NAMED:] &= bool(wording(texts[post]))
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
    """A flag a post. One with no id or user can be both learned and withheld."""

    learned: np.ndarray  # it, or a copy of it
    learned_itself: np.ndarray
    withheld: np.ndarray  # it, a copy of it, or its user
    withheld_itself: np.ndarray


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


def _stored(posts: Posts) -> np.ndarray:
    """Three hashes a post: its own and, unless it has too few words, one for whole and one for cut copies.

    A post that was cut short is known to its original by its opening.
    """
    keys: list[str] = []
    for post_id, user, text in zip(posts.id, posts.user, posts.text, strict=True):
        words = wording(text)
        known = words or _as_written(text)
        own = f"{post_id}\0{known}" if post_id else f"{user}\1{known}" if user else known
        whole = words[:OPENING] if cut_wording(text) else words
        keys += (own, f"\r{whole}", f"\t{words[:OPENING]}") if words else (own,) * 3
    return hashes(keys).reshape(-1, 3)


def _own_keys(*columns: Iterable[str]) -> np.ndarray:
    """From ids, users and texts. Format 1 knows posts by openings alone, and unspaced texts as written."""
    keys: list[str] = []
    for post_id, user, text in zip(*columns, strict=True):
        known = identity(text)
        keys += f"{post_id}\0{known}", f"{user}\1{known}", known, known[:OPENING], _as_written(text)
    return hashes(keys).reshape(-1, 5)


def _copy_keys(texts: Iterable[str]) -> np.ndarray:
    keys: list[str] = []
    for text in texts:
        words = identity(text)
        keys += f"\r{words}", f"\r{words[:OPENING]}", f"\t{words[:OPENING] if cut_wording(text) else ''}"
    return hashes(keys).reshape(-1, 3)


def _user_hashes(users: Iterable[str]) -> np.ndarray:
    return hashes(f"\n{user}" for user in users)  # no text's key has a line break
