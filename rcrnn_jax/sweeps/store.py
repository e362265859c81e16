"""A sweep's folder: what it was asked for, its runs, and the results that follow from them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import (
    FORMAT_VERSION,
    check_version,
    digest,
    exclusively,
    read_arrays,
    read_json,
    write_arrays,
    write_json,
    write_once,
)
from rcrnn_jax.methods.base import Fit
from rcrnn_jax.provenance import Record
from rcrnn_jax.run_folder import OldResults, RunFolder, new_archive, settle_old_results
from rcrnn_jax.runs import divergence, make_tagger
from rcrnn_jax.sweeps.grids import Table, shown
from rcrnn_jax.sweeps.plan import Line, Plan
from rcrnn_jax.tables.writing import write_table

_OTHER_FIGURES = ("dev_accuracy", "test_accuracy", "dev_weighted_f1", "test_weighted_f1")


@dataclass(frozen=True)
class Cell:
    """A cell's lines under the tuned settings that did best on dev."""

    name: str
    tuned: str
    lines: list[Line]
    finished: list[Line]


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest, self.shared = path, path / "sweep.json", path / "shared"

    def run(self, run: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run)

    def _turn(self) -> filelock.BaseFileLock:
        """For the short stretches that workers must take one after another."""
        return filelock.FileLock(self.path / ".lock-turn")

    @contextmanager
    def worker(self, plan: Plan, index: int, count: int) -> Iterator[None]:
        """Holds one share of the plan. A worker on another plan or division could hold the same runs."""
        division = f"-of-{count}-{digest([line.run for line in plan.lines])}"
        with exclusively(self.path, f".lock-{index}{division}"):
            with self._turn():
                for other in self.path.glob(".lock-*-of-*"):
                    if not other.name.endswith(division):
                        with exclusively(self.path, other.name):
                            pass
            yield

    def of_other_code(self, plan: Plan, source: str) -> list[str]:
        """The plan's runs that hold work of other code than that with this fingerprint."""
        runs = (run.id for group in plan.groups for run in group.runs)
        return [run for run in runs if self.run(run).has_work_of_other_code(source)]

    def settle_old_results(self, plan: Plan, source: str, choice: OldResults) -> None:
        """Runs to train again move into a folder that is a sweep itself, and can still be reported."""
        if not self.manifest.exists():
            return
        with self._turn():
            old = self.of_other_code(plan, source)
            if old and settle_old_results(
                choice, f"{len(old):,} of the runs in {self.path} were trained or begun"
            ):
                archive = SweepFolder(new_archive(self.path))
                archive.shared.symlink_to(Path("..", "..", self.shared.name), target_is_directory=True)
                for path in filter(Path.exists, (self.manifest, self.path / "results.csv")):
                    shutil.copy(path, archive.path)
                (archive.path / "runs").mkdir()
                for run in old:
                    self.run(run).path.rename(archive.run(run).path)
                if (report := self.path / "report").exists():
                    report.rename(archive.path / report.name)

    def declare(self, plan: Plan) -> None:
        """Makes this plan the one that results and reports are about. Earlier plans' runs stay."""
        if not self.manifest.exists():
            for path in filter(
                Path.exists, (self.path / name for name in ("run.json", "results.csv", "report"))
            ):
                raise UserError(f"{path} exists, and belongs to no sweep. Use another --workdir.")
        else:
            self.read_manifest()
        datasets = {id(group.method.dataset): group.method.dataset for group in plan.groups}
        files = {key: self._keep_held_out(dataset) for key, dataset in datasets.items()}
        runs = {
            run.id: {
                "held_out": files[id(group.method.dataset)],
                "seeded": group.method.uses("seed", run.config),
            }
            for group in plan.groups
            for run in group.runs
        }
        tables, lines = ([asdict(each) for each in items] for items in (plan.grid.tables, plan.lines))
        content = {"tables": tables, "lines": lines, "runs": runs, "votes": plan.votes}
        write_json(self.manifest, {"format_version": FORMAT_VERSION, **content})

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise UserError(
                f"{self.path} holds no sweep. Make one with `rcrnn sweep`; --config may be a preset."
            )
        manifest = read_json(self.manifest)
        check_version(manifest.get("format_version"), self.manifest)
        return manifest

    def _keep_held_out(self, dataset: Dataset) -> str:
        """Keeps the dev and test posts for reports. Runs with the same file can be compared in pairs."""
        content: dict[str, Any] = {"classes": vars(dataset.classes)}
        for name in dataset.splits.keys() - {"train"}:
            posts = dataset.splits[name]
            content[name] = {
                "text": posts.text.tolist(),
                "label": posts.label.tolist(),
                "user": posts.user_numbers.tolist(),
            }
        name = f"posts-{digest(content)}.json"
        write_once(self.shared / name, lambda path: write_json(path, content))
        return name

    def keep(self, run: str, fit: Fit, dataset: Dataset) -> None:
        folder = self.run(run)
        folder.write_history(fit.history)
        if fit.model is None:
            write_json(folder.diverged, {"epoch": len(fit.history) + 1})
            return log.info(divergence(fit))
        write_arrays(folder.scores, fit.scores)
        folder.finish(tagger := make_tagger(fit, dataset), self.shared)
        return log.info(f"{fit.job.name}: dev macro F1 {tagger.metrics['dev']['macro_f1']:.2f}")

    def write_results(self) -> pd.DataFrame:
        with self._turn():  # or a slower worker could write older news last
            frame = Results(self).frame()
            write_table(frame, self.path / "results.csv")
        return frame


