"""The one loader: any source and a sheet of labels become checked cells, and it says what it understood."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from rcrnn_jax.corpora import resolve
from rcrnn_jax.data.cells import Cells, read_cells
from rcrnn_jax.data.sheets import join_labels
from rcrnn_jax.data.summary import describe
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.reading import read_chunks, read_table
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Options, Table


class Loaded(NamedTuple):
    table: Table
    cells: Cells
    settings: ConfigDict  # config.data, as it held for this table


def open_table(source: Source, settings: ConfigDict) -> Table:
    """`settings` is config.data, here and below."""
    return read_table(resolve(source, settings), Options.of(settings))


def open_chunks(source: Source, settings: ConfigDict) -> Iterator[Table]:
    return read_chunks(resolve(source, settings), Options.of(settings))


def load_posts(
    source: Source,
    labels: Source | None,
    settings: ConfigDict,
    required: Sequence[str] = ("text",),
    settings_for: Callable[[Sequence[object]], ConfigDict] | None = None,
    dates: bool = False,
) -> Loaded:
    """`settings_for` may settle the columns once the header is known. For `dates`, see `read_cells`."""
    table = open_table(source, settings)
    if "label" in required and not len(table.frame):
        raise UserError(f"{table.name} has no rows. Give a table of labelled posts.")
    if labels is not None:
        table = join_labels(table, labels, settings)
    settings = settings_for(list(table.frame)) if settings_for else settings
    cells = read_cells(table, settings, required, dates=dates)
    describe(table, cells)
    return Loaded(table, cells, settings)
