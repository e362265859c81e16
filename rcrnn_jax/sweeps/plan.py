"""From a grid to its distinct runs, in groups that can be fitted together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ml_collections import ConfigDict

from rcrnn_jax.config import flatten, from_settings, get_config, override
from rcrnn_jax.data.dataset import Dataset, load_dataset
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Method
from rcrnn_jax.presets import PRESETS
from rcrnn_jax.runs import effective_settings, identify, labelled, matters
from rcrnn_jax.sweeps.grids import MAX_RUNS, Point, unnamed
from rcrnn_jax.tables.sources import Source


@dataclass(frozen=True)
class Line:
    """A cell with one choice of its tuned settings and one seed. Lines that come to the same share a run."""

    cell: str
    tuned: str
    seed: int
    settings: dict[str, Any]  # the value of each swept key that it uses
    run: str

    @property
    def name(self) -> str:
        return f"{self.cell}, {self.tuned}" if self.tuned else self.cell


@dataclass(frozen=True)
class PlannedRun:
    id: str
    name: str
    config: ConfigDict
    identity: dict[str, Any]


@dataclass
class RunGroup:
    method: Method
    settings: dict[str, Any]  # that its runs share
    runs: list[PlannedRun] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    grid: ConfigDict
    lines: list[Line]
    groups: list[RunGroup]
    votes: list[str]  # the cells that have the SVM's vote from the grid's base

    def share(self, index: int, count: int) -> list[RunGroup]:
        """The runs dealt in turn to `count` workers. A share does not change as runs finish."""
        shares, dealt = [], 0
        for group in self.groups:
            shares.append(
                RunGroup(group.method, group.settings, group.runs[(index - dealt) % count :: count])
            )
            dealt += len(group.runs)
        return shares


def make_plan(
    grid: ConfigDict,
    data: Source | None,
    seeds: int | None,
    overrides: Mapping[str, Any],
    labels: Source | None = None,
) -> Plan:
    """Checks every config, then reads the data and the vectors, since they are part of a run's identity."""
    overrides, seeds = flatten(overrides), grid.seeds if seeds is None else seeds
    if not 0 < (size := seeds * sum(len(cell.tuning or grid.tuning) or 1 for cell in grid.cells)) <= MAX_RUNS:
        raise UserError(
            f"The sweep would have {size:,} runs, but must have 1 to {MAX_RUNS:,}. Change --seeds."
        )
    candidates = list(_candidates(grid, overrides))
    swept = list(dict.fromkeys(key for point in _points(grid) for key in point.settings))
    datasets: dict[str, Dataset] = {}
    groups: dict[str, RunGroup] = {}
    lines, known = [], set()
    for cell, tuned, config in candidates:
        kind = find_method(config.method)
        if (reading := digest(config.data.to_dict())) not in datasets:
            datasets[reading] = load_dataset(labelled(data, labels, config), config.data)
        common = {
            key: value
            for key, value in effective_settings(config).items()
            if key not in kind.varying_keys and not key.startswith("ensemble.")
        }
        group = groups.setdefault(digest(common), RunGroup(kind(config, datasets[reading]), common))
        settings = {key: config[key] if matters(key, config) else None for key in swept}
        for seed in range(config.seed, config.seed + seeds):
            seeded = from_settings(flatten(config) | {"seed": seed})
            identity = identify(seeded, group.method)
            lines.append(line := Line(cell.name, tuned.name, seed, settings, digest(identity)))
            if line.run not in known:
                known.add(line.run)
                name = f"{line.name}, seed {seed}" if matters("seed", config) else line.name
                group.runs.append(PlannedRun(line.run, name, seeded, identity))
    votes = [cell.name for cell, _, config in candidates if _inherits_vote(cell, config)]
    return Plan(grid, lines, [group for group in groups.values() if group.runs], list(dict.fromkeys(votes)))


def _inherits_vote(cell: Point, config: ConfigDict) -> bool:
    """A preset that is run under its own name says by that name what it is."""
    return bool(config.ensemble.svm) and "ensemble.svm" not in cell.settings and cell.name not in PRESETS


def _points(grid: ConfigDict) -> list[Point]:
    return [*grid.cells, *grid.tuning, *(point for cell in grid.cells for point in cell.tuning)]


def _candidates(grid: ConfigDict, overrides: dict[str, Any]) -> Iterator[tuple[Point, Point, ConfigDict]]:
    """Each cell with each tuning point, less the tuned keys that it does not use or that the user has set."""
    base = flatten(get_config(grid.base, overrides))
    for point in _points(grid):
        if "seed" in point.settings:
            raise UserError(
                f"'{point.name}' sets the seed. Leave that to --seeds, and --config.seed for the first."
            )
    for cell in grid.cells:
        if clash := sorted(cell.settings.keys() & overrides.keys()):
            raise UserError(
                f"{clash[0]} is what sets the cell '{cell.name}' apart. Change it in a copy of the grid."
            )
        seen, vote = set(), {key: value for key, value in overrides.items() if key.startswith("ensemble.")}
        for point in cell.tuning or grid.tuning or [Point("", {})]:
            free = {k: v for k, v in point.settings.items() if k not in overrides and k not in cell.settings}
            config = from_settings(override(base, cell.settings | free | vote))
            tuned = unnamed({key: value for key, value in free.items() if matters(key, config)})
            if tuned.name not in seen:
                seen.add(tuned.name)
                yield cell, tuned, config
