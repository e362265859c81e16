"""JSON: an object a line, one document, or the list in an X archive's script, which is never run."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables import nested
from rcrnn_jax.tables.columns import ColumnNames, candidates
from rcrnn_jax.tables.decoding import UNDECODED, split_lines, undecoded
from rcrnn_jax.tables.services import Accounts, Json, NoPosts, posts_in
from rcrnn_jax.tables.table import Reading, Table

_DECODER = json.JSONDecoder(strict=False)
_LARGEST_OBJECT, _LONGEST_STRING = 2**28, 2**24
_LIST_START = re.compile(r"\s*(?:window\.YTD\.[\w.]+\s*=\s*)?\[")
_BETWEEN = re.compile(r"[\s,;]*")
Numbered = Iterator[tuple[int, Any]]


def read(reading: Reading, accounts: Accounts) -> Iterator[Table]:
    return reading.chunks(_rows(reading, accounts), "line", partial(pd.DataFrame, dtype=object))


def values(reading: Reading) -> Numbered:
    """The content tells the layout, since API clients name files of lines `.json` too."""
    blocks = reading.text()
    head = next(blocks)
    listed = _LIST_START.match(head)
    spread = head.lstrip().partition("\n")[0].rstrip().endswith(("{", "[", '",', "],"))  # over many lines
    if listed or spread:
        return _document(head, blocks, reading, listed.end() if listed else 0)
    return _lines(itertools.chain([head], blocks), reading)


def _rows(reading: Reading, accounts: Accounts) -> Numbered:
    chosen = [name for name in (*reading.options.columns.values(), *reading.options.further) if name]
    found, others = values(reading), 0
    head = list(itertools.islice(found, 2))
    for line, value in itertools.chain(head, found):
        try:
            posts = posts_in(value, accounts) if isinstance(value, dict) else None
        except NoPosts as error:
            raise UserError(f"No posts in this file: {reading.name} holds {error}.") from None
        except UserError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            posts = None
        if posts is None:
            reading.bad_row(
                f"{reading.name}, line {line} is neither a row nor a whole post. Mend or delete it"
            )
        if (
            len(head) == 1
            and posts == [(value, value)]
            and (rows := _unwrapped(value, reading.options.columns))
        ):
            posts = [(row, row) for row in rows]
        others += posts == []
        for row, source in posts or ():
            yield line, row if row is source else _with_chosen(row, source, chosen)
    if others:
        log.info(f"{reading.name}: {others:,} records hold no post, as notices, likes and empty pages do.")


def _unwrapped(whole: Json, chosen: ColumnNames) -> list[Json] | None:
    """The rows of a file that is one object: a list under some key, or any of pandas's orientations."""

    def has_text(row: Any) -> bool:
        return isinstance(row, dict) and bool(candidates(list(row), chosen, "text"))

    kinds = {type(inner) for inner in whole.values()}
    with suppress(ValueError, TypeError):
        if kinds == {list} and {"columns", "data"} <= whole.keys():
            return [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]
        if has_text(whole) and kinds == {list}:
            return [dict(zip(whole, row, strict=True)) for row in zip(*whole.values(), strict=True)]
    if kinds == {dict} and has_text(whole) and len({tuple(column) for column in whole.values()}) == 1:
        return [{name: column[key] for name, column in whole.items()} for key in next(iter(whole.values()))]
    lists = [each for each in (*whole.values(), [*whole.values()]) if isinstance(each, list) and each]
    tables = [rows for rows in lists if has_text(rows[0]) and all(isinstance(row, dict) for row in rows)]
    return tables[0] if len(tables) == 1 and not has_text(whole) else None


def _with_chosen(row: Json, source: Json, chosen: list[str]) -> Json:
    """A service's post, with the further fields that the user has named."""
    fields = ((name, nested.follow(source, name.split("."))) for name in chosen if name not in row)
    return row | {name: value for name, value in fields if value is not nested.ABSENT}


def _lines(blocks: Iterator[str], reading: Reading) -> Numbered:
    for number, line in enumerate(split_lines(blocks, reading.name, _LARGEST_OBJECT), 1):
        line = line.strip().removeprefix("\ufeff")
        if line and (not reading.damaged or reading.is_whole(number, line)):
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError):
                place = f"{reading.name}, line {number}"
                reading.bad_row(f"{place} is not one whole JSON object. Mend or delete that line")


def _document(buffer: str, blocks: Iterator[str], reading: Reading, skip: int) -> Numbered:
    """Values one after another, in lists or not. `skip` characters lead into the first list."""
    at, counted, line, in_list = skip, 0, 1, skip > 0
    while True:
        at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        line, counted = line + buffer.count("\n", counted, at), at
        if buffer.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            continue
        try:
            value, at = _DECODER.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            failed = getattr(error, "pos", at)
            # A value that the buffer merely cuts off fails within its last string.
            hopeful = len(buffer) - failed < _LONGEST_STRING and len(buffer) - at < _LARGEST_OBJECT
            if hopeful and (more := _take(blocks, len(buffer) - at)):
                buffer, at, counted = buffer[at:] + more, 0, 0
                continue
            if at == len(buffer) and not in_list:
                return
            line += buffer.count("\n", at, failed)
            raise UserError(
                f"{reading.name}, line {line}: the JSON is broken or cut off, or a value is too long. "
                "Mend it, or export it again."
            ) from None
        if reading.damaged and (damage := buffer.find(UNDECODED, counted, at)) >= 0:
            reading.bad_row(undecoded(reading.name, line + buffer.count("\n", counted, damage)))
        else:
            yield line, value


def _take(blocks: Iterator[str], size: int) -> str:
    """More than `size` characters, or all that are left."""
    taken = []
    for block in blocks:
        taken.append(block)
        if (size := size - len(block)) < 0:
            break
    return "".join(taken)
