"""Training on less than all the labels: fewer none posts, or fewer timelines."""

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.hashing import lottery
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError


def thinned(train: Posts, none: str, settings: ConfigDict) -> Posts:
    """Drops none posts from training, the same ones for every seed."""
    candidates = np.flatnonzero(train.label == none)
    others = (train.label != "").sum() - len(candidates)
    keep = round(settings.keep_none * len(candidates))
    if (share := settings.max_none_share) < 1:
        keep = min(keep, int(others * share / (1 - share) + 1e-9))
    if keep == len(candidates):
        return train
    log.info(f"Training keeps {keep:,} of its {len(candidates):,} '{none}' posts.")
    keys = [f"{post} {text}" for post, text in enumerate(train.text[candidates])]
    return train[np.delete(np.arange(len(train)), candidates[lottery(keys, settings.seed)[keep:]])]


def limited(train: Posts, settings: ConfigDict) -> Posts:
    """Whole timelines in a random order, while their labels fit. A larger size keeps a smaller one's."""
    firsts, timeline = np.flatnonzero(train.starts), train.starts.cumsum() - 1
    sizes = np.bincount(timeline, train.label != "").astype(int)
    order = lottery(map(str, train.timeline[firsts]), settings.seed)
    order = order[sizes[order] <= settings.train_size]
    kept = sizes == 0
    kept[order[sizes[order].cumsum() <= settings.train_size]] = True
    if not sizes[kept].any():
        raise UserError(f"No timeline has as few as {settings.train_size:,} labels. Raise data.train_size.")
    log.info(f"Training keeps {sizes[kept].sum():,} of its {sizes.sum():,} labels (data.train_size).")
    return train[kept[timeline]]
