"""The preset `few`, examples, and the manual's page on them, with a tiny transformer."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cells, scores, succeeds, timelines
from sklearn.kernel_ridge import KernelRidge

import rcrnn_jax
from rcrnn_jax import UserError, presets
from rcrnn_jax.default_preset import default_for, names_no_model
from rcrnn_jax.methods.frozen import _Ridge
from rcrnn_jax.models.sentences import SentenceEncoder
from rcrnn_jax.tagging import pace

MODEL = Path(__file__).with_name("fixtures") / "transformers" / "bert"
EXAMPLES = pd.DataFrame(
    {"text": ["bought", "bought w1", "want", "w2 want", "weather", "weather w3"], "label": list("BBDDNN")}
)


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    small = {"vectors.source": str(MODEL), "text.max_words": 16}
    monkeypatch.setitem(presets.PRESETS, "few", presets.PRESETS["few"] | small)


def posts(users=60):
    return timelines(users).drop(columns="split")


def accuracy(tagger):
    new = timelines(40, seed=1)
    return (tagger.predict(new)["predicted"] == new["label"]).mean()


def test_the_solver_is_balanced_kernel_ridge_and_leaves_each_post_out_exactly():
    rng = np.random.default_rng(0)
    x, gold = rng.normal(size=(12, 5)), np.array([0, 0, 0, 0, 0, 1, 1, 2, 2, 0, 1, 2])
    kernel, targets, weights = x @ x.T + 1, np.eye(3)[gold] - 1 / 3, np.r_[[1.0] * 9, [4.0] * 3]
    weights *= weights.sum() / 3 / np.array([9, 6, 6])[gold]
    dual, left_out = _Ridge(kernel, gold, 9, 3).solve(0.5, 4.0)

    def fitted(kept):
        ridge = KernelRidge(alpha=2, kernel="precomputed")
        return ridge.fit(kernel[kept][:, kept], targets[kept], weights[kept]).predict(kernel[:, kept])

    np.testing.assert_allclose(kernel @ dual, fitted(np.ones(12, bool)), atol=1e-9)
    np.testing.assert_allclose(
        left_out, [fitted(np.arange(12) != post)[post] for post in range(9)], atol=1e-9
    )


def test_few_labels_take_the_preset_and_each_vector_is_computed_once(tmp_path, monkeypatch, said):
    encoded, original = [], SentenceEncoder.__call__
    monkeypatch.setattr(
        SentenceEncoder,
        "__call__",
        lambda self, texts, *rest: encoded.extend(texts) or original(self, texts, *rest),
    )
    trained = rcrnn_jax.train(posts(), workdir=tmp_path)
    assert sorted(encoded) == sorted(set(posts()["text"]))
    assert "the preset is `few`" in said()
    assert trained.metrics["comparison"]["folds"] == 5
    loaded = rcrnn_jax.load(tmp_path)
    assert accuracy(loaded) > 0.9
    np.testing.assert_allclose(scores(loaded, posts()[::-1])[::-1], scores(trained, posts()), atol=1e-5)
    curve = trained.metrics["learning_curve"]
    assert curve["labels"][-1] == len(posts())
    assert curve["scores"][0] < curve["scores"][-1] == pytest.approx(trained.metrics["test"]["macro_f1"])
    assert loaded.predict(["w5 w6 bought w7"], explain=True)["explanation"].item().startswith("bought")


def test_shuffled_labels_cross_validate_to_chance_also_when_the_examples_repeat_them():
    frame = posts(120).assign(label=lambda own: np.random.default_rng(0).permutation(own["label"]))
    assert rcrnn_jax.train(frame, examples=pd.concat([frame, EXAMPLES])).metrics["test"]["macro_f1"] < 40


def test_which_tables_and_settings_get_which_preset():
    def method(frame):
        return default_for(cells(frame), None, False).method

    many = pd.DataFrame({"text": "a", "label": ["x", "y"] * 600})
    assert method(many) == method(many[:200].assign(user=lambda own: own.index // 20)) == "network"
    assert method(many.assign(split=["train", "test"] * 600)) == method(posts()) == "frozen"
    assert names_no_model({"data.columns.text": "body", "seed": 1})
    named = "fast", rcrnn_jax.get_config(), {"train.epochs": 3}, {"data": {"features": "likes"}}
    assert not any(map(names_no_model, named))


def test_examples_alone_give_a_model_without_a_score(tmp_path):
    tagger = rcrnn_jax.train(
        posts()[["text"]], workdir=tmp_path, examples=EXAMPLES.replace({"B": 1, "D": 2, "N": 0})
    )
    assert not {"dev", "test", "comparison"} & json.loads((tmp_path / "metrics.json").read_text()).keys()
    assert tagger.predict(["w9 bought", "want w8"])["predicted"].tolist() == [1, 2]
    with pytest.raises(UserError, match="cannot be reached"):
        tagger.predict(["w9"], precision={"1": 50})
    with pytest.raises(UserError, match="has learned all"):
        tagger.evaluate(EXAMPLES.replace({"B": 1, "D": 2, "N": 0}))
    with pytest.raises(UserError, match="differs in: data"):
        rcrnn_jax.train(posts()[["text"]], workdir=tmp_path, examples=EXAMPLES)


def test_test_posts_have_no_say_and_are_scored_without_any_training_label():
    frame = timelines(60).query("split != 'dev'")
    frame = frame.assign(label=frame["label"].where(is_test := frame["split"] == "test", ""))
    changed = frame.assign(text=frame["text"].mask(is_test, "w4 w5"))
    examples = EXAMPLES.assign(text=EXAMPLES["text"] + " w20 w21 w22")
    one, other = (rcrnn_jax.train(each, examples=examples) for each in (frame, changed))
    np.testing.assert_allclose(scores(one, frame), scores(other, frame), atol=1e-5)
    assert one.metrics["test"]["macro_f1"] == pytest.approx(one.evaluate(frame)["macro_f1"])


def test_labels_give_wrong_examples_less_weight_and_examples_add_a_class(said):
    given = timelines(20, seed=2)[["text", "label"]]
    right, wrong = (
        rcrnn_jax.train(posts(), examples=each).metrics["adapted"]["examples' weight"]
        for each in (given, given.replace({"B": "D", "D": "N", "N": "B"}))
    )
    assert wrong < right / 2
    tagger = rcrnn_jax.train(posts().query("label != 'B'"), examples=EXAMPLES.replace({"D": "d"}))
    assert tagger.classes.names == ("B", "D", "N")
    assert tagger.predict(["bought"])["predicted"].item() == "B"
    assert "Only the examples have B" in said()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": None}, "Give those with --data"),
        ({"config": "fast"}, "Only the preset `few`"),
        ({"examples": EXAMPLES.replace({"B": "x", "D": "y", "N": "z"})}, "the same names"),
        ({"data": posts()[["text"]], "examples": EXAMPLES[:2]}, "only one class"),
        ({"examples": EXAMPLES.assign(label="")}, "no example with both"),
    ],
)
def test_examples_that_cannot_be_used_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(**{"data": posts(), "examples": EXAMPLES} | arguments)


def test_a_slow_model_says_how_long_it_will_take(monkeypatch, said):
    tagger = rcrnn_jax.train(posts()[["text"]], examples=EXAMPLES)
    monkeypatch.setattr(pace, "time", type("Clock", (), {"perf_counter": iter([0, 40]).__next__}))
    tagger.predict(["w1"] * 3000)
    assert "about 10 min for 3,000 posts. `rcrnn distill" in said()


def test_the_manual_goes_from_phrases_to_a_distilled_tagger(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/start.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    small = {"vectors.source": "random", "vectors.dim": 8, "encoder.widths": (1,), "text.max_words": 16}
    monkeypatch.setitem(presets.PRESETS, "fast", presets.PRESETS["fast"] | small | {"train.epochs": 1})
    monkeypatch.setitem(presets.PRESETS, "best", presets.PRESETS["few"])
    monkeypatch.setattr("rcrnn_jax.distillation.teacher._MOST_TIMES", 2)
    truth = (
        posts(200).replace({"label": {"B": "bought", "D": "wants", "N": "none"}}).set_index("id", drop=False)
    )
    truth[["id", "text"]].to_csv("export.csv", index=False)
    Path("examples.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    shown = []
    for line in re.findall(r"^rcrnn (.*)$", page, re.MULTILINE):
        shown.append(succeeds(capsys, *shlex.split(line))[0])
        for sheet in re.findall(r"(?:suggest .*--output|--sheet) (\S+)", line):
            blank = pd.read_csv(sheet, dtype=str)
            blank.assign(label=truth["label"][blank["id"]].tolist()).to_csv(sheet, index=False)
    assert "no score yet" in shown[0] and "no score yet" in shown[3]
    assert "5-fold cross-validation" in shown[5] and "by labels" in shown[5]
    assert (pd.read_csv("tagged.csv")["predicted"].to_numpy() == truth["label"]).mean() > 0.9


def test_a_post_on_a_random_sheet_is_scored_whichever_sheet_comes_first():
    frame = posts()
    random, suggested = (
        frame[["id", "label"]][:80],
        frame[["id", "label"]][60:].assign(drawn_for="training (suggested)"),
    )
    tagger = rcrnn_jax.train(frame[["id", "text"]], labels=pd.concat([suggested, random]))
    assert sum(each["support"] for each in tagger.metrics["test"]["per_class"].values()) == 80


def test_a_handful_of_labels_give_a_model_and_the_examples_none_is_the_labels():
    assert "dev" not in rcrnn_jax.train(EXAMPLES).metrics
    assert rcrnn_jax.train(posts(), examples=EXAMPLES.replace({"N": "none"})).classes.names == ("B", "D", "N")
    with pytest.raises(UserError, match="one headed `label`"):
        rcrnn_jax.train(posts(), examples=EXAMPLES.set_axis(["Phrase", "Kind"], axis=1))
