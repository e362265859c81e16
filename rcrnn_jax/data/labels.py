"""The classes, and which of them is the none class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.data.scripts import few_marks
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.table import cell_text

MAX_CLASSES = 1000
UNLABELLED = -1
NONE_NAMES = frozenset({"n", "none", "other"})
_YES_AND_NO = (("true", "false"), ("1", "0"), ("1", "-1"), ("t", "f"))
_NEGATION = re.compile(r"(?:not?|non)[\s_-]?(.+)")


def label_key(label: str) -> str:
    """What the spellings of one class share: 'B', 'b' and ' B '; '1' and '1.0'."""
    key = " ".join(unicodedata.normalize("NFC", few_marks(label)).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


def spellings(cells: Iterable[str]) -> dict[str, str]:
    """Each class's key, with its commonest spelling."""
    names: dict[str, str] = {}
    for cell, _ in sorted(Counter(cells).items(), key=lambda item: (-item[1], item[0])):
        if key := label_key(cell):
            names.setdefault(key, key if re.fullmatch(r"-?\d+", key) else " ".join(cell.split()))
    if len(names) > MAX_CLASSES:
        raise UserError(
            f"The label column has {len(names):,} different values; the limit is {MAX_CLASSES:,}. "
            "Name the right column with --config.data.columns.label=NAME."
        )
    return names


def find_none(names: dict[str, str], chosen: str | None) -> str | None:
    """The key of the none class. `chosen` is data.none_label: '' says that there is none."""
    if chosen is None:
        found = sorted(NONE_NAMES.intersection(names))
        if len(found) > 1:
            listed = " and ".join(f"'{names[key]}'" for key in found)
            raise UserError(
                f"{listed} could each be the none class. Choose with --config.data.none_label=LABEL."
            )
        return found[0] if found else _negative(set(names))
    return known_key(chosen, names, "data.none_label") if chosen else None


def has_none(keys: set[str]) -> bool:
    return bool(keys & NONE_NAMES or _negative(keys))


def _negative(keys: set[str]) -> str | None:
    """The answer no, where the labels answer a question: yes and no, 1 and 0, `spam` and `not spam`."""
    if {"yes", "no"} <= keys:
        return "no"
    for key, other in (sorted(keys), sorted(keys, reverse=True)) if len(keys) == 2 else ():
        negated = _NEGATION.fullmatch(key)
        if (other, key) in _YES_AND_NO or (negated and negated[1] == other):
            return key
    return None


def known_key(label: str, names: dict[str, str], setting: str) -> str:
    if label_key(label) not in names:
        raise UserError(
            f"{setting} names '{label}', but the labels are: {', '.join(sorted(names.values()))}."
        )
    return label_key(label)


def label_type(values: Iterable[Any]) -> str:
    """Whether labels were given as `int`, `float` or `bool`, or else as `str`."""
    kind = pd.api.types.infer_dtype([value for value in values if cell_text(value)])
    return {"integer": "int", "floating": "float", "mixed-integer-float": "float", "boolean": "bool"}.get(
        kind, "str"
    )


def typed(names: Sequence[str], kind: str) -> list[Any]:
    """The classes' names in the type that labels were given in, if all have it."""
    parse: Any = {
        "int": int,
        "float": float,
        "bool": lambda name: bool(("false", "true").index(name.lower())),
    }
    try:
        return list(map(parse.get(kind, str), names))
    except ValueError:
        return list(names)


@dataclass(frozen=True)
class Classes:
    """A model's classes. The none class, if there is one, is the last."""

    names: tuple[str, ...]
    has_none: bool
    left_out: tuple[str, ...] = ()  # labels that count as blank

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Classes":
        return Classes(tuple(saved["names"]), saved["has_none"], tuple(saved["left_out"]))

    @property
    def none(self) -> str | None:
        return self.names[-1] if self.has_none else None

    @property
    def of_interest(self) -> tuple[str, ...]:
        return self.names[: len(self.names) - self.has_none]

    def mapped(self, new_names: Mapping[str, Any]) -> tuple["Classes", np.ndarray]:
        """The classes under new names, which several may share, and each class's index among them."""
        known = {label_key(name): name for name in self.names}
        new = {known_key(old, known, "class_map"): cell_text(name) for old, name in new_names.items()}
        if not all(new.values()):
            raise UserError("class_map leaves a class without a name. Map it to the none class instead.")
        renamed = [new.get(key, name) for key, name in known.items()]
        last_of = {label_key(name): name for name in reversed(renamed)}  # so that the none class stays last
        keys = list(last_of)[::-1]
        classes = replace(self, names=tuple(last_of[key] for key in keys))
        return classes, np.array([keys.index(label_key(name)) for name in renamed])

    def number(self, cells: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each label's index, and the names that those indexes refer to: ours, then any that we lack."""
        index = {label_key(name): i for i, name in enumerate(self.names)}
        index |= dict.fromkeys(("", *map(label_key, self.left_out)), UNLABELLED)
        unseen = {key: name for key, name in sorted(spellings(cells).items()) if key not in index}
        index |= {key: i for i, key in enumerate(unseen, len(self.names))}
        of_cell = {cell: index[label_key(cell)] for cell in set(cells)}
        return np.array([of_cell[cell] for cell in cells], np.int32), (*self.names, *unseen.values())


def class_weights(counts: np.ndarray, has_none: bool, power: float) -> np.ndarray:
    """(f_none / f_class) ** power: the paper's weights at 1. Without a none class the commonest weighs 1."""
    counts = np.maximum(counts, 1)  # a teacher may never give one of its classes
    return ((counts[-1] if has_none else counts.max()) / counts) ** power
