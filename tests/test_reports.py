import base64
import re
import struct

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import SMALL, run_command, timelines

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.sweeps.grids import Table, grid, values, variants

ODD_NAME, ODD_LABEL, ODD_POST = "=50% & <b>$a_b$</b> | x", "$<i>D$", "<script>alert(1)</script> bought"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    frame, folder = timelines(300).replace({"label": {"D": ODD_LABEL}}), tmp_path_factory.mktemp("sweep")
    frame.loc[frame.query("split == 'test' and label == 'N'").index[0], "text"] = ODD_POST
    cells = {"svm": {"method": "linear"}, ODD_NAME: {"method": "guess"}, "net": {"encoder.name": "average"}}
    tables = [Table("First", ["svm", ODD_NAME]), Table("Second", ["net", "svm"], "svm")]
    rcrnn_jax.sweep(
        frame, grid("paper", variants(cells), values("linear.c", [1e-4, 1]), tables), folder, 3, SMALL
    )
    rcrnn_jax.report(folder, tensorboard=True)
    return folder


def test_the_csv_holds_the_figures_of_the_chosen_runs(swept):
    table = pd.read_csv(swept / "report/tables.csv").drop_duplicates("cell").set_index("cell")
    runs = pd.read_csv(swept / "results.csv").query("chosen").groupby("cell", sort=False)["test_macro_f1"]
    np.testing.assert_allclose(table[["test_mean", "test_sd"]], runs.agg(["mean", "std"]), atol=1e-9)
    guess = table.loc[f"'{ODD_NAME}"]
    assert guess["difference"] == pytest.approx(guess["test_mean"] - table["test_mean"]["svm"])
    assert guess["difference_low"] < guess["difference"] < guess["difference_high"] < 0
    assert guess["p_holm"] < 0.05
    assert (table["tuned"]["svm"], table["finished"].tolist()) == ("linear.c=1", [3, 3, 3])
    assert table["parameters"]["net"] == 34 * 8 + (8 + 5 + 1) * 15 + 5 * 2  # table, GRU, output


def test_names_stay_text_in_markdown_and_latex(swept):
    assert r"| =50% \& \<b>\$a_b\$\</b> \| x |" in (swept / "report/tables.md").read_text()
    escaped = r"=50\% \& \textless{}b\textgreater{}\$a\_b\$\textless{}/b\textgreater{} \textbar{} x &"
    assert escaped in (swept / "report/tables.tex").read_text()


def test_the_page_stands_alone_and_shows_users_text_as_text(swept):
    page = BeautifulSoup((swept / "report/index.html").read_text(), "html.parser")
    assert not page.select("script, link, a, i")
    images = [base64.b64decode(img["src"].removeprefix("data:image/svg+xml;base64,")) for img in page("img")]
    assert len(images) == 1 + 3  # learning curves for the table with a network; precision-recall a cell
    assert b">$&lt;i&gt;D$<" in images[1]

    confusion, errors = page.details("table")
    assert errors("tr")[1].td.text == ODD_POST
    run = re.search(r"runs/\w+", page.details.summary.text)[0]
    counts = np.array(rcrnn_jax.load(swept / run).metrics["test"]["confusion"])
    shown = [[int(cell.text) for cell in row("td")] for row in confusion("tr")[1:]]
    assert shown == np.roll(counts, 1, (0, 1)).tolist()  # none first


def test_tensorboard_gets_each_networks_curves(swept):
    from tensorboardX.proto.event_pb2 import Event

    files = sorted(swept.glob("report/tensorboard/net-seed*/events*"))
    data, found = files[0].read_bytes(), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        found += [
            v.simple_value for v in Event.FromString(data[12 : 12 + size]).summary.value if v.tag == "loss"
        ]
        data = data[16 + size :]
    run = pd.read_csv(swept / "results.csv").query("cell == 'net'")["run"].iloc[0]
    assert len(files) == 3
    assert found == pytest.approx(pd.read_json(swept / run / "history.jsonl", lines=True)["loss"].tolist())


def test_an_unfinished_sweep_without_a_test_split_says_so(capsys, tmp_path):
    frame = timelines().replace({"split": {"test": "dev"}})
    rcrnn_jax.sweep(
        frame, grid("guess", variants({"a": {}, "b": {"method": "linear"}})), tmp_path, 4, shard=(1, 2)
    )
    status, out, _ = run_command(capsys, "report", "--workdir", tmp_path, "--reference", "b")
    assert status == 0
    assert all(text in out for text in ("there is no test split", "3 runs are still to come", "2/4", "0/4"))
    with pytest.raises(UserError, match="no cell 'c'"):
        rcrnn_jax.report(tmp_path, "c")


def test_cells_scored_on_different_posts_are_not_compared(tmp_path):
    rcrnn_jax.sweep(
        timelines(300).drop(columns="split"), grid("guess", values("data.seed", [0, 1])), tmp_path, 3
    )
    table = pd.read_csv(rcrnn_jax.report(tmp_path).with_name("tables.csv"))
    assert table["interval_low"].notna().all()
    assert table["difference"].isna().all()
