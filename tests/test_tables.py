"""Reading and writing tables as people really save them."""

import contextlib
import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcrnn_jax import UserError
from rcrnn_jax.data import delimited
from rcrnn_jax.data.columns import USUAL_NAMES, find_columns
from rcrnn_jax.data.tables import read_table, write_table

AUTO = dict.fromkeys(USUAL_NAMES)
HEADER = ["id", "user", "text"]
ROWS = [
    ["1234567890123456789", "007", 'café, "new"; €5'],
    ["", "7", "two\nlines\rand a CR"],
    ["3", "NA", "null"],
    ["4", "", "'tis 0"],
]


def as_csv(separator=",", end="\r\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows([HEADER, *ROWS])
    return text.getvalue()


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, AUTO)


FILES = {
    "plain.csv": as_csv(),
    "posts[1].CSV": as_csv(end="\n", quoting=csv.QUOTE_ALL),
    "semicolons.csv": as_csv(";"),
    "tabs.tsv": as_csv("\t"),
    "tabs.csv": as_csv("\t"),
    "bom.csv": as_csv().encode("utf-8-sig"),
    "utf16.txt": as_csv("\t").encode("utf-16"),
    "windows.csv": as_csv().encode("cp1252"),
    "title.csv": "Export of posts, March\r\n\r\n" + as_csv() + ",,\r\n\r\n",
    "packed.csv.gz": gzip.compress(as_csv().encode()),
    "lines.jsonl": "\r\n\r\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_gives_the_same_table(tmp_path, name):
    frame = read(tmp_path, name, FILES[name]).frame
    assert [list(frame.columns), *frame.to_numpy().tolist()] == [HEADER, *ROWS]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\nok, fine\n\'tis\n"a, ""b"""\n', ["ok, fine", "'tis", 'a, "b"']),
        (
            'text\tlabel\n"Great" phone\tB\n5" wide\tN\n"never closed\tN\nlast\tN\n',
            ['"Great" phone', '5" wide', '"never closed', "last"],
        ),
        ("text,label\nbare\rCR,N\nnext,N\n", ["bare\rCR", "next"]),
        ("text,label\rold,N\rmac,N\r", ["old", "mac"]),
        ("text,label,,\na,N,,\ntext,label,,\nb,N,,\n", ["a", "b"]),
        ("text,label\n" + "a,N\n" * 40_000 + '"b,\nc",N\n', ["a"] * 40_000 + ["b,\nc"]),
    ],
    ids=["one column", "stray quotes", "bare CR", "CR ends", "joined files", "late quoting"],
)
def test_awkward_posts_stay_whole(tmp_path, content, texts):
    assert read(tmp_path, "posts.csv", content).strings("text") == texts


def test_long_ids_beside_a_blank_keep_their_digits(tmp_path):
    ids = [1234567890123456789, None]
    pq.write_table(pa.table({"id": ids, "text": ["a", "b"]}), tmp_path / "posts.parquet")
    records = [{"id": each, "text": "a"} for each in ids]
    (tmp_path / "posts.jsonl").write_text("\n".join(map(json.dumps, records)))
    for source in (tmp_path / "posts.parquet", tmp_path / "posts.jsonl", records):
        table = read_table(source, AUTO)
        assert table.strings("id") == ["1234567890123456789", ""]
        for name in ("out.parquet", "out.jsonl"):
            write_table(table.frame, tmp_path / name)
            assert read_table(tmp_path / name, AUTO).frame["id"].tolist()[0] == ids[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", 'text,label\n"a\nb",N\nc,d,N\n', "line 4: 3 cells under a header of 2"),
        ("a.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2 is not one whole JSON object"),
        ("a.parquet", "text", "not a whole Parquet file"),
        ("a.csv.gz", "text", "cannot be read"),
        ("a.doc", "text", "format is not known"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


@given(st.text('text,;\t"\r\n a\0', max_size=40))
def test_any_text_parses_or_is_refused(text):
    with contextlib.suppress(UserError):
        header, rows, lines = delimited.parse(text, AUTO, "file")
        assert [len(row) for row in rows] == [len(header)] * len(lines)


def test_columns_are_found_by_their_usual_names():
    found = find_columns([" Full Text ", "screen_name", "Created_At", "class", "x"], AUTO, ["text"], "f")
    assert found == {"text": " Full Text ", "user": "screen_name", "time": "Created_At", "label": "class"}
    with pytest.raises(UserError, match=r"'tweet' and 'content'.*data\.columns\.text"):
        find_columns(["tweet", "content"], AUTO, ["text"], "f")
    assert find_columns(["tweet", "id", "user"], AUTO | {"text": "id", "user": ""}, [], "f") == {"text": "id"}


TEXTS = ["@ann hi", "=1+1", "+a", "-b", "'@c", "'tis", "-5", "a\rb\n", "\tx"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet", "out.csv.gz"])
def test_our_output_reads_back_the_same(tmp_path, name):
    write_table(pd.DataFrame({"text": TEXTS, "predicted": "N"}), tmp_path / name)
    assert read_table(tmp_path / name, AUTO).strings("text") == TEXTS


def test_text_never_becomes_a_formula(tmp_path):
    write_table(pd.DataFrame({"=name": TEXTS[:7], "score": -0.5}), tmp_path / "out.csv")
    cells = ["'@ann hi", "'=1+1", "'+a", "'-b", "''@c", "'tis", "-5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == ["'=name,score", *(f"{c},-0.5" for c in cells)]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_half_an_emoji_and_mixed_types_can_be_written(tmp_path, name):
    table = read(tmp_path, "in.jsonl", '{"text": "cut \\ud83d", "x": 1}\n{"text": "b", "x": {"y": 2}}')
    write_table(table.frame, tmp_path / name)
    again = read_table(tmp_path / name, AUTO)
    assert again.strings("x") == ["1", '{"y": 2}']
    assert again.strings("text")[0].startswith("cut ")
