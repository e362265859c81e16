"""Sorting more posts than memory holds by user and time, with DuckDB."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from rcrnn_jax.data.cells import Cells
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables import table as limits
from rcrnn_jax.tables.arrow import from_arrow, to_arrow

_ROLES = ("text", "id", "user", "split", "speaker")
_SETTINGS: dict[str, Any] = {
    "memory_limit": "400MB",
    "threads": "2",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
}


class UserChunk(NamedTuple):
    cells: Cells
    rows: np.ndarray  # in the whole table
    starts_within_user: bool
    ends_within_user: bool


def by_user(
    shares: Iterable[tuple[Cells, np.ndarray, int]], folder: Path, cut_users: bool
) -> Iterator[UserChunk]:
    """Blocks of whole users. One with more posts than a chunk holds is cut, if that is allowed."""
    timed, writer = False, None
    with (folder / "posts").open("wb") as file:
        for cells, own, first in shares:
            chunk = _to_table(cells, first)
            writer = writer or pa.ipc.new_stream(file, chunk.schema)
            writer.write_table(chunk.take(own), max_chunksize=2048)
            timed |= cells.timed
        if writer:
            writer.close()

    held, rows, size, fullness, was_within = list[pa.RecordBatch](), 0, 0, 1.0, False
    for batch in _sorted(folder):
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        if rows >= fullness * limits.CHUNK_ROWS or size >= fullness * limits.CHUNK_BYTES:
            posts = pa.Table.from_batches(held)
            cut, within = _cut(posts, timed, cut_users)
            if cut:
                yield _chunk(posts[:cut], timed, was_within, within)
                was_within = within
            held, rows, size = posts[cut:].to_batches(), rows - cut, posts[cut:].nbytes
            fullness = 1.0 if cut else 2 * fullness
    if rows:
        yield _chunk(pa.Table.from_batches(held), timed, was_within, False)


def _sorted(folder: Path) -> Iterator[pa.RecordBatch]:
    try:
        with (
            duckdb.connect(config=_SETTINGS | {"temp_directory": str(folder / "sorting")}) as database,
            pa.OSFile(str(folder / "posts")) as file,
        ):
            ordered = database.from_arrow(pa.ipc.open_stream(file)).order('"user", "time", "row"')
            yield from ordered.to_arrow_reader(min(2048, limits.CHUNK_ROWS))
    except duckdb.Error as error:
        raise UserError(
            f"The posts could not be sorted in {folder.parent} ({error}). Free some space there."
        ) from error


def _cut(posts: pa.Table, timed: bool, cut_users: bool) -> tuple[int, bool]:
    """The last place where the user changes or, failing that, the time; and whether it was the time."""
    users, times = posts["user"].to_numpy(), posts["time"].to_numpy()
    if len(changes := np.flatnonzero((users[1:] != users[:-1]) | (users[1:] == b""))):
        return int(changes[-1]) + 1, False
    changes = np.flatnonzero(((times[1:] != times[:-1]) | (not timed)) & cut_users)
    return (int(changes[-1]) + 1 if len(changes) else 0), True


def _to_table(cells: Cells, first: int) -> pa.Table:
    """Texts become bytes, since DuckDB refuses half an emoji."""
    texts = {role: column for role in _ROLES if (column := getattr(cells, role)) is not None}
    texts |= {f"feature {index}": column for index, column in enumerate(cells.features)}
    as_bytes = {name: to_arrow(column).view(pa.large_binary()) for name, column in texts.items()}
    return pa.table(as_bytes | {"time": cells.time, "row": first + np.arange(len(cells))})


def _chunk(posts: pa.Table, timed: bool, *within: bool) -> UserChunk:
    texts: dict[str, Any] = {
        name: from_arrow(posts[name].cast(pa.large_binary()).combine_chunks().view(pa.large_string()))
        for name in posts.column_names[:-2]
    }
    features = [texts.pop(name) for name in list(texts) if name not in _ROLES]
    time = posts["time"].to_numpy()
    cells = Cells(**texts, label=[""] * len(posts), time=time, timed=timed, features=features)
    return UserChunk(cells, posts["row"].to_numpy(), *within)
