"""The carried state, with files that overlap and posts that come late or are misdated."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_command, scores, succeeds, timelines

from rcrnn_jax import State


def stream(posts=300):
    rng = np.random.default_rng(0)
    hours = pd.to_timedelta(np.sort(rng.choice(24 * 40, posts, replace=False)), "h")
    columns = {
        "user": rng.choice(list("abcdefgh"), posts),
        "time": (pd.Timestamp("2024-01-01") + hours).astype(str),
    }
    return pd.DataFrame(
        columns | {"text": rng.choice(timelines()["text"], posts), "id": np.arange(posts).astype(str)}
    )


def carried(tagger, state, posts):
    return tagger.predict(posts, state=state).filter(like="score_").to_numpy()


@pytest.mark.parametrize("without", [[], ["id"], ["time"]])
def test_overlapping_and_repeated_files_give_the_scores_of_one(without, tagger, tmp_path):
    frame, state = stream().drop(columns=without), State()
    whole = scores(tagger, frame)
    for first, end in ((0, 100), (60, 180), (60, 180), (0, 30), (179, 300), (0, 300)):
        np.testing.assert_allclose(carried(tagger, state, frame[first:end]), whole[first:end], atol=1e-5)
        state.save(tmp_path / "state")
        state = State.load(tmp_path / "state")


@pytest.mark.parametrize(
    "date", ["2024-01-05 00:00:01", "2023-02-01", "2025-06-01", "2042-01-01", "9999-12-31"]
)
def test_a_late_or_misdated_post_is_tagged_and_disturbs_no_other(date, tagger):
    frame, state = stream(), State()
    odd = pd.DataFrame([{"user": "a", "time": date, "text": "bought w1", "id": "odd"}])
    carried(tagger, state, frame[:100])
    found = [
        carried(tagger, state, part)
        for part in (pd.concat([odd, frame[100:200]]), frame[200:250], frame[250:])
    ]
    np.testing.assert_allclose(found[0][:1], scores(tagger, odd), atol=1e-5)
    np.testing.assert_allclose(np.vstack(found)[1:], scores(tagger, frame)[100:], atol=1e-5)


def test_a_post_that_is_dated_next_week_blocks_nobody(tagger, said):
    frame, state = stream(40), State()
    frame["time"] = (pd.Timestamp.now() - pd.to_timedelta(100 - frame.index, "h")).astype(str)
    odd = frame[:1].assign(time=str(pd.Timestamp.now() + pd.Timedelta(days=7)), id="odd")
    carried(tagger, state, pd.concat([frame[:20], odd]))
    np.testing.assert_allclose(carried(tagger, state, frame[20:]), scores(tagger, frame)[20:], atol=1e-5)
    assert "1 posts are dated in the future" in said()


def test_records_of_old_posts_are_let_go(tagger):
    state = State()
    for day in range(0, 300, 10):
        when = str(pd.Timestamp("2023-01-01") + pd.Timedelta(days=day))
        tagger.predict([{"user": "a", "time": when, "text": "w1"}], state=state)
    assert [len(each) for each in state.records.values()] == [7]


def test_a_forgotten_user_leaves_no_trace(tagger, tmp_path, capsys):
    frame = stream().assign(split=["train", "other"] * 150)
    frame.loc[250:, "time"] = frame["time"].str.replace("2024", "2025")
    for name, posts in (("all", frame), ("others", frame[frame["user"] != "c"])):
        tagger.predict(posts, state=(state := State()))
        state.save(tmp_path / f"{name}.safetensors")
    forget = "forget", "--state", tmp_path / "all.safetensors", "--user", "c"
    succeeds(capsys, *forget)
    left, never = (State.load(tmp_path / f"{name}.safetensors") for name in ("all", "others"))
    for kept in ("_users", "earlier", "records"):
        assert getattr(left, kept).keys() == getattr(never, kept).keys()
    assert run_command(capsys, *forget)[0] == 2


def test_several_far_dates_of_one_user_disturb_nothing(tagger):
    frame, state = stream(), State()
    carried(tagger, state, frame[:100])
    for year in (2025, 2026):
        carried(
            tagger,
            state,
            pd.DataFrame([{"user": "a", "time": f"{year}-01-01", "text": "w1", "id": f"x{year}"}]),
        )
    np.testing.assert_allclose(carried(tagger, state, frame[100:]), scores(tagger, frame)[100:], atol=1e-5)
