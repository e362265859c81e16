"""Tagging a table of any size and order in bounded memory.

The chunks are put aside on disk. Their posts are sorted by user and time, and scored a block at a time; each
score is filed under its chunk. Then the chunks are read back in their order, with their scores.
"""

import itertools
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import progress_bar
from rcrnn_jax.data.cells import Cells, Notes, read_cells
from rcrnn_jax.data.hashing import tickets
from rcrnn_jax.data.summary import refuse_missed_context
from rcrnn_jax.data.times import witnesses
from rcrnn_jax.methods.base import Model
from rcrnn_jax.parallel import in_parallel
from rcrnn_jax.tables.columns import ColumnNames, candidates
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tagging.rows import score_rows
from rcrnn_jax.tagging.sorting import UserChunk, by_user
from rcrnn_jax.tagging.state import State


class Spool:
    """A table's chunks in a scratch folder that only this process writes to and reads."""

    def __init__(self, chunks: Iterable[Table], chosen: ColumnNames, folder: Path) -> None:
        self._folder, self._firsts, self.witnesses = folder, [0], list[str]()
        header: dict[object, None] = {}
        with progress_bar(desc="Reading", unit=" posts") as bar:
            for index, chunk in enumerate(chunks):
                header |= dict.fromkeys(chunk.frame.columns)
                for column in candidates(list(chunk.frame), chosen, "time"):
                    self.witnesses = witnesses(self.witnesses + chunk.strings(column))
                with (folder / f"chunk-{index}").open("wb") as file:
                    pickle.dump(chunk, file, pickle.HIGHEST_PROTOCOL)
                self._firsts.append(self._firsts[-1] + len(chunk.frame))
                bar.update(len(chunk.frame))
        self.header, self.rows = list(header), self._firsts[-1]

    def chunks(self) -> Iterator[Table]:
        for index in range(len(self._firsts) - 1):
            with (self._folder / f"chunk-{index}").open("rb") as file:
                chunk = pickle.load(file)
            absent = [name for name in self.header if name not in chunk.frame]
            blanks = pd.DataFrame(None, chunk.frame.index, absent, object)
            yield replace(chunk, frame=pd.concat([chunk.frame, blanks], axis=1)[self.header])

    def _shares(
        self, settings: ConfigDict, shard: tuple[int, int], notes: Notes, context: bool
    ) -> Iterator[tuple[Cells, np.ndarray, int]]:
        """Each chunk's cells, which of them the shard takes, and the number of the chunk's first row."""
        for first, chunk in zip(self._firsts, self.chunks(), strict=False):
            cells, (index, count) = read_cells(chunk, settings, ("text",), self.witnesses), shard
            notes.update(cells.notes)
            if context:
                refuse_missed_context(chunk, cells, settings)
            keys = (user or str(row) for row, user in enumerate(cells.user, first))
            own = (
                np.flatnonzero((tickets(keys, 0) * count).astype(int) == index)
                if count > 1
                else np.arange(len(cells))
            )
            yield cells, own, first

    def score(self, model: Model, settings: ConfigDict, shard: tuple[int, int], state: State | None) -> Notes:
        """Returns the remarks on all the chunks' cells."""

        def scored(carried: State | None, block: UserChunk) -> tuple[UserChunk, np.ndarray]:
            return block, score_rows(model, block.cells, settings.gap_days, carried)

        notes = Notes()
        blocks = by_user(
            self._shares(settings, shard, notes, model.reads_context),
            self._folder,
            cut_users=model.state_size is not None,
        )
        with progress_bar(desc="Tagging", unit=" posts", total=self._firsts[-1] // shard[1]) as bar:
            for chained, run in itertools.groupby(
                blocks, lambda b: b.starts_within_user or b.ends_within_user
            ):
                # Without a state of the user's, one is kept while timelines span blocks.
                carried = State() if chained and state is None else state
                for block, scores in (in_parallel if carried is None else map)(partial(scored, carried), run):
                    self._file(block, scores)
                    bar.update(len(block.rows))
        return notes

    def _file(self, block: UserChunk, scores: np.ndarray) -> None:
        order = block.rows.argsort()
        for index, part in enumerate(np.split(order, np.searchsorted(block.rows[order], self._firsts[1:-1]))):
            for name, values in (("rows", block.rows[part] - self._firsts[index]), ("scores", scores[part])):
                with (self._folder / f"{name}-{index}").open("ab") as file:
                    file.write(values.tobytes())

    def scored(self, classes: int) -> Iterator[tuple[Table, np.ndarray]]:
        """The rows that were scored, in the input's order."""
        for index, chunk in enumerate(self.chunks()):
            rows, scores = (
                np.fromfile(path, kind)
                if (path := self._folder / f"{name}-{index}").exists()
                else np.zeros(0, kind)
                for name, kind in (("rows", np.int64), ("scores", np.float32))
            )
            order = rows.argsort()
            yield Table(chunk.frame.iloc[rows[order]], chunk.name), scores.reshape(-1, classes)[order]
