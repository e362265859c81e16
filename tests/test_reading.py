"""Files as other people publish them: each is read right, or refused with a hint that works."""

import gzip
import io
import json
import re
import shlex
import subprocess
import sys
import tracemalloc

import pandas as pd
import pytest
import xlsxwriter
from helpers import CASES, NINE_O_CLOCK, cells, dataset, hints, refusal, succeeds, written

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.data.times import parse_times
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.text.tokens import Cleaner


@pytest.fixture
def tag(capsys, svm):
    """Runs `predict`, and returns its table."""

    def run(data, *flags):
        out, _ = succeeds(capsys, "predict", "--model", svm, "--data", data, *flags)
        return pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)

    run.refusal = lambda data, *flags: refusal(capsys, "predict", "--model", svm, "--data", data, *flags)
    return run


@pytest.fixture
def train(capsys, tmp_path_factory):
    """Runs `train`, and returns the model."""

    def words(*flags):
        return "train", "--config=strong_svm", "--workdir", tmp_path_factory.mktemp("run"), "--data", *flags

    def run(*flags):
        succeeds(capsys, *(command := words(*flags)))
        return rcrnn_jax.load(command[3])

    run.refusal = lambda *flags: refusal(capsys, *words(*flags))
    return run


def sizes(found):
    return {name: int((posts.label != "").sum()) for name, posts in found.splits.items()}


def test_a_file_a_split_keeps_the_splits_and_their_users_apart():
    assert sizes(dataset(CASES / "splits")) == {"train": 90, "dev": 30, "test": 30}
    dialogues = dataset(sorted((CASES / "dialogues").iterdir()))
    for name, posts in dialogues.splits.items():
        assert posts.text.tolist() == pd.read_csv(CASES / f"dialogues/{name}.csv")["text"].tolist()
    assert dialogues.posts.starts.sum() == 30


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train_sent_emo.csv dev_sent_emo.csv test_sent_emo.csv", "train dev test"),
        ("TweetsTraining.csv TweetsValidation.csv", "train dev"),
        ("train_delays_train.csv train_delays_test.csv", "train test"),
        ("train/a.csv test/a.csv", "train test"),
        ("posts.csv test1.csv", "train test"),
        ("latest.csv trainers.csv", ""),
        ("train-delays.csv bus-delays.csv", ""),
        ("test/a.csv test/b.csv", ""),
    ],
)
def test_a_files_name_tells_its_split_only_by_a_whole_word_in_which_names_differ(names, splits, tmp_path):
    files = [written(tmp_path, name, "id,text\n1,yes\n") for name in names.split()]
    assert " ".join(cells(files).split).strip() == splits


def test_flags_give_the_splits_of_other_names(train, tmp_path):
    files = [
        written(tmp_path, f"{at}.csv", (CASES / f"splits/{n}.csv").read_bytes())
        for at, n in enumerate(("train", "dev", "test"))
    ]
    expected = train(CASES / "splits").metrics
    assert train(files[0], "--dev", files[1], "--test", files[2]).metrics == expected
    assert train(tmp_path, "--dev", files[1], "--test", files[2]).metrics == expected
    train_, dev, test = map(pd.read_csv, files)
    assert rcrnn_jax.train(train_, "strong_svm", dev=dev, test=test).metrics == expected
    message = train.refusal(CASES / "splits/train.csv", CASES / "splits/test.csv", files[1])
    assert "1.csv, line 2: the split is ''" in message
    assert train(CASES / "splits/train.csv", CASES / "splits/test.csv", files[1], *hints(message)[-1])


def test_parquet_gives_its_class_names_and_its_hidden_test_labels_are_blank():
    found = dataset(CASES / "hf")
    assert found.classes.names == ("complaint", "praise", "none")
    assert sizes(found) == {"train": 120, "dev": len(pd.read_parquet(next(CASES.glob("hf/val*"))))}
    assert (
        found.splits["train"].label[found.splits["train"].text == "my bike broke today n1387"] == "complaint"
    )


