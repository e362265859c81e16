"""The page's plots, each as an SVG in a data address."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from sklearn.metrics import precision_recall_curve

from rcrnn_jax.console import printable
from rcrnn_jax.evaluation.metrics import MEASURES, History

_STYLE = mpl.rc_context(
    {
        "text.parse_math": False,  # a label with two dollar signs is no formula
        "svg.fonttype": "none",
        "svg.hashsalt": "",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "figure.constrained_layout.use": True,
    }
)
_COLOURS = [mpl.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
MAX_LINES = len(_COLOURS)
_POINTS = 300
FEWEST_POSTS = 10  # for a share to be drawn


def _finish(figure: Figure, lines: Mapping[str, Artist]) -> str:
    names = [name if len(name) <= 48 else f"{name[:47]}…" for name in map(printable, lines)]
    if lines:
        figure.legend(list(lines.values()), names, loc="outside right upper", frameon=False)
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


@_STYLE
def learning_curves(cells: Mapping[str, Sequence[History]], measure: str) -> str:
    """A line a run, and a colour a cell."""
    figure, lines = Figure((10.5, 3.4)), {}
    panels: Sequence[Axes] = figure.subplots(1, 2)
    for panel, key, title in zip(
        panels, (f"dev_{measure}", "loss"), (f"Dev {MEASURES[measure]}", "Training loss"), strict=True
    ):
        for (name, histories), colour in zip(cells.items(), _COLOURS, strict=False):
            for history in histories:
                points = (
                    [epoch["epoch"] for epoch in history],
                    [epoch.get(key, math.nan) for epoch in history],
                )
                (lines[name],) = panel.plot(*points, ".-", color=colour, alpha=0.7, linewidth=1, markersize=2)
        panel.set(xlabel="Epoch", title=title)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish(figure, lines)


@_STYLE
def against_size(series: Mapping[str, Sequence[tuple[float, ...]]], title: str) -> str:
    """A point is the number of training labels, the score, and its interval."""
    figure, lines = Figure((8.5, 3.8)), {}
    panel = figure.subplots()
    for (name, points), colour in zip(series.items(), _COLOURS, strict=False):
        sizes, scores, low, high = zip(*points, strict=True)
        (lines[name],) = panel.plot(sizes, scores, "o-", color=colour, markersize=4)
        panel.fill_between(sizes, low, high, color=colour, alpha=0.12, linewidth=0)
    panel.set(xlabel="Training labels", title=printable(title), xscale="log")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter("{x:,.0f}")
    panel.xaxis.set_minor_formatter(NullFormatter())
    return _finish(figure, lines)


@_STYLE
def precision_recall(classes: Mapping[str, tuple[np.ndarray, np.ndarray, tuple[float, float]]]) -> str:
    """From each class's gold flags and margins, with a dot at the model's own recall and precision."""
    figure, lines = Figure((7, 3.8)), {}
    panel = figure.subplots()
    for (name, (gold, margins, point)), colour in zip(classes.items(), _COLOURS, strict=False):
        precision, recall, _ = precision_recall_curve(gold, margins, drop_intermediate=True)
        kept = np.unique(np.linspace(0, len(recall) - 2, _POINTS).astype(int))
        (lines[name],) = panel.plot(100 * recall[kept], 100 * precision[kept], color=colour, linewidth=1.2)
        panel.plot(*point, "o", color=colour, markeredgecolor="white", zorder=3, clip_on=False)
    panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 100), ylim=(0, 101))
    return _finish(figure, lines)


@_STYLE
def funnel(counts: pd.DataFrame, kind: str, stages: int) -> str:
    """A bar a class, grey for those after the stages. `kind` is the column to show: raw or corrected."""
    figure = Figure((7.5, 0.8 + 0.42 * len(counts)))
    panel, values = figure.subplots(), counts[kind]
    errors = [values - counts["low"], counts["high"] - values] if "low" in counts else None
    colours = [_COLOURS[i % MAX_LINES] if i < stages else "0.6" for i in range(len(counts))]
    bars = panel.barh(counts["class"].map(printable), values, xerr=errors, color=colours, capsize=3)
    panel.bar_label(bars, [f"{value:,.0f}" for value in values], padding=5)
    panel.set(xlabel=f"Posts, {kind}", ylim=(len(counts) - 0.4, -0.6))
    panel.margins(x=0.1)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish(figure, {})


@_STYLE
def over_time(counts: pd.DataFrame, kind: str, stages: int) -> str:
    figure, lines = Figure((10.5, 3.4)), {}
    panel = figure.subplots()
    for index, (name, own) in enumerate(counts.groupby("class", sort=False)):
        colour = _COLOURS[index % MAX_LINES] if index < stages else "0.6"
        (lines[name],) = panel.plot(own["group"], own[kind], ".-", color=colour)
        if "low" in own:
            band = own["group"], own["low"], own["high"], ~own["sample_too_small"]
            panel.fill_between(*band, color=colour, alpha=0.12, linewidth=0)
    panel.set(ylabel=f"Posts a period, {kind}", ylim=(0, None))
    panel.xaxis.set_major_locator(locator := AutoDateLocator())
    panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return _finish(figure, lines)


@_STYLE
def shares_over_time(shares: pd.DataFrame, groups: Sequence[str], stages: int) -> str:
    """A panel a group."""
    rows = math.ceil(len(groups) / 3)
    figure, lines = Figure((10.5, 0.6 + 2.3 * rows)), {}
    panels = figure.subplots(
        rows, math.ceil(len(groups) / rows), sharex=True, sharey=True, squeeze=False
    ).ravel()
    for panel, group in zip(panels, groups, strict=False):
        for index, (name, own) in enumerate(shares[shares["group"] == group].groupby("class", sort=False)):
            colour = _COLOURS[index % MAX_LINES] if index < stages else "0.6"
            share = own["share"].where(own["posts"] >= FEWEST_POSTS)
            (lines[name],) = panel.plot(own["period"], share, ".-", color=colour, linewidth=1.2, markersize=4)
        panel.set_title(printable(group)[:40])
        panel.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    for panel in panels[len(groups) :]:
        panel.set_visible(False)
    panels[0].set_ylim(0, None)
    figure.supylabel("Share of the posts, %, raw", fontsize=9)
    return _finish(figure, lines)
