"""A run's folder: whose it is, which code has worked in it, and what the run leaves there."""

import itertools
import json
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import History
from rcrnn_jax.files import (
    FORMAT_VERSION,
    check_version,
    local_path,
    names_a_file,
    read_arrays,
    read_json,
    read_notes,
    write_arrays,
    write_json,
    write_text,
)
from rcrnn_jax.provenance import Record, without_commands
from rcrnn_jax.tables.sources import Source, Splits, paths_in
from rcrnn_jax.tagging.tagger import Tagger

OldResults: TypeAlias = Literal["retrain", "accept"] | None  # what to do with the work of other code
SUPERSEDED = "superseded"
_POST_COLUMNS = ("id", "row", "label")


class Sources(NamedTuple):
    data: Source
    labels: Source | None


def settle_old_results(choice: OldResults, found: str) -> bool:
    """Whether to train again. `found` says what other code has left."""
    if choice is None:
        raise UserError(
            f"{found} by other code than this. To train again, add --old_results=retrain, which keeps the "
            f"old files under {SUPERSEDED}/. To go on with them as they are, add --old_results=accept."
        )
    if choice not in ("retrain", "accept"):
        raise UserError(f"old_results is '{choice}', but must be retrain or accept.")
    if choice == "accept":
        log.info(f"{found} by other code than this, and that is accepted.")
    return choice == "retrain"


def new_archive(folder: Path) -> Path:
    """An empty folder for results that are to be made again."""
    archive = next(path for n in itertools.count(1) if not (path := folder / SUPERSEDED / str(n)).exists())
    archive.mkdir(parents=True)
    log.info(f"The old results are now in {archive}.")
    return archive


