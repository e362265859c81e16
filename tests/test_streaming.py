"""Tagging in chunks, in shards and in instalments."""

import errno
import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from helpers import run_command, scores, small_config, timelines

import rcrnn_jax
from rcrnn_jax import State, UserError
from rcrnn_jax.models.blocks import BLOCK
from rcrnn_jax.tables import table, writing
from rcrnn_jax.tables.reading import read_table


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 256)


def crowd(posts=1500):
    """Shuffled: one user too large for a block, small ones with gaps, blank cells, ties and repeats."""
    rng = np.random.default_rng(0)
    users = np.where(rng.random(posts) < 0.5, "giant", rng.integers(150, size=posts).astype(str))
    days = pd.to_datetime("2024-01-01") + pd.to_timedelta(rng.integers(400, size=posts), "D")
    texts = rng.choice(timelines()["text"], posts)
    frame = pd.DataFrame(
        {"id": np.arange(posts).astype(str), "user": users, "time": days.astype(str), "text": texts}
    )
    frame.loc[::40, "user"], frame.loc[5::70, "time"] = "", ""
    return pd.concat([frame, frame[:20]], ignore_index=True)


def streamed(tagger, path, name="out.csv", **options):
    tagger.predict_file(path, path.with_name(name), **options)
    found = read_table(path.with_name(name)).frame
    return found, found.filter(like="score_").to_numpy(float)


@pytest.mark.parametrize("without", [[], ["time", "id"], ["user"]])
def test_a_streamed_file_is_tagged_as_in_memory(tagger, without, tmp_path):
    frame = crowd().drop(columns=without)
    frame.to_csv(tmp_path / "in.csv", index=False)
    found, found_scores = streamed(tagger, tmp_path / "in.csv")
    assert found[frame.columns].to_numpy().tolist() == frame.to_numpy().tolist()
    np.testing.assert_allclose(found_scores, scores(tagger, frame), atol=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "out.csv"}


def test_a_large_table_in_memory_is_scored_in_parts_as_whole(tagger, monkeypatch):
    whole = scores(tagger, crowd())
    monkeypatch.setattr("rcrnn_jax.tagging.rows._PART", 100)
    np.testing.assert_allclose(scores(tagger, crowd()), whole, atol=1e-5)


