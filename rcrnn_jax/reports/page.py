"""A sweep's HTML page."""

from typing import Any

import numpy as np

from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.reports import plots, tables
from rcrnn_jax.reports.summary import Summary
from rcrnn_jax.reports.templating import fill
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.store import Cell

_DETAILED_CELLS = 16
_CURVES_A_CELL = 10
_ERRORS = 20


def render(summary: Summary) -> str:
    every = Table("", list(summary.results.cells), summary.tables[0].reference)
    return fill(
        "sweep.html",
        title=summary.results.folder.path.resolve().name,
        legend=tables.legend(summary),
        tables=zip(tables.result_tables(summary), (_curves(summary, t) for t in summary.tables), strict=True),
        further=[*tables.further_tables(summary), tables.provenance(summary)],
        details=[_details(summary, cell) for cell in _leading(summary, every, _DETAILED_CELLS)],
        cells=len(every.cells),
    )


def _leading(summary: Summary, table: Table, count: int) -> list[Cell]:
    """The table's reference, then its cells that did best on dev."""
    cells = [cell for name in table.cells if (cell := summary.results.cells[name]).finished]
    return sorted(cells, key=lambda c: (c.name != table.reference, -summary.spread(c, "dev")["dev_mean"]))[
        :count
    ]


def _curves(summary: Summary, table: Table) -> str | None:
    folder = summary.results.folder
    histories = {
        summary.results.title(cell.name): [
            folder.run(line.run).read_history() for line in cell.finished[:_CURVES_A_CELL]
        ]
        for cell in _leading(summary, table, plots.MAX_LINES)
    }
    trained = {name: each for name, each in histories.items() if any(each)}
    return plots.learning_curves(trained) if trained else None


def _details(summary: Summary, cell: Cell) -> dict[str, Any]:
    """The confusions, precision-recall curves and worst errors of the cell's best run on dev."""
    results, posts = summary.results, summary.held_out[cell.name]
    line = max(cell.finished, key=lambda line: results.figure(line, "dev"))
    figures = results.metrics[line.run][posts.split]
    gold, names = posts.classes.number(posts.label)
    scored = gold != UNLABELLED
    gold, texts, scores = gold[scored], posts.text[scored], results.scores(line, posts.split)[scored]

    # A class's margin is its lead over the best other class, so the model's own threshold is 0.
    second, first = np.sort(scores, 1)[:, -2:].T[:, :, None]
    margins = scores - np.where(scores == first, second, first)
    curves = {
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
        "macro_f1": figures["macro_f1"],
        "labels": [names[i] for i in order],
        "confusion": [
            (names[i], list(zip(counts[row], shares[row], strict=True))) for row, i in enumerate(order)
        ],
        "curves": plots.precision_recall(curves) if curves else None,
        "errors": [(texts[i], names[gold[i]], names[predicted[i]], lead[i]) for i in worst],
    }
