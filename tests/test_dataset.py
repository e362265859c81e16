"""Labels, splits and thinning."""

import numpy as np
import pytest
from helpers import dataset, timelines

from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.dataset import load_dataset


def relabelled(**names):
    return timelines().replace({"label": names})


def test_spellings_of_a_label_are_one_class_and_none_is_last():
    frame = relabelled(N="other", D="want")
    frame.loc[frame.index[frame["label"] == "B"][:2], "label"] = ["b", " B "]
    classes = dataset(frame).classes
    assert (classes.names, classes.none) == (("B", "want", "other"), "other")


def test_the_none_class_is_chosen_or_absent_but_never_guessed():
    with pytest.raises(UserError, match="'N' and 'None'"):
        dataset(relabelled(D="None"))
    assert dataset(relabelled(D="None"), {"data.none_label": "n"}).classes.names == ("B", "None", "N")
    assert dataset(relabelled(N="chat")).classes.none is None
    assert dataset(timelines(), {"data.none_label": ""}).classes.none is None
    with pytest.raises(UserError, match="names 'X', but the labels are: B, D, N"):
        dataset(timelines(), {"data.none_label": "X"})


def test_left_out_labels_stay_as_context():
    found, frame = dataset(timelines(), {"data.leave_out": "d"}), timelines().query("split == 'train'")
    assert found.classes.names == ("B", "N")
    assert (len(found.splits["train"]), (found.targets["train"] < 0).sum()) == (
        len(frame),
        (frame.label == "D").sum(),
    )


def test_paper_leaves_out_awareness_but_not_another_tasks_class_a():
    settings = get_config("paper").data
    assert load_dataset(None, settings).classes.names == ("B", "D", "I", "U", "N")
    assert load_dataset(relabelled(D="A"), settings).classes.names == ("A", "B", "N")


def test_a_drawn_split_is_80_10_10_by_user_whatever_the_rows_order():
    frame = timelines(1000).drop(columns="split").assign(text="short")
    splits, again = dataset(frame).splits, dataset(frame[::-1], {"seed": 5}).splits
    np.testing.assert_allclose(
        [len(posts) / len(frame) for posts in splits.values()], [0.8, 0.1, 0.1], atol=0.002
    )
    assert sum(len(set(posts.user)) for posts in splits.values()) == 1000
    assert all(set(splits[name].user) == set(again[name].user) for name in splits)


def test_a_user_with_most_of_the_posts_is_trained_on():
    frame = timelines(200).drop(columns=["split", "time"])
    frame.loc[:300, "user"] = "prolific"
    assert all("prolific" in dataset(frame, {"data.seed": seed}).splits["train"].user for seed in range(12))


def test_dev_is_drawn_from_train_when_the_table_has_none():
    frame = timelines().replace({"split": {"dev": "train"}})
    splits = dataset(frame).splits
    assert sorted(splits["test"].row) == list(np.flatnonzero(frame["split"] == "test"))
    assert len(splits["dev"]) == pytest.approx((frame["split"] == "train").sum() / 10, abs=2)


def test_copies_of_training_posts_are_scored_only_in_a_given_split(said):
    frame = timelines(300)
    frame.loc[::3, "text"] = [f"RT @u{i}: You Must buy this phone http://t.co/{i}" for i in frame.index[::3]]
    drawn = dataset(frame.drop(columns="split")).splits
    for posts in (drawn["dev"], drawn["test"]):
        assert set(posts.label[posts.row % 3 == 0]) == {""}
    assert all(dataset(frame).splits["test"].label)
    assert "test posts are copies of training posts; the given split stands" in said()


def test_only_training_is_thinned():
    whole = dataset(timelines())
    counts = np.bincount(whole.targets["train"])
    for setting, kept in (
        ({"data.keep_none": 0.5}, round(counts[2] / 2)),
        ({"data.max_none_share": 0.2}, counts[:2].sum() // 4),
    ):
        thinned = dataset(timelines(), setting)
        assert np.bincount(thinned.targets["train"]).tolist() == [*counts[:2], kept]
        assert all(np.array_equal(thinned.splits[s].row, whole.splits[s].row) for s in ("dev", "test"))


def test_classes_that_a_split_lacks_are_said_once(said):
    frame = timelines().query("not (split == 'dev' and label == 'D')").copy()
    frame.loc[frame.index[frame["split"] == "test"][0], "label"] = "X"
    assert dataset(frame).classes.names == ("B", "D", "N")
    assert said().count("Train has no post of X") == said().count("Dev has no post of D") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(label="B"), "only one class, 'B'"),
        (lambda frame: frame.assign(label=""), "no labelled posts"),
        (lambda frame: frame.drop(columns="label"), "no label column"),
        (lambda frame: frame.drop(columns="split").assign(user="me"), "Too few users"),
        (lambda frame: frame.replace({"split": {"dev": "holdout"}}), "the split is 'holdout'"),
        (
            lambda frame: frame.query("split != 'dev' or label == 'N'"),
            "dev has no post of a class of interest",
        ),
        (lambda _: timelines(500).assign(label=lambda frame: frame["id"]), "the limit is 1,000"),
    ],
)
def test_tables_that_cannot_be_trained_on_name_the_cause(change, message):
    with pytest.raises(UserError, match=message):
        dataset(change(timelines()))
