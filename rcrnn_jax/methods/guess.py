"""Random guessing by the training classes' frequencies: the floor of the paper's Table 3."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.data.hashing import tickets
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.files import read_json, write_json
from rcrnn_jax.methods.base import Fit, Hardware, Job, Method, Model


@dataclass
class GuessModel(Model):
    counts: np.ndarray
    seed: int

    def scores(self, posts: Posts) -> np.ndarray:
        """1 for the guess. It is drawn from the post's text, so that it holds wherever the post appears."""
        draws = tickets((f"guess {text}" for text in posts.text), self.seed) * self.counts.sum()
        guesses = np.searchsorted(self.counts.cumsum(), draws, "right")
        return np.eye(len(self.counts), dtype=np.float32)[guesses]

    @property
    def parameter_count(self) -> int:
        return len(self.counts)

    def save(self, folder: Path, shared: Path | None) -> None:
        write_json(folder / "counts.json", self.counts.tolist())

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "GuessModel":
        return cls(np.array(read_json(folder / "counts.json")), config.seed)


class GuessMethod(Method):
    varying_keys = ("seed",)

    @staticmethod
    def uses(key: str, config: ConfigDict) -> bool:
        return key == "seed"

    def fit(self, jobs: Sequence[Job], hardware: Hardware) -> Iterator[Fit]:
        for job in jobs:
            model = GuessModel(self.dataset.class_counts, job.config.seed)
            yield Fit(
                job, model, {name: model.scores(posts) for name, posts in self.dataset.held_out.items()}
            )
