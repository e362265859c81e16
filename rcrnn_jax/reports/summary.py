"""A sweep's results as rows of figures, before any formatting."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rcrnn_jax.data.labels import Classes
from rcrnn_jax.errors import UserError, nearest
from rcrnn_jax.files import digest, read_json
from rcrnn_jax.statistics import Estimate, Sample, UserBootstrap, estimate, holm
from rcrnn_jax.sweeps.grids import Table
from rcrnn_jax.sweeps.store import Cell, Results

Row = dict[str, Any]
OTHER_MEASURES = [(split, measure) for split in ("dev", "test") for measure in ("accuracy", "weighted_f1")]
UNKNOWN = Estimate(math.nan, [(math.nan, 0)])


@dataclass
class HeldOut:
    """The posts on which some cells are judged: test or, for a table without that split, dev."""

    split: str
    classes: Classes
    text: np.ndarray
    label: np.ndarray
    bootstrap: UserBootstrap = field(repr=False)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "HeldOut":
        split, classes = "test" if "test" in saved else "dev", Classes.from_json(saved["classes"])
        text, label = (np.array(saved[split][column], dtype=object) for column in ("text", "label"))
        return HeldOut(
            split, classes, text, label, UserBootstrap(label, np.array(saved[split]["user"]), classes)
        )


class Summary:
    def __init__(self, results: Results, reference: str | None) -> None:
        self.results, cells = results, results.cells
        if reference is not None and reference not in cells:
            raise UserError(
                f"The sweep has no cell '{reference}'. Did you mean '{nearest(reference, cells)}'?"
            )
        self.tables = [
            Table(t.title, list(dict.fromkeys([*t.cells, reference])), reference) if reference else t
            for t in results.tables
        ]
        files = {name: results.runs[cell.lines[0].run]["held_out"] for name, cell in cells.items()}
        loaded, distinct = {}, dict[str, HeldOut]()
        for file in set(files.values()):  # with and without folds, dev differs where test does not
            saved = read_json(results.folder.shared / file)
            judged = digest(saved["classes"], saved.get("test") or saved["dev"])
            loaded[file] = distinct.setdefault(judged, HeldOut.from_json(saved))
        self.held_out = {name: loaded[file] for name, file in files.items()}
        self._samples = {name: self._sample(cell) for name, cell in cells.items() if cell.finished}
        self._differences = self._compare()

    def _sample(self, cell: Cell) -> Sample:
        posts = self.held_out[cell.name]
        scores = [
            posts.bootstrap.macro_f1(self.results.scores(x, posts.split).argmax(1)) for x in cell.finished
        ]
        return Sample(np.array(scores), self.results.runs[cell.lines[0].run]["seeded"])

    def _compare(self) -> dict[tuple[str, str | None], tuple[Estimate, float]]:
        """Each cell against its table's reference, where both were scored on the same posts."""
        pairs = {
            (name, table.reference): estimate(
                posts.bootstrap.users, self._samples[name], self._samples[table.reference]
            )
            for table in self.tables
            for name in table.cells
            if table.reference and name != table.reference and {name, table.reference} <= self._samples.keys()
            if (posts := self.held_out[name]) is self.held_out[table.reference]
        }
        adjusted = holm([difference.p for difference in pairs.values()])
        return {pair: (pairs[pair], float(p)) for pair, p in zip(pairs, adjusted, strict=True)}

    @property
    def comparisons(self) -> int:
        return len(self._differences)

    def rows(self, table: Table) -> list[Row]:
        return [self._row(self.results.cells[name], table) for name in table.cells]

    def _row(self, cell: Cell, table: Table) -> Row:
        posts, sample = self.held_out[cell.name], self._samples.get(cell.name)
        mean = estimate(posts.bootstrap.users, sample) if sample else UNKNOWN
        difference, p = self._differences.get((cell.name, table.reference), (UNKNOWN, math.nan))
        model = self.results.folder.run(cell.finished[0].run).model if sample else None
        return {
            "table": table.title,
            "cell": cell.name,
            "title": self.results.title(cell.name),
            "tuned": cell.tuned,
            **self.spread(cell, "dev"),
            **self.spread(cell, "test"),
            **dict(zip(("interval_low", "interval_high"), mean.interval, strict=True)),
            "reference": table.reference,
            "difference": difference.value,
            **dict(zip(("difference_low", "difference_high"), difference.interval, strict=True)),
            "p_holm": p,
            "parameters": model and read_json(model / "model.json")["parameters"],
            **self.counts(cell),
            **{
                k: v
                for split, measure in OTHER_MEASURES
                for k, v in self.spread(cell, split, measure).items()
            },
        }

    def spread(self, cell: Cell, split: str, measure: str = "") -> Row:
        """Of macro F1, unless another measure is named."""
        scores = [self.results.figure(line, split, measure or "macro_f1") for line in cell.finished]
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
