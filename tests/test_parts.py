"""A researcher's own losses and sequence models, and the contract that every part is held to."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import reference
from helpers import assert_same_weights, dataset, scores, small_config, timelines

import rcrnn_jax
from rcrnn_jax import UserError, models
from rcrnn_jax.methods.base import Hardware, Job
from rcrnn_jax.methods.network import NetworkMethod
from rcrnn_jax.models import catalogue, contracts
from rcrnn_jax.training import group

QUICK = {"encoder.name": "average", "sequence.name": "linear", "loss.name": "cross_entropy"}
OWN = QUICK | {
    "sequence.name": "own_parts:Attention",
    "loss.name": "own_parts:focal",
    "sequence.max_posts": 4,
}
TRANSFORMER = {"vectors.source": str(Path(__file__).with_name("fixtures") / "transformers/bert")}


@pytest.mark.parametrize(
    ("section", "name"),
    [(section, name) for section in ("encoder", "sequence") for name in catalogue.BUILT_IN[section]],
)
def test_every_built_in_part_keeps_the_contract(section, name):
    config = small_config({f"{section}.name": name} | (TRANSFORMER if name == "transformer" else {}))
    part = catalogue.build_part(config, section, 3, np.float32, True)
    assert contracts.faults(part, 16) == []


@pytest.mark.parametrize(
    ("key", "name", "message"),
    [
        ("sequence.name", "IgnoresTheMask", "padding changes the result"),
        ("sequence.name", "MixesTimelines", "one timeline affects another"),
        ("sequence.name", "Pools", r"must map vectors .* returned shape"),
        ("sequence.name", "ScalesInTraining", "training and tagging differ"),
        ("sequence.name", "KeepsStatistics", "keeps batch_stats"),
        ("sequence.name", "focal", "no Flax linen module"),
        ("encoder.name", "MixesPosts", "one post affects another"),
        ("encoder.name", "CountsPadding", "padding changes the result"),
        ("encoder.name", "MaximumOverPadding", "padding changes the result"),
        ("sequence.name", "TwoConvolutions", "padding changes the result"),
        ("sequence.name", "FewPositions", "fails on 256 posts .* lower sequence.max_posts"),
        ("sequence.name", "Noisy", "training and tagging differ"),
        ("loss.name", "summed", r"must map scores .* returned shape \(\)"),
        ("loss.name", "centred", "depends on other posts"),
        ("loss.name", "on_probabilities", "not finite on ordinary scores"),
        ("loss.name", "errors", "has no gradient"),
        ("loss.name", "Attention", "is no function"),
    ],
)
def test_a_part_that_breaks_its_contract_is_refused_before_training(key, name, message, tmp_path):
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(timelines(), small_config(QUICK | {key: f"own_parts:{name}"}), tmp_path)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize("key", ["encoder.name", "sequence.name", "loss.name"])
def test_an_unknown_name_is_refused_before_the_data_is_read(key):
    with pytest.raises(UserError, match=f"{key} is 'lstm', but must be one of"):
        rcrnn_jax.train("no such file.csv", {key: "lstm"})


def test_own_parts_tag_as_they_were_scored_without_their_source(tmp_path):
    source = Path(shutil.copy(Path(__file__).with_name("own_parts.py"), tmp_path / "idea.py"))
    own = {key: str(value).replace("own_parts", str(source)) for key, value in OWN.items()}
    posts = timelines().assign(user=lambda posts: posts["user"].str[-1])  # some are read in windows
    trained = rcrnn_jax.train(posts, small_config(own | {"train.epochs": 12}), tmp_path / "run")
    assert trained.metrics["test"]["macro_f1"] > 90
    source.unlink()
    loaded, stored = rcrnn_jax.load(tmp_path / "run"), rcrnn_jax.read_scores(tmp_path / "run").set_index("id")
    tagged = loaded.predict(posts).set_index("id").loc[stored.index]
    np.testing.assert_allclose(tagged.filter(like="score_"), stored.filter(like="score_"), atol=1e-5)
    assert tagged["label"].tolist() == stored["label"].tolist()
    np.testing.assert_allclose(scores(loaded, ["w1 want"]), scores(trained, ["w1 want"]), atol=1e-5)
    assert not any(
        str(tmp_path).encode() in path.read_bytes() for path in (tmp_path / "run/model").rglob("*.*")
    )
    with pytest.raises(UserError, match="needs timelines whole"):
        loaded.predict(posts, state=rcrnn_jax.State())


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="accelerators add in no fixed order")
def test_numeric_options_share_one_program_and_give_the_weights_of_single_runs(monkeypatch):
    def fit(changes):
        jobs = [Job(small_config(OWN | {"train.optimizer": "adadelta"} | change)) for change in changes]
        fits = {fit.job: fit for fit in NetworkMethod(jobs[0].config, posts).fit(jobs, Hardware())}
        return [(fits[job].model.params, fits[job].scores["test"]) for job in jobs]

    posts, groups, start = dataset(timelines()), [], group.Group.__init__
    monkeypatch.setattr(group.Group, "__init__", lambda *each: groups.append(start(*each)))
    changes = [{"loss.options.gamma": g, "sequence.options.temperature": t} for g, t in ((1, 1), (2, 0.01))]
    together = fit(changes)
    assert len(groups) == 1
    assert_same_weights(together[1:], fit(changes[1:]), 2e-5)
    assert np.abs(together[0][1] - together[1][1]).max() > 1e-3


def test_scores_that_are_not_finite_are_never_tags(tagger):
    broken = jax.tree.map(lambda weights: weights * np.nan, tagger.model.weights)
    with pytest.raises(UserError, match="not finite for 1 posts"):
        replace(tagger, model=replace(tagger.model, weights=broken)).predict(["w1 want"])


def test_an_option_that_sets_a_shape_is_not_traced():
    config = small_config(OWN)
    part = catalogue.build_part(config, "sequence", 3, np.float32, True)
    assert [contracts.can_trace(part, 8, {}, name) for name in ("size", "temperature")] == [False, True]


def test_a_built_in_part_takes_options_and_inherits_none_from_a_users():
    config = small_config({"loss.options.gamma": 3})
    assert catalogue.options_of(config, "loss")["gamma"] == 3
    own = small_config({"loss.name": "own_parts:focal", "loss.options": {"gamma": 0.5}})
    assert catalogue.options_of(rcrnn_jax.get_config(own, {"loss.name": "ranking"}), "loss")["gamma"] == 2


def test_a_diverged_run_names_its_step_and_gradient():
    config = small_config(
        QUICK | {"loss.name": "own_parts:explodes", "train.epochs": 40, "train.patience": 0}
    )
    with pytest.raises(
        UserError, match=r"The gradient of output/\w+ is not finite in epoch \d+, at step \d+"
    ):
        rcrnn_jax.train(timelines(), config)


def test_each_epoch_reaches_the_callback_and_tensorboard_as_it_ends(tmp_path):
    seen = []

    def callback(name, figures):
        events = b"".join(path.read_bytes() for path in tmp_path.glob("tensorboard/*"))
        seen.append((figures, events.count(b"largest_gradient_norm")))

    rcrnn_jax.train(timelines(), small_config(), tmp_path, tensorboard=True, callback=callback)
    history = map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines())
    assert seen == list(zip(history, (1, 2), strict=True))
    assert all(0 < figures["gradient_norm"] < figures["largest_gradient_norm"] for figures, _ in seen)


@pytest.mark.parametrize(
    ("loss", "plain", "outputs"),
    [(models.cross_entropy, reference.cross_entropy, 5), (models.ranking, reference.ranking_loss, 4)],
)
def test_losses_take_any_leading_axes_and_refuse_wrong_shapes(loss, plain, outputs):
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(4, 5, outputs)), rng.integers(-1, 5, (4, 5))
    pairs = zip(logits.reshape(20, -1), labels.ravel(), strict=True)
    expected = [plain(own, label) if label >= 0 else 0 for own, label in pairs]
    np.testing.assert_allclose(loss(logits, labels), np.reshape(expected, (4, 5)), rtol=1e-4)
    for wrong in (labels[0], labels[..., None], labels.astype(float)):
        with pytest.raises(ValueError, match="need integer labels of shape"):
            loss(logits, wrong)
