"""Tables as databases, labelling tools, R, Spark and pandas write them."""

import json

import pandas as pd
import pytest
import xlsxwriter
from helpers import NINE_O_CLOCK, cells, written

from rcrnn_jax import UserError


@pytest.mark.parametrize("cell", ["['B' 'D']", "{B,D}", '{"B",D}', "{'D', 'B'}"])
def test_a_list_of_labels_is_one_however_it_was_written(cell):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": [cell, "{B}", "{}"]})
    assert cells(frame, several_labels="combine").label == ["B; D", "B", ""]


def test_prodigys_answer_decides_the_label(tmp_path):
    answers = [{"label": "WANT", "answer": each} for each in ("accept", "reject", "ignore")]
    rows = [
        {"text": "a", "_input_hash": 1} | each for each in (*answers, {"accept": ["BUY"], "answer": "accept"})
    ]
    file = written(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    assert cells(file).label == ["WANT", "not_WANT", "", "BUY"]


PLAIN = pd.DataFrame({"id": ["1", "2", "3"], "user": ["u", "u", "v"], "text": ['say "a", b', "c", "d"]})
SAME_AS_PLAIN = {
    **{f"{how}.json": PLAIN.to_json(orient=how) for how in ("columns", "index", "split", "table")},
    "lists.json": json.dumps(PLAIN.to_dict("list")),
    "data.json": json.dumps({"data": PLAIN.to_dict("records")}),
    "wrapped.json": json.dumps({"count": 3, "results": PLAIN.to_dict("records")}, indent=1),
    "spark.csv": 'id,user,text\n1,u,"say \\"a\\", b"\n2,u,c\n3,v,d\n',
    "r.tsv": '"id"\t"user"\t"text"\n"1"\t1\t"u"\t"say \\"a\\", b"\n"2"\t2\t"u"\t"c"\n"3"\t3\t"v"\t"d"\n',
    "joined.csv": "".join("\ufeff" + part.to_csv(index=False) for part in (PLAIN[:1], PLAIN[1:])),
    "margins.csv": 'id,user,text,,\n1.0,u,"say ""a"", b",x,y\n2.0,u,c,,\n3.0,v,d,,\n',
}


@pytest.mark.parametrize("name", SAME_AS_PLAIN)
def test_other_programs_files_give_the_plain_table(name, tmp_path):
    found = cells(written(tmp_path, name, SAME_AS_PLAIN[name]))
    assert [found.id, found.user, found.text] == PLAIN.T.to_numpy().tolist()


def test_partitions_bytes_merged_cells_and_unlabelled_sheets_are_read(tmp_path):
    PLAIN.assign(text=PLAIN["text"].str.encode("utf-8")).to_parquet(
        tmp_path / "parts", partition_cols=["user"]
    )
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        first, second = book.add_worksheet(), book.add_worksheet()
        first.write_row(0, 0, ["user", "text", "label"])
        first.merge_range(1, 0, 2, 0, "u")
        first.write_column(1, 1, PLAIN["text"][:2])
        second.write_column(0, 0, ["user", "v"])
        second.write_column(0, 1, ["text", "d"])
    for found in map(cells, (tmp_path / "parts", tmp_path / "a.xlsx")):
        assert [found.user, found.text] == PLAIN.T.to_numpy().tolist()[1:]


def test_numbered_files_are_read_in_the_order_of_their_numbers(tmp_path):
    for page in (1, 2, 10):
        written(tmp_path, f"page{page}.csv", f"text\n{page}\n")
    assert cells(tmp_path).text == ["1", "2", "10"]


def test_a_user_under_another_name_in_one_file_or_in_the_index_is_refused(tmp_path):
    written(tmp_path, "a.csv", "user,text\nu,a\n")
    written(tmp_path, "b.csv", "handle,text\nu,b\n")
    with pytest.raises(UserError, match=r"b\.csv has none by a usual name"):
        cells(tmp_path)
    assert cells(tmp_path, columns__user="").text == ["a", "b"]
    with pytest.raises(UserError, match="reset_index"):
        cells(PLAIN.set_index("user"))
    assert cells(PLAIN.set_index("id")).user == ["u", "u", "v"]


def test_a_date_is_joined_to_its_time_of_day_and_a_leading_year_is_asked_about():
    assert cells(pd.DataFrame({"text": ["a"], "Date": ["14/03/2024"], "Time": ["9:00"]})).time == [
        NINE_O_CLOCK
    ]
    frame = pd.DataFrame({"text": ["a", "b"], "time": ["24-03-14 09:00", "24-03-15 09:00"]})
    with pytest.raises(UserError, match="year_first"):
        cells(frame)
    assert cells(frame, date_order="year_first").time.tolist() == [NINE_O_CLOCK, NINE_O_CLOCK + 86_400]


def test_skipping_every_row_is_refused(tmp_path):
    with pytest.raises(UserError, match="Every row"):
        cells(written(tmp_path, "a.csv", "id,text\na,b,c\n"), skip_bad_rows=True)
