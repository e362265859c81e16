"""What a report's figures are, in words."""

from collections.abc import Iterable

from rcrnn_jax.evaluation.metrics import MEASURES, WITHOUT_NONE
from rcrnn_jax.evaluation.statistics import LEVEL
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.report.summary import Summary
from rcrnn_jax.sweeps.results import Cell

SPREAD = "the mean ± the standard deviation over seeds"
_NAMED_CLASSES = 12


def _measured(summary: Summary, cells: Iterable[Cell]) -> str:
    wordings = set()
    for cell in cells:
        posts, text = summary.held_out[cell], f"{MEASURES[cell.measure]} in percent"
        if cell.measure in WITHOUT_NONE:
            names, none = sorted(set(posts.label) - {"", posts.classes.none}), posts.classes.none
            text += f" over {', '.join(names) if len(names) <= _NAMED_CLASSES else f'{len(names)} classes'}, "
            text += f"without the none class {none}" if none else "with no none class left out"
        wordings.add(text)
    return "; or ".join(sorted(wordings))


def _split(summary: Summary, cells: Iterable[Cell]) -> str:
    return " or ".join(sorted({summary.held_out[cell].split for cell in cells}))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _seeds(cells: Iterable[Cell]) -> str:
    count = max(len(cell.lines) for cell in cells)
    return SPREAD.replace("seeds", f"{count} seeds") if count > 1 else "one seed"


def _holm(summary: Summary) -> str:
    return f"Holm's correction for all {summary.comparisons} comparisons"


def of_results(summary: Summary, table: Table, corpus: str) -> str:
    cells = summary.cells(table, corpus)
    text = _sentence(f"{_measured(summary, cells)}: {_seeds(cells)}")
    text += f" Intervals are at 95%, and cover the seeds and the {_split(summary, cells)} users."
    if len(cells) > 1 and summary.comparisons:
        text += f" Differences from {table.reference} are paired by user; p has {_holm(summary)}."
    return text


def across_corpora(summary: Summary, table: Table) -> str:
    cells = {corpus: summary.cells(table, corpus) for corpus in summary.results.corpora}
    parts = [f"{corpus}: {_split(summary, own)} {_measured(summary, own)}." for corpus, own in cells.items()]
    parts.append(_sentence(f"each figure is {_seeds(cell for own in cells.values() for cell in own)}"))
    if summary.comparisons:
        parts.append(
            f"* marks a difference from {table.reference} with p below {LEVEL}, after {_holm(summary)}."
        )
    return " ".join(parts)


def legend(summary: Summary) -> str:
    results, split = summary.results, _split(summary, summary.held_out)
    by_corpus = (
        f"on {corpus}, " * bool(corpus)
        + _measured(summary, (c for c in summary.held_out if c.corpus == corpus))
        for corpus in results.corpora
    )
    text = _sentence(f"{'; '.join(by_corpus)}: {SPREAD}")
    text += f" Each 95% interval covers both the seeds and the {split} users; one seed gives none."
    if summary.comparisons:
        text += (
            f" Differences from a table's reference are paired by user. p has {_holm(summary)}, and the "
            f"intervals have none; * marks p below {LEVEL}."
        )
    if "dev" in split:
        text += " Where there is no test split, the scores flatter by whatever was chosen on dev."
    tries = {name: len(each) for (_, name), each in results.candidates.items()}
    if fewer := [name for name, count in tries.items() if count < max(tries.values())]:
        text += f" Cells had up to {max(tries.values())} tries on dev; {', '.join(fewer)} had fewer."
    if len(sources := {each["source"] for run in results.provenance.values() for each in run}) > 1:
        text += f" The runs come from {len(sources)} versions of the code."
    if waiting := list(results.status.values()).count("waiting"):
        text += f" The sweep is unfinished: {waiting:,} runs are still to come."
    return text
