"""What a model remembers of each user between calls."""

import os
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.hashing import hashes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.data.times import DAY
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, write_arrays
from rcrnn_jax.methods.base import Model


class _Last(NamedTuple):
    """Of a user's newest post."""

    time: float
    post: int  # a hash, to know it again
    vector: bytes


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
            raise UserError(
                "This model also reads timelines backwards, so it can carry no state. Tag them whole."
            )
        firsts = np.flatnonzero(posts.starts)
        ends, times = (
            np.append(firsts[1:], len(posts)),
            (cells.time if cells.timed else np.zeros(len(cells)))[posts.row],
        )
        named = np.flatnonzero((posts.user[firsts] != "") & ~np.isnan(times[firsts]))
        keys = hashes(f"{posts.user[first]}\0{posts.split[first]}" for first in firsts[named]).tolist()

        def identity(post: int) -> int:
            """0 for a post with neither an id nor a time, which cannot be told from one that reads alike."""
            row = posts.row[post]
            return (
                hashes([f"{cells.id[row]}\0{cells.text[row]}"]).item() if cells.timed or cells.id[row] else 0
            )

        states = np.zeros((len(firsts), model.state_size), np.float32)
        for key, timeline in dict(
            zip(keys[::-1], named[::-1].tolist(), strict=True)
        ).items():  # each user's first
            if last := self._users.get(key):
                first, own = firsts[timeline], np.arange(int(firsts[timeline]), ends[timeline])
                if times[first] < last.time or (
                    last.post and last.post in map(identity, own[times[own] == last.time])
                ):
                    raise UserError(
                        f"The state has already read the user '{posts.user[first]}' past the post "
                        f"'{posts.text[first][:60]}'. Give only newer posts, or start a new state."
                    )
                if times[first] - last.time <= gap_days * DAY:
                    states[timeline] = np.frombuffer(last.vector, np.float32)
        scores, states = model.continued(posts, states)
        for key, timeline in dict(zip(keys, named.tolist(), strict=True)).items():  # each user's last
            newest = ends[timeline] - 1
            self._users[key] = _Last(float(times[newest]), identity(newest), states[timeline].tobytes())
        return scores

    def save(self, path: str | os.PathLike[str]) -> None:
        lasts = self._users.values()
        vectors = np.frombuffer(b"".join(last.vector for last in lasts), np.float32)
        arrays = {
            "format_version": np.array(FORMAT_VERSION),
            "owner": np.frombuffer(self.owner.encode(), np.uint8),
            "users": np.array(list(self._users), np.uint64),
            "times": np.array([last.time for last in lasts]),
            "posts": np.array([last.post for last in lasts], np.uint64),
            "vectors": vectors.reshape(len(self), len(vectors) // max(len(self), 1)),
        }
        write_arrays(Path(path), arrays)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "State":
        try:
            saved = load_file(path)
            if (version := saved["format_version"].item()) != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version}, not {FORMAT_VERSION}. Upgrade rcrnn_jax."
                )
            lasts = map(
                _Last,
                saved["times"].tolist(),
                saved["posts"].tolist(),
                map(np.ndarray.tobytes, saved["vectors"]),
            )
            return State(
                saved["owner"].tobytes().decode(), dict(zip(saved["users"].tolist(), lasts, strict=True))
            )
        except (OSError, KeyError, SafetensorError) as error:
            raise UserError(f"{path} is not a whole state file. Check the path.") from error
