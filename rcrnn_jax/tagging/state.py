"""What a model remembers of each user between calls."""

import os
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.hashing import hash_of
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.splits import SPLITS
from rcrnn_jax.data.times import DAY
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, check_version, damaged, local_path, read_arrays, write_arrays
from rcrnn_jax.methods.base import Model


class _Last(NamedTuple):
    """Of a user's newest post."""

    time: float
    post: int  # a hash, to know it again
    vector: bytes
    timeline: int  # a hash of the user and the post's split
    position: int = 0
    speaker: int = 0
    first_speaker: int = 0


@dataclass(eq=False)
class State:
    """Give the same one to each call of `predict`, and later posts are tagged in the context of earlier ones.

    It holds hashes, times and the model's vectors, and no names or texts.
    """

    owner: str = ""  # the model and shard that it belongs to
    _users: MutableMapping[int, _Last] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self._users)

    @contextmanager
    def draft(self, owner: str) -> Iterator["State"]:
        """A layer of changes over this state, which takes them only if the block succeeds."""
        if self.owner not in ("", owner):
            raise UserError("The state was left by another model or shard. Give each a state of its own.")
        changes: dict[int, _Last] = {}
        yield State(owner, ChainMap(changes, self._users))
        self.owner = owner
        self._users.update(changes)

    def advance(self, model: Model, posts: Posts, cells: Cells, gap_days: float) -> np.ndarray:
        """The posts' scores. Each user goes on from the state that they had, and leaves a new one."""
        if model.state_size is None:
            raise UserError("This model needs timelines whole, so it can carry no state. Leave out --state.")
        firsts = np.flatnonzero(posts.starts)
        ends = np.append(firsts[1:], len(posts))
        times = (cells.time if cells.timed else np.zeros(len(cells)))[posts.row]
        named = np.flatnonzero((posts.user[firsts] != "") & ~np.isnan(times[firsts])).tolist()
        names = {
            timeline: (posts.user[firsts[timeline]], posts.split[firsts[timeline]]) for timeline in named
        }

        def identity(post: int) -> int:
            """0 for a post with neither an id nor a time, which cannot be told from one that reads alike."""
            row = posts.row[post]
            return _hash(cells.id[row], cells.text[row]) if cells.timed or cells.id[row] else 0

        states = np.zeros((len(firsts), model.state_size), np.float32)
        for (user, split), timeline in {names[each]: each for each in reversed(named)}.items():  # each first
            if last := self._find(user, split):
                first, own = firsts[timeline], np.arange(int(firsts[timeline]), ends[timeline])
                if times[first] < last.time or (
                    last.post and last.post in map(identity, own[times[own] == last.time])
                ):
                    raise UserError(
                        f"The state has already read the user '{user}' past the post "
                        f"'{posts.text[first][:60]}'. Give only newer posts, or start a new state."
                    )
                if times[first] - last.time <= gap_days * DAY:
                    states[timeline] = np.frombuffer(last.vector, np.float32)
                    _go_on(posts.context[first : ends[timeline]], last, cells.time[posts.row[first]])
        scores, states = model.continued(posts, states)
        for timeline in sorted(named, key=lambda each: (times[ends[each] - 1], posts.row[ends[each] - 1])):
            newest, (user, split) = ends[timeline] - 1, names[timeline]
            position, _, speaker, _, first_speaker = posts.context[newest].item()
            post = float(times[newest]), identity(newest), states[timeline].tobytes()
            self._keep(user, split, _Last(*post, 0, position, speaker, first_speaker))
        return scores

    def _find(self, user: str, split: str) -> _Last | None:
        """No timeline crosses into another split. A post without one goes on from the user's newest."""
        newest = self._users.get(key := _hash(user, ""))
        if split:
            own = _hash(user, split)
            return newest if newest and newest.timeline in (key, own) else self._users.get(own)
        # Format 1 has each of a user's splits under its own key, and none under the user's.
        return newest or max(
            filter(None, (self._users.get(_hash(user, each)) for each in SPLITS)), default=None
        )

    def _keep(self, user: str, split: str, last: _Last) -> None:
        """A user's newest timeline lies under the user's key, and those of other splits under their own."""
        before = self._users.get(key := _hash(user, ""))
        timeline = _hash(user, split) if split else before.timeline if before else key
        if before and before.timeline not in (key, timeline):
            if before.time > last.time:
                key = timeline
            else:
                self._users[before.timeline] = before
        self._users[key] = last._replace(timeline=timeline)

    def save(self, path: str | os.PathLike[str]) -> None:
        lasts = self._users.values()
        vectors = np.frombuffer(b"".join(last.vector for last in lasts), np.float32)
        arrays = {
            "format_version": np.array(FORMAT_VERSION),
            "owner": np.frombuffer(self.owner.encode(), np.uint8),
            "users": np.array(list(self._users), np.uint64),
            "times": np.array([last.time for last in lasts]),
            "posts": np.array([last.post for last in lasts], np.uint64),
            "timelines": np.array([last[3:] for last in lasts], np.uint64).reshape(len(self), 4),
            "vectors": vectors.reshape(len(self), len(vectors) // max(len(self), 1)),
        }
        write_arrays(local_path(path), arrays)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "State":
        saved = read_arrays(path := local_path(path))
        try:
            check_version(saved["format_version"].item(), path)
            # Format 1 keeps each timeline under its own key.
            timelines = saved.get("timelines", saved["users"][:, None])
            vectors = map(np.ndarray.tobytes, saved["vectors"])
            lasts = map(
                _Last, saved["times"].tolist(), saved["posts"].tolist(), vectors, *timelines.T.tolist()
            )
            return State(
                saved["owner"].tobytes().decode(), dict(zip(saved["users"].tolist(), lasts, strict=True))
            )
        except KeyError as error:
            raise damaged(path, "it holds no state") from error


def _go_on(context: np.ndarray, last: _Last, time: float) -> None:
    """Makes a timeline's context that of the posts after `last`. `time` is that of the first of them."""
    context["position"] += last.position + 1
    context["first_speaker"] = last.first_speaker
    context["gap"][0], context["previous_speaker"][0] = time - last.time, last.speaker


def _hash(first: str, second: str) -> int:
    return hash_of(f"{first}\0{second}")
