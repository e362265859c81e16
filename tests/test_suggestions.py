import numpy as np
import pandas as pd
import pytest
from helpers import dataset, run_command, timelines

import rcrnn_jax
from rcrnn_jax.analyst.suggestions import in_turn
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.data.marks import SUGGESTED
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.writing import write_table


@pytest.fixture(scope="module")
def truth():
    """Users without splits. B is rare, and no two texts are alike."""
    posts = timelines(900).drop(columns="split")
    posts = posts[(posts["label"] != "B") | (posts.index % 5 == 0)].reset_index(drop=True)
    return posts.assign(text=posts["text"] + " n" + posts["id"])


def partly(truth):
    return truth.assign(label=truth["label"].where(truth.index % 3 == 0, ""))


def filled(sheet, truth):
    return sheet.assign(label=truth.set_index("id")["label"][sheet["id"]].tolist())


def test_classes_take_turns_at_what_they_doubt_most():
    probabilities = np.array([[0.99, 0.0], [0.5, 0.01], [0.4, 0.02], [0.0, 0.1], [0.7, 0.0]])
    assert in_turn(probabilities * (1 - probabilities)).tolist() == [1, 3, 2, 4, 0]


@pytest.mark.parametrize("folds", [1, 3])
def test_suggestions_favour_the_rare_class_and_leave_dev_and_test_as_they_were(truth, folds):
    posts, config = partly(truth), rcrnn_jax.get_config("strong_svm", {"data.folds": folds})
    sheet = filled(rcrnn_jax.suggest(rcrnn_jax.train(posts, config), posts, 100), truth)
    assert len(sheet) == 100
    assert set(posts.set_index("id")["label"][sheet["id"]]) == {""}
    assert (sheet["label"] == "B").mean() > 2 * (truth["label"] == "B").mean()

    before = load_dataset(posts, config.data)
    after = load_dataset(posts, config.data, sheet)
    assert after.class_counts.sum() == before.class_counts.sum() + 100
    for name, held_out in before.held_out.items():
        assert after.splits[name].label.tolist() == held_out.label.tolist()
        assert after.splits[name].row.tolist() == held_out.row.tolist()
    assert rcrnn_jax.train(posts, config, labels=sheet).metrics["test"]["macro_f1"] > 90


def test_a_suggested_label_of_a_held_out_user_is_neither_scored_nor_learned(said):
    posts = timelines().assign(drawn_for="")
    posts.loc[::4, "drawn_for"] = SUGGESTED.title()
    found = dataset(posts)
    for name, part in found.splits.items():
        hidden = (part.row % 4 == 0) & (name != "train")
        assert part.label.tolist() == np.where(hidden, "", posts["label"].to_numpy()[part.row]).tolist()
    assert "share a user or text with a held-out post" in said()


def test_the_mark_survives_agree_and_prepare_and_evaluate_skips_it(truth, tagger):
    posts = partly(truth)
    sheet = filled(rcrnn_jax.suggest(tagger, posts, 50), truth)
    corpus = rcrnn_jax.prepare(posts, labels=rcrnn_jax.agree(sheet, sheet).labels, keep_spam=True).posts
    assert set(corpus["id"][corpus["drawn_for"] == SUGGESTED]) == set(sheet["id"])
    assert tagger.evaluate(corpus) == tagger.evaluate(posts)


def test_the_command_writes_a_new_sheet_without_copies_context_or_learned_posts(workdir, tmp_path, capsys):
    known = timelines().query("split == 'train'")["text"].iloc[0]
    texts = [
        known,
        "want w1 w2 w3 w4 w5",
        "RT @a: want w1 w2 w3 w4 w5",
        "=bought w9",
        " ",
        "twice",
        "twice",
        "context",
    ]
    write_table(pd.DataFrame({"text": texts, "mentions_product": [True] * 7 + [False]}), tmp_path / "new.csv")
    words = "suggest", "--model", workdir, "--data", tmp_path / "new.csv", "--output", tmp_path / "next.xlsx"
    assert run_command(capsys, *words)[0] == 0
    sheet = read_table(tmp_path / "next.xlsx").frame
    assert sorted(sheet["text"]) == ["=bought w9", "want w1 w2 w3 w4 w5"]
    status, _, err = run_command(capsys, *words)
    assert (status, "may hold labels" in err) == (2, True)
