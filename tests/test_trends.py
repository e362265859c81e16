"""The report for any classes: shares, what is rising, and tables that are not quite clean."""

import numpy as np
import pandas as pd
import pytest
from helpers import succeeds
from scipy import stats
from test_funnel import TAGGED, funnel

import rcrnn_jax
from rcrnn_jax.analyst import trends
from rcrnn_jax.analyst.tagged import Wishes, read_tagged


def complaints(seed=0, posts=3000):
    rng = np.random.default_rng(seed)
    columns = {
        "user": np.arange(posts).astype(str),
        "time": (pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(8, size=posts), "D")).astype(str),
        "brand": rng.choice(["north", "south", "<i>"], posts),
        "predicted": rng.choice(["late", "lost", "none"], posts, p=[0.2, 0.1, 0.7]),
    }
    return pd.DataFrame(columns | {"text": "a post"})


def rises(frame):
    return trends.rising(read_tagged(frame, None, Wishes(by="brand"), None))


def test_any_classes_are_counted_by_any_column_and_a_planted_rise_leads_the_page(tmp_path, capsys):
    frame = complaints()
    recent = frame.query("brand == 'south' and time >= '2024-03-07' and predicted == 'late'")
    frame = pd.concat([frame, recent.assign(text="another")])
    frame.to_csv(tmp_path / "tagged.csv", index=False)
    succeeds(
        capsys,
        "report",
        "--data",
        tmp_path / "tagged.csv",
        "--by",
        "Brand",
        "--period",
        "day",
        "--workdir",
        tmp_path,
    )
    counts, rising, over_time = (
        pd.read_csv(tmp_path / f"funnel/{name}.csv") for name in ("counts", "rising", "over_time")
    )
    by_brand = counts[counts["by"] == "brand"].set_index(["group", "class"])
    assert (
        by_brand["raw"].to_dict()
        == frame.query("predicted != 'none'").value_counts(["brand", "predicted"]).to_dict()
    )
    row = by_brand.iloc[0]
    interval = stats.binomtest(row["raw"], row["posts"]).proportion_ci(method="wilson")
    np.testing.assert_allclose([row["share_low"], row["share_high"]], 100 * np.array(interval), atol=0.01)
    assert over_time.groupby(["group", "class"])["raw"].sum().to_dict() == by_brand["raw"].to_dict()
    assert rising.loc[0, ["group", "class", "since"]].tolist() == ["south", "late", "2024-03-07"]

    south = frame[frame["brand"] == "south"]
    table = pd.crosstab(south["time"] >= "2024-03-07", south["predicted"] == "late")
    assert rising["p"][0] == pytest.approx(4 * 2 * 3 * stats.fisher_exact(table, "greater").pvalue)
    page = (tmp_path / "funnel/index.html").read_text(encoding="utf-8")
    assert page.index("late is rising for south") < page.index("<h2>")
    assert "from 2024-03-01 to 2024-03-08, counted by day" in page
    assert "<i>" not in page


def test_neither_noise_nor_one_users_thread_is_news():
    alarms = sum(len(rises(complaints(seed, 600))) > 0 for seed in range(40))
    assert alarms <= stats.binom.ppf(0.9, 40, 0.05)
    thread = complaints()[:80].assign(user="loud", time="2024-03-08", brand="north", predicted="lost")
    assert rises(pd.concat([complaints(), thread.assign(text=thread.index.astype(str))])).empty


@pytest.mark.parametrize("date", ["2025-06-01", "2042-01-01", "9999-12-31", "1970-01-02"])
def test_one_stray_date_changes_no_other_users_stage(date, tmp_path):
    stray = pd.DataFrame([("z", date, "odd", "pad", "N")], columns=TAGGED.columns)
    clean, found = (funnel(tmp_path, each) for each in (TAGGED, pd.concat([TAGGED, stray])))
    pd.testing.assert_frame_equal(found[1], clean[1])
    assert len(found[2]) == len(clean[2])
    assert "1 dates lie far from all others" in found[0]


def test_labels_overrule_tags_and_leads_show_their_confidence(tmp_path):
    frame = TAGGED.assign(confidence=0.6, label=np.where(TAGGED["text"] == "bought", "N", ""))
    frame.loc[frame["text"] == "news", "label"] = "I"
    page, users, counts, _ = funnel(tmp_path, frame)
    leads = users.set_index(["user", "product"])[["stage", "confidence"]]
    assert leads.loc["a", "pad"].tolist() == ["D", 0.6]
    assert leads.loc["f", "phone"].tolist() == ["I", 1]
    assert counts.query("by == 'all'").set_index("class")["raw"]["B"] == 1
    assert "60%" in page


def test_conversion_counts_those_who_went_on(tmp_path):
    page = rcrnn_jax.report_funnel(TAGGED, tmp_path)
    found = pd.read_csv(page.with_name("conversions.csv")).iloc[:, :5].to_numpy().tolist()
    assert found == [["I", "D", 3, 2, 66.67], ["I", "B", 3, 1, 33.33], ["D", "B", 2, 1, 50]]


def test_files_that_disagree_give_one_result_in_either_order(tmp_path):
    first = TAGGED.assign(confidence=0.5)
    second = first[:3].assign(predicted=["D", "I", "I"], confidence=0.9)
    one, other = (funnel(tmp_path, pd.concat(parts)) for parts in ([first, second], [second, first]))
    for index in (1, 2, 3):
        pd.testing.assert_frame_equal(one[index], other[index])
    assert one[1].set_index(["user", "product"])["stage"]["a", "pad"] == "D"
    assert pd.read_csv(tmp_path / "funnel/disagreements.csv")["predicted"].tolist() == ["D", "B"]
    funnel(tmp_path, first)
    assert not (tmp_path / "funnel/disagreements.csv").exists()


@pytest.mark.parametrize(("date", "posts"), [("2024-04-20", 1), ("1970-01-01", 200)])
def test_misdated_posts_hide_no_rise(date, posts):
    frame = complaints()
    frame.loc[(frame["brand"] == "south") & (frame["time"] == "2024-03-08"), "predicted"] = "lost"
    odd = frame[:posts].assign(time=date, predicted="none", text="odd")
    found = rises(pd.concat([frame, odd])).iloc[0]
    assert (found["group"], found["class"], str(found["since"])) == ("south", "lost", "2024-03-08")


def test_a_post_counts_once_in_all_and_once_for_each_group_that_its_rows_name(tmp_path):
    frame = complaints(posts=300).assign(id=lambda own: "p" + own["user"])
    repeats = frame[:100].assign(id=""), frame[:50].assign(brand="west")
    page = rcrnn_jax.report_funnel(pd.concat([frame, *repeats]), tmp_path, by="brand")
    posts = (
        pd.read_csv(page.with_name("counts.csv")).query("by != 'period'").groupby("group")["posts"].first()
    )
    assert posts.to_dict() == {"all": 300, "west": 50, **frame["brand"].value_counts()}
    with pytest.raises(rcrnn_jax.UserError, match="nothing to count"):
        rcrnn_jax.report_funnel(frame.assign(predicted="none"), tmp_path)