def test_one_bad_byte_names_its_line_and_garbles_no_other(tag):
    message = tag.refusal(CASES / "one-bad-byte.tsv")
    assert "line 4" in message
    assert "--encoding" in message
    texts = tag(CASES / "one-bad-byte.tsv", *hints(message)[-1])["text"].tolist()
    assert texts == ["it’s here, my new café kettle 😍", "I can’t wait for the lamp 🎉"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_bad_byte_in_json_names_its_line(name, tmp_path):
    rows = '{"text": "é"}', '{"text": "ü"}', '{"text": "BAD"}'
    content = "\n".join(rows) if name == "a.jsonl" else "[" + ",\n".join(rows) + "]"
    path = written(tmp_path, name, content.encode().replace(b"BAD", b"\xe2"))
    with pytest.raises(UserError, match="line 3 has bytes"):
        cells(path)
    assert cells(path, skip_bad_rows=True).text == ["é", "ü"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("gbk", ["我的手机今天坏了", "这个电脑很好用，推荐购买"]),
        ("shift_jis", ["新しい時計を買いました", "今日はいい天気ですね"]),
        ("cp1251", ["мой телефон сломался", "купил новый ноутбук"]),
    ],
)
def test_another_encoding_is_refused_with_its_name(encoding, texts, tag, tmp_path):
    texts = ["a plain post"] * 200 + texts
    path = written(tmp_path, "a.csv", "\n".join(["text", *texts]).encode(encoding))
    assert tag(path, *hints(tag.refusal(path))[0])["text"].tolist() == texts
    assert (
        tag(written(tmp_path, "b.csv", "\n".join(["text", *texts])), f"--encoding={encoding}")[
            "text"
        ].tolist()
        == texts
    )


def test_valid_utf8_stays_as_it_is_among_windows_lines(tmp_path):
    path = written(
        tmp_path, "a.csv", "text\nmy café\nit’s très bon\n".encode("cp1252") + "naïve 😍\n".encode()
    )
    assert cells(path).text == ["my café", "it’s très bon", "naïve 😍"]


def test_rows_between_two_stray_quotes_stay_rows(tmp_path):
    expected = [line.split("\t")[2] for line in (CASES / "quotes-merge.tsv").read_text().splitlines()[1:]]
    assert cells(CASES / "quotes-merge.tsv").text == expected
    commas = (CASES / "quotes-merge.tsv").read_text().replace(",", "").replace("\t", ",")
    assert cells(written(tmp_path, "a.csv", commas)).text == [text.replace(",", "") for text in expected]


@pytest.mark.parametrize("post", ["Hi all,\nthanks", "I paid 1,000\nfor it", "a, b\n\nc"])
def test_a_quoted_post_of_several_lines_stays_one(post, tmp_path):
    assert cells(written(tmp_path, "a.csv", f'text,label\nx,0\n"{post}",1\ny,1\nz,0\n')).text[1:3] == [
        post,
        "y",
    ]


def test_a_post_is_never_taken_for_the_header(tag, tmp_path):
    numbers = CASES / "no-header-numbers.csv"
    for column in (1, 2):
        flag = f"--config.data.columns.text={column}"
        assert len(tag(numbers, flag, *hints(tag.refusal(numbers, flag))[0])) == 5
    lines = CASES / "lines-false-header.txt"
    assert tag(lines, *hints(tag.refusal(lines))[0])["1"].tolist() == lines.read_text().splitlines()
    labelled = written(tmp_path, "a.csv", "post,my kettle broke\nreply,so did mine\npost,love my lamp\n")
    assert len(tag(labelled, *hints(tag.refusal(labelled))[0])) == 3


def test_a_title_is_reported_and_a_number_names_a_column(tmp_path, said):
    path = written(tmp_path, "a.csv", "Export of March\n\nid,words\n7,my kettle\n")
    assert cells(path, columns__text=2).text == ["my kettle"]
    assert "The title above it is not read ('Export of March')" in said()


