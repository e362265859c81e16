import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import scores, small_config, timelines

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.models.scoring import with_none_column

OWN_ENCODERS = Path(__file__).with_name("own_encoders.py")


def test_predict_keeps_rows_order_and_columns(tagger):
    frame = timelines().sample(frac=1, random_state=0).assign(extra=1.5)
    tagged = tagger.predict(frame)
    assert list(tagged.columns) == [
        *frame.columns,
        "predicted",
        "confidence",
        "score_B",
        "score_D",
        "score_N",
    ]
    pd.testing.assert_frame_equal(tagged[frame.columns], frame)
    pd.testing.assert_frame_equal(tagged.sort_index(), tagger.predict(frame.sort_index()), atol=1e-6)


def test_strings_dicts_and_frames_agree(tagger):
    texts = ["w1 bought w2", "want w3", "w4 weather"]
    assert tagger.predict(texts)["predicted"].tolist() == ["B", "D", "N"]
    for data in ([{"text": text} for text in texts], pd.DataFrame({"tweet": texts})):
        np.testing.assert_array_equal(scores(tagger, data), scores(tagger, texts))


def test_none_is_predicted_only_when_every_score_is_below_zero():
    assert with_none_column(np.array([[-1, -1e-6], [-1, 0], [0.2, 0.1]]), 3).argmax(1).tolist() == [2, 1, 0]


def test_empty_unknown_and_emoji_posts_score_alike(tagger):
    found = scores(tagger, ["", "zzz qqq", "😀🎉", "   "])
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, found[[0, 0, 0, 0]], atol=1e-6)


def test_unknown_words_are_skipped(tagger):
    np.testing.assert_allclose(*scores(tagger, ["w1 zzz bought", "W1 bought"]), atol=1e-6)


def test_a_post_scores_the_same_beside_longer_posts_and_other_users(tagger):
    post = {"user": "a", "text": "want w1"}
    crowd = [{"user": f"u{i}", "text": "bought w2 " * (i % 15)} for i in range(300)]
    np.testing.assert_allclose(scores(tagger, [*crowd, post])[-1], scores(tagger, [post])[0], atol=1e-5)


def test_context_flows_forward_only(tagger):
    posts = [{"user": "a", "text": text} for text in ("want w1", "w2 w3", "bought")]
    np.testing.assert_allclose(scores(tagger, posts)[:2], scores(tagger, posts[:2]), atol=1e-6)
    assert np.abs(scores(tagger, posts)[1] - scores(tagger, posts[1:])[0]).max() > 1e-3


def test_a_repeated_row_is_answered_twice_and_read_once(tagger):
    posts = [{"id": i, "user": "a", "text": text} for i, text in enumerate(("want w1", "w2 w3"))]
    np.testing.assert_allclose(
        scores(tagger, [posts[0], *posts]), scores(tagger, posts)[[0, 0, 1]], atol=1e-6
    )


def test_a_model_that_never_saw_a_timeline_reads_posts_alone():
    frame = timelines()
    tagger = rcrnn_jax.train(frame.drop(columns="user"), small_config({"encoder.name": "average"}))
    np.testing.assert_allclose(scores(tagger, frame), scores(tagger, frame[["text"]]), atol=1e-6)


