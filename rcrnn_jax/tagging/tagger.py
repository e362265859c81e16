"""A fitted method with its classes and config: what users tag with, save and load."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.config import changed, flatten, from_settings, reading_settings, without_paths
from rcrnn_jax.config_keys import checked
from rcrnn_jax.data.labels import Classes, label_type
from rcrnn_jax.data.loader import Loaded, load_posts, open_chunks, open_table
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.scored import posts_to_score
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.data.summary import refuse_missed_context
from rcrnn_jax.data.times import DAY
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.files import (
    FORMAT_VERSION,
    check_version,
    damaged,
    digest,
    file_digest,
    local_path,
    read_json,
    staged,
    write_json,
)
from rcrnn_jax.methods.base import Model
from rcrnn_jax.methods.calibration import Calibration
from rcrnn_jax.methods.ensemble import load_model
from rcrnn_jax.tables.columns import candidates, is_number, present
from rcrnn_jax.tables.sources import Source, paths_in
from rcrnn_jax.tables.table import Table
from rcrnn_jax.tables.writing import check_output
from rcrnn_jax.tagging.predictions import Precision, Predictor
from rcrnn_jax.tagging.rows import score_posts
from rcrnn_jax.tagging.shares import FEWEST_POSTS, expected_shares, fitted_to_table, tell_if_far
from rcrnn_jax.tagging.state import State
from rcrnn_jax.tagging.tables import Tagging


@dataclass(eq=False)
class Tagger:
    config: ConfigDict
    classes: Classes
    model: Model
    calibration: Calibration
    seen: Seen
    metrics: dict[str, Any]  # from training, for dev and test
    label_type: str = "str"  # of the labels that it was given, and so of `predicted`
    provenance: list[dict[str, Any]] = field(default_factory=list)  # what trained it; format 1 has none
    _saved_fingerprint: str = ""

    def __repr__(self) -> str:
        return f"Tagger(method={self.config.method!r}, classes={self.classes.names})"

    @property
    def fingerprint(self) -> str:
        """Saving keeps it, though the saved config has no paths."""
        parts = changed(self.config), vars(self.classes), self.metrics, self.calibration.bias
        return self._saved_fingerprint or digest(*parts)

    def predict(
        self,
        data: Source,
        overrides: Mapping[str, Any] | None = None,
        *,
        state: State | None = None,
        precision: Precision = None,
        explain: bool = False,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """The input's rows and columns, with `predicted`, `confidence` and a `score_<label>` a class added.

        `overrides` are settings for reading the table, such as {"data.columns.text": "body"}. Timelines go on
        from `state`, which is then brought up to date. `precision` is wanted of classes, as in {"B": 80}.
        `explain` adds the phrases behind each tag other than none, and `probabilities` a calibrated one a
        class.
        """
        table = open_table(data, reading_settings(overrides, self.config))
        predictor = self._predictor(precision, explain, self._label_type(table), probabilities)
        with self._tagging(data, overrides, state, predictor) as tagging:
            return tagging.in_memory(table)

    def _label_type(self, table: Table) -> str:
        """Tags can be compared with a DataFrame's labels, also if the model learned from a text file."""
        if not table.origins:
            for column in candidates(list(table.frame), {"label": self.config.data.columns.label}, "label"):
                if (
                    column in table.frame
                    and (kind := label_type(table.frame[column].dropna()[:100])) != "str"
                ):
                    return kind
        return self.label_type

    def predict_file(
        self,
        data: Source,
        output: str | os.PathLike[str] | None,
        overrides: Mapping[str, Any] | None = None,
        *,
        state: State | None = None,
        precision: Precision = None,
        explain: bool = False,
        probabilities: bool = False,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        """Writes what `predict` returns, in bounded memory. Without an `output`, CSV on standard output.

        With `shard` (index, count), only that share of the users is tagged and written.
        """
        if not 0 <= shard[0] < shard[1]:
            raise UserError(f"There is no shard {shard[0]} of {shard[1]}: they count from 0.")
        if path := local_path(output) if output else None:
            check_output(path, data)
        settings = reading_settings(overrides, self.config)
        predictor = self._predictor(precision, explain, self.label_type, probabilities)
        with self._tagging(data, overrides, state, predictor, shard) as tagging:
            tagging.to_file(open_chunks(data, settings), settings.columns, path, shard)

    def _predictor(self, *options: Any) -> Predictor:
        return Predictor(self.model, self.classes, self.calibration, self.seen, *options)

    @contextmanager
    def _tagging(
        self,
        data: Source,
        overrides: Mapping[str, Any] | None,
        state: State | None,
        predictor: Predictor,
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[Tagging]:
        """The state changes only if the block succeeds."""
        unlabelled = flatten(overrides or {}) | {"data.columns.label": ""}
        memory = len(self.classes.names), self.config.data.gap_days * DAY
        with (
            nullcontext() if state is None else state.draft(digest(self.fingerprint, shard), *memory) as draft
        ):
            settings_for = partial(self.settings_for, overrides=unlabelled)
            yield Tagging(self.model, predictor, settings_for, draft, tells=bool(paths_in(data)))
        if predictor.tagged_posts >= FEWEST_POSTS and (
            expected := expected_shares(self.metrics, self.classes)
        ):
            tell_if_far(predictor.sample(), expected, self.classes)

    def calibrated(
        self, data: Source, overrides: Mapping[str, Any] | None = None, *, labels: Source | None = None
    ) -> "Tagger":
        """This model, with its thresholds and confidence fitted to the classes' shares in these posts.

        `labels` is a random labelled sample of them. The table's own labels are not used.
        """
        unlabelled = flatten(overrides or {}) | ({"data.columns.label": ""} if labels is None else {})
        table, cells, settings = self.read(data, None, unlabelled, ("text",))
        return fitted_to_table(self, table, arrange(cells, settings.gap_days).posts, labels, settings)

    def __reduce__(self) -> tuple[Any, ...]:
        """Worker processes are handed the files of a model folder."""
        with tempfile.TemporaryDirectory() as place:
            self.save(folder := Path(place, "model"))
            files = (path for path in folder.rglob("*") if path.is_file())
            return _from_files, ({path.relative_to(folder): path.read_bytes() for path in files},)

    def evaluate(
        self,
        data: Source,
        overrides: Mapping[str, Any] | None = None,
        split: str | None = None,
        *,
        labels: Source | None = None,
        precision: Precision = None,
        class_map: Mapping[str, str] | str | None = None,
    ) -> dict[str, Any]:
        """The figures for one split, or for "all". By default: a counting sheet, or test, or else all.

        Posts that the model has learned are left out, unless `split` is "train" or "all". A split that the
        table lacks is drawn as training draws it. `labels` is a sheet to join to the posts. `class_map`
        renames or merges the model's classes, to match another corpus's labels.
        """
        predictor = self._predictor(precision)
        classes, merged = self.classes.mapped(json.loads(checked("data.label_map", class_map or {})))
        overrides = {"data.keep_labels": classes.names} | flatten(overrides or {})
        table, cells, settings = self.read(data, labels, overrides, ("text", "label"))
        posts = posts_to_score(table, cells, settings, split, classes, self.seen)
        scores = score_posts(self.model, posts)
        tags = merged[predictor.decide(scores)[0]]
        merge = np.sum if self.model.probabilistic else np.max
        scores = np.stack([merge(scores[:, merged == index], 1) for index in range(len(classes.names))], 1)
        return metrics.figures(posts.label, tags, classes, scores)

    def read(
        self,
        data: Source,
        labels: Source | None,
        overrides: Mapping[str, Any] | None,
        required: Sequence[str],
    ) -> Loaded:
        """Posts and their labels, with the settings that they were read by."""
        overrides = {"data.keep_labels": self.classes.names} | flatten(overrides or {})
        settings_for = partial(self.settings_for, overrides=overrides)
        loaded = load_posts(data, labels, reading_settings(overrides, self.config), required, settings_for)
        if self.model.reads_context:
            refuse_missed_context(*loaded)
        return loaded

    def settings_for(self, header: Sequence[object], overrides: Mapping[str, Any] | None) -> ConfigDict:
        """config.data for a table with this header. A column's name from training holds only if there."""
        inherited = {
            f"data.columns.{role}": None if is_number(name) and name not in header else name
            for role, name in present(self.config.data.columns, header).items()
        }
        return reading_settings(inherited | flatten(overrides or {}), self.config)

    def save(self, folder: str | os.PathLike[str], shared: Path | None = None) -> None:
        """Writes a new model folder, whole or not at all. Sweeps keep their vectors once, in `shared`."""
        folder = local_path(folder).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(
                f"{folder} exists and is not an empty folder. Choose another, or delete it first."
            )
        description = {
            "format_version": FORMAT_VERSION,
            "classes": vars(self.classes),
            "shared": shared and Path(os.path.relpath(shared, folder)).as_posix(),
            "parameters": self.model.parameter_count,
            "label_type": self.label_type,
            "fingerprint": self.fingerprint,
            "provenance": self.provenance,
            "config": without_paths(self.config),
            "metrics": self.metrics,
        }
        with staged(folder) as draft:
            self.calibration.save(draft)
            self.model.save(draft, shared)
            description["seen"] = self.seen.save(shared or draft)
            # A safetensors file holds its own checksum.
            others = (
                path for path in sorted(draft.rglob("*")) if path.is_file() and path.suffix != ".safetensors"
            )
            description["checksums"] = {
                path.relative_to(draft).as_posix(): file_digest(path) for path in others
            }
            write_json(draft / "model.json", description | {"checksum": digest(description)})


def _from_files(files: Mapping[Path, bytes]) -> Tagger:
    with tempfile.TemporaryDirectory() as place:
        for name, content in files.items():
            Path(place, name).parent.mkdir(parents=True, exist_ok=True)
            Path(place, name).write_bytes(content)
        return load(place)


def load(folder: str | os.PathLike[str]) -> Tagger:
    """Opens a model folder, or the workdir of a finished run."""
    folder = given = local_path(folder)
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
        check_version(description["format_version"], folder)
        if description["format_version"] > 1 and description.pop("checksum") != digest(description):
            raise damaged(folder / "model.json", "its checksum is wrong")
        for name, expected in description.get("checksums", {}).items():
            if file_digest(folder / name) != expected:
                raise damaged(folder / name, "its checksum is wrong")
        config, classes = from_settings(description["config"]), Classes.from_json(description["classes"])
        shared = description["shared"] and folder / description["shared"]
        return Tagger(
            config,
            classes,
            load_model(folder, shared, config, classes),
            Calibration.load(folder),
            Seen.load((shared or folder) / description["seen"]),
            description["metrics"],
            description.get("label_type", "str"),  # format 1 has none of these three
            description.get("provenance", []),
            description.get("fingerprint", ""),
        )
    except (OSError, KeyError, TypeError) as error:
        raise damaged(folder, error) from error
