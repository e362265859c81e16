"""Declaring grids, and the runs and groups that follow from them."""

import pytest
from helpers import SMALL, timelines

from rcrnn_jax import UserError, get_config
from rcrnn_jax.sweeps.grids import (
    NAMED_GRIDS,
    LogUniform,
    Table,
    grid,
    load_grid,
    product,
    random_search,
    values,
    variants,
    zipped,
)
from rcrnn_jax.sweeps.plan import make_plan
from rcrnn_jax.training.mesh import fit_mesh

GAMMAS, WIDTHS = values("loss.gamma", [1, 2]), values("encoder.widths", [3, (2, 4)])


def plan(config, seeds=2, overrides=None, data=None):
    return make_plan(
        load_grid(config), timelines() if data is None else data, seeds, SMALL | (overrides or {})
    )


def test_products_zips_and_variants():
    cells = product(variants({"CNN": {}, "Mean": {"encoder": {"name": "average"}}}), zipped(GAMMAS, WIDTHS))
    assert [cell.name for cell in cells][1:3] == [
        "CNN, loss.gamma=2, encoder.widths=2,4",
        "Mean, loss.gamma=1, encoder.widths=3",
    ]
    assert cells[3].settings == {"encoder.name": "average", "loss.gamma": 2.0, "encoder.widths": (2, 4)}


def test_random_search_repeats_grows_and_stays_in_range():
    space = {"loss.gamma": LogUniform(0.1, 10), "sequence.hidden": [50, 100]}
    points = random_search(200, space)
    gammas = sorted(point.settings["loss.gamma"] for point in points)
    assert random_search(5, space) == points[:5] != random_search(5, space, seed=1)
    assert len({point.name for point in points}) == 200
    assert 0.1 <= gammas[0] < 0.7 < gammas[100] < 1.4 < gammas[-1] <= 10
    assert len(random_search(9, {"sequence.hidden": [50, 100]})) == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: values("loss.gama", [1]), "Did you mean 'loss.gamma'"),
        (lambda: product(GAMMAS, GAMMAS), "both set loss.gamma"),
        (lambda: zipped(GAMMAS, WIDTHS[:1]), "equally long"),
        (lambda: load_grid(grid("paper", GAMMAS * 2)), "two cells named"),
        (lambda: load_grid(grid("paper", GAMMAS, tables=[Table("T", ["x"])])), "none of its grid's cells"),
        (lambda: load_grid("table9"), "one of: .*paper_tables"),
        (lambda: get_config(NAMED_GRIDS / "table3.py"), "is a grid"),
        (lambda: plan(grid("paper", values("seed", [1]))), "--seeds"),
        (lambda: plan(grid("paper", GAMMAS), overrides={"loss.gamma": 3}), "what sets 'loss.gamma=1' apart"),
        (lambda: plan("paper", seeds=0), "must have 1 to"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()


@pytest.mark.parametrize("name", sorted(path.stem for path in NAMED_GRIDS.glob("*.py")))
def test_every_named_grid_builds_and_states_its_command(name):
    loaded = load_grid(name)
    assert (loaded.base == "paper") != name.startswith(("replab", "semeval"))
    tuned = [point.settings for point in loaded.tuning] or [{}]
    assert all(get_config(loaded.base, cell.settings | each) for cell in loaded.cells for each in tuned)
    assert f"rcrnn sweep --config {name}" in (NAMED_GRIDS / f"{name}.py").read_text(encoding="utf-8")


def test_text_after_a_colon_reaches_the_grid():
    assert len(load_grid("search:7").tuning) == 7
    assert load_grid("footnote1:a/b.bin").cells[-1].settings == {"vectors.source": "a/b.bin"}


def test_paper_tables_trains_each_distinct_run_once():
    whole = plan("paper_tables", 5)
    sizes = sorted(len(group.runs) for group in whole.groups)
    # Guesses; two CE cells; four linear cells with three Cs; five ranking cells with three gammas.
    assert sizes == [5, 10, 12, 15, 15, 15, 15, 15]
    parts = {line.run for name in ("table3", "table4", "table5", "table6") for line in plan(name, 5).lines}
    assert parts == {line.run for line in whole.lines}
    assert {line.tuned for line in plan("table4", 1, {"loss.gamma": 3}).lines} == {""}


@pytest.mark.parametrize("workers", [1, 3, 7, 200])
def test_shares_hold_every_run_once_and_evenly(workers):
    whole = plan("paper_tables")
    shares = [[run.id for group in whole.share(i, workers) for run in group.runs] for i in range(workers)]
    assert sorted(run for share in shares for run in share) == sorted({line.run for line in whole.lines})
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_a_run_is_named_by_what_changes_its_result(tmp_path, monkeypatch):
    def name(overrides=None, data=None):
        return plan("paper", 1, overrides, data).lines[0].run

    assert name() == name({"encoder.hidden": 9, "linear.c": 2}) == name(data=timelines()[::-1])
    assert len({name(), name({"seed": 1}), name({"train.l2": 0}), name(data=timelines(seed=1))}) == 4

    for file, number in {"a.txt": 1, "moved.txt": 1, "other.txt": 2}.items():
        (tmp_path / file).write_text("".join(f"w{i} {number} 0\n" for i in range(30)))
    a, moved, other = (
        name({"vectors.source": tmp_path / file}) for file in ("a.txt", "moved.txt", "other.txt")
    )
    assert a == moved != other

    source = "import numpy, flax.linen as nn\nclass E(nn.Module):\n"
    source += "  def __call__(self, words, mask): return words.sum(1) * numpy.e\n"
    (tmp_path / "e.py").write_text(source)
    names = [name({"encoder.name": f"{tmp_path}/e.py:E"}) for _ in range(2)]
    (tmp_path / "e.py").write_text(source.replace("sum", "max"))
    names.append(name({"encoder.name": f"{tmp_path}/e.py:E"}))
    monkeypatch.setattr("numpy.e", 3.0)  # a change in code that the encoder only imports
    names.append(name({"encoder.name": f"{tmp_path}/e.py:E"}))
    assert names[0] == names[1]
    assert len(set(names)) == 3


@pytest.mark.parametrize(
    ("runs", "memory", "devices", "runs_per_device"),
    [
        (1, 1000, 1, 1),
        (5, 1000, 2, 3),
        (1000, 100, 2, 7),
        (1000, 5, 2, 1),
        (1000, 10**6, 2, 125),
        (9, None, 2, 1),
    ],
)
def test_group_size_fits_the_devices_memory(runs, memory, devices, runs_per_device, monkeypatch):
    class Device:
        def memory_stats(self):
            return memory and {"bytes_limit": memory + 1}

    monkeypatch.setattr("jax.local_devices", lambda: [Device(), Device()])
    mesh = fit_mesh(runs, lambda: 10, None, sharded=False)
    assert (len(mesh.devices), mesh.runs_per_device) == (devices, runs_per_device)
