"""Figures as text for a terminal."""

from typing import Any

from rcrnn_jax.console import aligned


def headline(figures: dict[str, Any]) -> str:
    over = figures["macro_over"]
    classes = ", ".join(over) if 0 < len(over) <= 6 else f"{len(over)} classes"
    return f"macro F1 {figures['macro_f1']:.2f} (over {classes}), accuracy {figures['accuracy']:.2f}"


def comparison_table(comparison: dict[str, Any], title: str) -> str:
    rows = [[title, "macro F1", "95% interval"]]
    for key, name, sign in (
        ("model", "this model", ""),
        ("strong_svm", "strong SVM", ""),
        ("difference", "difference", "+"),
    ):
        rows.append([name, f"{comparison[key]['macro_f1']:{sign}z.2f}", _interval(comparison[key], sign)])
    return aligned(rows)


def distillation_table(figures: dict[str, Any]) -> str:
    split = figures["split"]
    scores = ["macro F1", "95% interval"] if split else []
    rows = [[split.title() if split else "", *scores, "against the teacher", "posts a second"]]
    for name, row in figures["models"].items():
        scores = [f"{row['macro_f1']:.2f}", _interval(row)] if split else []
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
