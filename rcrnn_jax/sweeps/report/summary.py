"""A sweep's results as rows of figures, before any formatting."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.errors import UserError, nearest
from rcrnn_jax.evaluation.statistics import Estimate, Sample, UserBootstrap, estimate, holm
from rcrnn_jax.files import digest, read_json
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.results import Cell, Results

Row = dict[str, Any]
OTHER_MEASURES = [(split, measure) for split in ("dev", "test") for measure in ("accuracy", "weighted_f1")]
UNKNOWN = Estimate(math.nan, [(math.nan, 0)])
_CLASS_RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The posts on which a cell is judged: test or, for a table without that split, dev."""

    split: str
    classes: Classes
    text: np.ndarray
    label: np.ndarray
    user: np.ndarray
    starts: np.ndarray
    identity: str  # the same for the same posts and labels, whichever text of them was read

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "HeldOut":
        """Format 1 has neither rows nor timelines."""
        split, classes = "test" if "test" in saved else "dev", Classes.from_json(saved["classes"])
        posts = saved[split]
        text, label = (np.array(posts[column], dtype=object) for column in ("text", "label"))
        starts = np.array(posts.get("starts", np.diff(posts["user"], prepend=-1) != 0))
        identity = digest(classes.none, posts["label"], posts["user"], posts.get("row", posts["text"]))
        return HeldOut(split, classes, text, label, np.array(posts["user"]), starts, identity)


class Summary:
    def __init__(self, results: Results, reference: str | None) -> None:
        self.results, names = results, dict.fromkeys(name for _, name in results.cells)
        if reference is not None and reference not in names:
            raise UserError(
                f"The sweep has no cell '{reference}'. Did you mean '{nearest(reference, names)}'?"
            )
        self.tables = [
            Table(t.title, list(dict.fromkeys([*t.cells, reference])), reference) if reference else t
            for t in results.tables
        ]
        load = cache(lambda file: HeldOut.from_json(read_json(results.folder.shared / file)))
        self.held_out = {cell: load(self._run(cell)["held_out"]) for cell in results.cells.values()}
        self._bootstraps: dict[tuple[str, int], UserBootstrap] = {}
        self._samples = {cell: self._sample(cell) for cell in self.held_out if cell.finished}
        self._differences = self._compare()

    def _run(self, cell: Cell) -> dict[str, Any]:
        return self.results.runs[cell.lines[0].run]

    def _bootstrap(self, cell: Cell, *resamples: int) -> UserBootstrap:
        posts = self.held_out[cell]
        if (key := (posts.identity, sum(resamples))) not in self._bootstraps:
            self._bootstraps[key] = UserBootstrap(posts.label, posts.user, *resamples)
        return self._bootstraps[key]

    def _scores(self, cell: Cell) -> list[np.ndarray]:
        """Of each distinct run."""
        lines = {line.run: line for line in cell.finished}.values()
        return [self.results.scores(line, self.held_out[cell].split) for line in lines]

    def _sample(self, cell: Cell) -> Sample:
        bootstrap, classes = self._bootstrap(cell), self.held_out[cell].classes
        scores = [bootstrap.score(cell.measure, each, classes) for each in self._scores(cell)]
        return Sample(np.array(scores), self._run(cell)["seeded"])

    def cells(self, table: Table, corpus: str) -> list[Cell]:
        return [self.results.cells[corpus, name] for name in table.cells]

    def _compare(self) -> dict[tuple[Cell, str], tuple[Estimate, float]]:
        """Each cell against its table's reference, where both have one measure of the same posts."""
        pairs = {}
        for table, corpus in ((table, corpus) for table in self.tables for corpus in self.results.corpora):
            reference = self.results.cells[corpus, str(table.reference)]
            for cell in self.cells(table, corpus):
                judged = {(self.held_out[each].identity, each.measure) for each in (cell, reference)}
                if cell is not reference and cell.finished and reference.finished and len(judged) == 1:
                    samples = self._samples[cell], self._samples[reference]
                    pairs[cell, reference.name] = estimate(self._bootstrap(cell).users, *samples)
        adjusted = holm([difference.p for difference in pairs.values()])
        return {pair: (pairs[pair], float(p)) for pair, p in zip(pairs, adjusted, strict=True)}

    @property
    def comparisons(self) -> int:
        return len(self._differences)

    def rows(self, table: Table, corpus: str) -> list[Row]:
        return [self._row(cell, table) for cell in self.cells(table, corpus)]

    def mean(self, cell: Cell) -> Estimate:
        return estimate(self._bootstrap(cell).users, self._samples[cell]) if cell.finished else UNKNOWN

    def _row(self, cell: Cell, table: Table) -> Row:
        difference, p = self._differences.get((cell, str(table.reference)), (UNKNOWN, math.nan))
        model = self.results.folder.run(cell.finished[0].run).model if cell.finished else None
        others = (self.spread(cell, split, measure) for split, measure in OTHER_MEASURES)
        return {
            "table": table.title,
            "cell": cell.name,
            "title": self.results.title(cell.name),
            "tuned": cell.tuned,
            **self.spread(cell, "dev"),
            **self.spread(cell, "test"),
            **dict(
                zip(("interval_low", "interval_high"), np.clip(self.mean(cell).interval, 0, 100), strict=True)
            ),
            "reference": table.reference,
            "difference": difference.value,
            **dict(zip(("difference_low", "difference_high"), difference.interval, strict=True)),
            "p_holm": p,
            "parameters": model and read_json(model / "model.json")["parameters"],
            **self.counts(cell),
            **{name: value for each in others for name, value in each.items()},
            "corpus": cell.corpus,
            "measure": cell.measure,
            "split": self.held_out[cell].split,
            "train_labels": self._run(cell).get("train_labels"),
        }

    def class_rows(self, cell: Cell) -> list[Row]:
        """The F1 and average precision of each class that has a held-out post."""
        bootstrap, posts = self._bootstrap(cell, _CLASS_RESAMPLES), self.held_out[cell]
        gold, names = bootstrap.number(posts.classes)
        runs, seeded = self._scores(cell), self._run(cell)["seeded"]
        measures = {"f1": bootstrap.f1s, "average_precision": bootstrap.average_precisions}
        found = {name: np.array([of(each, posts.classes) for each in runs]) for name, of in measures.items()}
        rows = []
        for index, count in zip(*np.unique(gold[gold >= 0], return_counts=True), strict=True):
            row = {"corpus": cell.corpus, "cell": cell.name, "class": names[index], "posts": int(count)}
            for name, scores in found.items():
                mean = estimate(bootstrap.users, Sample(scores[:, :, index], seeded))
                low, high = np.clip(mean.interval, 0, 100)
                row |= {name: mean.value, f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
        return rows

    def spread(self, cell: Cell, split: str, measure: str = "") -> Row:
        """Of the cell's own measure, unless another is named."""
        scores = [self.results.figure(line, split, measure) for line in cell.finished]
        name = f"{split}_{measure}" if measure else split
        return {
            f"{name}_mean": float(np.mean(scores)) if scores else math.nan,
            f"{name}_sd": float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan,
        }

    def counts(self, cell: Cell) -> Row:
        states = [self.results.status[line.run] for line in cell.lines]
        return {
            "finished": states.count("finished"),
            "diverged": states.count("diverged"),
            "planned": len(states),
        }