class Results:
    """The state of a sweep's folder at one moment."""

    def __init__(self, folder: SweepFolder) -> None:
        manifest, self.folder = folder.read_manifest(), folder
        self.tables = [Table(**table) for table in manifest["tables"]]
        self.lines = [Line(**line) for line in manifest["lines"]]
        self.votes: list[str] = manifest.get("votes", [])  # the cells whose names do not show the SVM's vote
        self.runs: dict[str, dict[str, Any]] = manifest["runs"]
        self.status = {run: folder.run(run).status for run in self.runs}
        self.metrics = {
            r: read_json(folder.run(r).metrics) for r, s in self.status.items() if s == "finished"
        }

    @cached_property
    def provenance(self) -> dict[str, list[Record]]:
        return {
            run: self.folder.run(run).provenance for run, status in self.status.items() if status != "waiting"
        }

    def title(self, cell: str) -> str:
        """The cell's name, with what else went into its scores."""
        return f"{cell} + SVM vote" if cell in self.votes else cell

    def figure(self, line: Line, split: str, measure: str = "macro_f1") -> float:
        return self.metrics.get(line.run, {}).get(split, {}).get(measure, np.nan)

    def scores(self, line: Line, split: str) -> np.ndarray:
        return read_arrays(self.folder.run(line.run).scores)[split]

    @cached_property
    def candidates(self) -> dict[str, list[Cell]]:
        """For each cell, all the choices of its tuned settings."""
        grouped: dict[str, dict[str, list[Line]]] = {}
        for line in self.lines:
            grouped.setdefault(line.cell, {}).setdefault(line.tuned, []).append(line)
        return {
            name: [Cell(name, t, ls, [x for x in ls if x.run in self.metrics]) for t, ls in choices.items()]
            for name, choices in grouped.items()
        }

    @cached_property
    def cells(self) -> dict[str, Cell]:
        def merit(cell: Cell) -> float:
            """The mean on dev. A diverged run counts as 0, so that fragile settings are not chosen."""
            ended = [self.figure(line, "dev") for line in cell.lines if self.status[line.run] != "waiting"]
            return float(np.nan_to_num(ended).mean()) if cell.finished else -1.0

        return {name: max(choices, key=merit) for name, choices in self.candidates.items()}

    def frame(self) -> pd.DataFrame:
        rows = [
            {
                "name": self.title(line.cell) + line.name.removeprefix(line.cell),
                "seed": line.seed,
                "dev_macro_f1": self.figure(line, "dev"),
                "test_macro_f1": self.figure(line, "test"),
                **{
                    key: shown(value) if isinstance(value, list) else value
                    for key, value in line.settings.items()
                },
                **{name: self.figure(line, *name.split("_", 1)) for name in _OTHER_FIGURES},
                "cell": line.cell,
                "chosen": line.tuned == self.cells[line.cell].tuned,
                "status": self.status[line.run],
                "run": f"runs/{line.run}",
                "source": " ".join(dict.fromkeys(each["source"] for each in self.provenance[line.run])),
            }
            for line in self.lines
            if self.status[line.run] != "waiting"
        ]
        swept = list(self.lines[0].settings)
        columns = [
            "name",
            "seed",
            "dev_macro_f1",
            "test_macro_f1",
            *swept,
            *_OTHER_FIGURES,
            "cell",
            "chosen",
            "status",
            "run",
            "source",
        ]
        types = {"seed": int, "dev_macro_f1": float, "test_macro_f1": float, "chosen": bool} | dict.fromkeys(
            _OTHER_FIGURES, float
        )
        return pd.DataFrame(rows, columns=columns, dtype=object).astype(types)
