"""A fitted method with its classes and config: what users tag with, save and load."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from ml_collections import ConfigDict
from safetensors import SafetensorError

from rcrnn_jax import metrics
from rcrnn_jax.config import changed, flatten, from_settings, reading_settings
from rcrnn_jax.corpora import open_table, resolve
from rcrnn_jax.curation.labels import with_labels
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.scored import posts_to_score
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import FORMAT_VERSION, digest, read_json, staged, write_json
from rcrnn_jax.fitting.blend import load_model
from rcrnn_jax.fitting.calibration import Calibration
from rcrnn_jax.methods.base import Model
from rcrnn_jax.tables.columns import present
from rcrnn_jax.tables.reading import read_chunks
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tables.writing import check_output
from rcrnn_jax.tagging.rows import score_posts
from rcrnn_jax.tagging.state import State
from rcrnn_jax.tagging.tables import Tagging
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
        with self._tagging(overrides, state, precision, explain) as tagging:
            return tagging.in_memory(open_table(data, reading_settings(overrides, self.config)))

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
        settings = reading_settings(overrides, self.config)
        with self._tagging(overrides, state, precision, explain, shard) as tagging:
            chunks = read_chunks(resolve(data, settings), settings.columns, settings.skip_bad_rows)
            tagging.to_file(chunks, settings.columns, path, shard)

    @contextmanager
    def _tagging(
        self,
        overrides: Mapping[str, Any] | None,
        state: State | None,
        precision: Precision,
        explain: bool,
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[Tagging]:
        """The state changes only if the block succeeds."""
        verdicts = Verdicts(self.model, self.classes, self.calibration, precision, explain)
        unlabelled = flatten(overrides or {}) | {"data.columns.label": ""}
        with nullcontext() if state is None else state.draft(digest(self.fingerprint, shard)) as draft:
            yield Tagging(self.model, verdicts, partial(self.settings_for, overrides=unlabelled), draft)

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
        verdicts = Verdicts(self.model, self.classes, self.calibration, precision, explains=False)
        table = with_labels(data, labels, reading_settings(overrides, self.config))
        posts = posts_to_score(table, self.settings_for(list(table.frame), overrides), split, self.classes)
        return metrics.measure(posts.label, verdicts.decide(score_posts(self.model, posts))[0], self.classes)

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
