"""The phrases of a post that speak most for its tag."""

import itertools
from collections.abc import Sequence

import numpy as np

from rcrnn_jax.methods.base import Model

SEPARATOR = " | "
_MOST_WORDS = 5
_LEAST_SHARE = 0.3  # of the strongest word's evidence


def explain(model: Model, texts: Sequence[str], tags: np.ndarray) -> list[str]:
    if not texts:
        return []
    posts = [text.split() for text in texts]
    evidence = np.split(model.evidence(posts, tags), np.cumsum(list(map(len, posts)))[:-1])
    return list(map(phrases, posts, evidence))


def phrases(words: Sequence[str], evidence: np.ndarray) -> str:
    """The strongest words as they were written, with neighbours joined, and the strongest phrase first."""
    strongest = np.argsort(-evidence, kind="stable")[:_MOST_WORDS]
    chosen = sorted(strongest[evidence[strongest] > _LEAST_SHARE * evidence.max(initial=0)].tolist())
    runs = [[at for _, at in run] for _, run in itertools.groupby(enumerate(chosen), lambda p: p[1] - p[0])]
    runs.sort(key=lambda run: -evidence[run].sum())
    return SEPARATOR.join(" ".join(words[at] for at in run) for run in runs)
