"""Nothing is lost, damaged or given away unnoticed."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, refusal, small_config, succeeds, timelines

import rcrnn_jax
from rcrnn_jax import State, UserError
from rcrnn_jax.files import FORMAT_VERSION
from rcrnn_jax.sweeps.grids import grid, variants
from rcrnn_jax.sweeps.report.latex import escaped
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.writing import WRITABLE

STORED = CASES.with_name(f"format-{FORMAT_VERSION}")


def zero_the_end(path):
    content = path.read_bytes()
    kept = len(content.rstrip(b"\0")) - 8
    path.write_bytes(content[:kept].ljust(len(content), b"\0"))


@pytest.mark.parametrize("kind", ["fast", "own-encoder"])
def test_damage_to_any_file_of_a_model_is_noticed(kind, tmp_path):
    model = shutil.copytree(STORED / "models" / kind, tmp_path / "model")
    for path in filter(Path.is_file, model.rglob("*")):
        content = path.read_bytes()
        zero_the_end(path)
        with pytest.raises(UserError, match="is not whole"):
            rcrnn_jax.load(model)
        path.write_bytes(content)


def test_damage_to_a_state_or_a_checkpoint_is_noticed(tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    zero_the_end(stored / "state.safetensors")
    with pytest.raises(UserError, match="checksum"):
        State.load(stored / "state.safetensors")
    zero_the_end(next((stored / "killed").rglob("*.safetensors")))
    with pytest.raises(UserError, match=r"checkpoint .* cannot be read"):
        rcrnn_jax.train(stored / "posts.csv", small_config(), stored / "killed", old_results="accept")


def test_an_address_is_no_path(svm, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tagger, data = rcrnn_jax.load(svm), CASES / "splits"
    for words in (
        ("train", "--workdir", "gs://bucket/run"),
        ("predict", "--model", svm, "--text", "a", "--output", "s3://bucket/a.csv"),
        ("predict", "--model", svm, "--text", "a", "--state", "s3://bucket/a.safetensors"),
        ("predict", "--model", svm, "--data", "https://example.org/a.csv"),
    ):
        assert "is an address" in refusal(capsys, *words)
    for call in (
        lambda place: rcrnn_jax.train(data, "guess", place),
        lambda place: rcrnn_jax.sweep(data, "guess", place),
        lambda place: rcrnn_jax.distill(tagger, data, place),
        lambda place: rcrnn_jax.report_funnel(data, place),
        lambda place: tagger.predict_file(data, place),
        tagger.save,
        State().save,
    ):
        for place in ("gs://bucket/a.csv", Path("gs://bucket/a.csv")):
            with pytest.raises(UserError, match="is an address"):
                call(place)
    assert not list(tmp_path.iterdir())


def test_more_columns_than_a_workbook_holds_are_refused(svm, tmp_path):
    wide = pd.DataFrame([["a"] * 16_382]).rename(columns={0: "text"})
    with pytest.raises(UserError, match="16,384 columns at most"):
        rcrnn_jax.load(svm).predict_file(wide, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_odd_values_give_valid_output(svm, tmp_path):
    tagger = rcrnn_jax.load(svm)
    tagger.predict_file(CASES / "empty-object.jsonl", tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["entities"].tolist() == ["{}"]
    (tmp_path / "a.jsonl").write_text('{"text": "a", "x": 1e999, "y": {"z": [NaN, -1e999]}}')
    tagger.predict_file(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    row = json.loads((tmp_path / "b.jsonl").read_text(), parse_constant=pytest.fail)
    assert (row["x"], row["y"]) == ("inf", {"z": [None, "-inf"]})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", ""),
        ("a.csv", "user,time,text\r\n"),
        ("a.json", "[]"),
        ("a.jsonl", '{"meta": {"result_count": 0}}'),
    ],
)
def test_an_empty_day_gives_an_empty_result(name, content, workdir, capsys, tmp_path):
    (tmp_path / name).write_text(content)
    succeeds(capsys, "prepare", "--data", tmp_path / name, "--output", tmp_path / "marked.csv")
    for data, extension in zip((name, "marked.csv", name, name, name), WRITABLE, strict=True):
        files = "--data", tmp_path / data, "--output", tmp_path / f"out{extension}"
        succeeds(capsys, "predict", "--model", workdir, *files, "--state", tmp_path / "state.safetensors")
        found = read_table(tmp_path / f"out{extension}").frame
        assert (len(found), "predicted" in found) == (0, extension != ".jsonl")
    assert "has no rows" in refusal(capsys, "train", "--data", tmp_path / name, "--workdir", tmp_path / "run")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_full_disk_names_the_file_and_leaves_nothing(name, svm, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    pd.DataFrame({"text": [f"love my lamp {n}" for n in range(3000)]}).to_csv(
        tmp_path / "in.csv", index=False
    )
    limited = "sh", "-c", 'ulimit -f 40; exec "$@"', "sh"
    done = subprocess.run(
        [
            *limited,
            sys.executable,
            "-B",
            "-m",
            "rcrnn_jax",
            "predict",
            "--model",
            svm,
            "--data",
            "in.csv",
            "--output",
            name,
        ],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(f"rcrnn: {name}: File too large")
    assert {path.name for path in tmp_path.rglob("*")} == {"in.csv", "scratch"}


def test_a_model_folder_holds_no_post_address_or_path(tmp_path):
    frame = timelines()
    frame["text"] = [
        f"{'买想天'['BDN'.index(label)]}了一台新手机{row}号" for row, label in enumerate(frame["label"])
    ]
    frame.loc[:20, "text"] += " mail wren@example.org or call 555-867-5309"
    (secret := tmp_path / "secret").mkdir()
    source = shutil.copy(Path(__file__).with_name("own_encoders.py"), secret)
    config = small_config(
        {"encoder.name": f"{source}:MeanOfTanh", "ensemble.thresholds": True, "train.epochs": 12}
    )
    tagger = rcrnn_jax.train(frame, config, secret / "run")
    assert tagger.metrics["test"]["macro_f1"] > 90
    model = secret / "run/model"
    words = json.loads(next(model.rglob("vocabulary.json")).read_text())["words"]
    assert max(map(len, words)) == len("mail")
    assert not any(b"secret" in path.read_bytes() for path in model.rglob("*") if path.is_file())
    assert rcrnn_jax.load(model).fingerprint == tagger.fingerprint


def test_an_entity_tagger_keeps_no_word_of_the_posts():
    (strings,) = (STORED / "models/entities").rglob("strings.json")
    assert not {"w1", "weather"} & set(json.loads(strings.read_text(encoding="utf-8")))


@pytest.fixture(scope="module")
def odd_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    timelines().replace({"B": "\x1b[2Jb\x07ad"}).to_csv(folder / "a.csv", index=False)
    cells = variants({"α=0": {}, "naïve 中 ≤ 😀 ą": {"linear.c": 0.1}})
    rcrnn_jax.sweep(folder / "a.csv", grid("svm", cells), folder / "sweep", 1)
    return rcrnn_jax.report(folder / "sweep").parent


def test_control_characters_stay_text(odd_report, capsys):
    folder = odd_report.parents[1]
    shown = succeeds(capsys, "train", "--data", folder / "a.csv", "--config=svm", "--workdir", folder / "run")
    for text in (*shown, *(path.read_text(encoding="utf-8") for path in odd_report.glob("*.[hm]*"))):
        assert "x1b[2Jb" in text
        assert not re.search("[\x1b\x07]", text)
    plots = re.findall(r"base64,([^\"]+)", (odd_report / "index.html").read_text(encoding="utf-8"))
    assert [ElementTree.fromstring(base64.b64decode(plot)).tag[-3:] for plot in plots] == ["svg"] * 2


def test_any_name_is_ascii_in_latex(odd_report):
    assert escaped("α=0 naïve 中") == r"$\alpha$=0 na\"{i}ve {U+4E2D}"
    body = [
        line
        for line in (odd_report / "tables.tex").read_text(encoding="utf-8").splitlines()
        if line[:1] != "%"
    ]
    assert "".join(body).isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(odd_report, tmp_path):
    every = escaped("".join(map(chr, range(0x2300))).replace("\n", ""))
    lines = "\n".join(re.findall(r".{1,2000}?(?:\}(?=\{U)|$)", every))
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables} "
    document += lines + r"\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    shutil.copy(odd_report / "tables.tex", tmp_path)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True, input=b""
    )


def test_a_compile_cache_that_was_cut_short_heals(tmp_path):
    script = (
        "from rcrnn_jax.runtime import keep_compiled_programs; keep_compiled_programs(); import jax, numpy; "
        "print(jax.jit(lambda x: x * 2)(numpy.ones(2)))"
    )

    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        return done.stdout, "cache" in done.stderr

    run()
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run() == (f"{np.full(2, 2.0)}\n", False)
    assert entry.stat().st_size > 100
