"""Tagging posts from a carried state, also where files overlap, and posts come late or are misdated."""

import itertools
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.posts import Posts, timeline_context
from rcrnn_jax.data.times import DAY
from rcrnn_jax.errors import UserError
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tagging.state import Last, State, key_of, record_type

_SEEN = "had been tagged before. They keep their scores, and are not read into the state again"
_LATE = "are older than their user's newest, which may be misdated. They are tagged apart from the state"
_FUTURE = "are dated in the future. They are tagged apart from the state"


class Instalment:
    """One call's posts, or a block of them. A state without calls only joins one file's blocks."""

    def __init__(self, state: State, posts: Posts, cells: Cells, gap_days: float) -> None:
        self._state, self._posts, self._cells, self._gap = state, posts, cells, gap_days * DAY
        self._times = (cells.time if cells.timed else np.zeros(len(cells)))[posts.row]
        self._named = (posts.user != "") & ~np.isnan(self._times)

    def scores(self, model: Model) -> np.ndarray:
        """Each user goes on from the state that they had, and leaves a new one."""
        if model.state_size is None:
            raise UserError("This model needs timelines whole, so it can carry no state. Leave out --state.")
        if not self._state.calls:
            return self._advance(model, np.arange(len(self._posts)), ~self._named)
        records = np.zeros(len(self._posts), record_type(self._state.classes))
        records["post"], records["time"], records["call"] = self._keys(), self._times, self._state.calls
        seen = self._recall(records)
        if len(new := np.flatnonzero(~seen)):
            records["scores"][new] = self._advance(model, new, (~self._named | self._out_of_order(seen))[new])
        for user, own in self._users():
            if len(added := records[own][~seen[own] & (records["post"][own] != 0)]):
                before = self._state.records.get(user)
                self._state.records[user] = added if before is None else np.concatenate([before, added])
        return records["scores"].copy()

    def _users(self) -> list[tuple[int, slice]]:
        """Each user's key, and the stretch of their posts."""
        users = np.where(self._named, self._posts.user, "")
        cuts = [0, *(np.flatnonzero(users[1:] != users[:-1]) + 1).tolist(), len(users)]
        return [
            (key_of(users[first]), slice(first, end))
            for first, end in itertools.pairwise(cuts)
            if users[first]
        ]

    def _keys(self) -> list[int]:
        """0 for a post with neither an id nor a time, which cannot be told from one that reads alike."""
        posts, keys, repeats = self._posts, [], Counter[tuple[object, ...]]()
        for user, post_id, text, when in zip(
            posts.user, posts.id, posts.text, self._times.tolist(), strict=True
        ):
            if post_id or not self._cells.timed:
                keys.append(key_of(post_id, text) if post_id else 0)
            else:
                repeats[user, when, text] += 1
                keys.append(key_of(f"{when} {repeats[user, when, text]}", text))
        return keys

    def _recall(self, records: np.ndarray) -> np.ndarray:
        """Fills in the scores of the posts that were tagged before, and returns which those are."""
        seen = np.zeros(len(records), bool)
        for user, own in self._users():
            if (known := self._state.records.get(user)) is None:
                continue
            order = known["post"].argsort()
            found = order[np.searchsorted(known["post"], records["post"][own], sorter=order) % len(known)]
            seen[own] = matches = known["post"][found] == records["post"][own]
            if matches.any():
                records["scores"][own][matches] = known["scores"][found[matches]]
                self._state.records[user] = known = known.copy()
                known["call"][found[matches]] = self._state.calls
        self._state.notes[_SEEN] += int(seen.sum())
        return seen

    def _last(self, post: int, newest: float) -> tuple[Last | None, bool]:
        """Where this post's timeline was left, and whether that is the user's earlier one."""
        user, split = self._posts.user[post], self._posts.split[post]
        last = self._state.find(user, split)
        if last and newest < last.time - self._gap:
            return self._state.earlier.get(key_of(user, split)), True
        return last, False

    def _identity(self, post: int) -> int:
        posts = self._posts
        return key_of(posts.id[post], posts.text[post]) if self._cells.timed or posts.id[post] else 0

    def _out_of_order(self, seen: np.ndarray) -> np.ndarray:
        late, future, tomorrow = np.zeros_like(seen), np.zeros_like(seen), time.time() + DAY
        for first, end in _stretches(self._posts.starts, self._named):
            times, (last, _) = self._times[first:end], self._last(first, self._times[end - 1])
            near = last and times[0] - last.time <= self._gap
            if (last.time if last and near else times[0]) <= tomorrow:
                future[first:end] = times > tomorrow
            if last:
                late[first:end] = times < last.time
                # A state of format 1 has no records, and knows only its newest post.
                for post in (first + np.flatnonzero((times == last.time) & ~seen[first:end])).tolist():
                    if last.post and self._identity(post) == last.post:
                        late[first : post + 1] = True
        self._state.notes.update({_LATE: int((late & ~seen).sum()), _FUTURE: int((future & ~seen).sum())})
        return late | future

    def _advance(self, model: Model, index: np.ndarray, apart: np.ndarray) -> np.ndarray:
        """The scores of these posts. Those that are `apart` neither read nor change the state."""
        posts, times = self._posts[index], self._times[index]
        timeline = (posts.starts | (np.diff(apart, prepend=False))).cumsum()
        context = timeline_context(timeline, self._cells.time[posts.row], posts.context["speaker"])
        posts, states = (
            replace(posts, timeline=timeline, context=context),
            np.zeros((timeline[-1], model.state_size or 0), "f4"),
        )
        carried = _stretches(posts.starts, ~apart)
        for first, end in carried:
            last = self._last(index[first], times[end - 1])[0]
            if last and times[first] - last.time <= self._gap:
                states[timeline[first] - 1] = np.frombuffer(last.vector, np.float32)
                _go_on(context[first:end], last, self._cells.time[posts.row[first]])
        scores, states = model.continued(posts, states)

        for first, end in sorted(carried, key=lambda own: (times[own[1] - 1], posts.row[own[1] - 1])):
            newest, user, split = end - 1, posts.user[first], posts.split[first]
            position, _, speaker, _, first_speaker = context[newest].item()
            post = float(times[newest]), self._identity(index[newest]), states[timeline[first] - 1].tobytes()
            left = Last(*post, 0, position, speaker, first_speaker, key_of(user))
            before, is_earlier = self._last(index[first], times[newest])
            if is_earlier:
                self._state.earlier[key_of(user, split)] = left
                continue
            # A lone post may be a stray itself, and then takes no timeline's place.
            displaces = before and (before.position or key_of(user, split) not in self._state.earlier)
            if before and displaces and times[first] - before.time > self._gap:
                self._state.earlier[key_of(user, split)] = before
            self._state.keep(user, split, left)
        return scores


def _stretches(starts: np.ndarray, wanted: np.ndarray) -> list[tuple[int, int]]:
    """The first post and the end of each timeline whose first post is wanted."""
    cuts = [*np.flatnonzero(starts).tolist(), len(starts)]
    return [(first, end) for first, end in itertools.pairwise(cuts) if wanted[first]]


def _go_on(context: np.ndarray, last: Last, when: float) -> None:
    """Makes a timeline's context that of the posts after `last`. The first of them was posted `when`."""
    context["position"] += last.position + 1
    context["first_speaker"] = last.first_speaker
    context["gap"][0], context["previous_speaker"][0] = when - last.time, last.speaker
