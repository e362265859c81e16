import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run_command, scores, small_config, timelines
from scipy import special

import rcrnn_jax
from rcrnn_jax.data.posts import Posts
from rcrnn_jax.distillation import teacher as parts
from rcrnn_jax.distillation.transfer_set import gather
from rcrnn_jax.methods.linear import LinearModel
from rcrnn_jax.models import losses
from rcrnn_jax.runs import Sources

TINY = SMALL | {"encoder.widths": (1,), "sequence.name": "linear", "train.min_steps": 1, "train.epochs": 3}


def labelled():
    """Each post names its split, so that a copy of any part of it shows."""
    posts = timelines(150)
    return posts.assign(text=posts["text"] + " " + posts["split"] + posts["id"])


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    labelled().to_csv(folder / "labelled.csv", index=False)
    rcrnn_jax.train(folder / "labelled.csv", "strong_svm", folder / "run")
    return folder / "run"


@pytest.fixture
def asked(monkeypatch):
    """Each set of posts that a linear model scores."""
    calls, original = [], LinearModel.scores
    monkeypatch.setattr(
        LinearModel, "scores", lambda self, posts: calls.append(posts) or original(self, posts)
    )
    return calls


def taught(teacher, data, folder, minutes=1.0):
    tagger = rcrnn_jax.load(teacher)
    transfer_set = gather(tagger, Sources(data, None), None, {}, small_config())
    return transfer_set, parts.teach(tagger, transfer_set.pool, transfer_set.learned, folder, minutes)


def test_the_soft_loss_is_the_weighted_cross_entropy():
    rng = np.random.default_rng(0)
    logits, targets, weights = rng.normal(size=(5, 3)), rng.dirichlet(np.ones(3), 5), np.arange(5.0)
    found = losses.soft_cross_entropy(jnp.array(logits), jnp.array(targets * weights[:, None]))
    np.testing.assert_allclose(
        found, -weights * special.xlogy(targets, special.softmax(logits, 1)).sum(1), 1e-5
    )


@pytest.mark.parametrize("dropped", [[], ["label", "split"], ["label", "split", "user"]])
def test_no_word_of_a_dev_or_test_post_is_ever_taught(teacher, tmp_path, dropped):
    transfer_set, parts = taught(teacher, labelled().drop(columns=dropped), tmp_path)
    words = {word.rstrip("0123456789") for part in parts for text in part.posts.text for word in text.split()}
    assert words == {"w", "bought", "want", "weather", "train"}
    assert sum(len(part.posts) for part in parts) >= 40 * len(transfer_set.pool)
    assert all(b"bought" not in path.read_bytes() for path in tmp_path.iterdir())


def test_posts_that_the_teacher_learned_are_not_scored(teacher):
    posts = labelled()
    posts["split"] = posts["split"].mask(posts["user"].isin(["u0", "u1"]), "test")
    evaluation_set = gather(
        rcrnn_jax.load(teacher), Sources(posts, None), None, {}, small_config()
    ).evaluation_set
    assert [label == "" for label in evaluation_set.label] == [
        user in ("u0", "u1") for user in evaluation_set.user
    ]


def test_scores_are_kept_and_a_budget_only_cuts_them_short(teacher, tmp_path, asked):
    _, few = taught(teacher, labelled(), tmp_path, 1e-9)
    _, many = taught(teacher, labelled(), tmp_path)
    assert len(few) == 1 < len(many) == len(asked)
    _, again = taught(teacher, labelled(), tmp_path, 1e-9)
    assert len(again) == len(asked) == len(many)
    np.testing.assert_array_equal(again[-1].logits, many[-1].logits)


def test_copies_keep_timelines_and_follow_the_odds():
    texts = np.array([" ".join([word] * 10) for word in "abc"], object)
    posts = Posts(texts, np.array([0, 0, 1]), texts, texts, texts, np.arange(3), texts, texts, texts)
    copies = parts.noised(posts, np.array([0.1, 0.1, 0.8]), np.random.default_rng(0))
    assert (copies.starts == (copies.row != 1)).all()
    assert (copies.row == 2).sum() / copies.starts.sum() == pytest.approx(8 / 9, abs=0.03)
    assert np.mean([len(text.split()) for text in copies.text]) == pytest.approx(9, abs=0.3)


def test_the_command_teaches_a_student_and_shows_all_three(teacher, tmp_path, capsys):
    timelines(100, seed=1)[["text"]].to_csv(tmp_path / "new.csv", index=False)
    flags = [f"--config.{key}={value}" for key, value in TINY.items()]
    words = (
        "distill",
        "--model",
        teacher,
        "--data",
        tmp_path / "new.csv",
        "--workdir",
        tmp_path / "run",
        *flags,
    )
    status, out, err = run_command(capsys, *words, "--minutes=1e-9")
    assert status == 0, err
    assert [line.split()[0] for line in out.strip().splitlines()] == [
        "Test,",
        "teacher",
        "student",
        "undistilled",
    ]
    first = json.loads((tmp_path / "run/metrics.json").read_text())["distillation"]["posts"]

    out = run_command(capsys, *words)[1]
    student = rcrnn_jax.load(tmp_path / "run")
    figures = student.metrics["distillation"]
    assert figures["posts"] > 10 * first
    assert figures["models"]["student"]["macro_f1"] == pytest.approx(student.evaluate(labelled())["macro_f1"])
    assert figures["models"]["student"]["macro_f1"] > 95
    status, again, err = run_command(capsys, *words)
    assert (again, "already finished" in err) == (out, True)
    assert "differs in: seed" in run_command(capsys, *words, "--config.seed=1")[2]


def test_without_new_labels_a_student_imitates_the_scores_and_the_confidence():
    rng = np.random.default_rng(0)
    cues = rng.choice(["sure", "perhaps", "never"], 900)
    right = rng.random(900) < pd.Series(cues).map({"sure": 0.9, "perhaps": 0.65, "never": 0.1})
    posts = pd.DataFrame(
        {"text": cues + " n" + np.arange(900).astype(str), "label": np.where(right, "B", "N")}
    )
    teacher = rcrnn_jax.train(posts, rcrnn_jax.get_config("logistic", {"linear.min_df": 9, "data.folds": 5}))
    student = rcrnn_jax.distill(teacher, posts[["text"]], overrides=TINY | {"train.batch_posts": 128})
    new = ["sure n1", "perhaps n2", "never n3"]
    assert student.metrics.keys() == {"distillation"}
    assert student.metrics["distillation"]["models"]["student"]["agreement"] > 99
    assert (scores(student, new).argmax(1) == scores(teacher, new).argmax(1)).all()
    np.testing.assert_allclose(
        student.predict(new)["confidence"], teacher.predict(new)["confidence"], atol=0.06
    )


def test_a_table_of_held_out_posts_alone_is_refused(teacher):
    with pytest.raises(rcrnn_jax.UserError, match="Only 0 posts lie outside dev and test"):
        rcrnn_jax.distill(rcrnn_jax.load(teacher), labelled().query("split == 'test'")[["text"]])


def test_a_student_is_taught_timelines_as_long_as_its_teachers():
    frame = (
        labelled()
        .drop(columns="time")
        .assign(user=lambda posts: posts["split"] + (posts.index // 60).astype(str))
    )
    teacher, sources = rcrnn_jax.train(frame, small_config()), Sources(frame, None)
    fixed, adapted = (
        gather(teacher, sources, None, {}, small_config({"adapt": keys})).pool
        for keys in ("", "train.window")
    )
    assert np.bincount(fixed.timeline).max() == 4
    assert np.bincount(adapted.timeline).max() > 12
