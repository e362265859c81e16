"""Cells of a label column that are no single class: marks of a missing value, and several labels at once."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from ml_collections import ConfigDict

from rcrnn_jax.data.labels import has_none, label_key
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.table import cell_text

MISSING = frozenset({"NA", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "\\N"})  # as R, SQL and pandas write
_MARKS = {label_key(mark) for mark in (*MISSING, "N/A", "-1")}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SEPARATORS = ";,|#+/&\n"


def clean_labels(
    cells: list[str],
    lists: Mapping[int, list[str]],
    settings: ConfigDict,
    where: Callable[[int], str],
    notes: Counter[str],
) -> list[str]:
    """`lists` are the rows that hold a list of labels, and are blank among the `cells`."""
    renamed = {label_key(old): cell_text(new) for old, new in json.loads(settings.label_map).items()}
    if renamed:
        new = {
            cell: renamed.get(label_key(cell), cell) for cell in {*cells, *itertools.chain(*lists.values())}
        }
        notes["have a label that data.label_map changes"] += sum(new[cell] != cell for cell in cells)
        cells = [new[cell] for cell in cells]
        lists = {row: [new[cell] for cell in labels] for row, labels in lists.items()}
    key_of = {cell: label_key(cell) for cell in set(cells) - {""}}
    named = [*(settings.keep_labels or ()), *settings.leave_out, settings.none_label or ""]
    settled, keys = set(map(label_key, named)) - {""}, set(key_of.values())
    cells, several = list(cells), dict(lists)

    for cell in sorted(cell for cell, key in key_of.items() if key in _MARKS - settled):
        answered = settings.keep_labels is not None
        missing = answered or _is_missing(key_of[cell], keys - _MARKS)
        if missing is None:
            raise UserError(
                f"{where(cells.index(cell))}: the label '{cell}' may be a class, or may mean that there is "
                f"no label. Say which with --config.data.keep_labels={cell} or "
                f"--config.data.leave_out={cell}"
            )
        if missing:
            notes[f"have the label '{cell}', which counts as blank (data.keep_labels makes it a class)"] += (
                cells.count(cell)
            )
            cells = ["" if each == cell else each for each in cells]

    classes = keys | settled
    combined = {
        cell: parts for cell, key in key_of.items() if key not in settled and (parts := _parts(cell, classes))
    }
    if combined:
        several |= {row: combined[cell] for row, cell in enumerate(cells) if cell in combined}
    if several and settings.several_labels == "refuse":
        raise UserError(
            f"{where(min(several))} has several labels ({', '.join(several[min(several)])}), as do "
            f"{len(several) - 1:,} more rows, but a model gives a post one class. Keep each one's first "
            "with --config.data.several_labels=first, leave them unlabelled with "
            "--config.data.several_labels=blank, or make each combination a class with "
            "--config.data.several_labels=combine."
        )
    for row, parts in several.items():
        ways = {"first": parts[0], "blank": "", "combine": "; ".join(sorted(set(parts), key=label_key))}
        cells[row] = ways[settings.several_labels]
    notes[f"have several labels (data.several_labels is {settings.several_labels})"] += len(several)
    return cells


def _is_missing(mark: str, others: set[str]) -> bool | None:
    """None if the other labels do not tell."""
    if all(map(_NUMBER.fullmatch, others)):
        if mark != "-1":
            return True
        return False if others == {"1"} or any(other.startswith("-") for other in others) else None
    # These may be what a labeller calls the none class, if there is no other.
    return None if mark in ("na", "n/a", "null") and not has_none(others) else True


def _parts(cell: str, classes: Collection[str]) -> list[str]:
    """The labels in a cell such as `late; rude`. A name with a comma or a space in it is one label."""
    if _NUMBER.fullmatch(cell):
        return []
    for separator in (*(each for each in _SEPARATORS if each in cell), None):
        parts = [part.strip() for part in cell.split(separator) if part.strip()]
        known = sum(label_key(part) in classes for part in parts)
        if known > 1 and (separator or known == len(parts)):
            return parts
    return []
