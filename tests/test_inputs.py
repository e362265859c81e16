"""Labels that only the right part or input can tell, through training, saving and tagging."""

import numpy as np
import pandas as pd
import pytest
from helpers import scores, small_config

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.config import reading_settings
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.methods.inputs import InputEncoder
from rcrnn_jax.tables import table

BASE = {
    "encoder.name": "average",
    "loss.name": "cross_entropy",
    "sequence.hidden": 16,
    "train.window": 8,
    "train.epochs": 12,
    "train.patience": 0,
    "train.batch_posts": 64,
    "data.max_none_share": 1,
    "text.max_words": 8,
}
ALL_INPUTS = {"data.columns.speaker": "who", "data.context": "gap,position", "data.features": "likes,channel"}


def made_up(rule, users, seed):
    """Random posts whose label follows from `rule` alone."""
    rng = np.random.default_rng(seed)
    user = np.repeat([f"u{seed}-{n}" for n in range(users)], rng.integers(3, 9, users))
    posts = pd.DataFrame({"user": user, "text": rng.choice(["red", "green", "blue"], len(user))})
    posts["who"] = posts["user"] + rng.choice(list("abc"), len(user))
    posts["hours"] = np.where(
        rng.random(len(user)) < 0.3, rng.uniform(30, 90, len(user)), rng.uniform(0.1, 9, len(user))
    )
    posts["time"] = (1.7e9 + 3600 * posts.groupby("user")["hours"].cumsum()).astype(int)
    posts["likes"], posts["channel"] = (
        10 ** rng.integers(5, size=len(user)),
        rng.choice(["web", "app"], len(user)),
    )
    return posts.assign(label=np.where(rule(posts, posts.groupby("user")), "yes", "no"))


TASKS = {
    "two back, by the GRU": ({}, lambda posts, users: users["text"].shift(2) == "red"),
    "two back, by an own part": (
        {"sequence.name": "own_parts:TwoBack", "sequence.max_posts": 8},
        lambda posts, users: users["text"].shift(2) == "red",
    ),
    "speaker": (ALL_INPUTS, lambda posts, users: users["who"].shift().fillna(posts["who"]) != posts["who"]),
    "gap": (ALL_INPUTS, lambda posts, users: users["time"].diff() > 86_400),
    "position": (ALL_INPUTS, lambda posts, users: users.cumcount() == 3),
    "features": (ALL_INPUTS, lambda posts, users: (posts["likes"] > 50) & (posts["channel"] == "app")),
}


@pytest.mark.parametrize("task", TASKS)
def test_the_right_part_or_input_tells_the_label(task, tmp_path, monkeypatch):
    settings, rule = TASKS[task]
    rcrnn_jax.train(made_up(rule, 300, 0), small_config(BASE | settings)).save(tmp_path / "model")
    tagger, new = rcrnn_jax.load(tmp_path / "model"), made_up(rule, 150, 1).sample(frac=1, random_state=0)
    tagged = tagger.predict(new.drop(columns="label"))
    assert (tagged["predicted"] == new["label"]).mean() >= 0.99
    expected = tagged.filter(like="score_")

    if tagger.model.state_size is not None:
        rcrnn_jax.State().save(tmp_path / "state.safetensors")
        for _, part in new.groupby(pd.qcut(new["time"], 4), observed=True):
            state = rcrnn_jax.State.load(tmp_path / "state.safetensors")
            found = tagger.predict(part, state=state).filter(like="score_")
            np.testing.assert_allclose(found, expected.loc[part.index], atol=1e-4)
            state.save(tmp_path / "state.safetensors")
    if task in ("speaker", "features"):
        monkeypatch.setattr(table, "CHUNK_ROWS", 200)
        new.to_csv(tmp_path / "new.csv", index=False)
        tagger.predict_file(tmp_path / "new.csv", tmp_path / "out.csv")
        np.testing.assert_allclose(
            pd.read_csv(tmp_path / "out.csv").filter(like="score_"), expected, atol=1e-4
        )
    if task == "features":
        for column, message in (
            ("who", "no speaker column"),
            ("time", "no time column"),
            ("likes", "'likes'"),
        ):
            with pytest.raises(UserError, match=message):
                scores(tagger, new.drop(columns=column))
        with pytest.raises(UserError, match="holds '1,2k'"):
            scores(tagger, new.assign(likes="1,2k"))


def test_a_number_is_placed_among_the_training_values_and_a_category_is_one_of_several():
    posts = made_up(lambda posts, _: posts["likes"] > 50, 60, 0)
    settings = reading_settings({}, rcrnn_jax.get_config({"data.features": "likes,channel"}))
    train = load_dataset(posts, settings).splits["train"]
    encoder, new = InputEncoder.fit(settings, train), train[np.arange(3)]
    new.features[:] = [["APP", "55"], ["fax", ""], ["", "1e9"]]
    found = encoder(new)
    assert found[:, :2].sum(1).tolist() == [1, 0, 0]
    assert found[:, 2:].tolist() == [[1, 0, -1, -1, 0], [0, 0, 0, 0, 1], [1, 1, 1, 1, 0]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.features": "label"}, "which is the label column"),
        ({"data.features": "absent"}, "no column 'absent'"),
        ({"data.context": "gap", "data.columns.user": ""}, "has no user column"),
        ({"data.features": "likes", "method": "linear"}, "reads the text alone"),
    ],
)
def test_an_input_that_cannot_be_read_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(made_up(lambda posts, _: posts["likes"] > 50, 60, 0), small_config(settings))


def test_either_key_takes_the_speaker_away_and_another_method_inherits_no_input():
    base = rcrnn_jax.get_config(ALL_INPUTS)
    assert base.data.context == ("gap", "position", "speaker")
    assert rcrnn_jax.get_config(base, {"data.context": "gap"}).data.context == ("gap",)
    assert rcrnn_jax.get_config(base, {"data.columns.speaker": ""}).data.context == ("gap", "position")
    assert rcrnn_jax.get_config(base, {"method": "linear"}).data.features == ()
