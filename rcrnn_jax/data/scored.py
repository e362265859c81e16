"""Which of a table's posts a finished model is scored on."""

from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.cells import Cells
from rcrnn_jax.data.dataset import make_dataset
from rcrnn_jax.data.labels import UNLABELLED, Classes
from rcrnn_jax.data.marks import COUNTING, SUGGESTED, drawn_for
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.data.seen import Seen
from rcrnn_jax.data.sheets import refuse_blank_class
from rcrnn_jax.errors import AllLearned, UserError
from rcrnn_jax.tables.table import Table


def posts_to_score(
    table: Table, cells: Cells, settings: ConfigDict, split: str | None, classes: Classes, seen: Seen
) -> Posts:
    """The timelines to tag, with a label on each post that counts. `settings` is the model's config.data."""
    posts = arrange(cells, settings.gap_days).posts
    counting = drawn_for(table, COUNTING)[posts.row] & (posts.label != "")
    if split is None and counting.any():
        refuse_blank_class(posts.label[drawn_for(table, COUNTING)[posts.row]], classes.none, table.name)
        posts, which = replace(posts, label=np.where(counting, posts.label, "")), "the counting sheet"
    else:
        name = split or ("test" if (posts.split == "test").any() else "all")
        posts, which = (
            _split(posts, name, table, cells, settings),
            "any split" if name == "all" else f"the {name} split",
        )
    suggested = drawn_for(table, SUGGESTED)[posts.row]
    if suggested.any() and not posts.label[~suggested].any():
        raise UserError(
            f"All the labels in {which} of {table.name} are of suggested posts, which are no fair sample. "
            "Label the sheet from `rcrnn prepare --counting_sheet`, and evaluate on that."
        )
    posts = _without(posts, suggested, "were suggested by a model")
    if not (classes.number(posts.label)[0] != UNLABELLED).any():
        way_out = "Choose another with --split" if any(cells.label) else "Give their labels with --labels"
        raise UserError(f"{table.name} has no labelled posts in {which}. {way_out}.")

    labelled = np.flatnonzero(classes.number(posts.label)[0] != UNLABELLED)
    found, learned = seen.find(posts[labelled]), np.zeros(len(posts), bool)
    # A given test split stands, with its copies. Among training posts, one in doubt counts as learned.
    among_learned = (found.learned_itself & ~found.withheld_itself).any()
    stands = found.withheld_itself & ~(found.learned_itself & among_learned)
    learned[labelled] = found.learned & ~stands
    if split in ("train", "all"):
        log.info(f"The model has learned {found.learned.sum():,} of these posts, or copies of them.")
    elif learned.sum() == len(labelled):
        raise AllLearned(
            f"The model has learned all the labelled posts in {which} of {table.name}, so a score on them "
            "would flatter it. Evaluate it on new labels, or score these all the same with --split all."
        )
    else:
        posts = _without(posts, learned, "or their copies were trained on (--split all scores them too)")

    gold, names = classes.number(posts.label)
    if (gold[gold != UNLABELLED] >= len(classes.names)).all():
        raise UserError(
            f"The labels in {table.name} are {', '.join(names[len(classes.names) :])}, but the model's "
            f"classes are {', '.join(classes.names)}. Check the label column, or map the labels with "
            """--config.data.label_map='{"LABEL": "CLASS"}'."""
        )
    log.info(f"Scoring {(gold != UNLABELLED).sum():,} labelled posts of {which}.")
    if unseen := names[len(classes.names) :]:
        log.info(f"The model has no class {', '.join(unseen)}: such posts count as errors.")
    return posts


def _split(posts: Posts, name: str, table: Table, cells: Cells, settings: ConfigDict) -> Posts:
    """A split that the table lacks is drawn as training draws it."""
    if settings.folds > 1 and (name == "dev" or (name == "test" and name not in posts.split)):
        raise UserError(
            f"The model was cross-validated and then fitted on all labels, so it has no {name} split. "
            "Its scores are in metrics.json; evaluate it on new labels, without --split."
        )
    if name == "all":
        return posts
    if name in posts.split:
        return posts[posts.split == name]
    return make_dataset(table, cells, settings).splits.get(name, posts[:0])


def _without(posts: Posts, which: np.ndarray, reason: str) -> Posts:
    """They stay as context."""
    if count := (which & (posts.label != "")).sum():
        log.info(f"{count:,} labelled posts are not scored, since they {reason}.")
    return replace(posts, label=np.where(which, "", posts.label))
