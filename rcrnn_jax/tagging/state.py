"""What a model remembers of each user between calls."""

import os
from collections import ChainMap, Counter
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rcrnn_jax.console import log
from rcrnn_jax.data.hashing import hash_of
from rcrnn_jax.data.splits import SPLITS
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, check_version, damaged, local_path, read_arrays, write_arrays


class Last(NamedTuple):
    """Of a timeline's newest post."""

    time: float
    post: int  # a hash, to know it again
    vector: bytes
    timeline: int  # a hash of the user and the post's split
    position: int = 0
    speaker: int = 0
    first_speaker: int = 0
    user: int = 0  # a hash


def record_type(classes: int) -> np.dtype:
    """Of a tagged post: a hash, its time, the number of the last call that had it, and its scores."""
    return np.dtype([("post", "<u8"), ("time", "<f8"), ("call", "<u4"), ("scores", "<f4", (classes,))])


@dataclass(eq=False)
class State:
    """Give the same one to each call of `predict`, and later posts are tagged in the context of earlier ones.

    It holds hashes, times, scores and the model's vectors, and no names or texts.
    """

    owner: str = ""  # the model and shard that it belongs to
    calls: int = 0
    _users: MutableMapping[int, Last] = field(default_factory=dict, repr=False)
    # The timeline before a user's last long silence. A stray date may be all that ended it.
    earlier: MutableMapping[int, Last] = field(default_factory=dict, repr=False)
    records: MutableMapping[int, np.ndarray] = field(default_factory=dict, repr=False)  # by user
    # For one call: the number of its model's classes, and remarks on its posts.
    classes: int = field(default=0, repr=False)
    notes: Counter[str] = field(default_factory=Counter, repr=False)

    def __len__(self) -> int:
        return len(self._users)

    @contextmanager
    def draft(self, owner: str, classes: int, memory_seconds: float) -> Iterator["State"]:
        """A layer of changes over this state, which takes them only if the block succeeds.

        A post's record lasts until a call has only posts of its user that are newer by `memory_seconds`.
        """
        if self.owner not in ("", owner):
            raise UserError(
                "The state was left by another model or shard. Give each a state of its own: for a new "
                "model, tag the recent history into a new one."
            )
        users, earlier, records = dict[int, Last](), dict[int, Last](), dict[int, np.ndarray]()
        layers = (
            ChainMap(users, self._users),
            ChainMap(earlier, self.earlier),
            ChainMap(records, self.records),
        )
        yield (draft := State(owner, self.calls + 1, *layers, classes))
        self.owner, self.calls = owner, draft.calls
        self._users.update(users)
        self.earlier.update(earlier)
        for user, own in records.items():
            given = own["call"] == self.calls
            self.records[user] = own[given | (own["time"] >= own["time"][given].min() - memory_seconds)]
        for remark, count in (+draft.notes).items():
            log.info(f"{count:,} posts {remark}.")

    def find(self, user: str, split: str) -> Last | None:
        """No timeline crosses into another split. A post without one goes on from the user's newest."""
        newest = self._users.get(key := key_of(user))
        if split:
            own = key_of(user, split)
            return newest if newest and newest.timeline in (key, own) else self._users.get(own)
        # Format 1 has each of a user's splits under its own key, and none under the user's.
        return newest or max(
            filter(None, (self._users.get(key_of(user, each)) for each in SPLITS)), default=None
        )

    def keep(self, user: str, split: str, last: Last) -> None:
        """A user's newest timeline lies under the user's key, and those of other splits under their own."""
        before = self._users.get(key := key_of(user))
        timeline = key_of(user, split) if split else before.timeline if before else key
        if before and before.timeline not in (key, timeline):
            if before.time > last.time:
                key = timeline
            else:
                self._users[before.timeline] = before
        self._users[key] = last._replace(timeline=timeline)

    def forget(self, user: str) -> bool:
        """Removes all that it holds of the user. Returns whether there was anything."""
        keys, found = {key_of(str(user), split) for split in ("", *SPLITS)}, False
        for timelines in (self._users, self.earlier):
            for key in [key for key, last in timelines.items() if key in keys or last.user in keys]:
                found = bool(timelines.pop(key))
        return self.records.pop(key_of(str(user)), None) is not None or found

    def save(self, path: str | os.PathLike[str]) -> None:
        lasts = [*self._users.values(), *self.earlier.values()]
        vectors = np.frombuffer(b"".join(last.vector for last in lasts), np.float32)
        kind = next((each.dtype for each in self.records.values()), record_type(0))
        records = np.frombuffer(b"".join(each.tobytes() for each in self.records.values()), kind)
        arrays = {
            "format_version": np.array(FORMAT_VERSION),
            "owner": np.frombuffer(self.owner.encode(), np.uint8),
            "calls": np.array(self.calls),
            "users": np.array([*self._users, *self.earlier], np.uint64),
            "current": np.array(len(self)),  # how many of them are not earlier ones
            "times": np.array([last.time for last in lasts]),
            "posts": np.array([last.post for last in lasts], np.uint64),
            "timelines": np.array([last[3:] for last in lasts], np.uint64).reshape(len(lasts), 5),
            "vectors": vectors.reshape(len(lasts), len(vectors) // max(len(lasts), 1)),
            "record_users": np.array(list(self.records), np.uint64),
            "record_counts": np.array(list(map(len, self.records.values())), np.int64),
            **{f"record_{name}": records[name] for name in kind.names or ()},
        }
        write_arrays(local_path(path), arrays)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "State":
        saved = read_arrays(path := local_path(path))
        try:
            check_version(saved["format_version"].item(), path)
            # Format 1 keeps each timeline under its own key, and has no earlier ones and no records.
            timelines = saved.get("timelines", saved["users"][:, None])
            vectors = map(np.ndarray.tobytes, saved["vectors"])
            lasts = map(
                Last, saved["times"].tolist(), saved["posts"].tolist(), vectors, *timelines.T.tolist()
            )
            pairs = list(zip(saved["users"].tolist(), lasts, strict=True))
            current, calls = int(saved.get("current", len(pairs))), int(saved.get("calls", 0))
            owner = saved["owner"].tobytes().decode()
            return State(owner, calls, dict(pairs[:current]), dict(pairs[current:]), _records(saved))
        except KeyError as error:
            raise damaged(path, "it holds no state") from error


def _records(saved: dict[str, np.ndarray]) -> dict[int, np.ndarray]:
    if "record_users" not in saved:
        return {}
    records = np.empty(len(saved["record_post"]), record_type(saved["record_scores"].shape[1]))
    for name in records.dtype.names or ():
        records[name] = saved[f"record_{name}"]
    parts = np.split(records, saved["record_counts"].cumsum())[:-1]
    return dict(zip(saved["record_users"].tolist(), parts, strict=True))


def key_of(first: str, second: str = "") -> int:
    return hash_of(f"{first}\0{second}")
