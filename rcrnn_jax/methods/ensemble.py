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
from rcrnn_jax.methods import find_method, find_model
from rcrnn_jax.methods.base import Model, probabilities


@dataclass(frozen=True)
class Member:
    name: str
    weight: float
    config: ConfigDict
    model: Model


@dataclass(eq=False)
class Ensemble(Model):
    members: list[Member]
    offsets: np.ndarray

    @property
    def probabilistic(self) -> bool:
        return self.members[0].model.probabilistic

    def scores(self, posts: Posts) -> np.ndarray:
        return self.decide(self.votes([member.model.scores(posts) for member in self.members]), self.offsets)

    @property
    def state_size(self) -> int | None:
        sizes = [member.model.state_size for member in self.members]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def reads_context(self) -> bool:
        return any(member.model.reads_context for member in self.members)

    def continued(self, posts: Posts, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = np.split(states, np.cumsum([member.model.state_size or 0 for member in self.members])[:-1], 1)
        results = [
            member.model.continued(posts, own) for member, own in zip(self.members, parts, strict=True)
        ]
        scores, ends = zip(*results, strict=True)
        return self.decide(self.votes(scores), self.offsets), np.hstack(ends)

    @property
    def has_transformer(self) -> bool:
        return self.members[0].model.has_transformer

    @property
    def explains(self) -> bool:
        return self.members[0].model.explains

    def evidence(self, posts: Sequence[Sequence[str]], tags: np.ndarray) -> np.ndarray:
        return np.sum([v.weight * v.model.evidence(posts, tags) for v in self.members if v.model.explains], 0)

    def vectors(self, posts: Posts) -> np.ndarray:
        return self.members[0].model.vectors(posts)

    def votes(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        return np.sum(
            [v.weight * v.model.logits(own) for v, own in zip(self.members, scores, strict=True)], 0
        )

    def decide(self, votes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        moved = (votes + offsets).astype(np.float32)
        return probabilities(moved) if self.probabilistic else moved

    @property
    def parameter_count(self) -> int:
        return sum(member.model.parameter_count for member in self.members)

    def save(self, folder: Path, shared: Path | None) -> None:
        members = [
            {"name": v.name, "weight": v.weight, "config": without_paths(v.config)} for v in self.members
        ]
        write_json(folder / "blend.json", {"offsets": self.offsets.tolist(), "voters": members})
        for member in self.members:
            member.model.save(folder / member.name, shared or folder)

    @classmethod
    def load(cls, folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> "Ensemble":
        saved, members = read_json(folder / "blend.json"), []
        for entry in saved["voters"]:
            own = from_settings(entry["config"])
            model = find_model(own.method).load(folder / entry["name"], shared or folder, own, classes)
            members.append(Member(entry["name"], entry["weight"], own, model))
        return cls(members, np.array(saved["offsets"]))


def is_ensemble(config: ConfigDict) -> bool:
    return seed_count(config) > 1 or config.ensemble.svm > 0 or config.ensemble.thresholds


def seed_count(config: ConfigDict) -> int:
    seeds = config.ensemble.seeds
    return seeds if seeds > 1 and find_method(config.method).uses("seed", config) else 1


def load_model(folder: Path, shared: Path | None, config: ConfigDict, classes: Classes) -> Model:
    kind = Ensemble if is_ensemble(config) else find_model(config.method)
    return kind.load(folder, shared, config, classes)
