"""Examples: phrases, or posts that a rule or a model has labelled. They are learned, and never scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.config import reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.data.labels import NONE_NAMES, find_none, label_key, label_type, spellings
from rcrnn_jax.data.loader import load_posts
from rcrnn_jax.data.posts import Posts, arrange
from rcrnn_jax.data.seen import text_hashes
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import present
from rcrnn_jax.tables.sources import Source

_SHARED_KEYS = ("encoding", "label_map", "keep_labels", "several_labels", "skip_bad_rows")


def read_examples(source: Source, settings: ConfigDict) -> tuple[Posts, str]:
    """Each stands alone. Also the type of their labels. `settings` is the posts' config.data."""
    own = {f"data.{key}": settings[key] for key in _SHARED_KEYS}
    own |= {f"data.columns.{role}": "" for role in ("id", "user", "time", "split")}

    def settings_for(header: Sequence[object]) -> ConfigDict:
        """A name that was given for the posts' columns holds here if the examples have it too."""
        named = present({role: settings.columns[role] for role in ("text", "label")}, header)
        usable = {f"data.columns.{role}": name for role, name in named.items() if name in header}
        return reading_settings(own | usable)

    try:
        table, cells, _ = load_posts(source, None, reading_settings(own), ("text", "label"), settings_for)
    except UserError as error:
        if "--config.data.columns." not in str(error):  # those keys are for the posts
            raise
        raise UserError(
            "The examples need one column headed `text` and one headed `label`. Rename them."
        ) from error
    posts = arrange(cells, 0).posts
    usable = (posts.label != "") & np.array([bool(text.strip()) for text in posts.text])
    if not usable.any():
        raise UserError(f"{table.name} has no example with both a text and a label. Write a few a class.")
    if not usable.all():
        log.info(f"{(~usable).sum():,} examples lack a text or a label, and are not used.")
    return posts[usable], label_type(table.column(cells.columns["label"]))


def beside(examples: Posts, posts: Posts) -> Posts:
    """Those that copy no labelled or held-out post: a real label overrules them, and none may leak."""
    guarded = (posts.label != "") | np.isin(posts.split, ("dev", "test"))
    copies = np.isin(text_hashes(examples.text), text_hashes(posts.text[guarded]))
    if copies.any():
        log.info(f"{copies.sum():,} examples are copies of labelled or held-out posts, and are not used.")
    return examples[~copies]


def with_none_of(labels: np.ndarray, examples: Posts, chosen: str | None) -> Posts:
    """The examples, with the labels' name for the none class. `chosen` is data.none_label."""
    own, given = spellings(labels), spellings(examples.label)
    ours, theirs = (
        label_key(chosen) if chosen else find_none(own, chosen),
        NONE_NAMES & given.keys() - own.keys(),
    )
    if ours not in own or len(theirs) != 1:
        return examples
    log.info(f"The examples' '{given[min(theirs)]}' counts as the labels' '{own[ours]}'.")
    return replace(
        examples,
        label=np.array([own[ours] if label_key(each) in theirs else each for each in examples.label], object),
    )


def class_names(labels: np.ndarray, examples: Posts, table: str) -> dict[str, str]:
    """By key, as `spellings` gives them. The labels' spelling holds."""
    own, given = spellings(labels), spellings(examples.label)
    if len(own) > 1 and given and not own.keys() & given.keys():
        raise UserError(
            f"The labels in {table} are {', '.join(own.values())}, but those of the examples are "
            f"{', '.join(given.values())}. Give both the same names."
        )
    if own and (new := [name for key, name in given.items() if key not in own]):
        log.info(f"Only the examples have {', '.join(new)}. If that is a misspelt class, mend it.")
    return given | own


def respelled(posts: Posts, names: dict[str, str], left_out: set[str]) -> Posts:
    """With one spelling a class, and no label for a class that is left out."""
    key_of = {cell: label_key(cell) for cell in set(posts.label)}
    spelled = [names[key] if (key := key_of[cell]) and key not in left_out else "" for cell in posts.label]
    return replace(posts, label=np.array(spelled, dtype=object))
