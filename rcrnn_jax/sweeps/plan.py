"""From a grid to its distinct runs, in groups that can be fitted together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from rcrnn_jax.config import NO_INPUTS, flatten, from_settings, get_config, override, value_of
from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import digest
from rcrnn_jax.methods import find_method
from rcrnn_jax.methods.base import Method
from rcrnn_jax.presets import PRESETS
from rcrnn_jax.runs import effective_settings, identify, matters
from rcrnn_jax.sweeps.datasets import Datasets
from rcrnn_jax.sweeps.grids import MAX_RUNS, Corpus, Point, unnamed
from rcrnn_jax.tables.sources import Source


@dataclass(frozen=True)
class Line:
    """A cell with one choice of its tuned settings and one seed. Lines that come to the same share a run."""

    cell: str
    tuned: str
    seed: int
    settings: dict[str, Any]  # the value of each swept key that it uses
    run: str
    corpus: str = ""  # '' in a grid without corpora
    measure: str = "macro_f1"

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.cell, self.tuned))) + f" on {self.corpus}" * bool(self.corpus)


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


class _Candidate(NamedTuple):
    corpus: str
    cell: Point
    tuned: Point
    config: ConfigDict
    reading: ConfigDict  # config.data for the corpus itself, where the config is that of another to train on


def make_plan(
    grid: ConfigDict,
    data: Source | None,
    seeds: int | None,
    overrides: Mapping[str, Any],
    labels: Source | None = None,
) -> Plan:
    """Checks every config, then reads the data and the vectors, since they are part of a run's identity."""
    overrides, seeds = flatten(overrides), grid.seeds if seeds is None else seeds
    if grid.corpora and (data is not None or labels is not None):
        raise UserError("This grid names its own corpora. Leave out --data and --labels.")
    corpora = dict(grid.corpora) or {"": Corpus(data, labels=labels)}
    size = len(corpora) * seeds * sum(len(cell.tuning or grid.tuning) or 1 for cell in grid.cells)
    if not 0 < size <= MAX_RUNS:
        raise UserError(
            f"The sweep would have {size:,} runs, but must have 1 to {MAX_RUNS:,}. Change --seeds."
        )
    candidates = [each for name in corpora for each in _candidates(grid, overrides, corpora, name)]
    swept = list(dict.fromkeys(key for point in _points(grid) for key in point.settings))
    datasets, groups = Datasets(corpora), dict[str, RunGroup]()
    lines, known = [], set()
    for corpus, cell, tuned, config, reading in candidates:
        kind, source = find_method(config.method), corpora[corpus].trained_on
        dataset = datasets.of(source or corpus, config.data)
        if source:
            dataset = datasets.across(corpus, reading, dataset)
        common = {
            key: value
            for key, value in effective_settings(config).items()
            if key not in kind.varying_keys and not key.startswith("ensemble.")
        }
        group = groups.setdefault(digest(corpus, common), RunGroup(kind(config, dataset), common))
        settings = {key: value_of(config, key) if matters(key, config) else None for key in swept}
        for seed in range(config.seed, config.seed + seeds):
            seeded = from_settings(flatten(config) | {"seed": seed})
            identity = identify(seeded, group.method)
            line = Line(cell.name, tuned.name, seed, settings, digest(identity), corpus, config.measure)
            lines.append(line)
            if line.run not in known:
                known.add(line.run)
                name = f"{line.name}, seed {seed}" if matters("seed", config) else line.name
                group.runs.append(PlannedRun(line.run, name, seeded, identity))
    _tell_of_twins(lines)
    votes = [each.cell.name for each in candidates if _inherits_vote(each.cell, each.config)]
    return Plan(grid, lines, [group for group in groups.values() if group.runs], list(dict.fromkeys(votes)))


def _tell_of_twins(lines: list[Line]) -> None:
    first_cell: dict[str, str] = {}
    for pair in dict.fromkeys((first_cell.setdefault(line.run, line.cell), line.cell) for line in lines):
        if pair[0] != pair[1]:
            log.info(f"'{pair[0]}' and '{pair[1]}' share runs: what sets them apart has no effect there.")


def _inherits_vote(cell: Point, config: ConfigDict) -> bool:
    """A preset that is run under its own name says by that name what it is."""
    return bool(config.ensemble.svm) and "ensemble.svm" not in cell.settings and cell.name not in PRESETS


def _points(grid: ConfigDict) -> list[Point]:
    return [*grid.cells, *grid.tuning, *(point for cell in grid.cells for point in cell.tuning)]


def _candidates(
    grid: ConfigDict, overrides: dict[str, Any], corpora: Mapping[str, Corpus], name: str
) -> Iterator[_Candidate]:
    """Each cell with each tuning point, less the tuned keys that it does not use or that are set."""
    own = flatten(corpora[name].settings)
    trained = flatten(corpora[corpora[name].trained_on or name].settings)
    trained |= {key: value for key, value in own.items() if not key.startswith("data.")}
    base = flatten(get_config(grid.base, overrides))
    for point in (*_points(grid), Point(name, own)):
        if "seed" in point.settings:
            raise UserError(
                f"'{point.name}' sets the seed. Leave that to --seeds, and --config.seed for the first."
            )
    for point in (*grid.cells, Point(name, own)):
        if clash := sorted(point.settings.keys() & overrides.keys()):
            raise UserError(f"{clash[0]} is what sets '{point.name}' apart. Change it in a copy of the grid.")
    vote = {key: value for key, value in overrides.items() if key.startswith("ensemble.")}
    for cell in grid.cells:
        seen, fixed = set(), overrides | trained | cell.settings
        # A corpus's inputs are for the networks.
        reads = (base | trained | cell.settings)["method"] == "network"
        start = override(base, {"method": cell.settings.get("method", trained.get("method", base["method"]))})
        training, testing = (override(start, each if reads else each | NO_INPUTS) for each in (trained, own))
        for point in cell.tuning or grid.tuning or [Point("", {})]:
            free = {key: value for key, value in point.settings.items() if key not in fixed}
            config = from_settings(override(training, cell.settings | free | vote))
            tuned = unnamed({key: value for key, value in free.items() if matters(key, config)})
            if tuned.name in seen:
                continue
            seen.add(tuned.name)
            config = from_settings(override(training, cell.settings | tuned.settings | vote))
            reading = ConfigDict(from_settings(override(testing, cell.settings)).data)
            reading.context, reading.features = config.data.context, config.data.features
            yield _Candidate(name, cell, tuned, config, reading)