class RunFolder:
    def __init__(self, path: Path, further_work: Sequence[str] = ()) -> None:
        """`further_work` names what else the run keeps there and builds on."""
        self.path, self._further_work = path, [path / name for name in further_work]
        self.identity, self.checkpoint, self.model = path / "run.json", path / "checkpoint", path / "model"
        self.history, self.metrics = path / "history.jsonl", path / "metrics.json"
        self.scores, self.sources = path / "scores.safetensors", path / "sources.json"
        self.curves = path / "tensorboard"
        self.diverged = path / "diverged.json"  # in a sweep

    @property
    def status(self) -> str:
        return "finished" if self.metrics.exists() else "diverged" if self.diverged.exists() else "waiting"

    @property
    def is_finished(self) -> bool:
        return self.metrics.exists() and self.model.exists()

    @property
    def _work(self) -> list[Path]:
        """What a later call would build on."""
        made = self.checkpoint, self.model, self.diverged, *self._further_work, self.metrics
        return [path for path in made if path.exists()] if self.identity.exists() else []

    @property
    def provenance(self) -> list[Record]:
        """A record for each setting in which the run has been worked on. Format 1 has one of unknowns."""
        return read_json(self.identity).get("provenance", [{"version": "0.1.0", "source": "unknown"}])

    def has_work_of_other_code(self, source: str) -> bool:
        return bool(self._work) and any(r["source"] != source for r in self.provenance)

    def check(self, identity: dict[str, Any], way_out: str = "") -> None:
        """Refuses a folder that holds another run, or files that this one would replace."""
        if not self.identity.exists():
            ours = self.checkpoint, self.model, self.history, self.metrics, self.scores
            for path in filter(Path.exists, (*ours, self.path / "model.json", self.path / "sweep.json")):
                raise UserError(f"{path} exists, and belongs to no single run. Use another --workdir.")
            return
        held = read_json(self.identity)
        check_version(held.get("format_version"), self.identity)
        differing = [
            key
            for part in ("settings", "inputs")
            for key in sorted(held.get(part, {}).keys() | identity[part].keys())
            if held.get(part, {}).get(key) != identity[part].get(key)
        ]
        if differing:
            raise UserError(
                f"{self.path} holds a run that differs in: {', '.join(differing)}. "
                f"Use another --workdir, or delete this one{way_out}."
            )

    def claim(self, identity: dict[str, Any], source: str, old_results: OldResults) -> None:
        """Makes sure that what the folder holds is this run's, and this code's unless the user accepts it."""
        other_code = self.identity.exists() and self.has_work_of_other_code(source)
        if not (other_code and old_results == "retrain"):  # other code may have read the same file otherwise
            self.check(identity, ", or set it aside with --old_results=retrain" * other_code)
        if other_code:
            found = f"The run in {self.path} was {'trained' if self.is_finished else 'begun'}"
            if settle_old_results(old_results, found):
                archive = new_archive(self.path)
                shutil.copy(self.identity, archive)  # it stays until all else has gone, in case of a kill
                for path in filter(
                    Path.exists, (self.history, self.sources, self.scores, self.curves, *self._work)
                ):
                    path.rename(archive / path.name)

    def begin(self, identity: dict[str, Any], record: Record) -> None:
        """Notes who is about to work on the run."""
        records = self.provenance if self._work else []
        records += [record] * (record not in records)
        write_json(self.identity, {"format_version": FORMAT_VERSION, **identity, "provenance": records})

    def write_sources(self, sources: Sources, vectors: str) -> None:
        """Where the posts lie, if they came from files, and the vectors, whose path a model folder lacks."""
        data = sources.data if isinstance(sources.data, Splits) else Splits(sources.data, None, None)
        given = {"data": data.data, "dev": data.dev, "test": data.test, "labels": sources.labels}
        files = {name: [str(path.absolute()) for path in paths_in(each)] for name, each in given.items()}
        on_disk = all(files[name] or each is None for name, each in given.items())
        if names_a_file(vectors):
            vectors = str(Path(vectors).expanduser().absolute())
        write_json(self.sources, (files if on_disk else {}) | {"vectors": vectors})

    def read_sources(self) -> tuple[Sources | None, str | None]:
        """The posts, if all their files are still there, and the vectors."""
        saved = read_json(self.sources) if self.sources.is_file() else {}
        if isinstance(saved, list):  # format 1
            saved = dict(zip(("data", "labels"), saved, strict=True))
        data, dev, test, labels = (
            [Path(p) for p in saved.get(n, [])] for n in ("data", "dev", "test", "labels")
        )
        if not (data and all(map(Path.exists, data + dev + test + labels))):
            return None, saved.get("vectors")
        return Sources(Splits(data, dev or None, test or None), labels or None), saved.get("vectors")

    def write_history(self, history: History) -> None:
        write_text(self.history, "".join(json.dumps(epoch) + "\n" for epoch in history))

    def read_history(self) -> History:
        return [json.loads(line) for line in self.history.read_bytes().splitlines()]

    def write_scores(self, scores: Mapping[str, np.ndarray], dataset: Dataset) -> None:
        """An array a split. The file's metadata names the classes and the posts."""
        notes: dict[str, Any] = {"classes": dataset.classes.names}
        for split in scores:
            notes[split] = {name: getattr(dataset.splits[split], name).tolist() for name in _POST_COLUMNS}
        write_arrays(self.scores, scores, {name: json.dumps(value) for name, value in notes.items()})

    def finish(self, tagger: Tagger, shared: Path | None = None) -> None:
        """Writes metrics.json last: a run is finished when that exists."""
        if self.model.exists():  # from an attempt that was killed just here
            self.model.rename(self.path / f".partial-{uuid.uuid4()}")
        tagger.provenance = without_commands(self.provenance)
        tagger.save(self.model, shared)
        write_json(self.metrics, tagger.metrics)
        for leftover in (self.checkpoint, *self.path.glob(".partial-*")):
            shutil.rmtree(leftover, ignore_errors=True)


def read_scores(run: str | os.PathLike[str]) -> pd.DataFrame:
    """A run's labelled dev and test posts: `split`, `id`, `row`, `label`, `predicted` and a score a class."""
    path = RunFolder(local_path(run)).scores
    if not path.is_file():
        raise UserError(f"{run} holds no scores. Give a finished run's folder, or tag with `rcrnn predict`.")
    scores, notes, parts = read_arrays(path), read_notes(path), []
    if "classes" not in notes:
        raise UserError(f"{path} is of format 1, and names no posts. Tag them with `rcrnn predict`.")
    names = np.array(json.loads(notes["classes"]), object)
    for split, values in sorted(scores.items()):
        posts = {"split": split, **json.loads(notes[split]), "predicted": names[values.argmax(1)]}
        parts.append(pd.DataFrame(posts | dict(zip("score_" + names, values.T, strict=True))))
    every = pd.concat(parts).sort_values(["split", "row"])
    return every[every["label"] != ""].reset_index(drop=True)
