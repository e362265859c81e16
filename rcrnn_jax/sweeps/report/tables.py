"""Rows of figures as display tables."""

import json
import math
from collections import Counter
from collections.abc import Iterator

from rcrnn_jax.evaluation.metrics import MEASURES
from rcrnn_jax.evaluation.statistics import LEVEL
from rcrnn_jax.pages.templating import Shown
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.report import captions
from rcrnn_jax.sweeps.report.summary import OTHER_MEASURES, Row, Summary

_BLANK = "–"
_SHOWN_CLASSES = 14


def _number(value: float, sign: str = "") -> str:
    return _BLANK if math.isnan(value) else f"{value:{sign}z.1f}".replace("-", "−")


def _spread(row: Row, split: str) -> str:
    mean, spread = row[f"{split}_mean"], row[f"{split}_sd"]
    return _number(mean) + ("" if math.isnan(spread) else f" ± {_number(spread)}")


def _range(low: float, high: float, sign: str = "") -> str:
    return "" if math.isnan(low) else f"[{_number(low, sign)}, {_number(high, sign)}]"


def _p(value: float) -> str:
    return (
        _BLANK
        if math.isnan(value)
        else ("<0.001" if value < 0.001 else f"{value:.3f}") + " *" * (value < LEVEL)
    )


def _runs(row: Row) -> str:
    return f"{row['finished']}/{row['planned']}" + (
        f", {row['diverged']} diverged" if row["diverged"] else ""
    )


def _columns(row: Row) -> dict[str, str]:
    difference = (
        f"{_number(row['difference'], '+')} {_range(row['difference_low'], row['difference_high'], '+')}"
    )
    return {
        "Cell": row["title"],
        "Tuned": row["tuned"],
        "Measure": MEASURES[row["measure"]],
        "Dev": _spread(row, "dev"),
        "Test": _spread(row, "test"),
        "95% interval": _range(row["interval_low"], row["interval_high"]) or _BLANK,
        "Difference": "reference" if row["cell"] == row["reference"] else difference.strip(),
        "p": _p(row["p_holm"]),
        "Parameters": _BLANK if row["parameters"] is None else f"{row['parameters']:,}",
        "Runs": _runs(row),
    }


def across_corpora(summary: Summary) -> list[Shown]:
    """For a grid of corpora, each of its tables with a column a corpus."""
    corpora, tables = summary.results.corpora, []
    for table in summary.tables if any(corpora) else ():
        columns = [summary.rows(table, corpus) for corpus in corpora]
        rows = [[each[0]["title"], *map(_starred, each)] for each in zip(*columns, strict=True)]
        tables.append(
            Shown(table.title, ["Cell", *corpora], rows, 1, captions.across_corpora(summary, table))
        )
    return tables


def _starred(row: Row) -> str:
    missing = f" ({_runs(row)})" * (row["finished"] < row["planned"])
    return _spread(row, row["split"]) + " *" * (row["p_holm"] < LEVEL) + missing


def result_table(summary: Summary, table: Table, corpus: str) -> Shown:
    rows = list(map(_columns, summary.rows(table, corpus)))
    if len({row["Measure"] for row in rows}) == 1:
        rows = [row | {"Measure": ""} for row in rows]
    filled = (name for name in rows[0] if any(row[name] not in ("", _BLANK, "reference") for row in rows))
    header = list(dict.fromkeys(["Cell", *filled]))
    cells, names = [[row[name] for name in header] for row in rows], {"Cell", "Tuned", "Measure"} & {*header}
    return Shown(
        _on(table.title, corpus), header, cells, len(names), captions.of_results(summary, table, corpus)
    )


def _on(title: str, corpus: str) -> str:
    return f"{title}, on {corpus}" if corpus else title


def further_tables(summary: Summary, classes: list[Row]) -> list[Shown]:
    """`classes` are the class rows of all cells."""
    tables = []
    for corpus in summary.results.corpora:
        own = [row for row in classes if row["corpus"] == corpus]
        tables += [
            _other_measures(summary, corpus),
            *_by_class(summary, own, corpus),
            _tuning(summary, corpus),
        ]
    return [table for table in tables if table.rows]


def _other_measures(summary: Summary, corpus: str) -> Shown:
    rows = {row["title"]: row for table in summary.tables for row in summary.rows(table, corpus)}
    columns = {"Cell": list(rows)}
    for split, measure in OTHER_MEASURES:
        if set(cells := [_spread(row, f"{split}_{measure}") for row in rows.values()]) != {_BLANK}:
            columns[f"{split.title()} {MEASURES[measure]}"] = cells
    shown = [*map(list, zip(*columns.values(), strict=True))]
    return Shown(_on("Over all classes", corpus), list(columns), shown, 1, f"In percent: {captions.SPREAD}.")


def _by_class(summary: Summary, rows: list[Row], corpus: str) -> Iterator[Shown]:
    """The commonest classes, a column each."""
    sizes = Counter({row["class"]: row["posts"] for row in rows})
    names = [name for name, _ in sizes.most_common(_SHOWN_CLASSES)]
    caption = "In percent: the mean over seeds, with a 95% interval that covers the seeds and the users."
    for key, title in (("f1", "F1 by class"), ("average_precision", "Average precision by class")):
        cells: dict[str, dict[str, str]] = {}
        for row in rows:
            figure = f"{_number(row[key])} {_range(row[f'{key}_low'], row[f'{key}_high'])}".strip()
            cells.setdefault(summary.results.title(row["cell"]), {})[row["class"]] = figure
        shown = [[cell, *(own.get(name, _BLANK) for name in names)] for cell, own in cells.items()]
        yield Shown(_on(title, corpus), ["Cell", *(f"{n} ({sizes[n]:,})" for n in names)], shown, 1, caption)


def _tuning(summary: Summary, corpus: str) -> Shown:
    """Every candidate's dev score. Test scores are left out: they are no ground for a choice."""
    rows = [
        [
            summary.results.title(cell.name),
            cell.tuned,
            _spread(summary.spread(cell, "dev"), "dev"),
            _runs(summary.counts(cell)),
        ]
        for candidates in summary.results.candidates.values()
        for cell in candidates
        if len(candidates) > 1 and cell.corpus == corpus
    ]
    header = ["Cell", "Settings", "Dev", "Runs"]
    return Shown(_on("Tuning on dev", corpus), header, rows, 2, f"In percent: {captions.SPREAD}.")


def provenance(summary: Summary) -> Shown:
    """A column for each setting that runs were trained in."""
    counts = Counter(json.dumps(record) for each in summary.results.provenance.values() for record in each)
    columns = []
    for written, count in counts.most_common():
        record = json.loads(written)
        libraries = record.pop("libraries", {})
        columns.append({"runs": f"{count:,}", **record, **libraries})
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, "unknown") for column in columns)] for name in names]
    header = ["", *(f"Setting {number}" for number in range(1, len(columns) + 1))]
    return Shown("Provenance", header, rows, len(header))