def test_files_without_a_header_are_read_as_the_message_says(tag, train, tmp_path):
    lines = CASES / "lines.txt"
    assert tag(lines, *hints(tag.refusal(lines))[0])["1"].tolist() == lines.read_text().splitlines()

    table, expected = CASES / "no-header.csv", pd.read_csv(CASES / "no-header.csv", header=None)
    flags = hints(tag.refusal(table))[0]
    assert flags == ["--config.data.header=false", "--config.data.columns.text=2"]
    assert (tag(table, *flags)["predicted"] == expected[2]).all()
    assert "name or number" in train.refusal(table, *flags)
    model = train(table, *flags, "--config.data.columns.label=3")
    # What was said of the training file does not hold for the next one.
    assert model.predict(CASES / "kaggle/test.csv")["predicted"].tolist() == ["complaint", "praise"]

    for header in (None, False):
        found = cells(CASES / "fasttext.txt", header=header)
        assert (found.text, found.label) == (expected[1].tolist(), expected[2].tolist())
    emotions = written(tmp_path, "a.txt", "so glad, really;joy\nawful;anger\n")
    assert cells(emotions, header=False, columns__text=1, columns__label=2).text == [
        "so glad, really",
        "awful",
    ]


def test_camel_case_and_reddits_names_are_found():
    found = cells(CASES / "camel-case.csv")
    assert found.columns == {"id": "TweetId", "time": "TweetDate", "text": "TweetText"}
    reddit = cells(CASES / "reddit-newest-first.jsonl")
    assert reddit.time.tolist() == [NINE_O_CLOCK + 7200, NINE_O_CLOCK + 3600, NINE_O_CLOCK]
    assert cells([{"author": "[deleted]", "body": "gone"}, {"author": "wren", "body": "here"}]).user == [
        "",
        "wren",
    ]
    assert cells([{"text": "usual", "body": "further", "TweetText": "camel"}]).text == ["usual"]


def test_an_object_in_a_role_is_refused_with_its_paths(tag, tmp_path):
    as_csv = tmp_path / "saved.csv"
    pd.read_json(CASES / "snscrape.jsonl", lines=True).to_csv(as_csv, index=False)
    for path in (CASES / "snscrape.jsonl", as_csv):
        assert "'user.username', 'user.id'" in tag.refusal(path)
        assert len(tag(path, "--config.data.columns.user=user.username")) == 60
        assert set(cells(path, columns__user="user.username").user) == {"u0", "u1", "u2", "u3", "u4"}
        assert "'user.username'" in tag.refusal(path, "--config.data.columns.user=user.nome")
    assert cells([{"a": {"b": [{"c": "deep"}]}}], columns__text="a.b.0.c").text == ["deep"]


def test_a_list_of_one_is_its_item_and_an_empty_one_is_blank(tmp_path):
    rows = [json.loads(line) for line in (CASES / "doccano-lists.jsonl").read_text().splitlines()]
    pd.DataFrame(rows).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    for source in (CASES / "doccano-lists.jsonl", tmp_path / "a.csv", tmp_path / "a.parquet", rows):
        assert cells(source).label == ["".join(row["label"]) for row in rows]


def test_label_studio_and_jetstream_need_no_flag_and_still_take_a_path(tmp_path):
    studio = cells(CASES / "label-studio.json")
    assert (studio.text[1], studio.label[:3]) == (
        "the printer works great after lunch n6219",
        ["complaint", "praise", "none"],
    )
    by_path = cells(
        CASES / "label-studio.json",
        columns__text="data.text",
        columns__label="annotations.0.result.0.value.choices.0",
    )
    assert (by_path.text, by_path.label) == (studio.text, studio.label)

    like = {
        "did": "d",
        "time_us": 1,
        "kind": "commit",
        "commit": {"operation": "create", "collection": "app.bsky.feed.like"},
    }
    stream = cells(written(tmp_path, "a.jsonl", (CASES / "jetstream.jsonl").read_text() + json.dumps(like)))
    assert (stream.user, stream.time[0], stream.text[0]) == (
        ["did:plc:example1"] * 3,
        NINE_O_CLOCK,
        "my bike broke on monday n1931",
    )


