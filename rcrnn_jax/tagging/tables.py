"""Tagging a table: in memory, or from file to file."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells, read_cells
from rcrnn_jax.data.summary import describe, describe_rows, refuse_missed_context
from rcrnn_jax.files import format_of
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import ColumnNames
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tables.writing import creating, standard_output, write_chunks
from rcrnn_jax.tagging.pace import tell_duration
from rcrnn_jax.tagging.predictions import Predictor
from rcrnn_jax.tagging.rows import score_rows
from rcrnn_jax.tagging.state import State


@dataclass(frozen=True)
class Tagging:
    model: Model
    predictor: Predictor
    settings_for: Callable[[Sequence[object]], ConfigDict]  # config.data, for a table's header
    state: State | None
    tells: bool  # what it understood of the table

    def in_memory(self, table: Table) -> pd.DataFrame:
        settings, cells = self._read(table)
        if self.tells:
            describe(table, cells)
        tell_duration(self.model, cells, len(cells))
        return self.predictor.add_to(table, self._scores(cells, settings), cells.columns)

    def _scores(self, cells: Cells, settings: ConfigDict) -> np.ndarray:
        if not len(cells):
            return np.zeros((0, len(self.predictor.classes.names)), np.float32)
        return score_rows(self.model, cells, settings.gap_days, self.state)

    def to_file(
        self, chunks: Iterator[Table], chosen: ColumnNames, path: Path | None, shard: tuple[int, int]
    ) -> None:
        """Without a path, CSV on standard output. More than one chunk goes through a scratch folder."""
        head, extension = list(itertools.islice(chunks, 2)), format_of(path) if path else ".csv"
        with creating(path) if path else nullcontext(standard_output()) as file:
            if len(head) == 1 and (shard[1] == 1 or not len(head[0].frame)):
                whole = self.in_memory(head[0])
                return write_chunks(list(whole), lambda: [whole], file, extension)
            from rcrnn_jax.tagging.stream import Spool  # DuckDB is slow to import

            with tempfile.TemporaryDirectory(
                prefix=".partial-", dir=path.parent if path else None
            ) as scratch:
                spool = Spool(itertools.chain(head, chunks), chosen, Path(scratch))
                settings, cells = self._read(next(spool.chunks()), spool.witnesses)
                tell_duration(self.model, cells, spool.rows // shard[1])
                notes = spool.score(self.model, settings, shard, self.state)
                describe_rows(head[0].name, spool.rows, cells.columns, notes)

                def frames() -> Iterator[pd.DataFrame]:
                    for table, scores in spool.scored(len(self.predictor.classes.names)):
                        yield self.predictor.add_to(table, scores, cells.columns)

                return write_chunks(self.predictor.header(spool.header), frames, file, extension)

    def _read(self, table: Table, witnesses: Sequence[str] = ()) -> tuple[ConfigDict, Cells]:
        header = list(table.frame)
        settings = self.settings_for(header)
        cells = read_cells(table, settings, ("text",), witnesses)
        if self.model.reads_context:
            refuse_missed_context(table, cells, settings)
        if replaced := [column for column in self.predictor.columns(header) if column in header]:
            log.info(f"The input's own {', '.join(replaced)} give way to the new ones.")
        return settings, cells
