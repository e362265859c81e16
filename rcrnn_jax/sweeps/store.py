"""A sweep's folder: what it was asked for, and its runs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import MEASURES
from rcrnn_jax.files import (
    FORMAT_VERSION,
    check_version,
    digest,
    exclusively,
    read_json,
    write_json,
    write_once,
)
from rcrnn_jax.methods.base import Fit
from rcrnn_jax.run_folder import OldResults, RunFolder, new_archive, settle_old_results
from rcrnn_jax.runs import divergence, make_tagger
from rcrnn_jax.sweeps.plan import Plan


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest, self.shared = path, path / "sweep.json", path / "shared"

    def run(self, run: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run)

    def turn(self) -> filelock.BaseFileLock:
        """For the short stretches that workers must take one after another."""
        return filelock.FileLock(self.path / ".lock-turn")

    @contextmanager
    def worker(self, plan: Plan, index: int, count: int) -> Iterator[None]:
        """Holds one share of the plan. A worker on another plan or division could hold the same runs."""
        division = f"-of-{count}-{digest([line.run for line in plan.lines])}"
        with exclusively(self.path, f".lock-{index}{division}"):
            with self.turn():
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
        with self.turn():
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
                "train_labels": int(group.method.dataset.class_counts.sum()),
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
                "row": posts.row.tolist(),
                "starts": posts.starts.tolist(),
            }
        name = f"posts-{digest(content)}.json"
        write_once(self.shared / name, lambda path: write_json(path, content))
        return name

    def keep(self, run: str, fit: Fit, dataset: Dataset) -> None:
        folder = self.run(run)
        folder.write_history(fit.history)
        if fit.model is None:
            write_json(folder.diverged, {"epoch": len(fit.history) + 1, "cause": fit.divergence})
            return log.info(divergence(fit))
        folder.write_scores(fit.scores, dataset)
        folder.finish(tagger := make_tagger(fit, dataset), self.shared)
        measure = fit.job.config.measure
        return log.info(f"{fit.job.name}: dev {MEASURES[measure]} {tagger.metrics['dev'][measure]:.2f}")