def test_mastodon_and_twarc_give_plain_text_users_and_times():
    api, outbox, twarc = (
        cells(CASES / n) for n in ("mastodon-api.json", "mastodon-outbox.json", "twarc.csv")
    )
    assert api.text == [
        "finally ordered the new watch #gadgets",
        "should I get the new phone?\n\nany advice?",
        "RT @finch: just bought a new laptop",
    ]
    assert outbox.text[0] == "my bike broke on monday n1931"
    assert twarc.text == ["just\n\nordered the new watch", "i want\nthe new phone"]
    for found, user in ((api, "wren"), (outbox, "https://example.org/users/wren"), (twarc, "77")):
        assert (set(found.user), found.time[:2].tolist()) == ({user}, [NINE_O_CLOCK, NINE_O_CLOCK + 3600])


def test_xs_new_names_give_whole_texts_and_one_user_in_any_order_of_pages(tmp_path):
    found = cells(CASES / "x-new-names.jsonl")
    assert found.text[:2] == ["a long post, cut short no more: I bought it", "RT @b: cut no more"]
    first, second = (CASES / "x-new-names.jsonl").read_text().splitlines()
    files = [written(tmp_path, "a.jsonl", second), written(tmp_path, "b.jsonl", first)]
    assert found.user == cells(files).user == ["a"] * 3


def test_accounts_without_a_valid_handle_stay_two():
    assert cells(CASES / "bluesky-invalid-handle.json").user == ["did:plc:aaa", "did:plc:bbb"]


def test_each_time_alone_and_all_together():
    table = pd.read_csv(CASES / "times.csv", dtype=str)
    further = {
        "Tue Oct 18 2011 21:53:25 GMT+0200 (Central European Summer Time)": "2011-10-18 19:53:25",
        "2024-03-04 10:00 utc+5:30": "2024-03-04 04:30",
        "Mon Apr 06 22:19:45 PDT 2009": "2009-04-07 05:19:45",
        "2024-03-04 10:00:00 +0100 CET": "2024-03-04 09:00",
        "20240304_153000": "2024-03-04 15:30",
        "20240304153000000": "2024-03-04 15:30",
        "45355.5": "2024-03-04 12:00",
        "1716540300000000": "2024-05-24 08:45",
    }
    times = [*table["time"], *further]
    expected = [pd.Timestamp(each, tz="UTC").timestamp() for each in (*table["right_utc"], *further.values())]
    assert [parse_times([time], "auto", str)[0] for time in times] == expected
    assert parse_times(times, "auto", str).tolist() == expected


def test_marks_of_a_missing_label_are_blank_or_asked_about(train, tmp_path):
    assert dataset(CASES / "r-na.csv").classes.names == ("complaint", "praise", "none")
    frame = pd.read_csv(CASES / "r-na.csv", keep_default_na=False)
    for mark in ("NULL", "-1", "nan"):
        assert len(dataset(frame.replace({"NA": mark})).classes.names) == 3
    for names in ({"none": "other things"}, {"NA": -1, "none": 0, "complaint": 1, "praise": 2}):
        frame.replace(names).to_csv(path := tmp_path / "a.csv", index=False)
        as_class, as_blank = hints(train.refusal(path))
        assert (len(train(path, *as_class).classes.names), len(train(path, *as_blank).classes.names)) == (
            4,
            3,
        )
    signs = frame.replace({"NA": -1, "none": -1, "complaint": 1, "praise": 1})
    assert dataset(signs).classes.names == ("1", "-1")


def test_several_labels_are_refused_with_ways_to_go_on(train):
    message = train.refusal(CASES / "two-labels.csv")
    assert "line 2 has several labels (complaint, praise), as do 9 more rows" in message
    first, blank, combined = (train(CASES / "two-labels.csv", *flags) for flags in hints(message))
    support = [
        {name: row["support"] for name, row in m.metrics["test"]["per_class"].items()}
        for m in (first, blank, combined)
    ]
    assert support == [
        {"complaint": 31, "praise": 34, "none": 25},
        {"complaint": 25, "praise": 30, "none": 25},
        {"complaint": 25, "complaint; praise": 10, "praise": 30, "none": 25},
    ]


