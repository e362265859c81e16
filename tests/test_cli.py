import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from helpers import run_command, small_flags, timelines
from sklearn.metrics import f1_score


@pytest.fixture
def posts(tmp_path):
    timelines().to_csv(tmp_path / "posts.csv", index=False)
    return tmp_path / "posts.csv"


def test_predict_and_evaluate_repeat_the_score_that_training_reported(capsys, tmp_path):
    frame = timelines(200)
    frame.loc[::7, "label"] = "B"  # noise, so that the score is not simply 100
    data, run = tmp_path / "posts.tsv", tmp_path / "run"
    frame.to_csv(data, sep="\t", index=False)
    status, out, err = run_command(capsys, "train", "--data", data, *small_flags(), "--workdir", run)
    reported = json.loads((run / "metrics.json").read_text())["test"]
    assert status == 0
    assert 20 < reported["macro_f1"] < 99
    assert f"Test: macro F1 {reported['macro_f1']:.2f} (over B, D)" in out
    assert "gold \\ predicted" in out
    assert "None class: 'N'" in err

    _, out, _ = run_command(capsys, "predict", "--model", run, "--data", data)
    test = pd.read_csv(io.StringIO(out)).query("split == 'test'")
    found = 100 * f1_score(test["label"], test["predicted"], labels=["B", "D"], average="macro")
    assert found == pytest.approx(reported["macro_f1"], abs=1e-9)
    run_command(capsys, "evaluate", "--model", run, "--data", data, "--output", tmp_path / "test.json")
    assert json.loads((tmp_path / "test.json").read_text()) == reported


def test_without_data_it_trains_on_the_built_in_corpus(capsys, tmp_path):
    flags = small_flags({"encoder.name": "average", "sequence.name": "linear", "train.batch_posts": 140})
    status, _, err = run_command(capsys, "train", *flags, "--workdir", tmp_path)
    assert status == 0
    assert "(model-written, model-labelled)" in err
    assert "4,500 rows" in err


def test_predict_one_text_to_a_file(capsys, workdir, tmp_path):
    run_command(
        capsys, "predict", "--model", workdir, "--text", "@ann bought w1", "--output", tmp_path / "o.jsonl"
    )
    row = json.loads((tmp_path / "o.jsonl").read_text())
    assert (row["text"], row["predicted"]) == ("@ann bought w1", "B")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --workdir {tmp}/w --config.train.epoch=3", "Did you mean 'train.epochs'"),
        ("train --workdir {tmp}/w --config.seed", "needs a value"),
        ("train --workdir {tmp}/w --config papr", "one of: paper"),
        ("train --workdir {tmp}/w --epochs=3", "not a flag"),
        ("train --workdir {tmp}/w --data {tmp}/gone.csv", "no file"),
        ("train --workdir {posts} --config.vectors.source random", "posts.csv"),
        ("predict --text hi", "--model"),
        ("predict --model {tmp} --text hi", "no finished model"),
        ("predict --model {model} --data {posts} --output {posts}", "is the input"),
        ("predict --model {model} --data {posts} --output {tmp}/out.doc", "ends in .csv"),
        ("predict --model {model} --data {posts} --config.data.columns.text=body", "no column 'body'"),
    ],
)
def test_a_mistake_ends_with_status_2_and_a_message(capsys, words, message, workdir, posts, tmp_path):
    before = posts.read_bytes()
    status, out, err = run_command(
        capsys, *(w.format(tmp=tmp_path, model=workdir, posts=posts) for w in words.split())
    )
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
    assert posts.read_bytes() == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rcrnn_jax", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert not {"jax", "pandas", "numpy"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
