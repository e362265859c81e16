"""Figures as text for a terminal."""

from typing import Any

from rcrnn_jax.console import aligned
from rcrnn_jax.evaluation.metrics import MEASURES

_BESIDE_SVM = {"model": "this model", "strong_svm": "strong SVM"}


def headline(figures: dict[str, Any], measure: str = "macro_f1") -> str:
    over = figures["macro_over"]
    classes = ", ".join(over) if 0 < len(over) <= 6 else f"{len(over)} classes"
    chosen = "" if measure in ("macro_f1", "accuracy") else f"{MEASURES[measure]} {figures[measure]:.2f}, "
    return f"{chosen}macro F1 {figures['macro_f1']:.2f} (over {classes}), accuracy {figures['accuracy']:.2f}"


def comparison_table(comparison: dict[str, Any], title: str, names: dict[str, str] = _BESIDE_SVM) -> str:
    measure = comparison.get("measure", "macro_f1")  # format 1 had no other
    rows = [[title, MEASURES[measure], "95% interval"]]
    for key, name in (names | {"difference": "difference"}).items():
        if figures := comparison.get(key):
            sign = "+" * (key == "difference")
            rows.append([name, f"{figures[measure]:{sign}z.2f}", _interval(figures, sign)])
    return aligned(rows)


def advice_on_labels(curve: dict[str, Any], measure: str) -> str:
    steps = (
        f"{score:.1f} with {count:,}" for count, score in zip(curve["labels"], curve["scores"], strict=True)
    )
    verdict = {
        "help": "More labels are likely to help; `rcrnn suggest` draws a sheet of the most useful.",
        "may help": "These labels are too few to show whether more would help, so label more.",
        "help little": "More such labels are unlikely to help much. Check these, or try --config best.",
    }[curve["more_labels"]]
    return f"Held-out {MEASURES[measure]} by labels: {', '.join(steps)}.\n{verdict}"


def distillation_table(figures: dict[str, Any]) -> str:
    split, measure = figures["split"], figures.get("measure", "macro_f1")
    scores = [MEASURES[measure], "95% interval"] if split else []
    title = f"{(split or 'held-out').title()}" + (
        f", {figures['compared']:,} posts" if "compared" in figures else ""
    )
    rows = [[title, *scores, "against the teacher", "posts a second"]]
    for name, row in figures["models"].items():
        scores = [f"{row[measure]:.2f}", _interval(row)] if split else []
        rows.append([name, *scores, f"{row['agreement']:.1f}", f"{row['posts_per_second']:,.0f}"])
    caveat = "\nNo label here is new to the teacher. For a score, run `rcrnn evaluate` on new ones."
    return aligned(rows) + caveat * (not split)


def _interval(figures: dict[str, Any], sign: str = "") -> str:
    return " to ".join(f"{end:{sign}z.1f}" for end in figures["interval"] or ()) or "too few users"


def score_tables(figures: dict[str, Any]) -> str:
    """Precision, recall and F1 a class, then the confusion matrix. Long names are numbered there."""
    per_class = [["", "precision", "recall", "F1", "posts"]] + [
        [name, *(f"{row[key]:.1f}" for key in ("precision", "recall", "f1")), f"{row['support']:,}"]
        for name, row in figures["per_class"].items()
    ]
    names = columns = figures["labels"]
    if sum(map(len, names)) > 60:
        columns = [str(i + 1) for i in range(len(names))]
        names = [f"{number:>2} {name}" for number, name in zip(columns, names, strict=True)]
    matrix = [[name, *map(str, row)] for name, row in zip(names, figures["confusion"], strict=True)]
    return f"{aligned(per_class)}\n\n" + aligned([["gold \\ predicted", *columns], *matrix]) + "\n"


def sweep_means(results: Any) -> str:
    """From the table of results.csv: each cell's mean, under its chosen settings."""
    rows = []
    for (name, measure), runs in results[results["chosen"]].groupby(["name", "measure"], sort=False):
        means = (f"{runs[f'{split}_{measure}'].mean():.2f}" for split in ("dev", "test"))
        rows.append([name, *means, MEASURES[measure]])
    if len(measures := {row[-1] for row in rows}) == 1:
        rows = [[f"Mean {measures.pop()}", "dev", "test"], *(row[:-1] for row in rows)]
    else:
        rows = [["Mean", "dev", "test", "of"], *rows]
    return aligned(rows).replace(" nan", "   -")
