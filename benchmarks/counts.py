"""Coverage and error of the corrected counts, over many random samples of labels.

    rcrnn predict --model runs/airline --data airline.csv --output tagged.csv
    python benchmarks/counts.py tagged.csv

The table needs `label`, `predicted` and `time`, and a post's airline is the first that it mentions.
"""

import sys

import numpy as np
import pandas as pd

from rcrnn_jax.analyst.counts import Tallies, corrected, count
from rcrnn_jax.console import aligned

SAMPLES, LABELS = 200, 500
AIRLINES = "@(united|usairways|americanair|southwestair|jetblue|virginamerica)"


def measure(name, groups, tags, labels, shown):
    """`shown` are the classes that the figures are over."""
    rng, shape = np.random.default_rng(2027), (groups.max() + 1, labels.max() + 1)
    truth, raw = count(groups, labels, shape), count(groups, tags, shape)
    covered, errors, alone, widths = [], [], [], []
    for _ in range(SAMPLES):
        sampled = rng.permutation(len(groups)) < LABELS
        tallies = Tallies.of(groups, tags, np.where(sampled, labels, -1), shape)
        estimate, low, high = corrected(tallies)
        shares = count(groups[sampled], labels[sampled], shape) / np.maximum(tallies.sampled, 1)
        covered.append((low <= truth) & (truth <= high))
        errors.append(abs(estimate - truth))
        alone.append(abs(shares * tallies.posts - truth))
        widths.append(high - low)
    coverage = 100 * np.mean(covered, 0)[:, shown]
    means = (np.mean(each, 0)[:, shown].mean() for each in (widths, errors, [abs(raw - truth)], alone))
    return [name, *(f"{figure:.1f}" for figure in (coverage.mean(), coverage.min(), *means))]


def real(part, frame):
    names = frame["label"].value_counts().index
    tags, labels = (names.get_indexer(frame[column]) for column in ("predicted", "label"))
    airline = pd.factorize(frame["text"].str.lower().str.extract(AIRLINES)[0].fillna("other"))[0]
    day, complaints = pd.factorize(frame["time"].str[:10])[0], np.flatnonzero(names != "none")
    yield measure(f"{part}: in total", 0 * day, tags, labels, complaints)
    yield measure(f"{part}: the rarest class", 0 * day, tags, labels, [len(names) - 1])
    yield measure(f"{part}: by airline", airline, tags, labels, complaints)
    yield measure(f"{part}: by day", day, tags, labels, complaints)


def simulated(name, recall, false_alarms):
    """Three products of 5,000 posts, of which 12%, 4% and 0.5% are of the class."""
    rng, groups = np.random.default_rng(2027), np.repeat([0, 1, 2], 5000)
    truth = rng.random(len(groups)) < np.array([0.12, 0.04, 0.005])[groups]
    tagged = rng.random(len(groups)) < np.where(
        truth, np.array(recall)[groups], np.array(false_alarms)[groups]
    )
    return measure(name, groups, 1 - tagged, 1 - truth, [0])


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    rows = [
        ["", "coverage", "lowest", "width", "error", "raw", "sample alone"],
        *real("All posts", table),
        *real("Test posts", table[table["split"] == "test"]),
        simulated("Equal error rates", [0.75] * 3, [0.02] * 3),
        simulated("Unequal error rates", [0.85, 0.5, 0.65], [0.04, 0.01, 0.03]),
    ]
    print(aligned(rows))
