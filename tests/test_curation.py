"""Preparing a corpus, joining labels, and agreement."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_command
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import rcrnn_jax
from rcrnn_jax import UserError, get_config
from rcrnn_jax.analyst.agreement import cohen_kappa
from rcrnn_jax.analyst.phrases import Phrases, read_phrases
from rcrnn_jax.data.loader import open_table
from rcrnn_jax.data.sheets import join_labels

PRODUCTS = ["HTC One", "iPhone", "iPhone 6s", "Galaxy S7", "Galaxy S7+", "iPad"]


def rows(columns, *cells):
    return [dict(zip(columns.split(), row, strict=True)) for row in cells]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("this one is an htc", []),
        ("my HTC  one's screen, or the #GalaxyS7?", ["HTC One", "Galaxy S7"]),
        ("iphone-6S vs iPhone 6 vs galaxy s7+", ["iPhone 6s", "iPhone", "Galaxy S7+"]),
        ("I phone home with lipads, not HTC. One day", []),
        ("@ipad_fan http://t.co/ipad", []),
        ("iPad😍", ["iPad"]),
    ],
)
def test_products_are_whole_words_and_the_longest_name_wins(text, names):
    assert Phrases([name] for name in PRODUCTS)(text) == names


def test_a_list_may_have_a_header_and_other_spellings(tmp_path):
    (tmp_path / "names.csv").write_bytes('Product\r\n"Galaxy S7"; s7\r\n\r\nCitroën C4\r\n'.encode("cp1252"))
    assert read_phrases(tmp_path / "names.csv")("a product: S7 or citroën c4") == ["Galaxy S7", "Citroën C4"]


EXPORT = rows(
    "id user time text",
    (1, "fan", "2024-01-01", "want an iPad"),
    (1, "fan", "2024-01-01", "want an iPad"),
    (2, "fan", "2024-01-02", "lunch"),
    (3, "fan", "2024-01-03", "lunch"),
    (4, "fan", "2024-06-01", "my iPad arrived http://t.co/photo"),
    (5, "fan", "2024-06-02", "iPad giveaway! http://t.co/x"),
    (6, "quiet", "2024-01-01", "this one is nice"),
    (7, "echo", "2024-01-01", "RT @fan: want an iPad"),
    (8, "", "2024-01-01", "no name, no product"),
    *((10 + i, "bot", "2024-01-01", f"news about the iPhone, number {i} http://t.co/{i}") for i in range(5)),
)


def test_prepare_accounts_for_every_row():
    corpus = rcrnn_jax.prepare(EXPORT, PRODUCTS, drop_retweets=True)
    assert corpus.posts[["id", "product", "mentions_product"]].to_numpy().tolist() == [
        [1, "iPad", True],
        [2, "", False],
        [3, "", False],
        [4, "iPad", True],
    ]
    dropped = {"spam user": 5, "no product from this user": 2, "duplicate": 1, "spam post": 1, "retweet": 1}
    assert corpus.account() == {f"dropped: {why}": n for why, n in dropped.items()} | {
        "kept as context": 2,
        "kept and marked": 2,
    }
    assert corpus.statistics()["all"].to_dict() == {"users": 1, "posts": 2, "sequences": 2, "unlabelled": 2}
    assert len(rcrnn_jax.prepare(EXPORT, PRODUCTS, keep_spam=True).dropped) == 3
    assert "quiet" in set(rcrnn_jax.prepare(EXPORT, PRODUCTS, keep_users=True).posts["user"])
    with pytest.raises(UserError, match="No post is left"):
        rcrnn_jax.prepare(EXPORT, ["Walkman"])


def test_only_marked_posts_are_tagged_and_the_rest_are_context(tagger):
    posts = rcrnn_jax.prepare(rows("user text", ("u", "want w1"), ("u", "w2 iPad")), PRODUCTS).posts
    tagged, plain = tagger.predict(posts), tagger.predict(posts.drop(columns="mentions_product"))
    assert tagged["predicted"].tolist() == ["", plain["predicted"][1]]
    np.testing.assert_array_equal(tagged["score_B"], [np.nan, plain["score_B"][1]])


def test_sheets_are_random_repeatable_and_share_no_post():
    posts = [{"user": f"u{i}", "text": f"post {i}" + " iPad" * (i % 2)} for i in range(2000)]
    corpus = rcrnn_jax.prepare(posts, PRODUCTS)
    sheet, counting = corpus.sheet(300), corpus.sheet(300, counting=True)
    assert sheet["text"].str.endswith("iPad").all()
    assert sheet["text"].str.split().str[1].astype(int).mean() == pytest.approx(1000, abs=90)
    assert sheet[:50].equals(rcrnn_jax.prepare(posts[::-1], PRODUCTS).sheet(50))
    assert counting["text"].str.split().str[1].astype(int).mean() == pytest.approx(1000, abs=90)
    assert not set(sheet["id"]) & set(counting["id"])
    assert counting.equals(rcrnn_jax.prepare(posts, PRODUCTS).sheet(300, counting=True))
    both = rcrnn_jax.prepare(posts, PRODUCTS).both_sheets(1500, 500)
    assert ([len(each) for each in both], pd.concat(both)["id"].nunique()) == ([750, 250], 1000)


def test_prepare_never_writes_over_a_sheet(tmp_path, capsys):
    pd.DataFrame(EXPORT).to_csv(tmp_path / "export.csv", index=False)
    command = (
        "prepare",
        "--data",
        tmp_path / "export.csv",
        "--output",
        tmp_path / "corpus.csv",
        "--sheet",
        tmp_path / "sheet.xlsx",
    )
    assert run_command(capsys, *command)[0] == 0
    assert "may hold labels" in run_command(capsys, *command)[2]


POSTS = rows(
    "id text",
    ("1", "same"),
    ("2", "same"),
    ("3", "@a  third"),
    ("3", "@a  third"),
    ("4", "fourth 😀"),
    ("5", "fifth"),
)


def joined(sheet, posts=POSTS, settings=None):
    settings = get_config(settings).data
    return join_labels(open_table(posts, settings), sheet, settings).strings("label")


def test_labels_join_by_id_and_faults_are_told(said):
    sheet = rows(
        "tweet_id text label",
        (2, "", "B"),
        (3, "", "D"),
        (3, "", "d"),
        (4, "fourth ??", "I"),
        (5, "", "B"),
        (5, "", "N"),
        (9, "", "B"),
        (1, "another", "B"),
        (8, "", ""),
    )
    assert joined(sheet) == ["", "B", "D", "D", "I", ""]
    for told in (
        "3 labels are joined",
        "1 labelled rows match no post",
        "row 7",
        "2 labelled rows conflict",
        "1 labelled rows have another text",
    ):
        assert told in said()


def test_labels_join_by_a_unique_text(said):
    assert joined(
        rows("text class", ("same", "B"), ("'@a third", "D")), [p | {"label": "N"} for p in POSTS]
    ) == ["N", "N", "D", "D", "N", "N"]
    assert "1 labelled rows match several posts" in said()
    assert "replaces it" in said()


def test_rounded_ids_are_refused_and_text_is_the_way_out():
    sheet = rows("id text label", ("7.31E+17", "fifth", "B"))
    with pytest.raises(UserError, match=r"'7\.31E\+17' is a rounded number"):
        joined(sheet)
    assert joined(sheet, settings={"data.columns.id": ""})[-1] == "B"
    with pytest.raises(UserError, match="No label of"):
        joined(rows("id label", ("731000000000000000", "B")))


@given(st.lists(st.tuples(st.sampled_from("ABN"), st.sampled_from("ABN")), min_size=1))
def test_kappa_equals_scikit_learns(pairs):
    if len(set(sum(pairs, ()))) == 1:
        assert np.isnan(cohen_kappa(pairs))
    else:
        assert cohen_kappa(pairs) == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))


def test_disagreements_are_settled_and_merged():
    one, other = "BBDDNNIB", "bDDDNBI "
    first = [{"id": i, "text": f"post {i}", "label": label} for i, label in enumerate(one)]
    second = [{"id": i, "label": label} for i, label in reversed(list(enumerate(other + "U")))]
    found = rcrnn_jax.agree(first, second)
    assert (found.posts, found.staged_posts) == (7, 5)
    assert found.kappa == pytest.approx(cohen_kappa_score(list(one[:7]), list(other[:7].upper())))
    assert found.staged_kappa == pytest.approx(cohen_kappa_score(list("BBDDI"), list("BDDDI")))
    assert found.disagreements[["id", "first_label", "second_label"]].to_numpy().tolist() == [
        ["1", "B", "D"],
        ["5", "N", "B"],
    ]
    merged = rcrnn_jax.agree(first, second, found.disagreements.assign(label=["I", ""]))
    assert merged.labels["label"].tolist() == ["B", "I", "D", "D", "N", "", "I", "B", "U"]
