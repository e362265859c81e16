"""The TFDS builders, on made-up files in the originals' formats."""

import zipfile

import pandas as pd
import pytest
from helpers import dataset, run_command, timelines

from rcrnn_jax import UserError, get_config
from rcrnn_jax.data.loader import open_table

pytest.importorskip("array_record", reason="TFDS's file format is for Linux")


def rows(name, settings=None):
    return open_table(f"tfds:{name}", get_config(settings).data).frame.to_numpy().tolist()


def test_dailydialog(tmp_path):
    for name in ("train", "validation", "test"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as file:
            file.writestr(
                f"{name}/dialogues_{name}.txt",
                f"Hi ’ there __eou__ Oh ! __eou__\n{name} __eou__ no label __eou__\n",
            )
            file.writestr(f"{name}/dialogues_emotion_{name}.txt", "0 6 \n4 \n")
    found = rows(f"dailydialog:{tmp_path}")
    assert len(found) == 9
    assert found[3:6] == [
        ["dev-0-0", "dev-0", "Hi ’ there", "none", "dev"],
        ["dev-0-1", "dev-0", "Oh !", "surprise", "dev"],
        ["dev-1-0", "dev-1", "validation", "happiness", "dev"],
    ]


def test_semeval(tmp_path):
    entry = (
        '{}\t"A <e1>cup</e1> of hot <e2>tea</e2>, please."\r\nContent-Container(e2,e1)\r\nComment:\r\n\r\n'
    )
    (tmp_path / "deep").mkdir()
    (tmp_path / "TRAIN_FILE.TXT").write_bytes((entry.format(9) + entry.format(10)).encode())
    (tmp_path / "deep/TEST_FILE_FULL.TXT").write_bytes(entry.format(8010).encode())
    expected = [
        [n, "cup of hot tea", "Content-Container(e2,e1)", s]
        for n, s in (("9", "train"), ("10", "dev"), ("8010", "test"))
    ]
    assert rows(f"semeval2010:{tmp_path}") == expected


def test_replab(tmp_path):
    for tweet, split in enumerate(("training", "test")):
        (tmp_path / split / "labeled").mkdir(parents=True)
        lines = f'"tweet_id"\t"entity_id"\t"polarity"\n"{tweet}"\t"E"\t"POSITIVE"\n"7"\t"E"\t""\n'
        (tmp_path / split / "labeled/E.dat").write_text(lines)
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/all.csv").write_text("tweet_id,text\n0,first\n1,second\n7,unrelated\n")
    assert rows(f"replab:{tmp_path}") == [
        ["0-E", "first", "POSITIVE", "train", "E"],
        ["1-E", "second", "POSITIVE", "test", "E"],
    ]


def test_a_table_gives_the_same_dataset_and_is_never_stale(tmp_path, capsys):
    frame, settings = (
        timelines().sample(frac=1, random_state=0).rename(columns={"text": "body"}),
        {"data.columns.text": "body"},
    )
    for table in (frame, frame.drop(columns="split")):
        table.to_csv(tmp_path / "posts.csv", index=False)
        built = open_table(f"tfds:table:{tmp_path}/posts.csv", get_config(settings).data)
        assert dataset(built, settings).fingerprint == dataset(table, settings).fingerprint
    assert (
        run_command(
            capsys, "train", "--data", "tfds:starter", "--config=guess", "--workdir", tmp_path / "run"
        )[0]
        == 0
    )
    status, out, _ = run_command(capsys, "predict", "--model", tmp_path / "run", "--data", "tfds:starter")
    assert (status, out.splitlines()[0].split(",")[:5]) == (0, ["id", "user", "time", "text", "label"])
    assert pd.Series(rows("starter")).str[4].value_counts().sum() == 4500


def test_missing_files_say_where_to_get_them():
    with pytest.raises(UserError, match=r"downloads/manual has no train\.zip.*yanran\.li"):
        rows("dailydialog")
    with pytest.raises(UserError, match="Choose from: starter"):
        rows("mnist")
