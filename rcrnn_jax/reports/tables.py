"""Rows of figures as display tables, and those as Markdown and LaTeX."""

import json
import math
import re
from collections import Counter

from rcrnn_jax.console import printable
from rcrnn_jax.reports.latex import escaped
from rcrnn_jax.reports.summary import OTHER_MEASURES, Row, Summary
from rcrnn_jax.reports.templating import Shown
from rcrnn_jax.statistics import LEVEL

_BLANK = "–"
_NAMED_CLASSES = 12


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
        "Dev": _spread(row, "dev"),
        "Test": _spread(row, "test"),
        "95% interval": _range(row["interval_low"], row["interval_high"]) or _BLANK,
        "Difference": "reference" if row["cell"] == row["reference"] else difference.strip(),
        "p": _p(row["p_holm"]),
        "Parameters": _BLANK if row["parameters"] is None else f"{row['parameters']:,}",
        "Runs": _runs(row),
    }


def result_tables(summary: Summary) -> list[Shown]:
    tables = []
    for table in summary.tables:
        rows = list(map(_columns, summary.rows(table)))
        header = [name for name in rows[0] if any(row[name] not in ("", _BLANK, "reference") for row in rows)]
        header = list(dict.fromkeys(["Cell", *header]))
        tables.append(
            Shown(table.title, header, [[r[name] for name in header] for r in rows], 1 + ("Tuned" in header))
        )
    return tables


def further_tables(summary: Summary) -> list[Shown]:
    return _other_measures(summary) + _tuning(summary)


def _other_measures(summary: Summary) -> list[Shown]:
    """Accuracy and F1 weighted by support, both over all classes."""
    rows = {row["title"]: row for table in summary.tables for row in summary.rows(table)}
    columns = {
        f"{split.title()} {measure.replace('_f1', ' F1')}": [
            _spread(row, f"{split}_{measure}") for row in rows.values()
        ]
        for split, measure in OTHER_MEASURES
    }
    columns = {"Cell": list(rows)} | {
        name: cells for name, cells in columns.items() if set(cells) != {_BLANK}
    }
    return [Shown("Over all classes", list(columns), [*map(list, zip(*columns.values(), strict=True))], 1)]


def _tuning(summary: Summary) -> list[Shown]:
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
        if len(candidates) > 1
    ]
    return [Shown("Tuning on dev", ["Cell", "Settings", "Dev", "Runs"], rows, 2)] if rows else []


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


def _scored_classes(summary: Summary) -> str:
    wordings = set()
    for posts in summary.held_out.values():
        names = sorted(set(posts.label) - {"", posts.classes.none})
        over = ", ".join(names) if len(names) <= _NAMED_CLASSES else f"{len(names)} classes"
        none = posts.classes.none
        wordings.add(
            f"over {over}, " + (f"without the none class {none}" if none else "with no none class left out")
        )
    return "; or ".join(sorted(wordings))


def legend(summary: Summary) -> str:
    split = " or ".join(sorted({posts.split for posts in summary.held_out.values()}))
    text = (
        f"Macro F1 in percent {_scored_classes(summary)}: the mean ± the standard deviation over seeds. "
        f"Each 95% interval covers both the seeds and the {split} users; one seed gives none."
    )
    if summary.comparisons:
        text += (
            f" Differences from a table's reference are paired by user. p has Holm's correction for all "
            f"{summary.comparisons} comparisons, and the intervals have none; * marks p below {LEVEL}."
        )
    if "dev" in split:
        text += " There is no test split, so the scores flatter by whatever was chosen on dev."
    tries = {name: len(each) for name, each in summary.results.candidates.items()}
    if fewer := [name for name, count in tries.items() if count < max(tries.values())]:
        text += f" Cells had up to {max(tries.values())} tries on dev; {', '.join(fewer)} had fewer."
    if len(sources := {each["source"] for run in summary.results.provenance.values() for each in run}) > 1:
        text += f" The runs come from {len(sources)} versions of the code."
    if waiting := list(summary.results.status.values()).count("waiting"):
        text += f" The sweep is unfinished: {waiting:,} runs are still to come."
    return text


def markdown(tables: list[Shown], note: str) -> str:
    def escaped(text: str) -> str:  # an underscore within a word, and a bracket before a number, mean nothing
        return re.sub(r"[\\|`*<&$~]|\b_|_\b|\](?=[(\[:])", r"\\\g<0>", printable(" ".join(text.split())))

    parts = []
    for table in tables:
        rule = ["---" if i < table.text_columns else "---:" for i in range(len(table.header))]
        lines = [table.header, rule, *([escaped(cell) for cell in row] for row in table.rows)]
        parts += [f"### {escaped(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join([*parts, escaped(note)]) + "\n"


def latex(tables: list[Shown], note: str, origin: Shown) -> str:
    """The `origin` of the figures is a comment, since no paper prints it."""
    parts = ["% Needs \\usepackage{booktabs}.", f"% {escaped(note)}"]
    parts += [
        "% " + printable(" ".join(f"{name}: {' | '.join(cells)}".split())) for name, *cells in origin.rows
    ]
    for table in tables:
        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in [table.header, *table.rows])
        alignment = ("l" * table.text_columns).ljust(len(table.header), "r")
        parts += [
            "",
            r"\begin{table*}",
            r"\centering\scriptsize\tabcolsep=4pt",
            rf"\caption{{{escaped(table.title)}}}",
        ]
        parts += [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
        ]
        parts += [r"\end{tabular}", r"\end{table*}"]
    return "\n".join(parts) + "\n"
