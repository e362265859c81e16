"""Teacher, student and an undistilled model on the same posts: score, agreement and speed."""

import time
from typing import Any

import numpy as np

from rcrnn_jax.data.posts import Posts
from rcrnn_jax.distillation.teacher import TeacherLogits
from rcrnn_jax.evaluation import metrics
from rcrnn_jax.methods.comparison import with_interval
from rcrnn_jax.tagging.tagger import Tagger

_TIMED_PARTS = 4


def side_by_side(
    taggers: dict[str, Tagger], posts: Posts, parts: list[TeacherLogits], measure: str
) -> dict[str, Any]:
    """The first is the teacher. `agreement` is the macro F1 if its tags were the labels."""
    scores = {name: tagger.model.scores(posts) for name, tagger in taggers.items()}
    teacher, rows = next(iter(taggers)), dict[str, Any]()
    teachers_tags = np.array(taggers[teacher].classes.names, object)[scores[teacher].argmax(1)]
    for name, tagger in taggers.items():
        rows[name] = {
            **(with_interval(measure, posts, scores[name], tagger.classes) if posts.label.any() else {}),
            "agreement": metrics.figures(teachers_tags, scores[name].argmax(1), tagger.classes)["macro_f1"],
            "posts_per_second": _teaching_rate(parts) if name == teacher else _rate(tagger, parts),
        }
    return rows


def _teaching_rate(parts: list[TeacherLogits]) -> float:
    return float(np.median([len(part.posts) / part.seconds for part in parts]))


def _rate(tagger: Tagger, parts: list[TeacherLogits]) -> float:
    """The model alone, on a second pass: the first compiles."""
    posts = Posts.joined([part.posts for part in parts[:_TIMED_PARTS]])
    tagger.model.scores(posts)
    began = time.perf_counter()
    tagger.model.scores(posts)
    return len(posts) / (time.perf_counter() - began)