@pytest.mark.parametrize(
    "labels", [["a", "b", "a#b"], ["4", "27", "4,27"], [["a"], ["a", "b"]], ["a", "b", "b a"]]
)
def test_several_labels_however_they_are_written(labels):
    with pytest.raises(UserError, match="has several labels"):
        cells([{"text": "x", "label": label} for label in labels])


def test_a_name_with_a_comma_or_a_space_is_one_label():
    labels = [
        "Products & Services",
        "late",
        "late, very",
        "very late",
        "Cause-Effect(e1,e2)",
        "1",
        "5",
        "1.5",
    ]
    assert cells([{"text": "x", "label": label} for label in labels]).label == labels


def test_hints_about_columns_and_files_work(tag, train, tmp_path):
    (long_name,) = set(re.findall(r"'([^' ]+)'", train.refusal(CASES / "long-names.csv"))) - {"text"}
    assert cells(CASES / "long-names.csv", columns__label=long_name).label == ["yes", "no"]
    others = shlex.split(tag.refusal(CASES / "kaggle").rpartition("--data ")[2])
    assert tag(*others)["predicted"].tolist() == ["complaint", "praise"]
    written(tmp_path, "README.txt", "About these files\n")
    written(tmp_path, "my posts.csv", "text\nlove my lamp\n")
    assert len(tag(*shlex.split(tag.refusal(tmp_path).rpartition("--data ")[2]))) == 1


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv.gz", b"text\n"), ("a.jsonl.gz", b'{"text": "'), ("a.json.gz", b'[{"text": "')]
)
def test_an_endless_line_is_refused_in_bounded_memory(name, start, tmp_path):
    path = written(tmp_path, name, gzip.compress(start) + gzip.compress("é".encode() + b"a" * 2**22) * 1024)
    tracemalloc.start()
    with pytest.raises(UserError, match="long"):
        read_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6


def test_a_run_of_combining_marks_is_cut_before_it_is_normalised():
    clean, marks = Cleaner("URL", "USER"), "\u0301\u0316"
    assert clean("a" + marks * 50_000 + " b") == clean("a" + marks * 15 + " b")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_stray_cell_in_a_workbooks_last_row_costs_no_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "user"])
        sheet.write_row(1, 0, ["my kettle", 7])
        sheet.write(2**20 - 1, 40, " ")
    script = (
        "from rcrnn_jax.tables.reading import read_table; "
        "print(read_table('a.xlsx').frame.to_numpy().tolist(), open('/proc/self/status').read())"
    )
    out = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
    assert out.startswith("[['my kettle', '7']]")
    assert int(re.search(r"VmHWM:\s*(\d+)", out)[1]) < 400_000


@pytest.mark.parametrize("command", ["prepare", "train", "predict", "evaluate", "suggest", "sweep", "agree"])
def test_every_command_says_what_it_understood(command, capsys, svm, tmp_path):
    data, output = CASES / "r-na.csv", ("--output", tmp_path / "out.csv")
    flags = {
        "prepare": ("--data", data, *output),
        "agree": ("--labels", data, data),
        **dict.fromkeys(("train", "sweep"), ("--data", data, "--config=guess", "--workdir", tmp_path)),
        **dict.fromkeys(("predict", "suggest"), ("--data", data, "--model", svm, *output)),
        "evaluate": ("--data", data, "--model", svm),
    }
    err = succeeds(capsys, command, *flags[command])[1]
    assert "r-na.csv: 60 rows. Columns: user 'user', text 'text'" in err
    assert ("24 rows have the label 'NA', which counts as blank" in err) == (command != "predict")


def test_the_hint_for_a_text_file_of_posts_and_labels_leaves_the_labels_out(tmp_path, tag):
    file = written(tmp_path, "a.txt", "my flight is late;sad\nthank you all, really;glad\nno bag;sad\n")
    assert tag(file, *hints(tag.refusal(file))[0])["1"].tolist()[:2] == [
        "my flight is late",
        "thank you all, really",
    ]
