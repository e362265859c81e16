"""Two models side by side, and the labels that are likeliest to be wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import succeeds, timelines
from sklearn.metrics import f1_score

import rcrnn_jax


def test_two_models_are_compared_on_the_posts_that_neither_has_learned(tmp_path, capsys):
    frame = timelines(150).drop(columns="split")
    frame["text"] += " of the post " + frame["id"]
    users = frame["user"].str[1:].astype(int)
    split = np.where(users % 5, "train", "dev")
    for name, config, rows in (("svm", "strong_svm", users < 50), ("guess", "guess", users.between(30, 79))):
        rcrnn_jax.train(frame.assign(split=split)[rows], config, tmp_path / name)
    frame[::-1].to_csv(tmp_path / "posts.csv", index=False)
    flags = "--data", tmp_path / "posts.csv", "--output", tmp_path / "out.json"
    out, _ = succeeds(capsys, "evaluate", "--model", tmp_path / "svm", tmp_path / "guess", *flags)
    found, new = json.loads((tmp_path / "out.json").read_text()), frame[(users >= 80) | (split == "dev")]
    first, second = (
        100
        * f1_score(
            new["label"],
            rcrnn_jax.load(tmp_path / name).predict(new)["predicted"],
            labels=["B", "D"],
            average="macro",
        )
        for name in ("svm", "guess")
    )
    assert found["posts"] == len(new)
    assert found["difference"]["macro_f1"] == pytest.approx(first - second)
    assert 0 < found["difference"]["interval"][0] < first - second
    assert f"{first - second:+.2f}" in out


def test_flipped_labels_that_were_learned_are_listed_first_and_the_sheet_is_taken_back(tmp_path, capsys):
    truth = timelines(150).drop(columns="split")
    flipped = truth[7::40]
    labels = truth[["id", "label"]].copy()
    labels.loc[flipped.index, "label"] = flipped["label"].map({"B": "D", "D": "N", "N": "B"})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    truth.drop(columns="label").to_csv(tmp_path / "posts.csv", index=False)
    data = "--data", tmp_path / "posts.csv", "--labels", tmp_path / "labels.csv"
    succeeds(capsys, "train", *data, "--config", "strong_svm", "--workdir", tmp_path / "run")
    succeeds(capsys, "evaluate", *data, "--model", tmp_path / "run", "--errors", tmp_path / "errors.csv")
    sheet = pd.read_csv(tmp_path / "errors.csv", dtype=str, keep_default_na=False)
    assert set(sheet["id"][: len(flipped)]) == set(flipped["id"])
    later = sheet[sheet["posts_before"] != ""].iloc[0]
    assert later["posts_before"].endswith(truth["text"][int(later["id"]) - 1])

    sheet.assign(label=sheet["likeliest"]).to_csv(tmp_path / "errors.csv", index=False)
    mended = rcrnn_jax.train(
        tmp_path / "posts.csv", "strong_svm", labels=[tmp_path / "errors.csv", tmp_path / "labels.csv"]
    )
    assert mended.metrics["test"]["accuracy"] == 100
    assert sum(each["support"] for each in mended.metrics["test"]["per_class"].values()) > 0.95 * len(truth)
