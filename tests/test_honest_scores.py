"""A score means what its name says, and is on posts that the model has not seen."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, dataset, hints, refusal, small_config, succeeds, timelines
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.data.copies import copy_keys
from rcrnn_jax.files import write_arrays
from rcrnn_jax.methods import network
from rcrnn_jax.sweeps.grids import grid, load_grid, values, variants
from rcrnn_jax.sweeps.plan import make_plan
from rcrnn_jax.text import coverage


@pytest.mark.parametrize(
    ("yes", "no"),
    [("yes", "no"), (1, 0), (True, False), ("TRUE", "FALSE"), (1.0, -1.0), ("spam", "not_spam")],
)
def test_the_negative_of_two_answers_is_the_none_class(yes, no):
    frame = pd.read_csv(CASES / "yes-no.csv")
    figures = rcrnn_jax.train(
        frame.assign(label=frame["label"].map({"yes": yes, "no": no})), "guess"
    ).metrics["test"]
    (name,) = figures["macro_over"]
    assert (figures["per_class"][name]["support"], figures["macro_f1"]) == (
        10,
        figures["per_class"][name]["f1"],
    )


def test_a_majority_class_is_named_as_scored_until_the_hint_is_followed(capsys, tmp_path):
    timelines().replace({"N": "neutral"}).to_csv(tmp_path / "a.csv", index=False)
    flags = []
    for legend in (
        "over B, D, neutral, with no none class left out",
        "over B, D, without the none class neutral",
    ):
        words = "--data", tmp_path / "a.csv", "--config=guess", "--workdir", tmp_path / "sweep"
        err = succeeds(capsys, "sweep", *words, *flags)[1]
        assert legend in succeeds(capsys, "report", "--workdir", tmp_path / "sweep")[0]
        flags = flags or hints(next(line for line in err.splitlines() if "no none class" in line))[0]


def test_evaluate_leaves_out_and_counts_what_the_model_has_learned(capsys, tmp_path, said):
    frame = timelines(300).drop(columns="split")
    frame["text"] += [f" and post number {row} here" for row in frame.index]
    old, new = frame[:500], frame[500:]
    tagger = rcrnn_jax.train(old, "strong_svm", tmp_path / "run")
    retweets = old[:50].assign(id="", user="fan", text="RT @a: " + old["text"])
    assert tagger.evaluate(pd.concat([frame, retweets]).assign(split="test")) == tagger.evaluate(new)
    assert "550 labelled posts are not scored" in said()
    old.to_csv(tmp_path / "old.csv", index=False)
    words = "evaluate", "--model", tmp_path / "run", "--data", tmp_path / "old.csv"
    assert "has learned 500 of these" in succeeds(capsys, *words, *hints(refusal(capsys, *words))[0])[1]


def test_labels_of_another_task_are_not_scored_as_zero(svm):
    with pytest.raises(UserError, match="are B, D, N, but the model's classes"):
        rcrnn_jax.load(svm).evaluate(timelines())


def test_copies_in_a_script_without_spaces_do_not_leak():
    frame = pd.read_csv(CASES / "unspaced-copies.csv")
    found = dataset(frame)
    trained = {text.removeprefix("RT @u: ") for text in found.splits["train"].text}
    scored = found.splits["test"].text[found.splits["test"].label != ""]
    assert len(scored) > 0
    assert not trained & {text.removeprefix("RT @u: ") for text in scored}
    assert rcrnn_jax.train(frame, "strong_svm").metrics["test"]["macro_f1"] < 45


@pytest.mark.parametrize("without", [[], ["user"]])
def test_posts_that_share_an_opening_are_scored(without):
    frame = pd.read_csv(CASES / "same-opening.csv").drop(columns=without)
    tagger = rcrnn_jax.train(frame, "strong_svm")
    assert np.sum(tagger.metrics["test"]["confusion"]) == len(frame)
    new = frame[:1].assign(text=frame["text"][0].replace("bike", "boat"))
    assert np.sum(tagger.evaluate(new)["confusion"]) == 1


def test_a_retweet_that_was_cut_short_is_still_a_copy():
    whole = "I have waited three whole weeks for this kettle and now that it is here "
    whole += "the lid will not even close at all, sadly"
    cuts = [
        f"RT @a: {whole[:size]}{end}" for size, end in ((70, "…"), (105, "..."), (90, "… https://t.co/x"))
    ]
    keys = copy_keys([whole, *cuts, whole.replace("sadly", "really"), "I have waited three whole weeks..."])
    assert len(set(copy_keys([whole, *cuts]))) == len(set(copy_keys(cuts))) == 1
    assert len({keys[0], keys[4], keys[5]}) == 3


def hub_folder(folder, pieces):
    tokenizer = Tokenizer(
        models.WordPiece({p: i for i, p in enumerate(["[UNK]", *pieces])}, unk_token="[UNK]")
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
    )
    write_arrays(
        folder / "model.safetensors", {"word_embeddings.weight": np.ones((len(pieces) + 1, 8), "f4")}
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def test_vectors_state_the_share_that_they_read_and_give_way_to_ones_that_can(tmp_path, monkeypatch, said):
    frame = timelines().assign(text="手机坏了")
    english, multilingual = (
        hub_folder(tmp_path / "en", ["手"]),
        hub_folder(tmp_path / "all", list("手机坏了")),
    )
    monkeypatch.setattr(coverage, "ENGLISH_VECTORS", [english])
    monkeypatch.setattr("rcrnn_jax.methods.base.MULTILINGUAL_VECTORS", multilingual)
    config = small_config({"vectors.source": english})
    with pytest.raises(UserError, match=r"cover 25\.0% of the letters.*multilingual"):
        rcrnn_jax.sweep(frame, config, tmp_path / "sweep", 1)
    method = network.NetworkMethod(config, dataset(frame))
    method.suit_language()
    assert len(method.fingerprints(config)) == 1
    assert config.vectors.source == multilingual
    assert "cover 100.0% of the letters" in said()


def test_words_that_fall_into_pieces_are_not_called_known(tmp_path, monkeypatch, said):
    english = hub_folder(tmp_path, ["me", "gust", "##a"])
    monkeypatch.setattr(coverage, "ENGLISH_VECTORS", [english])
    network.NetworkMethod(
        small_config({"vectors.source": english}), dataset(timelines().assign(text="me gusta"))
    ).suit_language()
    assert "know 50.0% of the words whole. For posts that are not in English" in said()


def test_another_method_inherits_no_vote_and_a_cell_that_has_one_says_so(tmp_path):
    edited = rcrnn_jax.get_config("fast")
    edited.method = "guess"
    for config in ({"method": "guess"}, edited):
        assert rcrnn_jax.train(timelines(200), config).metrics["test"]["macro_f1"] < 45
    assert rcrnn_jax.get_config("fast", {"method": "linear"}).ensemble.svm == 0

    base = rcrnn_jax.get_config("logistic", {"ensemble.svm": 3})
    cells = variants({"Guess": {"method": "guess"}, "Weak": {"linear.c": 1e-6}, "Alone": {"ensemble.svm": 0}})
    results = rcrnn_jax.sweep(timelines(200), grid(base, cells), tmp_path, 1)
    assert results["name"].tolist() == ["Guess", "Weak + SVM vote", "Alone"]
    assert results["test_macro_f1"][0] < 45
    assert "| Weak + SVM vote |" in rcrnn_jax.report(tmp_path).with_name("tables.md").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize("name", ["table6", "footnote5"])
def test_every_loss_gets_as_many_tries(name):
    plan = make_plan(load_grid(name), timelines(), 1, {"vectors.source": "random"})
    runs = pd.DataFrame(map(vars, plan.lines)).groupby("cell")["run"].nunique()
    assert set(runs) == {3}


def test_a_legend_says_when_tuning_was_unequal(tmp_path):
    cells = variants({"SVM": {}, "Guess": {"method": "guess"}})
    rcrnn_jax.sweep(timelines(), grid("svm", cells, values("linear.c", [0.1, 1])), tmp_path, 1)
    assert "up to 2 tries on dev; Guess had fewer" in rcrnn_jax.report(tmp_path).read_text(encoding="utf-8")


def chatter():
    """Half of the posts are one short text, whose label is noise."""
    posts = timelines(200)
    return posts.assign(text=posts["text"].mask(posts.index % 2 == 0, "Yeah."))


@pytest.mark.parametrize("dropped", [[], ["id"], ["id", "user"]])
def test_a_short_text_is_learned_only_in_the_posts_that_were_trained_on(dropped):
    posts = chatter().drop(columns=dropped)
    tagger, by_split = rcrnn_jax.train(posts, "strong_svm"), dict(list(posts.groupby("split")))
    assert tagger.evaluate(by_split["test"].drop(columns="split")) == tagger.metrics["test"]
    with pytest.raises(UserError, match="has learned all"):
        tagger.evaluate(by_split["train"].drop(columns="split"))


def test_counts_are_exact_when_every_post_has_a_label_though_texts_repeat(tmp_path):
    truth = chatter().drop(columns="split").set_index("id")
    corpus = rcrnn_jax.prepare(truth.reset_index().drop(columns="label"))
    sheet, counting = (
        each.assign(label=truth["label"][each["id"]].tolist()) for each in corpus.both_sheets(400, 200)
    )
    tagged = rcrnn_jax.train(corpus.posts, "strong_svm", labels=sheet).predict(corpus.posts)
    learned = tagged.set_index("id")["learned_label"]
    assert learned[learned != ""].to_dict() == dict(zip(sheet["id"], sheet["label"], strict=True))
    counts = pd.read_csv(rcrnn_jax.report_funnel(tagged, tmp_path, counting).with_name("counts.csv"))
    for row in counts.query("by == 'all'").to_dict("records"):
        assert row["low"] == row["high"] == (truth["label"][tagged["id"]] == row["class"]).sum()
    with pytest.raises(UserError, match="not one is labelled 'N'"):
        rcrnn_jax.report_funnel(tagged, tmp_path, counting.replace({"label": {"N": ""}}))


def test_an_edit_to_a_models_description_is_noticed(svm, tmp_path):
    file = shutil.copytree(svm / "model", tmp_path / "model") / "model.json"
    file.write_text(file.read_text().replace('"praise"', '"praisx"', 1))
    with pytest.raises(UserError, match="checksum is wrong"):
        rcrnn_jax.load(file.parent)
