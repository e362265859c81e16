"""A fitted method with its classes and config: what users tag with, save and load."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from safetensors import SafetensorError

from rcrnn_jax import metrics
from rcrnn_jax.config import flatten, from_settings
from rcrnn_jax.console import log
from rcrnn_jax.data.columns import plain
from rcrnn_jax.data.dataset import make_dataset
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.tables import Source, Table, read_table
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import read_json, staged, write_json
from rcrnn_jax.fitting.blend import load_model
from rcrnn_jax.methods.base import Model

FORMAT_VERSION = 1
_READING_KEYS = ("data.columns.", "data.date_order", "data.gap_days")


@dataclass(eq=False)
class Tagger:
    config: ConfigDict
    classes: Classes
    model: Model
    metrics: dict[str, Any] = field(default_factory=dict)  # from training, for dev and test

    def __repr__(self) -> str:
        return f"Tagger(method={self.config.method!r}, classes={self.classes.names})"

    def predict(self, data: Source, overrides: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The input's rows and columns, with `predicted` and a `score_<label>` a class added.

        `overrides` are settings for reading the table, such as {"data.columns.text": "body"}.
        """
        table, settings = self._read(data, overrides, labelled=False)
        arranged = arrange(table, settings, ("text",))
        scores = self.model.scores(arranged.posts)[arranged.post_of_row]
        added = {"predicted": np.array(self.classes.names, dtype=object)[scores.argmax(1)]}
        added |= {f"score_{name}": column for name, column in zip(self.classes.names, scores.T, strict=True)}
        if replaced := [name for name in added if name in table.frame]:
            log.info(f"The input's own {', '.join(replaced)} give way to the new ones.")
        return pd.concat([table.frame.drop(columns=replaced), pd.DataFrame(added, table.frame.index)], axis=1)

    def evaluate(
        self, data: Source, overrides: Mapping[str, Any] | None = None, split: str | None = None
    ) -> dict[str, Any]:
        """The figures for one split, or for "all". By default: test if the table has that split, else all.

        A split that the table lacks is drawn as training draws it.
        """
        table, settings = self._read(data, overrides, labelled=True)
        posts = arrange(table, settings, ("text", "label")).posts
        split = split or ("test" if (posts.split == "test").any() else "all")
        if self.config.data.folds > 1 and split in ("dev", "test") and split not in posts.split:
            raise UserError(
                f"The model was cross-validated and then fitted on all labels, so it has no {split} split. "
                "Its scores are in metrics.json; evaluate it on new labels."
            )
        if split in posts.split:
            posts = posts[posts.split == split]
        elif split != "all":
            posts = make_dataset(table, settings).splits.get(split, posts[:0])
        gold, names = self.classes.number(posts.label)
        if not (count := (gold != UNLABELLED).sum()):
            raise UserError(
                f"{table.name} has no labelled posts in the split '{split}'. Choose with --split."
            )
        which = "whether or not the model was trained on them" if split == "all" else f"the {split} split"
        log.info(f"Scoring {count:,} labelled posts, {which}.")
        if unseen := names[len(self.classes.names) :]:
            log.info(f"The model has no class {', '.join(unseen)}: such posts count as errors.")
        return metrics.measure(posts.label, self.model.scores(posts), self.classes)

    def _read(
        self, data: Source, overrides: Mapping[str, Any] | None, labelled: bool
    ) -> tuple[Table, ConfigDict]:
        """The table, and config.data as it applies to that table."""
        overrides = flatten(overrides or {})
        settings = from_settings(flatten(self.config) | overrides).data
        for key in (key for key in overrides if not key.startswith(_READING_KEYS)):
            raise UserError(
                f"{key} was fixed in training. Here set only data.columns.*, date_order, gap_days."
            )
        table = read_table(data, settings.columns)
        header = {"", *map(plain, table.frame.columns)}
        # A name that training was given holds only if this table has it too.
        for role, name in settings.columns.items():
            if f"data.columns.{role}" not in overrides and plain(name) not in header:
                settings.columns[role] = None
        if not labelled:
            settings.columns.label = ""
        return table, settings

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
            write_json(draft / "model.json", description)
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
        return Tagger(config, classes, load_model(folder, shared, config, classes), description["metrics"])
    except (OSError, KeyError, TypeError, SafetensorError) as error:
        raise UserError(f"The model in {folder} is not whole ({error}). Copy it again.") from error
