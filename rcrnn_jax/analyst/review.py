"""The labels that are likeliest to be wrong, as a sheet to correct."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.config import flatten, get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import make_dataset
from rcrnn_jax.data.folds import FEW_LABELS_FOLDS
from rcrnn_jax.data.labels import UNLABELLED
from rcrnn_jax.data.loader import Loaded
from rcrnn_jax.data.marks import COUNTING, DRAWN_FOR, REVIEW, drawn_for
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import local_path
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Hardware, Job
from rcrnn_jax.methods.calibration import calibrate
from rcrnn_jax.methods.fitting import fit_jobs
from rcrnn_jax.run_folder import RunFolder
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagging.rows import score_some
from rcrnn_jax.tagging.tagger import Tagger, load

_CONTEXT_POSTS = 2
Model = Tagger | str | os.PathLike[str]


def label_errors(
    model: Model, data: Source, overrides: Mapping[str, Any] | None = None, *, labels: Source | None = None
) -> pd.DataFrame:
    """The posts whose label is not their likeliest class, the least likely label first.

    Where the model has learned a post, its probabilities are those of cross-validation.
    """
    tagger, posts, probabilities = held_out_probabilities(model, data, overrides, labels)
    gold = tagger.classes.number(posts.label)[0]
    known = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    doubted, of_label = likeliest_errors(gold[known], probabilities[known])
    listed = known[doubted]
    columns = {role: getattr(posts, role)[listed] for role in ("id", "user") if getattr(posts, role).any()}
    columns |= {
        "text": posts.text[listed],
        "label": posts.label[listed],
        "likeliest": np.array(tagger.classes.names, object)[probabilities[listed].argmax(1)],
        "probability_of_label": of_label.round(4),
        "posts_before": [_before(posts, post) for post in listed],
    }
    return pd.DataFrame(columns, dtype=object).assign(**{DRAWN_FOR: REVIEW})


def likeliest_errors(gold: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posts in order, and the probability of each one's label: 0 for a class that the model lacks."""
    size = probabilities.shape[1]
    of_label = np.pad(probabilities, ((0, 0), (0, 1)))[np.arange(len(gold)), np.minimum(gold, size)]
    doubted = np.flatnonzero(probabilities.argmax(1) != gold)
    doubted = doubted[np.argsort(of_label[doubted], kind="stable")]
    return doubted, of_label[doubted]


def _before(posts: Posts, post: int) -> str:
    return "\n".join(posts.text[post - min(_CONTEXT_POSTS, posts.context["position"][post]) : post])


def held_out_probabilities(
    model: Model, data: Source, overrides: Mapping[str, Any] | None, labels: Source | None
) -> tuple[Tagger, Posts, np.ndarray]:
    """NaN for a post without a label, and for one of a counting sheet, which must stay a fair sample."""
    tagger = model if isinstance(model, Tagger) else load(model)
    loaded = tagger.read(data, labels, overrides, ("text", "label"))
    posts = arrange(loaded.cells, loaded.settings.gap_days).posts
    labelled = tagger.classes.number(posts.label)[0] != UNLABELLED
    labelled = np.flatnonzero(labelled & ~drawn_for(loaded.table, COUNTING)[posts.row])
    if not len(labelled):
        raise UserError(f"{loaded.table.name} has no labels to check. Give them with --labels.")
    probabilities = np.full((len(loaded.cells), len(tagger.classes.names)), np.nan)
    learned = tagger.seen.find(posts[labelled]).learned
    if len(new := labelled[~learned]):
        logits = tagger.model.logits(score_some(tagger.model, posts, new))
        probabilities[posts.row[new]] = tagger.calibration.probabilities(logits)
    if learned.any():
        log.info(f"The model has learned {learned.sum():,} of these labels, so it is trained again in folds.")
        vectors = None if isinstance(model, Tagger) else RunFolder(local_path(model)).read_sources()[1]
        rows = posts.row[labelled[learned]]
        probabilities[rows] = _cross_validated(tagger, loaded, vectors)[rows]
        if missed := np.isnan(probabilities[rows, 0]).sum():
            log.info(f"{missed:,} of them are copies of one another, and cannot be checked.")
    return tagger, posts, probabilities[posts.row]


def _cross_validated(tagger: Tagger, loaded: Loaded, vectors: str | None) -> np.ndarray:
    """By row. All splits are pooled, and suggested posts count as any others."""
    settings = ConfigDict(loaded.settings)
    settings.folds, settings.train_size = FEW_LABELS_FOLDS, 0
    table = replace(loaded.table, frame=loaded.table.frame.copy(deep=False))
    counting = drawn_for(table, COUNTING)
    table.frame[DRAWN_FOR] = np.where(counting, COUNTING, "")
    dataset = make_dataset(table, replace(loaded.cells, split=[""] * len(counting)), settings)
    config = get_config(
        tagger.config, flatten(settings, "data.") | ({"vectors.source": vectors} if vectors else {})
    )
    (fit,) = fit_jobs(find_method(config.method)(config, dataset), [Job(config)], Hardware())
    if fit.model is None:
        raise UserError(f"{fit.divergence}, so no label could be checked.")
    logits, gold, dev = fit.model.logits(fit.scores["dev"]), dataset.targets["dev"], dataset.splits["dev"]
    columns, scored = tagger.classes.number(np.array(dataset.classes.names, object))[0], gold != UNLABELLED
    ours = columns[:, None] == np.arange(len(tagger.classes.names))
    probabilities = np.full((len(counting), ours.shape[1]), np.nan)
    probabilities[dev.row[scored]] = calibrate(logits, gold).probabilities(logits[scored]) @ ours
    return probabilities
