import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.cells import read_cells
from rcrnn_jax.data.posts import arrange
from rcrnn_jax.data.times import parse_times
from rcrnn_jax.tables.reading import read_table

SETTINGS = get_config().data


def arranged(columns, rows):
    records = [dict(zip(columns.split(), row, strict=True)) for row in rows]
    return arrange(read_cells(read_table(records), SETTINGS, ["text"]), 61).posts


def timelines(columns, rows):
    posts = arranged(columns, rows)
    return sorted("".join(part) for part in np.split(posts.text, np.flatnonzero(posts.starts)[1:]))


def test_timelines_follow_time_and_break_at_two_months():
    days = {"c": "2024-03-03", "a": "2024-01-01", "d": "2024-05-04", "b": "2024-01-02"}
    rows = [("u", day, text) for text, day in days.items()] + [("v", "2024-01-01", "x"), ("u", "", "y")]
    assert timelines("user time text", rows) == ["abc", "d", "x", "y"]


def test_without_times_the_rows_order_holds_and_blank_users_stand_alone():
    rows = [("007", "b"), ("7", "c"), ("", "d"), ("007", "a"), (None, "e")]
    assert timelines("user text", rows) == ["ba", "c", "d", "e"]


@given(st.permutations([(9, "u", 1, "c"), (10, "u", 1, "a"), (None, "u", 2, "b"), (None, "u", 2, "d")]))
def test_posts_of_one_instant_are_ordered_by_id_then_text(rows):
    assert timelines("id user time text", rows) == ["cabd"]


def test_context_joins_the_split_of_the_post_after_it_and_never_crosses_splits():
    rows = [("u", "", "a"), ("u", "Train", "b"), ("u", "", "c"), ("u", "validation", "d"), ("u", "", "e")]
    assert timelines("user split text", rows) == ["ab", "cde"]


def test_a_repeated_id_counts_once_and_its_label_wins():
    rows = [(1, "a", ""), (1, "a", "B"), (2, "b", "B"), (2, "b", "N"), (2, "c", "N")]
    posts = arranged("id text label", rows)
    assert list(zip(posts.text, posts.label, strict=True)) == [("a", "B"), ("b", ""), ("c", "N")]


@pytest.mark.parametrize("user", ["7.31E+17", 7.310000000000001e17, 1e17])
def test_rounded_users_are_refused(user):
    with pytest.raises(UserError, match=r"row 2: the user .* is a rounded number"):
        arranged("user text", [("u", "a"), (user, "b")])


@pytest.mark.parametrize(
    "written",
    [
        "2011-10-18T21:53:25Z",
        " 2011-10-18 21:53:25",
        "2011-10-18 13:53:25 -0800",
        "2011-10-18T23:53:25.000+02:00",
        "2011-10-18 21:53:25 UTC",
        "Tue Oct 18 21:53:25 +0000 2011",
        "1318974805",
        "1318974805000",
        "40834.9120949074",
        "18/10/2011 21:53:25",
        "10/18/11 9:53:25 PM",
        "18.10.2011 21:53:25",
        "2011/10/18 21:53:25",
        "18 October 2011 21:53:25",
    ],
)
def test_each_way_of_writing_a_time(written):
    np.testing.assert_array_equal(parse_times([written, ""], "auto", str), [1318974805, np.nan])


def test_day_or_month_first_is_never_guessed():
    with pytest.raises(UserError, match="day_first or month_first"):
        parse_times(["03/04/2024"], "auto", str)
    april, march = parse_times(["2024-04-03", "20240304"], "auto", str)
    assert parse_times(["03/04/2024", "13/04/2024"], "auto", str)[0] == april
    assert parse_times(["03/04/2024"], "month_first", str)[0] == march


@pytest.mark.parametrize(
    "written", ["yesterday", "now", "10:30", "2024-13-45", "1.32E+12", "2024-01-01 10:00 CST"]
)
def test_what_is_no_time_is_named(written):
    with pytest.raises(UserError, match=r"1: .* cannot be read as a time"):
        parse_times(["2024-01-01", written], "auto", str)
