"""Two models on the same labelled posts."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from rcrnn_jax.console import log
from rcrnn_jax.data.labels import UNLABELLED, label_key
from rcrnn_jax.data.scored import posts_to_score
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.statistics import Sample, UserBootstrap, estimate
from rcrnn_jax.methods.comparison import figures_of
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagging.rows import score_some
from rcrnn_jax.tagging.tagger import Tagger, load


def compare(
    first: Tagger | str | os.PathLike[str],
    second: Tagger | str | os.PathLike[str],
    data: Source,
    overrides: Mapping[str, Any] | None = None,
    split: str | None = None,
    *,
    labels: Source | None = None,
) -> dict[str, Any]:
    """Each one's score by the first's measure, and the first's less the second's, with 95% intervals.

    The posts are those that `Tagger.evaluate` would score for both.
    """
    taggers = [each if isinstance(each, Tagger) else load(each) for each in (first, second)]
    if len({label_key(tagger.classes.none or "") for tagger in taggers}) > 1:
        raise UserError("The two models have different none classes, so their scores cannot be compared.")
    timelines, rows = [], []
    for tagger in taggers:
        loaded = tagger.read(data, labels, overrides, ("text", "label"))
        timelines.append(posts := posts_to_score(*loaded, split, tagger.classes, tagger.seen))
        rows.append(posts.row[tagger.classes.number(posts.label)[0] != UNLABELLED])
    if not len(common := np.intersect1d(*rows)):
        raise UserError("No labelled post is new to both models. Compare them on new labels.")
    log.info(f"{len(common):,} labelled posts count for both models.")

    measure, samples, bootstrap = taggers[0].config.measure, [], None
    for tagger, posts in zip(taggers, timelines, strict=True):
        order = posts.row.argsort()
        index = order[np.searchsorted(posts.row, common, sorter=order)]
        bootstrap = bootstrap or UserBootstrap(posts.label[index], posts.user_numbers[index])
        scores = bootstrap.score(measure, score_some(tagger.model, posts, index), tagger.classes)
        samples.append(Sample(scores[None], seeded=False))
    assert bootstrap
    return {
        "measure": measure,
        "posts": len(common),
        "first": figures_of(measure, estimate(bootstrap.users, samples[0]), 0),
        "second": figures_of(measure, estimate(bootstrap.users, samples[1]), 0),
        "difference": figures_of(measure, estimate(bootstrap.users, *samples), -100),
    }