def test_one_row_settles_the_dates_of_every_chunk(tagger, tmp_path):
    frame = crowd().assign(id="", time=[f"{1 + i % 12:02}/{1 + i // 7 % 12:02}/2024" for i in range(1520)])
    frame.to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(UserError, match="day or the month"):
        streamed(tagger, tmp_path / "in.csv")
    for times in ([*frame["time"][:-1], "25/01/2024"], [*range(1519), 200_000]):
        frame.assign(time=times).to_csv(tmp_path / "in.csv", index=False)
        np.testing.assert_allclose(
            streamed(tagger, tmp_path / "in.csv")[1], scores(tagger, frame.assign(time=times)), atol=1e-5
        )


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx", "out.jsonl.gz"])
def test_columns_and_types_that_appear_late_are_kept(tagger, name, tmp_path):
    rows = [{"text": "want \ud83d", "x": 1}] * 600 + [
        {"text": "bought", "x": "late", "user": "u", "y": 2**60}
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found, found_scores = streamed(tagger, tmp_path / "in.jsonl", name)
    assert list(map(str, found.iloc[-1, :5])) == ["bought", "late", "u", str(2**60), "B"]
    np.testing.assert_allclose(found_scores, scores(tagger, rows), atol=1e-5)


def test_shards_divide_the_users_and_change_no_score(tagger, tmp_path):
    frame = crowd().reset_index(names="row")
    frame.to_csv(tmp_path / "in.csv", index=False)
    parts = [streamed(tagger, tmp_path / "in.csv", shard=(index, 3)) for index in range(3)]
    rows = np.concatenate([found["row"].astype(int) for found, _ in parts])
    assert sorted(rows) == list(range(len(frame)))
    assert sum(len(set(found["user"]) - {""}) for found, _ in parts) == frame["user"].nunique() - 1
    np.testing.assert_allclose(np.vstack([each for _, each in parts]), scores(tagger, frame)[rows], atol=1e-5)
    frame.query("user == 'giant'").to_csv(tmp_path / "in.csv", index=False)
    lines = []
    for index in range(2):
        tagger.predict_file(tmp_path / "in.csv", tmp_path / "out.csv", shard=(index, 2))
        lines.append(len((tmp_path / "out.csv").read_text().splitlines()))
    assert sorted(lines) == [1, 1 + (frame["user"] == "giant").sum()]


@pytest.fixture(scope="module")
def ensemble():
    settings = {"loss.name": "cross_entropy", "sequence.direct": True, "ensemble.seeds": 2, "ensemble.svm": 1}
    return rcrnn_jax.train(timelines(), small_config(settings))


@pytest.mark.parametrize("model", ["tagger", "ensemble"])
def test_instalments_with_a_carried_state_equal_tagging_at_once(model, request, tmp_path):
    tagger, frame, state = request.getfixturevalue(model), crowd(3 * BLOCK), State()
    whole, parts = scores(tagger, frame), pd.cut(pd.to_datetime(frame["time"]), 3, labels=False).fillna(0)
    for part in range(3):
        tagged = tagger.predict(frame[parts == part], state=state)
        np.testing.assert_allclose(tagged.filter(like="score_"), whole[parts == part], atol=1e-5)
        state.save(tmp_path / "state")
        state = State.load(tmp_path / "state")
    assert np.abs(scores(tagger, frame[parts == 2]) - whole[parts == 2]).max() > 1e-3
    assert b"giant" not in (tmp_path / "state").read_bytes()


def test_the_command_keeps_its_state_and_a_rerun_changes_nothing(tagger, workdir, tmp_path, capsys):
    frame, state = crowd(), tmp_path / "state.safetensors"
    late = (frame["time"] > "2024-07").to_numpy()

    def predict(rows, *flags):
        frame[rows].to_csv(tmp_path / "in.csv", index=False)
        files = "--data", tmp_path / "in.csv", "--output", tmp_path / "out.csv", "--state", state
        return run_command(capsys, "predict", "--model", workdir, *files, *flags)

    assert predict(~late)[0] == predict(late)[0] == 0
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").filter(like="score_"), scores(tagger, frame)[late], atol=1e-5
    )
    tagged = (tmp_path / "out.csv").read_bytes()
    assert "had been tagged before" in predict(late)[2]
    assert (tmp_path / "out.csv").read_bytes() == tagged
    before = state.read_bytes()
    assert "another model or shard" in predict(late, "--shard", "0/2")[2]
    assert state.read_bytes() == before


def test_without_times_or_ids_the_calls_order_holds(tagger):
    posts, state = [{"user": "u", "text": text} for text in ("want w1", "w2", "w2")], State()
    found = [tagger.predict([post], state=state).filter(like="score_") for post in posts]
    np.testing.assert_allclose(np.vstack(found), scores(tagger, posts), atol=1e-5)


def test_a_two_way_model_streams_whole_timelines_and_carries_no_state(tmp_path):
    tagger = rcrnn_jax.train(timelines(), small_config({"sequence.name": "bigru", "encoder.name": "average"}))
    crowd().to_csv(tmp_path / "in.csv", index=False)
    np.testing.assert_allclose(streamed(tagger, tmp_path / "in.csv")[1], scores(tagger, crowd()), atol=1e-5)
    with pytest.raises(UserError, match="can carry no state"):
        tagger.predict(crowd(), state=State())


def test_a_full_disk_leaves_the_old_output_and_the_state(tagger, tmp_path, monkeypatch):
    def half(*_):
        yield b"text\n"
        raise OSError(errno.ENOSPC, "No space left on device")

    crowd().to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(writing, "_delimited", half)
    with pytest.raises(OSError, match="No space"):
        tagger.predict_file(tmp_path / "in.csv", tmp_path / "out.csv", state=(state := State()))
    assert ((tmp_path / "out.csv").read_text(), len(state), len(list(tmp_path.iterdir()))) == ("old", 0, 2)


def test_a_killed_command_leaves_nothing_under_the_outputs_name(tmp_path):
    rcrnn_jax.train(timelines(), "svm", tmp_path / "model")
    (tmp_path / "in.csv").write_text("text\n" + "bought w1 w2\n" * 2_000_000)
    command = "predict", "--model", "model", "--data", "in.csv", "--output", "out.csv"
    with subprocess.Popen([sys.executable, "-m", "rcrnn_jax", *command], cwd=tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob(".partial-*/chunk-0")):
            time.sleep(0.01)
        assert not (tmp_path / "out.csv").exists()
        process.terminate()
    assert process.returncode == 143
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "model"}
