"""The examples of docs/extending.md and WORKSPACE.md, as they are printed."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
from helpers import small_config, succeeds, timelines
from own_parts import focal

import rcrnn_jax
from rcrnn_jax.models import Loss, encoders, losses, sequence
from rcrnn_jax.models.parts import SequenceModel

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
FILES = {name: code for code, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", PAGE, re.DOTALL)}
TINY = {
    "vectors.source": "random",
    "vectors.dim": 8,
    "encoder.name": "average",
    "sequence.max_posts": 4,
    "train.epochs": 1,
    "train.dropout": 0,
    "train.word_dropout": 0,
    "text.max_words": 16,
}


def test_an_idea_in_one_file_becomes_one_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert len(FILES["idea.py"].splitlines()) < 50
    Path("idea.py").write_text(FILES["idea.py"])
    timelines().to_csv("posts.csv", index=False)
    timelines(seed=1).assign(speaker=lambda posts: posts.index % 2).to_csv("dialogues.csv", index=False)
    sweep, report = (shlex.split(line) for line in re.findall(r"^rcrnn (.*runs/idea)$", PAGE, re.MULTILINE))
    succeeds(capsys, *sweep, *(f"--config.{key}={value}" for key, value in TINY.items()))
    succeeds(capsys, *report)

    runs, latex = (
        pd.read_csv("runs/idea/results.csv").query("chosen"),
        Path("runs/idea/report/tables.tex").read_text(),
    )
    first = latex.split(r"\end{table*}")[0]
    assert r"Cell & Posts & Dialogues \\" in first
    assert re.search(r"caption.*Posts: test macro F1.*Dialogues: test weighted F1.*over 3 seeds", first)
    for cell in ("GRU", "Logistic", "Attention", "Focal"):
        own = runs[runs["cell"] == cell].set_index("corpus")
        means = own["test_macro_f1"]["Posts"].mean(), own["test_weighted_f1"]["Dialogues"].mean()
        assert re.search(r"\n{} & {:.1f} [^&]+& {:.1f} ".format(cell, *means), first)
    if shutil.which("pdflatex"):
        document = (
            r"\documentclass{article}\usepackage{booktabs}\begin{document}" + f"\n{latex}\\end{{document}}"
        )
        Path("paper.tex").write_text(document)
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdout=subprocess.DEVNULL)


def test_the_modules_train_in_a_plain_loop(tmp_path):
    assert len(FILES["loop.py"].splitlines()) <= 30
    (tmp_path / "loop.py").write_text(FILES["loop.py"])
    made = runpy.run_path(str(tmp_path / "loop.py"))
    words, labels = made["words"][:300], made["labels"][:300]
    scores = made["jax"].jit(made["model"].apply)(made["params"], words, words > 0)
    tags = made["np"].where(scores.max(-1) > 0, scores.argmax(-1), 5)
    assert (tags == labels)[labels >= 0].mean() > (labels == 5)[labels >= 0].mean() + 0.05


def test_a_built_in_part_needs_only_its_class_and_its_line_in_the_dictionary(tmp_path, monkeypatch):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "WORKSPACE.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(example, written := dict(vars(encoders)))

    class Summed(SequenceModel):
        def __call__(self, vectors, mask):
            return vectors + 0.1 * vectors.cumsum(1)

    monkeypatch.setitem(encoders.ENCODERS, "maximum", written["Maximum"])
    monkeypatch.setitem(sequence.SEQUENCE_MODELS, "summed", Summed)
    monkeypatch.setitem(losses.LOSSES, "focal", Loss(focal))
    names = {"encoder.name": "maximum", "sequence.name": "summed", "loss.name": "focal"}
    config = small_config(names | {"encoder.options.size": 9, "train.epochs": 12})
    trained = rcrnn_jax.train(timelines(), config, tmp_path)
    assert trained.model.params["encoder"]["dense"]["kernel"].shape == (8, 9)
    assert (
        rcrnn_jax.load(tmp_path).evaluate(timelines())["macro_f1"] == trained.metrics["test"]["macro_f1"] > 90
    )
