"""The datasets of a sweep: each corpus, as each cell reads it."""

from dataclasses import replace
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.data.dataset import Dataset, load_labelled, make_dataset
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.splits import without_copies
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.sweeps.grids import Corpus
from rcrnn_jax.tables.sources import with_splits


class Datasets:
    """Each is made once. `settings` are config.data, here and below."""

    def __init__(self, corpora: dict[str, Corpus]) -> None:
        self._corpora, self._made = corpora, dict[str, Dataset]()
        self._first_text: dict[str, str | None] = {}

    def of(self, name: str, settings: ConfigDict) -> Dataset:
        """A corpus is split by the text that its first cell reads, so that all its cells can be compared."""
        if (key := digest(name, settings.to_dict())) not in self._made:
            first = ConfigDict(settings.to_dict())
            first.columns.text = self._first_text.setdefault(name, settings.columns.text)
            table, cells = self._load(name, settings)
            if first.columns.text == settings.columns.text:
                self._made[key] = make_dataset(table, cells, settings)
            else:
                self._made[key] = self.of(name, first).with_text(cells.text)
        return self._made[key]

    def across(self, name: str, own: ConfigDict, trained: Dataset) -> Dataset:
        """`trained`, tested on this corpus's test split or else on all of it. `own` are its settings."""
        if (key := digest(name, own.to_dict(), id(trained))) not in self._made:
            _, cells = self._load(name, own)
            test, train = arrange(cells, own.gap_days).posts, trained.splits["train"]
            if "test" in test.split:
                test = test[test.split == "test"]
            keys = copy_keys([*test.text, *train.text[train.label != ""]])
            learned = set(keys[len(test) :]) - {""}
            copied = np.array([key in learned for key in keys[: len(test)]], bool) & (test.label != "")
            gold, names = trained.classes.number(without_copies(test.label, copied, None, "test"))
            if unknown := names[len(trained.classes.names) :]:
                raise UserError(
                    f"'{name}' has the labels {', '.join(unknown)}, but its models learn "
                    f'{", ".join(trained.classes.names)}. Map each to one of these, or to "" to leave it '
                    "unscored, with data.label_map in that corpus's settings."
                )
            if (gold == UNLABELLED).all():
                raise UserError(f"'{name}' has no labelled test posts. Give them as Corpus(test=...).")
            labels = np.array([*names, ""], object)[gold]
            self._made[key] = trained.tested_on(replace(test, label=labels))
        return self._made[key]

    def _load(self, name: str, settings: ConfigDict) -> Any:
        if name:
            log.info(f"Corpus '{name}':")
        corpus = self._corpora[name]
        return load_labelled(with_splits(corpus.data, corpus.dev, corpus.test), settings, corpus.labels)
