"""Which of a table's posts a finished model is scored on."""

from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.data.dataset import make_dataset
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import SUGGESTED
from rcrnn_jax.tables.table import Table


def posts_to_score(table: Table, settings: ConfigDict, split: str | None, classes: Classes) -> Posts:
    """`settings` is the model's config.data. A split that the table lacks is drawn as training draws it."""
    posts = arrange(read_cells(table, settings, ("text", "label")), settings.gap_days).posts
    split = split or ("test" if (posts.split == "test").any() else "all")
    if settings.folds > 1 and (split == "dev" or (split == "test" and split not in posts.split)):
        raise UserError(
            f"The model was cross-validated and then fitted on all labels, so it has no {split} split. "
            "Its scores are in metrics.json; evaluate it on new labels."
        )
    if split in posts.split:
        posts = posts[posts.split == split]
    elif split != "all":
        posts = make_dataset(table, settings).splits.get(split, posts[:0])
    if (suggested := table.drawn_for(SUGGESTED)[posts.row] & (posts.label != "")).any():
        log.info(f"{suggested.sum():,} labelled posts were suggested by a model, and are not scored.")
        posts = replace(posts, label=np.where(suggested, "", posts.label))

    gold, names = classes.number(posts.label)
    if not (count := (gold != UNLABELLED).sum()):
        raise UserError(f"{table.name} has no labelled posts in the split '{split}'. Choose with --split.")
    which = "whether or not the model was trained on them" if split == "all" else f"the {split} split"
    log.info(f"Scoring {count:,} labelled posts, {which}.")
    if unseen := names[len(classes.names) :]:
        log.info(f"The model has no class {', '.join(unseen)}: such posts count as errors.")
    return posts
