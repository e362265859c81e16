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
        interval = " to ".join(f"{end:{sign}z.1f}" for end in comparison[key]["interval"] or ())
        rows.append([name, f"{comparison[key]['macro_f1']:{sign}z.2f}", interval or "too few users"])
    return aligned(rows)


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
