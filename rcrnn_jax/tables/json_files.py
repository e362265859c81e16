"""JSON: an object a line, one document, or the list in an X archive's script, which is never run."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import pandas as pd

from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.decoding import open_text
from rcrnn_jax.tables.social import posts_in
from rcrnn_jax.tables.table import Reading, Table

_DECODER = json.JSONDecoder(strict=False)
_BLOCK, _LARGEST_OBJECT = 2**20, 2**28
_LIST_START = re.compile(r"\s*(?:window\.YTD\.[\w.]+\s*=\s*)?\[")
_BETWEEN = re.compile(r"[\s,;]*")
Numbered = Iterator[tuple[int, Any]]


def read(reading: Reading, owner: Callable[[], str]) -> Iterator[Table]:
    """The content tells the layout, since API clients name files of lines `.json` too."""
    text = open_text(reading.file)
    start, head = text.tell(), text.read(_BLOCK)
    text.seek(start)
    listed = _LIST_START.match(head)
    spread = head.lstrip().partition("\n")[0].rstrip().endswith(("{", "[", '",', "],"))  # over many lines
    found = (
        _values(text, reading, listed.end() if listed else 0) if listed or spread else _lines(text, reading)
    )
    yield from reading.chunks(_rows(found, reading, owner), "line", partial(pd.DataFrame, dtype=object))


def _rows(found: Numbered, reading: Reading, owner: Callable[[], str]) -> Numbered:
    for line, value in found:
        try:
            posts = posts_in(value, owner) if isinstance(value, dict) else None
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            posts = None
        if posts is None:
            reading.bad_row(line, " is neither a row nor a whole post. Mend or delete it")
        yield from ((line, post) for post in posts or ())


def _lines(lines: Iterable[str], reading: Reading) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line := line.strip().removeprefix("\ufeff"):
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError):
                reading.bad_row(number, " is not one whole JSON object. Mend or delete that line")


def _values(text: IO[str], reading: Reading, skip: int) -> Numbered:
    """Values one after another, in lists or not. `skip` characters lead into the first list."""
    buffer, at, counted, line, in_list = text.read(_BLOCK), skip, 0, 1, skip > 0
    while True:
        at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        line, counted = line + buffer.count("\n", counted, at), at
        if buffer.startswith("]" if in_list else "[", at):
            at, in_list = at + 1, not in_list
            continue
        try:
            value, at = _DECODER.raw_decode(buffer, at)
        except (ValueError, RecursionError) as error:
            if len(buffer) < _LARGEST_OBJECT and (more := text.read(max(_BLOCK, len(buffer) - at))):
                buffer, at, counted = buffer[at:] + more, 0, 0
                continue
            if at == len(buffer) and not in_list:
                return
            line += buffer.count("\n", at, getattr(error, "pos", at))
            raise UserError(
                f"{reading.name}, line {line}: the JSON is broken or cut off. Mend it, or export it again."
            ) from None
        yield line, value
