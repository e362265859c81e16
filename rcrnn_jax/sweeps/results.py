"""What a sweep's runs have come to: each cell's tuned settings, and results.csv."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rcrnn_jax.evaluation.metrics import MEASURES
from rcrnn_jax.files import read_arrays, read_json
from rcrnn_jax.provenance import Record
from rcrnn_jax.sweeps.grids import Table, shown
from rcrnn_jax.sweeps.plan import Line
from rcrnn_jax.sweeps.store import SweepFolder
from rcrnn_jax.tables.writing import write_table

Place = tuple[str, str]  # a corpus and a cell, by their names
_ORDER = dict.fromkeys(("macro_f1", "accuracy", "weighted_f1", *MEASURES))
_ABOUT_RUN = ("cell", "chosen", "status", "run", "source", "corpus", "measure")


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell's lines on one corpus, under one choice of its tuned settings."""

    corpus: str
    name: str
    tuned: str
    lines: list[Line]
    finished: list[Line]

    @property
    def measure(self) -> str:
        return self.lines[0].measure


class Results:
    """The state of a sweep's folder at one moment."""

    def __init__(self, folder: SweepFolder) -> None:
        manifest, self.folder = folder.read_manifest(), folder
        self.tables = [Table(**table) for table in manifest["tables"]]
        self.lines = [Line(**line) for line in manifest["lines"]]
        self.corpora = list(dict.fromkeys(line.corpus for line in self.lines))
        self.votes: list[str] = manifest.get("votes", [])  # the cells whose names do not show the SVM's vote
        self.runs: dict[str, dict[str, Any]] = manifest["runs"]
        self.status = {run: folder.run(run).status for run in self.runs}
        finished = (run for run, status in self.status.items() if status == "finished")
        self.metrics = {run: read_json(folder.run(run).metrics) for run in finished}

    @cached_property
    def provenance(self) -> dict[str, list[Record]]:
        ended = (run for run, status in self.status.items() if status != "waiting")
        return {run: self.folder.run(run).provenance for run in ended}

    def title(self, cell: str) -> str:
        """The cell's name, with what else went into its scores."""
        return f"{cell} + SVM vote" if cell in self.votes else cell

    def figure(self, line: Line, split: str, measure: str = "") -> float:
        """By the line's own measure, unless another is named."""
        return self.metrics.get(line.run, {}).get(split, {}).get(measure or line.measure, np.nan)

    def scores(self, line: Line, split: str) -> np.ndarray:
        return read_arrays(self.folder.run(line.run).scores)[split]

    @cached_property
    def candidates(self) -> dict[Place, list[Cell]]:
        """For each cell, all the choices of its tuned settings."""
        grouped: dict[Place, dict[str, list[Line]]] = {}
        for line in self.lines:
            grouped.setdefault((line.corpus, line.cell), {}).setdefault(line.tuned, []).append(line)
        return {
            place: [
                Cell(*place, tuned, lines, [line for line in lines if line.run in self.metrics])
                for tuned, lines in choices.items()
            ]
            for place, choices in grouped.items()
        }

    @cached_property
    def cells(self) -> dict[Place, Cell]:
        """Each under the tuned settings that did best on dev."""

        def merit(cell: Cell) -> float:
            """A diverged run counts as 0, so that fragile settings are not chosen."""
            ended = [self.figure(line, "dev") for line in cell.lines if self.status[line.run] != "waiting"]
            return float(np.nan_to_num(ended).mean()) if cell.finished else -1.0

        return {place: max(choices, key=merit) for place, choices in self.candidates.items()}

    def frame(self) -> pd.DataFrame:
        rows = [self._row(line) for line in self.lines if self.status[line.run] != "waiting"]
        figures = [f"{split}_{measure}" for measure in _ORDER for split in ("dev", "test")]
        columns = [
            "name",
            "seed",
            *figures[:2],
            *self.lines[0].settings,
            *figures[2:6],
            *_ABOUT_RUN,
            *figures[6:],
        ]
        types = {"seed": int, "chosen": bool} | dict.fromkeys(figures, float)
        return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)), dtype=object).astype(types)

    def _row(self, line: Line) -> dict[str, Any]:
        adapted = self.metrics.get(line.run, {}).get("adapted", {})
        return {
            **{key: _as_typed(adapted.get(key, value)) for key, value in line.settings.items()},
            **{f"{s}_{name}": self.figure(line, s, name) for name in MEASURES for s in ("dev", "test")},
            "name": self.title(line.cell) + line.name.removeprefix(line.cell),
            "seed": line.seed,
            "cell": line.cell,
            "chosen": line.tuned == self.cells[line.corpus, line.cell].tuned,
            "status": self.status[line.run],
            "run": f"runs/{line.run}",
            "source": " ".join(dict.fromkeys(each["source"] for each in self.provenance[line.run])),
            "corpus": line.corpus,
            "measure": line.measure,
        }


def _as_typed(value: Any) -> Any:
    return (
        shown(value) if isinstance(value, list) else json.dumps(value) if isinstance(value, dict) else value
    )


def write_results(folder: SweepFolder) -> pd.DataFrame:
    with folder.turn():  # or a slower worker could write older news last
        frame = Results(folder).frame()
        write_table(frame, folder.path / "results.csv")
    return frame
