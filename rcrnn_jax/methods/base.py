"""The interface behind which every method sits, so that splitting, saving and tagging are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.errors import UserError
from rcrnn_jax.evaluation.metrics import History
from rcrnn_jax.presets import MULTILINGUAL_VECTORS
from rcrnn_jax.runtime import cpu_name
from rcrnn_jax.text.coverage import OtherLanguage


def probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


class Model(ABC):
    """A fitted method."""

    @abstractmethod
    def scores(self, posts: Posts) -> np.ndarray:
        """[posts, classes]. The first of the highest is the prediction."""

    @property
    def state_size(self) -> int | None:
        """The number of values that it carries along a timeline. None: it needs timelines whole."""
        return 0

    @property
    def reads_context(self) -> bool:
        """Whether a post's scores depend on its timeline."""
        return self.state_size != 0

    def continued(self, posts: Posts, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores if each timeline goes on from its row of `states`, and the states that they end in."""
        return self.scores(posts), states

    @property
    def probabilistic(self) -> bool:
        """Whether its scores are probabilities."""
        return False

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Its scores on a scale where they add up."""
        return np.log(np.maximum(scores, 1e-30)) if self.probabilistic else scores

    @property
    def has_transformer(self) -> bool:
        """Whether it is slow enough for a large file to take hours."""
        return False

    @property
    def explains(self) -> bool:
        """Whether it has `evidence`."""
        return False

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        """For the posts' space-delimited words, end to end: how much each speaks for its post's tag."""
        raise NotImplementedError

    def vectors(self, posts: Posts) -> np.ndarray:
        """[posts, size]: what its encoder makes of each post alone."""
        raise UserError("This model has no vector for a post. Use a network, or the preset `few`.")

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of trained parameters."""

    @abstractmethod
    def save(self, folder: Path, shared: Path | None) -> None:
        """Writes into `folder`. What many runs have in common goes under `shared`, if that is given."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "Model": ...


@dataclass(frozen=True, eq=False)
class Job:
    """One config to fit."""

    config: ConfigDict
    name: str = "the run"
    checkpoint: Path | None = None
    on_epoch: Callable[[History], None] = lambda history: None

    def part(self, name: str) -> "Job":
        """One of several fits that make up this job. It has its own checkpoint, and tells of no epoch."""
        return Job(
            self.config, f"{self.name}, {name}", self.checkpoint and self.checkpoint / name.replace(" ", "-")
        )


@dataclass(frozen=True)
class Fit:
    job: Job
    model: Model | None  # None: it diverged
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # the model's, for dev and test
    history: History = field(default_factory=list)
    divergence: str = ""  # what was not finite, and when
    adapted: dict[str, Any] = field(default_factory=dict)  # the value that each key of `adapt` was given


@dataclass(frozen=True)
class Hardware:
    """How to use the devices. Results do not depend on it, beyond rounding."""

    group_size: int | None = None  # runs on a device at once; None: what its memory holds
    data_parallel: bool = False  # the devices share each step, not the runs


class Method(ABC):
    """Fits configs that differ from the one it was made with only in `varying_keys`.

    The dataset has a dev split unless train.patience is 0 or unused.
    """

    varying_keys: tuple[str, ...]
    refits_quickly = False  # whether `train` can afford a learning curve

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset

    @staticmethod
    @abstractmethod
    def uses(key: str, config: ConfigDict) -> bool:
        """Whether the key can change this config's result. Not asked of the keys that all methods share."""

    def fingerprints(self, config: ConfigDict) -> dict[str, str]:
        """For each thing other than the config and the posts that this config's result depends on."""
        return {}

    def check(self, config: ConfigDict) -> None:  # noqa: B027
        """Refuses a config that would train but give wrong results."""

    @staticmethod
    def environment(config: ConfigDict) -> dict[str, str]:
        """The device that it will fit on, its precision, and the commit of any pretrained model."""
        return {"device": cpu_name(), "precision": "float64"}

    def read_language(self) -> None:  # noqa: B027
        """Raises `OtherLanguage` if a preset's vectors cannot read the dataset's posts."""

    def suit_language(self) -> None:
        """May replace a preset's vectors in the config."""
        try:
            self.read_language()
        except OtherLanguage as error:
            log.info(f"{error.finding} The multilingual ones are used in their place.")
            self.config.vectors.source = MULTILINGUAL_VECTORS

    @abstractmethod
    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        """Yields each job's result as soon as it is ready."""
