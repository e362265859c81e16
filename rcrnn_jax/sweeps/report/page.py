"""A sweep's HTML page."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.evaluation.metrics import MEASURES
from rcrnn_jax.files import digest
from rcrnn_jax.pages import plots
from rcrnn_jax.pages.templating import Shown, fill
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.report.summary import HeldOut, Summary
from rcrnn_jax.sweeps.results import Cell

_DETAILED_CELLS = 16
_CURVES_A_CELL = 10
_ERRORS = 20
_PRECEDING = 3  # posts beside an error
_SIZE = "data.train_size"


def render(
    summary: Summary, note: str, overview: list[Shown], results: Iterable[Any], further: list[Shown]
) -> str:
    """`results` are pairs of a table and its curves."""
    corpora, cells = summary.results.corpora, list(summary.held_out)
    of_corpus = {corpus: [cell for cell in cells if cell.corpus == corpus] for corpus in corpora}
    share, reference = max(1, _DETAILED_CELLS // len(corpora)), summary.tables[0].reference
    leading = [cell for own in of_corpus.values() for cell in _leading(summary, own, reference)[:share]]
    return fill(
        "sweep.html",
        title=summary.results.folder.path.resolve().name,
        legend=note,
        overview=overview,
        by_size=[plot for own in of_corpus.values() if (plot := _against_size(summary, own))],
        tables=results,
        further=further,
        details=[_details(summary, cell) for cell in leading],
        cells=len(cells),
    )


def _leading(summary: Summary, cells: list[Cell], reference: str | None) -> list[Cell]:
    """The reference, then the cells that did best on dev."""
    finished = [cell for cell in cells if cell.finished]
    return sorted(
        finished, key=lambda cell: (cell.name != reference, -summary.spread(cell, "dev")["dev_mean"])
    )


def curves(summary: Summary, table: Table, corpus: str) -> str | None:
    cells = _leading(summary, summary.cells(table, corpus), table.reference)[: plots.MAX_LINES]
    histories = {
        summary.results.title(cell.name): [
            summary.results.folder.run(line.run).read_history() for line in cell.finished[:_CURVES_A_CELL]
        ]
        for cell in cells
    }
    trained = {name: each for name, each in histories.items() if any(each)}
    measures = {cell.measure for cell in cells}
    return (
        plots.learning_curves(trained, measures.pop() if len(measures) == 1 else "macro_f1")
        if trained
        else None
    )


def _against_size(summary: Summary, cells: list[Cell]) -> str | None:
    """A line for each set of a corpus's cells that differ in data.train_size alone."""
    alike: dict[str, list[Cell]] = {}
    for cell in (cell for cell in cells if cell.finished):
        settings = cell.lines[0].settings.items()
        others = {key: value for key, value in settings if key != _SIZE and f"{key}=" not in cell.tuned}
        alike.setdefault(digest(others), []).append(cell)
    lines = {}
    for own in (
        own for own in alike.values() if len({cell.lines[0].settings.get(_SIZE) for cell in own}) > 1
    ):
        shared = [part for part in own[0].name.split(", ") if all(part in c.name.split(", ") for c in own)]
        name = ", ".join(shared) or own[0].name * (len(alike) > 1) or "All cells"
        means = [(summary.results.runs[c.lines[0].run]["train_labels"], summary.mean(c)) for c in own]
        lines[name + " + SVM vote" * (own[0].name in summary.results.votes)] = sorted(
            (labels, mean.value, *np.clip(mean.interval, 0, 100)) for labels, mean in means
        )
    title = f"{summary.held_out[cells[0]].split.title()} {MEASURES[cells[0].measure]}"
    return (
        plots.against_size(lines, title + f" on {cells[0].corpus}" * bool(cells[0].corpus)) if lines else None
    )


def _details(summary: Summary, cell: Cell) -> dict[str, Any]:
    """The confusions, precision-recall curves and worst errors of the cell's best run on dev."""
    results, posts = summary.results, summary.held_out[cell]
    line = max(cell.finished, key=lambda line: results.figure(line, "dev"))
    figures = results.metrics[line.run][posts.split]
    gold, names = posts.classes.number(posts.label)
    scored = np.flatnonzero(gold != UNLABELLED)
    gold, scores = gold[scored], results.scores(line, posts.split)[scored]

    # A class's margin is its lead over the best other class, so the model's own threshold is 0.
    second, first = np.sort(scores, 1)[:, -2:].T[:, :, None]
    margins = scores - np.where(scores == first, second, first)
    by_class = {
        name: (
            gold == i,
            margins[:, i],
            (figures["per_class"][name]["recall"], figures["per_class"][name]["precision"]),
        )
        for i, name in sorted(enumerate(posts.classes.names), key=lambda item: -(gold == item[0]).sum())
        if name in figures["macro_over"]
    }
    predicted = scores.argmax(1)
    lead = -margins[np.arange(len(gold)), np.minimum(gold, scores.shape[1] - 1)]
    wrong = np.flatnonzero((predicted != gold) & (gold < scores.shape[1]))
    worst = wrong[np.argsort(-lead[wrong], kind="stable")[:_ERRORS]]

    order = sorted(range(len(names)), key=lambda i: names[i] != posts.classes.none)  # as in Figure 2
    counts = np.array(figures["confusion"])[np.ix_(order, order)]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    return {
        "line": line,
        "split": posts.split,
        "score": f"{MEASURES[cell.measure]} {figures[cell.measure]:.1f}",
        "labels": [names[i] for i in order],
        "confusion": [
            (names[i], list(zip(counts[row], shares[row], strict=True))) for row, i in enumerate(order)
        ],
        "curves": plots.precision_recall(by_class) if by_class else None,
        "errors": [
            (_before(posts, scored[i]), posts.text[scored[i]], names[gold[i]], names[predicted[i]], lead[i])
            for i in worst
        ],
    }


def _before(posts: HeldOut, post: int) -> list[tuple[str, str]]:
    """The texts and labels of the last posts before this one in its timeline."""
    first = max(np.flatnonzero(posts.starts[: post + 1])[-1], post - _PRECEDING)
    return list(zip(posts.text[first:post], posts.label[first:post], strict=True))
