"""What a network reads of a post beside its text, as numbers from -1 to 1."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.hashing import name_hashes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError

_BINS = 16
_MOST_CATEGORIES = 200
_FEWEST_POSTS = 3  # of a category
_MOST_SPEAKERS, _FEWEST_TIMELINES = 32, 5  # a speaker is known by name only as a recurring role or character


@dataclass(frozen=True)
class InputEncoder:
    """Each input has the `edges` of a number's bins, or the hashes of its `categories`."""

    context: dict[str, dict[str, Any]]  # speaker, gap and position
    features: dict[str, dict[str, Any]]  # by the table's column, in the order of `Posts.features`

    @staticmethod
    def fit(settings: ConfigDict, train: Posts) -> "InputEncoder":
        """`settings` is config.data."""
        context = {
            name: _fit_speakers(train) if name == "speaker" else _fit_numbers(_of_context(train, name))
            for name in settings.context
        }
        features = {
            name: _fit_column(name, cells)
            for name, cells in zip(settings.features, train.features.T, strict=False)
        }
        kinds = [
            f"'{name}' as " + ("a number" if "edges" in fitted else f"{len(fitted['categories'])} categories")
            for name, fitted in features.items()
        ]
        if context or features:
            log.info(f"Inputs beside the text: {', '.join([*context, *kinds])}.")
        return InputEncoder(context, features)

    @property
    def size(self) -> int:
        fitted = (*self.context.values(), *self.features.values())
        sizes = (len(each["edges"]) if "edges" in each else len(each["categories"]) for each in fitted)
        return sum(sizes) + 2 * ("speaker" in self.context)

    def __call__(self, posts: Posts) -> np.ndarray | None:
        """[posts, size], or None without any inputs."""
        parts: list[np.ndarray] = []
        for name, fitted in self.context.items():
            if name == "speaker":
                parts += _turns(posts.context), _one_hot(posts.context["speaker"], fitted["categories"])
            else:
                parts.append(_bins(_of_context(posts, name), fitted["edges"]))
        for (name, fitted), cells in zip(self.features.items(), posts.features.T, strict=False):
            if "edges" in fitted:
                parts.append(_bins(_numbers(name, cells), fitted["edges"]))
            else:
                parts.append(_one_hot(name_hashes(cells), fitted["categories"]))
                if 2 * (new := np.count_nonzero((cells != "") & ~parts[-1].any(1))) > len(cells):
                    log.info(
                        f"For {new:,} of {len(cells):,} posts, '{name}' is no category that the model knows."
                    )
        return np.hstack(parts, dtype=np.float32) if self.size else None


def _of_context(posts: Posts, name: str) -> np.ndarray:
    return np.log1p(posts.context[name].astype(float))


def _turns(context: np.ndarray) -> np.ndarray:
    """Whether the speaker is the last post's, and the first post's: 1 or -1, and 0 if that is unknown."""
    others = np.stack([context["previous_speaker"], context["first_speaker"]], 1)
    own = context["speaker"][:, None]
    return np.where(own == others, 1, -1) * ((own != 0) & (others != 0))


def _fit_speakers(train: Posts) -> dict[str, Any]:
    pairs = set(zip(train.context["speaker"].tolist(), train.timeline.tolist(), strict=True))
    return _commonest(Counter(speaker for speaker, _ in pairs), _MOST_SPEAKERS, _FEWEST_TIMELINES)


def _commonest(counts: Counter[int], most: int, fewest: int) -> dict[str, Any]:
    ranked = sorted((-count, key) for key, count in counts.items() if key and count >= fewest)
    return {"categories": [key for _, key in ranked[:most]]}


def _one_hot(keys: np.ndarray, categories: list[int]) -> np.ndarray:
    return keys[:, None] == np.array(categories, np.uint64)


def _fit_numbers(values: np.ndarray) -> dict[str, Any]:
    """Bins of equal counts, so that neither the unit nor a long tail matters."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if len(edges) > _BINS + 1:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, _BINS + 1)))
    return {"edges": edges.tolist() or [0.0]}


def _bins(values: np.ndarray, edges: list[float]) -> np.ndarray:
    """How much of each bin a value has passed (Gorishniy et al. 2022), and whether it is missing."""
    passed = ((values[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1)
    return np.column_stack([np.nan_to_num(2 * passed - 1), np.isnan(values)])


def _parsed(cells: np.ndarray) -> np.ndarray:
    values = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").to_numpy(float)
    return np.where(np.isfinite(values), values, math.nan)


def _numbers(name: str, cells: np.ndarray) -> np.ndarray:
    values = _parsed(cells)
    for cell in cells[np.isnan(values) & (cells != "")][:1]:
        raise UserError(
            f"The feature '{name}' is a column of numbers, but holds '{cell[:40]}'. Write it like 1234.5, or "
            "leave it blank."
        )
    return values


def _fit_column(name: str, cells: np.ndarray) -> dict[str, Any]:
    """A column that is nearly all numbers, however they are written, is one of numbers."""
    filled = cells[cells != ""]
    if not len(filled):
        raise UserError(
            f"The feature '{name}' is blank in every training post. Take it out of data.features."
        )
    if (
        pd.Series(filled, dtype=object)
        .str.fullmatch(r"[-+$€£]?[\d.,' ]*\d([eE][-+]?\d+)? ?[%€]?|-?inf")
        .mean()
        > 0.9
    ):
        return _fit_numbers(_numbers(name, cells))
    fitted = _commonest(Counter(name_hashes(filled).tolist()), _MOST_CATEGORIES, _FEWEST_POSTS)
    if not fitted["categories"]:
        raise UserError(
            f"The feature '{name}' holds neither numbers nor values that recur. Take it out of data.features."
        )
    return fitted
