"""From tagged posts to the funnel, and the manual's walk-through of the whole job."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run_command

import rcrnn_jax
from rcrnn_jax.files import BUILT_IN_CORPUS
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.writing import write_table

TAGGED = pd.DataFrame(
    [
        ("a", "2024-06-21", "bought", "pad", "B"),
        ("a", "2024-06-01", "which", "pad; phone", "I"),
        ("a", "2024-06-05", "hmm", "pad", "I"),
        ("a", "2024-06-11", "want", "pad", "D"),
        ("a", "2024-06-25", "broke", "pad", "U"),
        ("a", "2024-06-26", "context", "", ""),
        ("b", "2024-01-01", "old", "pad", "I"),
        ("b", "2024-01-05", "old wish", "pad", "D"),
        ("c", "2024-06-30", "RT @a: bought", "pad", "B"),
        ("=d", "2024-06-02", "slow", "phone", "U"),
        ("<b>e", "2024-06-03", "<script>", "<i>", "B"),
        ("f", "2024-06-03", "news", "phone", "N"),
    ],
    columns=["user", "time", "text", "product", "predicted"],
)


def funnel(folder, data=TAGGED, **options):
    page = rcrnn_jax.report_funnel(data, folder, **options)
    tables = (
        pd.read_csv(page.with_name(f"{name}.csv"), keep_default_na=False)
        for name in ("users", "counts", "moves")
    )
    return page.read_text(encoding="utf-8"), *tables


def test_the_table_has_each_users_latest_stage_for_each_product(tmp_path):
    page, users, counts, moves = funnel(tmp_path)
    assert users.drop(columns=["id", "text", "confidence"]).to_numpy().tolist() == [
        ["a", "pad", "B", "2024-06-21", "2024-08-21", True, True, "2024-06-25"],
        ["<b>e", "<i>", "B", "2024-06-03", "2024-08-03", True, False, ""],
        ["'=d", "phone", "", "", "", False, True, "2024-06-02"],
        ["a", "phone", "I", "2024-06-01", "2024-08-01", True, False, ""],
        ["b", "pad", "D", "2024-01-05", "2024-03-06", False, False, ""],
    ]
    assert moves[["from", "to", "moves", "median_days"]].to_numpy().tolist() == [
        ["I", "D", 2, 7],
        ["D", "B", 1, 10],
    ]
    assert counts.query("by == 'all'").set_index("class")["raw"].to_dict() == {"I": 3, "D": 2, "B": 2, "U": 2}
    assert counts.query("by == 'period'")["raw"].sum() == 9
    assert counts.query("group == 'phone'")["raw"].tolist() == [1, 0, 0, 1]
    assert "All counts are raw" in page
    assert not re.search("<script|<b>e|<i>", page)


@pytest.mark.parametrize("without", ["time", "user", "product"])
def test_a_funnel_needs_only_texts_and_tags(without, tmp_path):
    _, users, counts, _ = funnel(tmp_path, TAGGED.drop(columns=without))
    assert counts.query("by == 'all'")["raw"].tolist() == [3, 2, 2, 2]
    assert len(users) == {"time": 5, "user": 0, "product": 4}[without]


def test_other_classes_need_their_order_named(tmp_path):
    other = TAGGED.replace({"predicted": {"I": "asks", "D": "waits", "B": "got", "U": "angry"}})
    assert not rcrnn_jax.report_funnel(other, tmp_path).with_name("users.csv").exists()
    assert funnel(tmp_path, other, stages=["asks", "got"], unhappy="angry")[3].to_numpy().tolist()[0][:4] == [
        "asks",
        "got",
        1,
        20,
    ]


def test_the_manuals_walk_through_runs(tmp_path, monkeypatch, capsys):
    """The built-in corpus's labels stand in for the two people's work, and a tiny network for `fast`'s."""
    manual = (Path(__file__).parents[1] / "docs/funnel.md").read_text(encoding="utf-8")
    corpus, rng = pd.read_csv(BUILT_IN_CORPUS), np.random.default_rng(0)
    truth, late = corpus.set_index("id")["label"], corpus["time"] > corpus["time"].sort_values().iloc[-200]
    monkeypatch.chdir(tmp_path)
    Path("export").mkdir()
    corpus[~late].drop(columns="label").to_json("export/posts.jsonl", orient="records", lines=True)
    corpus[late].drop(columns="label").to_csv("today.csv", index=False)
    Path("products.txt").write_text(re.findall(r"```text\n(.*?)```", manual, re.DOTALL)[0])

    def label(blank, filled, slips=0.0):
        sheet = read_table(blank).frame
        write_table(
            sheet.assign(label=np.where(rng.random(len(sheet)) < slips, "N", truth[sheet["id"]])), filled
        )

    after = {
        "--sheet": lambda: [
            label("sheet.xlsx", "first.xlsx"),
            label("sheet.xlsx", "second.xlsx", 0.2),
            label("counting.xlsx", "counting.xlsx"),
        ],
        "suggest": lambda: label("next.xlsx", "next.xlsx"),
        "--disagreements": lambda: label("settle.xlsx", "settle.xlsx"),
    }
    tiny = [
        f"--config.{key}={value}"
        for key, value in (
            SMALL | {"data.folds": 2, "encoder.name": "average", "train.dropout": 0, "train.word_dropout": 0}
        ).items()
    ]
    for line in re.findall(r"^rcrnn (.*)", manual.split("## Large")[0].replace("\\\n", ""), re.MULTILINE):
        words = shlex.split(line)
        status, _, err = run_command(capsys, *words, *tiny * (words[0] == "train"))
        assert status == 0, err
        for flag in after.keys() & set(words):
            after[flag]()
    labels = read_table("labels.xlsx").frame
    assert labels["label"].tolist() == truth[labels["id"]].tolist()
    counts, tagged = (
        pd.read_csv("out/funnel/counts.csv").query("by == 'all'"),
        pd.read_csv("tagged.csv").dropna(subset="predicted"),
    )
    true = truth[tagged["id"]].value_counts().reindex(counts["class"], fill_value=0).to_numpy()
    assert ((counts["low"] <= true) & (true <= counts["high"])).mean() >= 0.8
    assert len(pd.read_csv("out/funnel/users.csv")) > 100
