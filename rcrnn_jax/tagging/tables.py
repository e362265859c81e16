"""Tagging a table: in memory, or from file to file."""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.files import format_of
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import ColumnNames, find_columns
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tables.writing import creating, write_chunks
from rcrnn_jax.tagging.rows import score_rows
from rcrnn_jax.tagging.state import State
from rcrnn_jax.tagging.verdicts import Verdicts


@dataclass(frozen=True)
class Tagging:
    model: Model
    verdicts: Verdicts
    settings_for: Callable[[Sequence[object]], ConfigDict]  # config.data, for a table's header
    state: State | None

    def in_memory(self, table: Table) -> pd.DataFrame:
        settings, text = self._reading(list(table.frame), table.name)
        scores = score_rows(self.model, read_cells(table, settings, ("text",)), settings.gap_days, self.state)
        return self.verdicts.add_to(table.frame, scores, text)

    def to_file(
        self, chunks: Iterator[Table], chosen: ColumnNames, path: Path | None, shard: tuple[int, int]
    ) -> None:
        """Without a path, CSV on standard output. More than one chunk goes through a scratch folder."""
        head, extension = list(itertools.islice(chunks, 2)), format_of(path) if path else ".csv"
        with creating(path) if path else nullcontext(sys.stdout.buffer) as file:
            if len(head) == 1 and shard[1] == 1:
                whole = self.in_memory(head[0])
                return write_chunks(list(whole), lambda: [whole], file, extension)
            from rcrnn_jax.tagging.stream import Spool  # DuckDB is slow to import

            with tempfile.TemporaryDirectory(
                prefix=".partial-", dir=path.parent if path else None
            ) as scratch:
                spool = Spool(itertools.chain(head, chunks), chosen, Path(scratch))
                settings, text = self._reading(spool.header, head[0].name)
                spool.score(self.model, settings, shard, self.state)

                def frames() -> Iterator[pd.DataFrame]:
                    for frame, scores in spool.scored(len(self.verdicts.classes.names)):
                        yield self.verdicts.add_to(frame, scores, text)

                return write_chunks(self.verdicts.header(spool.header), frames, file, extension)

    def _reading(self, header: Sequence[object], name: str) -> tuple[ConfigDict, object]:
        """The table's settings, and its text column."""
        settings = self.settings_for(header)
        if replaced := [column for column in self.verdicts.columns(header) if column in header]:
            log.info(f"The input's own {', '.join(replaced)} give way to the new ones.")
        return settings, find_columns(header, settings.columns, ("text",), name)["text"]
