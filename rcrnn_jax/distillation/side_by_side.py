"""Teacher, student and an undistilled model on the same posts: score, agreement and speed."""

import time
from typing import Any

import numpy as np

from rcrnn_jax import metrics
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.distillation.lessons import Lesson
from rcrnn_jax.fitting.comparison import with_interval
from rcrnn_jax.tagger import Tagger

_TIMED_PARTS = 4


def side_by_side(taggers: dict[str, Tagger], exam: Posts, lessons: list[Lesson]) -> dict[str, Any]:
    """The first is the teacher. `agreement` is the macro F1 if its tags were the labels."""
    tags = {
        name: np.array(t.classes.names, object)[t.model.scores(exam).argmax(1)] for name, t in taggers.items()
    }
    (teachers, *_), rows = tags.values(), dict[str, Any]()
    for name, tagger in taggers.items():
        own = tagger.classes.number(tags[name])[0]
        rows[name] = {
            **(with_interval(exam, own, tagger.classes) if exam.label.any() else {}),
            "agreement": metrics.measure(teachers, own, tagger.classes)["macro_f1"],
            "posts_per_second": _rate(tagger, lessons) if rows else _teaching_rate(lessons),
        }
    return rows


def _teaching_rate(lessons: list[Lesson]) -> float:
    return float(np.median([len(lesson.posts) / lesson.seconds for lesson in lessons]))


def _rate(tagger: Tagger, lessons: list[Lesson]) -> float:
    """The model alone, on a second pass: the first compiles."""
    posts = Posts.joined([lesson.posts for lesson in lessons[:_TIMED_PARTS]])
    tagger.model.scores(posts)
    began = time.perf_counter()
    tagger.model.scores(posts)
    return len(posts) / (time.perf_counter() - began)
