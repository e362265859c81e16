"""Declaring grids. An axis is a tuple of points, and a point is a name with the settings that it changes."""

import itertools
import math
import os
import random
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.config import ConfigLike, call_config_file, flatten
from rcrnn_jax.config_keys import checked
from rcrnn_jax.errors import UserError
from rcrnn_jax.presets import DEFAULT_PRESET, PRESETS

MAX_RUNS = 100_000
_PACKAGE = Path(__file__).parents[1]
NAMED_GRIDS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@dataclass(frozen=True)
class Point:
    name: str
    settings: dict[str, Any]
    tuning: "Axis" = ()  # a cell's own, in place of the grid's


Axis = tuple[Point, ...]


@dataclass(frozen=True)
class Table:
    """Cells that a report shows together, each compared with `reference` (by default the first)."""

    title: str
    cells: Sequence[str]
    reference: str | None = None


@dataclass
class Corpus:
    """Posts that every cell is run on, with their own `settings`, such as columns or the measure.

    With `trained_on`, the name of another corpus, the cells learn from that one and are tested on this.
    """

    data: Any
    settings: Mapping[str, Any] = field(default_factory=dict)
    dev: Any = None
    test: Any = None
    labels: Any = None
    trained_on: str | None = None

    def __post_init__(self) -> None:
        for name in ("data", "dev", "test", "labels"):  # bare posts have no labels, so strings are files
            if isinstance(given := getattr(self, name), list | tuple):
                setattr(self, name, [Path(each) if isinstance(each, str) else each for each in given])


@dataclass(frozen=True)
class LogUniform:
    low: float
    high: float


def grid(
    base: ConfigLike,
    cells: Axis = (),
    tuning: Axis = (),
    tables: Sequence[Table] = (),
    seeds: int = 5,
    corpora: Mapping[str, Any] | None = None,
) -> ConfigDict:
    """Every cell is trained with every point of `tuning`, and keeps the one with the best mean on dev.

    `corpora` are by name, each a `Corpus` or just its posts. They take the place of the sweep's data.
    """
    if not isinstance(corpora or {}, Mapping):
        raise UserError('A grid\'s corpora need names, as in corpora={"Reviews": "reviews.csv"}.')
    named = {str(name): c if isinstance(c, Corpus) else Corpus(c) for name, c in (corpora or {}).items()}
    for name, corpus in named.items():
        source = corpus.trained_on
        if source is not None and (source not in named or named[source].trained_on is not None):
            raise UserError(
                f"'{name}' is trained on '{source}', which is none of the grid's corpora to learn from."
            )
    fields = {"base": base, "cells": tuple(cells), "tuning": tuple(tuning), "tables": tuple(tables)}
    return ConfigDict(fields | {"seeds": seeds, "corpora": named}, type_safe=False, convert_dict=False).lock()


def variants(named: Mapping[str, Mapping[str, Any]]) -> Axis:
    return tuple(
        Point(name, {key: checked(key, value) for key, value in flatten(settings).items()})
        for name, settings in named.items()
    )


def tuned(cells: Axis, tuning: Axis) -> Axis:
    """The cells with tuning of their own, as where they have none of the keys that the grid tunes."""
    return tuple(replace(cell, tuning=tuple(tuning)) for cell in cells)


def values(key: str, choices: Iterable[Any]) -> Axis:
    return tuple(unnamed({key: checked(key, choice)}) for choice in choices)


def unnamed(settings: dict[str, Any]) -> Point:
    """A point that is called by its settings."""
    return Point(", ".join(f"{key}={shown(value)}" for key, value in settings.items()), settings)


def shown(value: Any) -> str:
    """A setting as it is typed on the command line."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def product(*axes: Axis) -> Axis:
    if (size := math.prod(map(len, axes))) > MAX_RUNS:
        raise UserError(f"The product has {size:,} points; the limit is {MAX_RUNS:,}. Use random_search.")
    return tuple(map(_joined, itertools.product(*axes)))


def zipped(*axes: Axis) -> Axis:
    if len(set(map(len, axes))) > 1:
        raise UserError(f"Zipped axes must be equally long, not {', '.join(str(len(a)) for a in axes)}.")
    return tuple(map(_joined, zip(*axes, strict=True)))


def _joined(points: Sequence[Point]) -> Point:
    if repeated := _repeats(key for point in points for key in point.settings):
        raise UserError(f"Two axes both set {repeated[0]}. Leave it to one of them.")
    settings = {key: value for point in points for key, value in point.settings.items()}
    own = [point.tuning for point in points if point.tuning]
    tuning = product(*own) if own else ()
    return Point(", ".join(point.name for point in points if point.name), settings, tuning)


def _repeats(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def random_search(count: int, space: Mapping[str, Sequence[Any] | LogUniform], seed: int = 0) -> Axis:
    """`count` different points, or all that there are. A larger count begins with a smaller one's points."""
    rng = random.Random(seed)

    def draw(choices: Sequence[Any] | LogUniform) -> Any:
        if isinstance(choices, LogUniform):
            return float(f"{choices.low * (choices.high / choices.low) ** rng.random():.3g}")
        return choices[int(rng.random() * len(choices))]

    points: dict[str, Point] = {}
    for _ in range(100 * count):
        point = unnamed({key: checked(key, draw(choices)) for key, choices in space.items()})
        if points.setdefault(point.name, point) and len(points) == count:
            break
    return tuple(points.values())


def load_grid(source: ConfigLike) -> ConfigDict:
    """A grid by name, from a file, or as given; any other config is a grid of one cell.

    'NAME:TEXT' and 'FILE.py:TEXT' hand the text to the file's `get_config`.
    """
    name, found = DEFAULT_PRESET if source is None else "config", source
    if isinstance(source, str) and source in PRESETS:
        name = source
    elif isinstance(source, str | os.PathLike):
        named = {path.stem: path for path in sorted(NAMED_GRIDS.glob("*.py"))}
        parts = re.fullmatch(r"(.*?\.py|\w+):(.*)", str(source)) if not Path(source).is_file() else None
        place, *arguments = parts.groups() if parts else [str(source)]
        path = named.get(place, Path(place))
        name, found = path.stem, call_config_file(path, [*named, *PRESETS], *arguments)
    if not (isinstance(found, ConfigDict) and "cells" in found):
        found = grid(found)
    cells = tuple(found.cells) or (Point(name, {}),)
    names = [cell.name for cell in cells]
    tables = [
        Table(t.title, list(t.cells), t.reference or t.cells[0]) for t in found.tables or [Table(name, names)]
    ]
    if repeated := _repeats(names):
        raise UserError(f"The grid has two cells named '{repeated[0]}'. Rename one.")
    for table in tables:
        if unknown := (set(table.cells) - set(names)) or ({table.reference} - set(table.cells)):
            raise UserError(f"The table '{table.title}' names {unknown}, which is none of its grid's cells.")
    return grid(found.base, cells, found.tuning, tables, found.seeds, found.get("corpora"))