def test_files_of_any_size_compile_nothing_new(tagger):
    tagger.predict(["w1", "w1 " * 20])
    compiled = []
    listener = lambda event, *_, **__: compiled.append(event) if "compile" in event else None  # noqa: E731
    jax.monitoring.register_event_duration_secs_listener(listener)
    for size in (1, 77, 9000):
        tagger.predict([{"user": i // 50, "text": "w1 " * (i % 40)} for i in range(size)])
    assert compiled == []
    jax.jit(lambda x: x + 1)(1)
    jax.monitoring.unregister_event_duration_listener(listener)
    assert compiled


def test_long_posts_are_cut_and_counted_and_overlong_ones_refused(tagger, said):
    np.testing.assert_allclose(*scores(tagger, ["w1 " * 32 + "bought", "w1 " * 32]), atol=1e-6)
    assert "1 posts are read only up to their first 32 tokens" in said()
    with pytest.raises(UserError, match="row 2: the post has 100,001 characters"):
        tagger.predict(["w1", "x" * 100_001])


def test_evaluate_takes_the_test_split_unless_told_otherwise(tagger):
    frame = timelines()
    assert tagger.evaluate(frame) == tagger.metrics["test"]
    assert tagger.evaluate(frame, split="dev") == tagger.metrics["dev"]
    assert np.sum(tagger.evaluate(frame.drop(columns="split"), split="all")["confusion"]) == len(frame)


def test_evaluate_repeats_a_drawn_split():
    frame = timelines(500).drop(columns="split")
    tagger = rcrnn_jax.train(frame, "guess")
    assert tagger.evaluate(frame, split="test") == tagger.metrics["test"]


def test_column_names_from_training_hold_only_where_they_exist():
    config = small_config(
        {"encoder.name": "average", "data.columns.text": "body", "loss.name": "cross_entropy"}
    )
    tagger = rcrnn_jax.train(timelines().rename(columns={"text": "body"}), config)
    expected = scores(tagger, ["want"])
    assert expected.sum() == pytest.approx(1)
    np.testing.assert_array_equal(scores(tagger, [{"body": "want", "text": "w1"}]), expected)
    assert tagger.predict([{"x": "want"}], {"data.columns.text": "x"})["score_D"][0] == expected[0, 1]
    with pytest.raises(UserError, match="no column 'y'"):
        tagger.predict(["want"], {"data.columns.user": "y"})
    with pytest.raises(UserError, match="fixed in training"):
        tagger.predict(["want"], {"train.epochs": 1})


def test_a_saved_model_moves_and_is_never_overwritten(tagger, tmp_path):
    tagger.save(tmp_path / "here")
    with pytest.raises(UserError, match="not an empty folder"):
        tagger.save(tmp_path / "here")
    assert len({path.stat().st_mode for path in (tmp_path / "here").rglob("*.*")}) == 1
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert {path.suffix for path in moved.rglob("*") if path.is_file()} == {".json", ".safetensors"}
    np.testing.assert_array_equal(scores(rcrnn_jax.load(moved), timelines()), scores(tagger, timelines()))


def test_a_failed_save_leaves_nothing(tagger, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("rcrnn_jax.methods.network_model.write_arrays", full_disk)
    with pytest.raises(OSError, match="No space"):
        tagger.save(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_damaged_and_newer_models_are_refused(tagger, tmp_path):
    tagger.save(tmp_path / "m")
    (tmp_path / "m/weights.safetensors").write_bytes(b"cut")
    with pytest.raises(UserError, match="not whole"):
        rcrnn_jax.load(tmp_path / "m")
    (tmp_path / "m/model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        rcrnn_jax.load(tmp_path / "m")


@pytest.mark.parametrize("name", ["MeanOfTanh", "WithDropout"])
def test_a_users_encoder_tags_without_its_source(tmp_path, name):
    source = Path(shutil.copy(OWN_ENCODERS, tmp_path / "mine.py"))
    config = small_config({"encoder.name": f"{source}:{name}", "train.epochs": 10})
    trained = rcrnn_jax.train(timelines(250), config, tmp_path / "run")
    assert trained.metrics["test"]["macro_f1"] > 80
    source.write_text(source.read_text() + "# changed\n")
    with pytest.raises(UserError, match="differs in: encoder source"):
        rcrnn_jax.train(timelines(250), config, tmp_path / "run")
    source.unlink()
    rcrnn_jax.load(tmp_path / "run").save(tmp_path / "again")
    texts = ["", "want w1", "w2 " * 30]
    np.testing.assert_allclose(
        scores(rcrnn_jax.load(tmp_path / "again"), texts), scores(trained, texts), atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("own_encoders:ForgetsToPool", "returned shape"),
        ("own_encoders:Missing", "has no 'Missing'. It defines: MeanOfTanh"),
        ("no_such_module:Encoder", "cannot be imported"),
        ("missing.py:Encoder", "no file missing.py"),
    ],
)
def test_a_faulty_encoder_is_named_and_claims_no_folder(name, message, tmp_path):
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(timelines(), small_config({"encoder.name": name}), tmp_path)
    assert not (tmp_path / "run.json").exists()
