"""RepLab gives tweet ids and labels. Joined to texts that the user supplies, they make a table of posts."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.config import reading_settings
from rcrnn_jax.console import log
from rcrnn_jax.corpora.replab_files import KEY, UNDEFINED, Paths, files_in, read_labels, read_languages
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import describe_columns, find_columns, plain
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.table import Options


def join(
    texts: Paths,
    train: Paths | None = None,
    test: Paths | None = None,
    info: Paths | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A row for each labelled tweet whose text is at hand. As in the task, test's Undefined is not scored."""
    splits = [
        read_labels(paths).assign(split=name) for name, paths in (("train", train), ("test", test)) if paths
    ]
    if not splits:
        raise UserError("Give RepLab's label files with --train, --test or both.")
    labels = pd.concat(splits)
    for entity, tweet in labels.loc[labels.duplicated(KEY), KEY].itertuples(index=False):
        raise UserError(f"Tweet {tweet} of {entity} is both in train and in test. Check the paths.")
    posts = labels.merge(
        _read_texts(texts, reading_settings(overrides)), "left", left_on="tweet_id", right_index=True
    )
    if posts["text"].isna().all():
        raise UserError("No labelled tweet is among the texts. Check that their ids are whole, not rounded.")
    for split, missing in posts["text"].isna().groupby(posts["split"], sort=False):
        counts = f"{(~missing).sum():,} tweets have a text; {missing.sum():,} are deleted or missing"
        log.info(f"{split.title()}: {counts}.")
    posts = posts.dropna(subset="text").rename(columns={"entity_id": "entity"})
    if info:
        posts["language"] = posts["tweet_id"].map(read_languages(info))
    posts["id"] = posts["tweet_id"] + "-" + posts["entity"]  # a tweet may be labelled for two entities
    posts["replab_tweet"] = posts["tweet_id"]
    posts["label"] = posts["label"].mask((posts["split"] == "test") & (posts["label"] == UNDEFINED), "")
    columns = [
        name
        for name in ("id", "user", "time", "text", "label", "split", "entity", "language", "replab_tweet")
        if name in posts
    ]
    return posts[columns].fillna("").reset_index(drop=True)


def _read_texts(paths: Paths, settings: ConfigDict) -> pd.DataFrame:
    table = read_table(list(files_in(paths)), Options.of(settings), splits_by_name=False)
    header = list(table.frame)
    chosen = {role: settings.columns[role] for role in ("id", "user", "time", "text")}
    found = find_columns(header, chosen, ("id", "text"), table.name)
    found |= [("language", name) for name in header if plain(name) in ("language", "lang")]
    log.info(describe_columns(table.name, len(table.frame), found))
    texts = pd.DataFrame({role: table.strings(name) for role, name in found.items()}, dtype=object)
    texts["id"] = texts["id"].map(str.strip)
    texts = texts[texts["text"].map(str.strip) != ""]
    return texts.drop_duplicates("id").set_index("id")
