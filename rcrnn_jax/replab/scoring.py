"""A run file's scores, by RepLab's rules."""

from typing import Any

import pandas as pd

from rcrnn_jax.corpora.replab_files import KEY, UNDEFINED, Paths, read_labels, read_languages
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation import metrics


def score(gold: Paths, run: Paths, info: Paths | None = None) -> dict[str, Any]:
    """Figures from 0 to 1: overall, by entity and, with `tweet_info` files, by language.

    Undefined is left out of the gold, a missing tweet is wrong, and accuracy is the mean over entities.
    """
    tweets = read_labels(gold).merge(read_labels(run).rename(columns={"label": "predicted"}), "left", KEY)
    tweets = tweets[tweets["label"] != UNDEFINED]
    if tweets["predicted"].isna().all():
        raise UserError("The run has none of the gold's tweets. Check that both are of the same split.")
    groups = {"by_entity": tweets["entity_id"]}
    if info:
        groups["by_language"] = tweets["tweet_id"].map(read_languages(info)).fillna("unknown")
    parts = {name: {key: _figures(part) for key, part in tweets.groupby(by)} for name, by in groups.items()}
    return {"overall": _figures(tweets), **parts}


def _figures(tweets: pd.DataFrame) -> dict[str, Any]:
    numbers, names = pd.factorize(pd.concat([tweets["label"], tweets["predicted"].fillna("")]))
    counts = metrics.confusion(numbers[: len(tweets)], numbers[len(tweets) :], len(names))
    return {
        "accuracy": float(
            (tweets["label"] == tweets["predicted"]).groupby(tweets["entity_id"]).mean().mean()
        ),
        "macro_f1": float(
            metrics.from_counts("macro_f1", *metrics.totals(counts), Classes(tuple(names), False))
        )
        / 100,
        "tweets": len(tweets),
        "missing": int(tweets["predicted"].isna().sum()),
    }
