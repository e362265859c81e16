"""A fitted method with its classes and config: what users tag with, save and load."""

import itertools
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from safetensors import SafetensorError

from rcrnn_jax import metrics
from rcrnn_jax.config import changed, flatten, from_settings, reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.corpora import open_table, resolve
from rcrnn_jax.curation.labels import with_labels
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.data.dataset import make_dataset
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, digest, format_of, read_json, staged, write_json
from rcrnn_jax.fitting.blend import load_model
from rcrnn_jax.fitting.calibration import Calibration
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import SUGGESTED, find_columns, present
from rcrnn_jax.tables.reading import read_chunks
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tables.writing import Chunks, check_output, creating, write_chunks
from rcrnn_jax.tagging.rows import score_rows
from rcrnn_jax.tagging.state import State
from rcrnn_jax.tagging.verdicts import Precision, Verdicts


@dataclass(eq=False)
class Tagger:
    config: ConfigDict
    classes: Classes
    model: Model
    calibration: Calibration
    seen: Seen
    metrics: dict[str, Any]  # from training, for dev and test

    def __repr__(self) -> str:
        return f"Tagger(method={self.config.method!r}, classes={self.classes.names})"

    @property
    def fingerprint(self) -> str:
        return digest(changed(self.config), vars(self.classes), self.metrics, self.calibration.bias)

    def predict(
        self,
        data: Source,
        overrides: Mapping[str, Any] | None = None,
        *,
        state: State | None = None,
        precision: Precision = None,
        explain: bool = False,
    ) -> pd.DataFrame:
        """The input's rows and columns, with `predicted`, `confidence` and a `score_<label>` a class added.

        `overrides` are settings for reading the table, such as {"data.columns.text": "body"}. Timelines go on
        from `state`, which is then brought up to date. `precision` is wanted of classes, as in {"B": 80}.
        `explain` adds the phrases behind each tag other than none.
        """
        verdicts = self._verdicts(precision, explain)
        with self._draft(state, (0, 1)) as draft:
            table = open_table(data, reading_settings(overrides, self.config))
            return self._tag(table, overrides, draft, verdicts)

    def predict_file(
        self,
        data: Source,
        output: str | os.PathLike[str] | None,
        overrides: Mapping[str, Any] | None = None,
        *,
        state: State | None = None,
        precision: Precision = None,
        explain: bool = False,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        """Writes what `predict` returns, in bounded memory. Without an `output`, CSV on standard output.

        With `shard` (index, count), only that share of the users is tagged and written.
        """
        if not 0 <= shard[0] < shard[1]:
            raise UserError(f"There is no shard {shard[0]} of {shard[1]}: they count from 0.")
        if path := Path(output) if output else None:
            check_output(path, data)
        settings, verdicts = reading_settings(overrides, self.config), self._verdicts(precision, explain)
        chunks = read_chunks(resolve(data, settings), settings.columns, settings.skip_bad_rows)
        head = list(itertools.islice(chunks, 2))
        with (
            self._draft(state, shard) as draft,
            creating(path) if path else nullcontext(sys.stdout.buffer) as file,
            tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent if path else None) as scratch,
        ):
            if len(head) == 1 and shard[1] == 1:
                whole = self._tag(head[0], overrides, draft, verdicts)
                header, frames = list(whole), cast(Chunks, lambda: [whole])
            else:
                header, frames = self._stream(
                    itertools.chain(head, chunks), overrides, draft, verdicts, shard, Path(scratch)
                )
            write_chunks(header, frames, file, format_of(path) if path else ".csv")

    def _verdicts(self, precision: Precision, explain: bool = False) -> Verdicts:
        return Verdicts(self.model, self.classes, self.calibration, precision, explain)

    def _tag(
        self, table: Table, overrides: Mapping[str, Any] | None, state: State | None, verdicts: Verdicts
    ) -> pd.DataFrame:
        settings, text = self._to_tag(list(table.frame), table.name, overrides, verdicts)
        scores = score_rows(self.model, read_cells(table, settings, ("text",)), settings.gap_days, state)
        return verdicts.add_to(table.frame, scores, text)

    def _stream(
        self,
        chunks: Iterable[Table],
        overrides: Mapping[str, Any] | None,
        state: State | None,
        verdicts: Verdicts,
        shard: tuple[int, int],
        scratch: Path,
    ) -> tuple[list[object], Chunks]:
        from rcrnn_jax.tagging.stream import Spool  # DuckDB is slow to import

        spool = Spool(chunks, reading_settings(overrides, self.config).columns, scratch)
        settings, text = self._to_tag(spool.header, spool.name, overrides, verdicts)
        spool.score(self.model, settings, shard, state)
        return verdicts.header(spool.header), lambda: (
            verdicts.add_to(frame, scores, text) for frame, scores in spool.scored(len(self.classes.names))
        )

    def _to_tag(
        self, header: Sequence[object], name: str, overrides: Mapping[str, Any] | None, verdicts: Verdicts
    ) -> tuple[ConfigDict, object]:
        """The settings for a table that is to be tagged, and its text column."""
        settings = self.settings_for(header, flatten(overrides or {}) | {"data.columns.label": ""})
        if replaced := [name for name in verdicts.columns(header) if name in header]:
            log.info(f"The input's own {', '.join(replaced)} give way to the new ones.")
        return settings, find_columns(header, settings.columns, ("text",), name)["text"]

    def _draft(self, state: State | None, shard: tuple[int, int]) -> AbstractContextManager[State | None]:
        if state is None:
            return nullcontext()
        return state.draft(digest(self.fingerprint, shard))

    def evaluate(
        self,
        data: Source,
        overrides: Mapping[str, Any] | None = None,
        split: str | None = None,
        *,
        labels: Source | None = None,
        precision: Precision = None,
    ) -> dict[str, Any]:
        """The figures for one split, or for "all". By default: test if the table has that split, else all.

        A split that the table lacks is drawn as training draws it. `labels` is a sheet to join to the posts.
        """
        verdicts = self._verdicts(precision)
        table = with_labels(data, labels, reading_settings(overrides, self.config))
        settings = self.settings_for(list(table.frame), overrides)
        posts = arrange(read_cells(table, settings, ("text", "label")), settings.gap_days).posts
        if (suggested := table.drawn_for(SUGGESTED)[posts.row] & (posts.label != "")).any():
            log.info(f"{suggested.sum():,} labelled posts were suggested by a model, and are not scored.")
            posts = replace(posts, label=np.where(suggested, "", posts.label))
        split = split or ("test" if (posts.split == "test").any() else "all")
        if self.config.data.folds > 1 and (split == "dev" or (split == "test" and split not in posts.split)):
            raise UserError(
                f"The model was cross-validated and then fitted on all labels, so it has no {split} split. "
                "Its scores are in metrics.json; evaluate it on new labels."
            )
        if split in posts.split:
            posts = posts[posts.split == split]
        elif split != "all":
            posts = make_dataset(table, settings).splits.get(split, posts[:0])
            posts = replace(posts, label=np.where(table.drawn_for(SUGGESTED)[posts.row], "", posts.label))
        gold, names = self.classes.number(posts.label)
        if not (count := (gold != UNLABELLED).sum()):
            raise UserError(
                f"{table.name} has no labelled posts in the split '{split}'. Choose with --split."
            )
        which = "whether or not the model was trained on them" if split == "all" else f"the {split} split"
        log.info(f"Scoring {count:,} labelled posts, {which}.")
        if unseen := names[len(self.classes.names) :]:
            log.info(f"The model has no class {', '.join(unseen)}: such posts count as errors.")
        return metrics.measure(posts.label, verdicts.decide(self.model.scores(posts))[0], self.classes)

    def settings_for(self, header: Sequence[object], overrides: Mapping[str, Any] | None) -> ConfigDict:
        """config.data for a table with this header. A column's name from training holds only if there."""
        inherited = {
            f"data.columns.{role}": name for role, name in present(self.config.data.columns, header).items()
        }
        return reading_settings(inherited | flatten(overrides or {}), self.config)

    def save(self, folder: str | os.PathLike[str], shared: Path | None = None) -> None:
        """Writes a new model folder, whole or not at all. Sweeps keep their vectors once, in `shared`."""
        folder = Path(folder).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(
                f"{folder} exists and is not an empty folder. Choose another, or delete it first."
            )
        description = {
            "format_version": FORMAT_VERSION,
            "classes": vars(self.classes),
            "shared": shared and Path(os.path.relpath(shared, folder)).as_posix(),
            "parameters": self.model.parameter_count,
            "config": flatten(self.config),
            "metrics": self.metrics,
        }
        with staged(folder) as draft:
            write_json(draft / "model.json", description | {"seen": self.seen.save(shared or draft)})
            self.calibration.save(draft)
            self.model.save(draft, shared)


def load(folder: str | os.PathLike[str]) -> Tagger:
    """Opens a model folder, or the workdir of a finished run."""
    folder = given = Path(folder)
    if (folder / "model").is_dir():
        folder /= "model"
    if (folder / "sweep.json").exists():
        raise UserError(f"{folder} holds a sweep. Give one run's folder, from the run column of results.csv.")
    if not (folder / "model.json").is_file():
        way_out = (
            "Run its training command again to finish it"
            if (given / "run.json").exists()
            else "Check the path"
        )
        raise UserError(f"{given} holds no finished model. {way_out}.")
    description = read_json(folder / "model.json")
    try:
        if (version := description["format_version"]) != FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, not {FORMAT_VERSION}. Upgrade rcrnn_jax."
            )
        config, classes = from_settings(description["config"]), Classes.from_json(description["classes"])
        shared = description["shared"] and folder / description["shared"]
        model, seen = load_model(folder, shared, config, classes), (shared or folder) / description["seen"]
        return Tagger(
            config, classes, model, Calibration.load(folder), Seen.load(seen), description["metrics"]
        )
    except (OSError, KeyError, TypeError, SafetensorError) as error:
        raise UserError(f"The model in {folder} is not whole ({error}). Copy it again.") from error
