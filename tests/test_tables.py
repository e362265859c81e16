"""Reading and writing tables as people really save them."""

import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import re
import shutil
import zipfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.tables.columns import USUAL_NAMES, find_columns
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.table import Options
from rcrnn_jax.tables.writing import WRITABLE, check_output, write_table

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
    return read_table(tmp_path / name)


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return file.getvalue()


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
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
    "packed.csv.bz2": bz2.compress(as_csv().encode("cp1252")),
    "packed.tsv.xz": lzma.compress(as_csv("\t").encode("utf-16")),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
    "list.json": json.dumps(RECORDS, indent=1).encode("utf-8-sig"),
    "objects.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "book.xlsx": workbook(
        Notes=[["About"]], Posts=[["Export, March"], [], HEADER, *ROWS[:2], []], More=[HEADER, *ROWS[2:]]
    ),
    "table.parquet": pd.DataFrame(RECORDS).to_parquet(),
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
        table = read_table(source)
        assert table.strings("id") == ["1234567890123456789", ""]
        for name in ("out.parquet", "out.jsonl"):
            write_table(table.frame, tmp_path / name)
            assert read_table(tmp_path / name).frame["id"].tolist()[0] == ids[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\n"a\nb",N\nc,d,N\n', "line 4: 3 cells under a header of 2"),
        ("a.csv", "text,text\na,b\n", "two columns named 'text'"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2 is not one whole JSON object"),
        ("a.parquet", "text", "not a whole Parquet file"),
        ("a.csv.gz", "text", "cannot be read"),
        ("a.json", '[\n{"text": "a"},\n', "line 3: the JSON is broken or cut off"),
        ("a.xlsx", "text", "not a whole workbook"),
        ("a.zip", "text", "not a whole zip"),
        ("a.doc", "text", "format is not known"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@given(st.sampled_from(["text\n", "text,id\n", "id\ttext\r\n"]), st.text(',\t"\r\n a\0', max_size=40))
@settings(max_examples=300)
def test_any_text_is_refused_or_loses_no_letter(scratch, header, text):
    with contextlib.suppress(UserError):
        table = read(scratch, "any.csv", header + text)
        kept = "".join([*table.frame.columns, *table.frame.to_numpy().ravel()])
        assert kept.count("a") == text.count("a")


@settings(max_examples=300)
@given(st.sampled_from(sorted(FILES)), st.integers(0, 10_000), st.integers(0, 20), st.binary(max_size=4))
def test_a_damaged_file_is_refused_or_keeps_what_the_damage_did_not_touch(scratch, name, at, lost, noise):
    content = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    at %= len(content)
    try:
        frame = read(scratch, name, content[:at] + noise + content[at + lost :]).frame
    except UserError:
        return
    cells = [*frame.columns, *frame.to_numpy().ravel()]
    if name.endswith((".gz", ".bz2", ".xz")):  # these have checksums
        assert cells == [*HEADER, *sum(ROWS, [])]  # noqa: RUF017
    elif (post := json.dumps(ROWS[0][2]).encode()[1:-1]) in content or (
        post := 'café, ""new""; €5'.encode()
    ) in content:
        start = content.rfind(b"\n", 0, content.index(post))
        if at > content.index(b"\n", start + 1) + 40:
            assert ROWS[0][2] in cells


@given(
    st.lists(
        st.text(st.sampled_from("a '\",;\t\r\n=@-é😀_x0<r>/") | st.characters(codec="utf-8"), min_size=1),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(WRITABLE),
)
def test_any_posts_come_back_as_they_were_written(scratch, texts, extension):
    write_table(pd.DataFrame({"text": texts, "predicted": "N"}, dtype=object), scratch / f"out{extension}")
    assert read_table(scratch / f"out{extension}").strings("text") == texts


def test_windows_1252_is_known_though_the_first_megabytes_are_ascii(tmp_path):
    content = "text,label\n" + f"{'a' * 1000},N\n" * 3000 + "café €5,B\n"
    assert read(tmp_path, "late.csv", content.encode("cp1252")).strings("text")[-1] == "café €5"
    with pytest.raises(UserError, match="line 3002 has bytes that are no text"):
        read(tmp_path, "mixed.csv", content.replace("a", "é", 9).encode()[:-13] + "é,N\n".encode("cp1252"))


def test_a_workbooks_numbers_and_dates_become_text_and_rounded_ids_show(tmp_path):
    rows = [
        ["text", "user", "time"],
        [0, 7, datetime(2024, 3, 4, 15, 30)],
        [1.5, 2**53 + 2, datetime(2024, 3, 5)],
    ]
    table = read(tmp_path, "posts.xlsx", workbook(Posts=rows))
    assert table.frame.to_numpy().tolist()[0] == ["0", "7", "2024-03-04 15:30:00"]
    with pytest.raises(UserError, match=r"sheet 'Posts', row 3: the user '9.007.*E\+15' is a rounded number"):
        read_cells(table, get_config().data, ["text"])


def test_a_workbook_holds_strings_and_no_formula(tmp_path):
    write_table(
        pd.DataFrame({"id": ["1234567890123456789"] * 3, "text": ["=1+1", "<r>a</r>", "http://a.b"]}),
        tmp_path / "a.xlsx",
    )
    sheet = zipfile.Path(tmp_path / "a.xlsx", "xl/worksheets/sheet1.xml").read_text()
    assert not re.search("<f>|<v>|hyperlink", sheet)
    assert read_table(tmp_path / "a.xlsx").strings("text") == ["=1+1", "<r>a</r>", "http://a.b"]


def test_several_files_and_folders_are_one_table(tmp_path, said):
    (tmp_path / "all/more").mkdir(parents=True)
    files = {
        "a.csv": "text,user\none,7\n",
        "more/b.jsonl": '{"tweet": "two", "author": 7, "x": 1}',
        "c.csv": "",
        "d.png": "",
        "~$a.xlsx": "",
    }
    for name, content in files.items():
        (tmp_path / "all" / name).write_text(content)
    archive = Path(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "all"))
    for source in (tmp_path / "all", archive, [tmp_path / "all/a.csv", tmp_path / "all"]):
        table = read_table(source)
        assert {name: table.strings(name) for name in table.frame} == {
            "text": ["one", "two"],
            "user": ["7", "7"],
            "x": ["", "1"],
        }
        assert table.where(1).endswith("b.jsonl, line 1")
    assert "are no tables" in said()
    with pytest.raises(UserError, match="lies in the folder"):
        check_output(tmp_path / "all/out.csv", tmp_path / "all")
    (tmp_path / "all/e.csv").write_text("words,user\nthree,8\n")
    with pytest.raises(UserError, match=r"e\.csv has none.* --data .*a\.csv"):
        read_table(tmp_path / "all")


def test_bad_rows_are_skipped_and_counted_on_request(tmp_path, said):
    (tmp_path / "a.csv").write_text("text,label\na,N\nb,c,N\nd\ne,N\n")
    assert read_table(tmp_path / "a.csv", Options(skip_bad_rows=True)).strings("text") == ["a", "e"]
    assert "2 bad rows were skipped" in said()


def test_columns_are_found_by_their_usual_names():
    found = find_columns([" Full Text ", "screen_name", "Created_At", "class", "x"], AUTO, ["text"], "f")
    assert found == {"text": " Full Text ", "user": "screen_name", "time": "Created_At", "label": "class"}
    with pytest.raises(UserError, match=r"'tweet' and 'content'.*data\.columns\.text"):
        find_columns(["tweet", "content"], AUTO, ["text"], "f")
    assert find_columns(["tweet", "id", "user"], AUTO | {"text": "id", "user": ""}, [], "f") == {"text": "id"}


TEXTS = ["@ann hi", "=1+1", "+a", "-b", "'@c", "'tis", "-5", "a\rb\n", "\tx"]


@pytest.mark.parametrize(
    "name", ["out.csv", "out.tsv", "out.jsonl", "out.parquet", "out.csv.gz", "out.xlsx", "out.xlsx.gz"]
)
def test_our_output_reads_back_the_same(tmp_path, name):
    write_table(pd.DataFrame({"text": TEXTS, "predicted": "N"}), tmp_path / name)
    assert read_table(tmp_path / name).strings("text") == TEXTS


def test_text_never_becomes_a_formula(tmp_path):
    write_table(pd.DataFrame({"=name": TEXTS[:7], "score": -0.5}), tmp_path / "out.csv")
    cells = ["'@ann hi", "'=1+1", "'+a", "'-b", "''@c", "'tis", "-5"]
    assert (tmp_path / "out.csv").read_text().splitlines() == ["'=name,score", *(f"{c},-0.5" for c in cells)]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_half_an_emoji_and_mixed_types_can_be_written(tmp_path, name):
    table = read(tmp_path, "in.jsonl", '{"text": "cut \\ud83d", "x": 1}\n{"text": "b", "x": {"y": 2}}')
    write_table(table.frame, tmp_path / name)
    again = read_table(tmp_path / name)
    assert again.strings("x") == ["1", '{"y": 2}']
    assert again.strings("text")[0].startswith("cut ")
