"""Cells that hold lists and objects, and paths into them."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

ABSENT = object()  # where a path leads nowhere
_LONGEST_WRITTEN = 100_000  # characters of a list or object that was saved as text
_ITEM = r"""'[^']*'|"[^"]*"|-?\d+"""
_NUMPY_LIST = re.compile(rf"\[ *(?:{_ITEM})(?:\s+(?:{_ITEM}))+\]")


def parsed(cell: Any) -> Any:
    """A list or object in a CSV cell, as JSON, pandas or NumPy wrote it, is one again."""
    if isinstance(cell, np.ndarray | tuple | set):
        return list(cell)
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}") and len(cell) <= _LONGEST_WRITTEN:
        if _NUMPY_LIST.fullmatch(cell):  # Python would join its items into one
            return [item.strip("'\"") for item in re.findall(_ITEM, cell)]
        for parse in (json.loads, ast.literal_eval):
            try:
                return sorted(value, key=str) if isinstance(value := parse(cell), set) else value
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell


def follow(value: Any, steps: Sequence[str]) -> Any:
    """The value at a path of keys and of indexes from 0. A key may hold dots itself."""
    if not steps:
        return value
    value = parsed(value)
    if isinstance(value, list) and steps[0].isdecimal() and int(steps[0]) < len(value):
        return follow(value[int(steps[0])], steps[1:])
    if isinstance(value, Mapping):
        for cut in range(1, len(steps) + 1):
            if (key := ".".join(steps[:cut])) in value:
                return follow(value[key], steps[cut:])
    return ABSENT


def paths(value: Any, prefix: str) -> Iterator[str]:
    """The paths to the plain values inside, the shallowest first."""
    queue = [(prefix, parsed(value))]
    for path, inner in queue:
        if isinstance(inner, Mapping):
            queue += ((f"{path}.{key}", each) for key, each in inner.items())
        elif isinstance(inner, list | np.ndarray):
            queue += ((f"{path}.{index}", each) for index, each in enumerate(inner[:2]))
        else:
            yield path
