"""RepLab's files, from labels and texts to a scored run."""

import json

import pandas as pd
import pytest
from helpers import run_command, timelines
from sklearn.metrics import f1_score

import rcrnn_jax
from rcrnn_jax import UserError, replab
from rcrnn_jax.sweeps.grids import load_grid

FIRST_ID = 203802118539317249  # too long for a float


def write(path, rows, header=(), encoding="utf-8", end="\n"):
    path.parent.mkdir(exist_ok=True)
    lines = ("\t".join(f'"{cell}"' for cell in row) for row in [header, *rows])
    path.write_bytes(end.join(lines).encode(encoding))
    return path


@pytest.fixture
def gold(tmp_path):
    """The shape of the task's own example: an entity of three tweets and one of four."""
    rows = [
        ("x", 1, "P"),
        ("x", 2, "P"),
        ("x", 3, "N"),
        ("y", 1, "N"),
        ("y", 4, "P"),
        ("y", 5, "N"),
        ("y", 6, "P"),
    ]
    return rows, write(tmp_path / "gold.dat", [*rows, ("y", 7, "UNDEFINED")], end="\r\n")


def test_accuracy_is_the_mean_over_entities(gold, tmp_path):
    rows, path = gold
    run = [*rows[:2], ("x", 3, "P"), *rows[3:], ("y", 7, "P"), ("z", 9, "P")]
    figures = replab.score(path, write(tmp_path / "run.dat", run))
    assert figures["overall"]["accuracy"] == pytest.approx(0.8333, abs=5e-5)
    assert [each["accuracy"] for each in figures["by_entity"].values()] == pytest.approx([2 / 3, 1])
    assert figures["overall"]["macro_f1"] == pytest.approx(
        f1_score(list("PPNNPNP"), list("PPPNPNP"), average="macro")
    )


def test_a_missing_tweet_is_wrong_and_line_1_is_never_read(gold, tmp_path, said):
    rows, path = gold
    figures = replab.score(path, write(tmp_path / "run.dat", rows[1:], header=rows[0]))["overall"]
    assert (figures["missing"], figures["accuracy"]) == (1, pytest.approx(5 / 6))
    assert "line 1 is skipped" in said()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("x", 1, "P"), ("x", 1, "N")], "two different labels"),
        ([("x", 1)], "line 2: expected entity_id, tweet_id, label"),
        ([("x", "2.03802E+17", "P")], "id in full"),
        ([("z", 1, "P")], "none of the gold's tweets"),
        ([], "none of the gold's tweets"),
    ],
)
def test_a_run_that_cannot_be_scored_names_the_cause(rows, message, gold, tmp_path):
    with pytest.raises(UserError, match=message):
        replab.score(gold[1], write(tmp_path / "run.dat", rows))


def test_from_labels_and_texts_to_a_scored_run(tmp_path, capsys):
    frame = timelines().assign(id=lambda f: [str(FIRST_ID + i) for i in f.index], entity="é1")
    frame["label"] = frame["label"].map({"B": "Products/Services", "D": "INNOVATION", "N": "Undefined"})
    test, train = frame.query("split == 'test'"), frame.query("split != 'test'")
    write(
        tmp_path / "train/a.dat",
        train[["id", "user", "entity", "label"]].to_numpy(),
        ("tweet_id", "author", "entity_id", "dimension"),
        "cp1252",
    )
    twice = ("é2", test["id"].iloc[0], "Leadership")
    write(
        tmp_path / "gold.dat",
        [*test[["entity", "id", "label"]].to_numpy(), twice],
        ("entity_id", "tweet_id", "dimension"),
    )
    write(
        tmp_path / "info.dat",
        [(i, "ES" if int(i) % 2 else "EN") for i in frame["id"]],
        ("tweet_id", "language"),
    )
    deleted = [*train.index[:3], test.query("label != 'Undefined'").index[-1]]
    frame.drop(deleted)[["id", "text"]].rename(columns={"id": "tweet_id"}).to_csv(
        tmp_path / "texts.csv", index=False
    )

    def command(line):
        status, out, err = run_command(capsys, *line.replace("@", f"{tmp_path}/").split())
        assert status == 0, err
        return out + err

    told = command(
        "replab join --texts @texts.csv --train @train --test @gold.dat --info @info.dat --output @posts.csv"
    )
    assert "3 are deleted" in told
    assert "1 are deleted" in told
    posts = pd.read_csv(tmp_path / "posts.csv", dtype=str).fillna("")
    assert len(posts) == len(frame) - 3
    assert set(posts.query("split == 'train'")["label"]) == {"Products & Services", "Innovation", "Undefined"}
    assert "Undefined" not in set(posts.query("split == 'test'")["label"])
    command("train --data @posts.csv --config replab_run1 --workdir @model")
    command("predict --model @model --data @posts.csv --output @tagged.csv")
    command("replab run --data @tagged.csv --output @run.dat")
    assert (
        (tmp_path / "run.dat")
        .read_text(encoding="utf-8")
        .splitlines()[1]
        .startswith(f'"é1"\t"{twice[1]}"\t"')
    )
    command("replab score --gold @gold.dat --run @run.dat --info @info.dat --output @scores.json")
    figures, scored = json.loads((tmp_path / "scores.json").read_text()), (test["label"] != "Undefined").sum()
    assert figures["overall"]["accuracy"] == pytest.approx((1 - 1 / scored) / 2)
    assert sum(each["tweets"] for each in figures["by_language"].values()) == scored + 1
    status, _, err = run_command(
        capsys,
        "replab",
        "join",
        "--texts",
        tmp_path / "texts.csv",
        "--train",
        tmp_path / "train",
        "--output",
        tmp_path / "texts.csv",
    )
    assert (status, "is the input" in err) == (2, True)


def test_table_2_has_the_papers_twelve_rows_and_fast():
    cells = load_grid("replab_table2").cells
    assert (len(cells), len(load_grid("replab_table2:no_entities").cells)) == (13, 12)
    assert [cell.name for cell in cells if "data.folds" not in cell.settings] == [
        "Recursive-autoencoder",
        "DBN-3layer-1000node",
    ]


def test_cells_with_and_without_folds_are_compared_on_test(tmp_path):
    grid = load_grid("replab_table3")
    grid.cells[1].settings.pop("data.folds")
    rcrnn_jax.sweep(timelines(), grid, tmp_path, 2)
    table = pd.read_csv(rcrnn_jax.report(tmp_path).with_name("tables.csv"))
    assert table["difference"][1:].tolist() == pytest.approx(
        (table["test_mean"] - table["test_mean"][0])[1:].tolist(), abs=1e-3
    )
