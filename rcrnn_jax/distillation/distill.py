"""`distill`: the student's settings, its folder and its training."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax import provenance
from rcrnn_jax.config import flatten, get_config
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import Dataset
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.distillation.side_by_side import side_by_side
from rcrnn_jax.distillation.teacher import TeacherLogits, teach
from rcrnn_jax.distillation.transfer_set import TransferSet, gather
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import exclusively, local_path
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Hardware, probabilities
from rcrnn_jax.presets import PRESETS, STUDENT
from rcrnn_jax.run_folder import OldResults, RunFolder, Sources
from rcrnn_jax.runs import effective_settings, fit_one, make_tagger, train_on
from rcrnn_jax.tables.sources import Source
from rcrnn_jax.tagging.tagger import Tagger, load

_TEACHER, _UNDISTILLED = "teacher", "undistilled"  # folders in the workdir
MINUTES = 20.0
TEMPERATURE = 1.5  # softens the teacher's scores, which shows the student more of the runners-up


def distill(
    teacher: Tagger | str | os.PathLike[str],
    data: Source,
    workdir: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    labels: Source | None = None,
    minutes: float = MINUTES,
    old_results: OldResults = None,
) -> Tagger:
    """Teaches a fast model to score posts as the teacher does. `minutes` limits the teacher's scoring.

    The same call resumes a run in `workdir`. With more minutes it scores more, and trains a new student.
    """
    if not minutes > 0:
        raise UserError(f"The time budget is {minutes} minutes, but must be above 0.")
    workdir = workdir and local_path(workdir)
    original, vectors = (
        (None, None) if isinstance(teacher, Tagger) else RunFolder(local_path(teacher)).read_sources()
    )
    teacher, overrides = teacher if isinstance(teacher, Tagger) else load(teacher), flatten(overrides or {})
    reading = {key: value for key, value in overrides.items() if key.startswith("data.")}
    own = {"measure": teacher.config.measure} | _reading_of_text(teacher.config, vectors) | overrides
    student_preset = get_config("fast", STUDENT)
    transfer_set = gather(teacher, Sources(data, labels), original, reading, get_config(student_preset, own))
    own |= flatten(transfer_set.settings, "data.")
    config = get_config(student_preset, own)
    if "dev" not in transfer_set.scored:
        config.ensemble.thresholds, config.train.patience = False, 0

    with tempfile.TemporaryDirectory() if workdir is None else nullcontext(workdir) as place:
        folder = RunFolder(Path(place), (_TEACHER, _UNDISTILLED))
        with exclusively(folder.path):
            inputs = {"teacher": teacher.fingerprint, "data": transfer_set.fingerprint}
            identity = {"settings": effective_settings(config), "inputs": inputs}
            record = provenance.record(find_method(config.method).environment(config))
            folder.claim(identity, record["source"], old_results)
            if not folder.is_finished:
                folder.begin(identity, record)
            others = (
                {"undistilled": _undistilled(transfer_set.labelled, own, folder)}
                if transfer_set.labelled
                else {}
            )
            parts = teach(teacher, transfer_set.pool, transfer_set.learned, folder.path / _TEACHER, minutes)
            count = sum(len(part.posts) for part in parts)
            if folder.is_finished and (done := load(folder.path)).metrics["distillation"]["posts"] >= count:
                log.info(f"The run in {folder.path} is already finished.")
                return done
            folder.begin(identity, record)
            student = _student(config, teacher, transfer_set, parts, folder)
            student.metrics["distillation"] = {
                "posts": count,
                "compared": len(transfer_set.evaluation_set),
                "measure": config.measure,
                "split": next(reversed(transfer_set.scored), None),
                "models": side_by_side(
                    {"teacher": teacher, "student": student, **others},
                    transfer_set.evaluation_set,
                    parts,
                    config.measure,
                ),
            }
            folder.finish(student)
            return student


def _reading_of_text(teacher: ConfigDict, source: str | None) -> dict[str, Any]:
    """Vectors that were chosen for the teacher, as for the posts' language, hold for the student too."""
    of_presets = [PRESETS[name]["vectors.source"] for name in ("best", "few")]
    chosen = teacher.method in ("network", "frozen") and teacher.vectors.source not in of_presets
    vectors = flatten(teacher.vectors, "vectors.") | ({"vectors.source": source} if source else {})
    return flatten(teacher.text, "text.") | (vectors if chosen else {})


def _undistilled(dataset: Dataset, own: dict[str, Any], folder: RunFolder) -> Tagger:
    log.info("Training the undistilled model.")
    network = {
        key: value for key, value in own.items() if not key.startswith(("train.", "loss.", "ensemble."))
    }
    # What other code has left here, the student's folder has already set aside or accepted.
    return train_on(
        dataset, get_config("fast", network), RunFolder(folder.path / _UNDISTILLED), Hardware(), "accept"
    )


def _student(
    config: ConfigDict,
    teacher: Tagger,
    transfer_set: TransferSet,
    parts: list[TeacherLogits],
    folder: RunFolder,
) -> Tagger:
    log.info("Training the student.")
    soft_targets = probabilities(np.concatenate([part.logits for part in parts]) / TEMPERATURE)
    tags = np.array(teacher.classes.names, object)[soft_targets.argmax(1)]
    splits = {
        "train": replace(Posts.joined([part.posts for part in parts]), label=tags),
        **transfer_set.scored,
    }
    posts, ends = Posts.joined(list(splits.values())), np.cumsum([0, *map(len, splits.values())])
    splits = {name: posts[start:end] for name, start, end in zip(splits, ends, ends[1:], strict=False)}
    dataset = Dataset(
        splits, teacher.classes, posts, soft_targets=soft_targets, label_type=teacher.label_type
    )
    method = find_method(config.method)(config, dataset)
    method.check(config)
    fit = fit_one(method, folder, Hardware(), f"{len(soft_targets)}-posts")
    # Without labels to calibrate on, its scores are taken for what they imitate.
    borrowed = replace(teacher.calibration, factor=np.sign(teacher.calibration.factor) * TEMPERATURE)
    return make_tagger(fit, dataset, transfer_set.seen, None if "dev" in splits else borrowed)
