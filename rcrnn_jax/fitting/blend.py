"""A model made of several: a method's seeds and an SVM vote, and each class's threshold moves the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.config import from_settings, without_paths
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.files import read_json, write_json
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Model, probabilities


@dataclass(frozen=True)
class Voter:
    name: str
    weight: float
    config: ConfigDict
    model: Model


@dataclass(eq=False)
class Blend(Model):
    voters: list[Voter]
    offsets: np.ndarray

    @property
    def probabilistic(self) -> bool:
        return self.voters[0].model.probabilistic

    def scores(self, posts: Posts) -> np.ndarray:
        return self.decide(self.votes([voter.model.scores(posts) for voter in self.voters]), self.offsets)

    @property
    def state_size(self) -> int | None:
        sizes = [voter.model.state_size for voter in self.voters]
        return None if None in sizes else sum(filter(None, sizes))

    def continued(self, posts: Posts, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.split(states, np.cumsum([voter.model.state_size or 0 for voter in self.voters])[:-1], 1)
        results = [voter.model.continued(posts, own) for voter, own in zip(self.voters, parts, strict=True)]
        scores, ends = zip(*results, strict=True)
        return self.decide(self.votes(scores), self.offsets), np.hstack(ends)

    @property
    def explains(self) -> bool:
        return self.voters[0].model.explains

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        return np.sum([v.weight * v.model.evidence(posts, tags) for v in self.voters if v.model.explains], 0)

    def votes(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        return np.sum([v.weight * v.model.logits(own) for v, own in zip(self.voters, scores, strict=True)], 0)

    def decide(self, votes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        moved = (votes + offsets).astype(np.float32)
        return probabilities(moved) if self.probabilistic else moved

    @property
    def parameter_count(self) -> int:
        return sum(voter.model.parameter_count for voter in self.voters)

    def save(self, folder: Path, shared: Path | None) -> None:
        voters = [
            {"name": v.name, "weight": v.weight, "config": without_paths(v.config)} for v in self.voters
        ]
        write_json(folder / "blend.json", {"offsets": self.offsets.tolist(), "voters": voters})
        for voter in self.voters:
            voter.model.save(folder / voter.name, shared or folder)

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "Blend":
        saved, voters = read_json(folder / "blend.json"), []
        for entry in saved["voters"]:
            own = from_settings(entry["config"])
            model = find_method(own.method).model.load(folder / entry["name"], shared or folder, own, classes)
            voters.append(Voter(entry["name"], entry["weight"], own, model))
        return cls(voters, np.array(saved["offsets"]))


def is_blend(config: ConfigDict) -> bool:
    return seed_count(config) > 1 or config.ensemble.svm > 0 or config.ensemble.thresholds


def seed_count(config: ConfigDict) -> int:
    return config.ensemble.seeds if find_method(config.method).uses("seed", config) else 1


def load_model(folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> Model:
    kind = Blend if is_blend(config) else find_method(config.method).model
    return kind.load(folder, shared, config, classes)
