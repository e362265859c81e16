"""One function a command."""

import shlex
import sys
from argparse import Namespace
from typing import Any

import rcrnn_jax
from rcrnn_jax.console import aligned, log
from rcrnn_jax.data.tables import check_output, write_stream, write_table
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import write_json
from rcrnn_jax.runtime import keep_compiled_programs, split_cpu_into_devices

Overrides = dict[str, str]


def train(flags: Namespace, overrides: Overrides) -> None:
    config = rcrnn_jax.get_config(flags.config, overrides)
    keep_compiled_programs()
    tagger = rcrnn_jax.train(flags.data, config, flags.workdir, data_parallel=flags.data_parallel)
    figures, folds = tagger.metrics, tagger.metrics["comparison"]["folds"]
    names = {"test": f"{folds}-fold cross-validation"} if folds else {"dev": "Dev", "test": "Test"}
    splits = [split for split in names if split in figures]
    print(f"\n{score_tables(figures[splits[-1]])}")
    for split in splits:
        print(f"{names[split]}: {headline(figures[split])}")
    print(f"\n{comparison_table(figures['comparison'], names[splits[-1]])}")


def predict(flags: Namespace, overrides: Overrides) -> None:
    if flags.output:
        check_output(flags.output, flags.data)
    keep_compiled_programs()
    tagged = rcrnn_jax.load(flags.model).predict(flags.text or flags.data, overrides)
    if flags.output:
        write_table(tagged, flags.output)
    else:
        write_stream(tagged, sys.stdout.buffer, ".csv")


def evaluate(flags: Namespace, overrides: Overrides) -> None:
    if flags.output:
        check_output(flags.output, flags.data, (".json",))
    keep_compiled_programs()
    figures = rcrnn_jax.load(flags.model).evaluate(flags.data, overrides, flags.split)
    if flags.output:
        write_json(flags.output, figures)
    print(f"{score_tables(figures)}\n{headline(figures)}")


def sweep(flags: Namespace, overrides: Overrides) -> None:
    keep_compiled_programs()
    split_cpu_into_devices()
    if flags.dry_run:
        from rcrnn_jax.sweeps.sweep import dry_run

        return print(dry_run(flags.data, flags.config, flags.workdir, flags.seeds, overrides))
    if not flags.workdir:
        raise UserError("A sweep needs --workdir DIR, unless it is a --dry_run.")
    results = rcrnn_jax.sweep(
        flags.data,
        flags.config,
        flags.workdir,
        flags.seeds,
        overrides,
        group_size=flags.group_size,
        shard=flags.shard,
    )
    scores = results[results["chosen"]].groupby("cell", sort=False)[["dev_macro_f1", "test_macro_f1"]]
    rows = [[cell, *(f"{mean:.2f}" for mean in means)] for cell, *means in scores.mean().itertuples()]
    print(aligned([["Mean macro F1", "dev", "test"], *rows]).replace(" nan", "   -"))
    return log.info(f"For error bars and plots: rcrnn report --workdir {shlex.quote(flags.workdir)}")


def report(flags: Namespace, overrides: Overrides) -> None:
    if overrides:
        raise UserError("`report` takes no --config settings: it shows the sweep as it was run.")
    page = rcrnn_jax.report(flags.workdir, flags.reference, tensorboard=flags.tensorboard)
    print(page.with_name("tables.md").read_text(encoding="utf-8"))


def replab(flags: Namespace, overrides: Overrides) -> None:
    from rcrnn_jax.replab import join, score, write_run
    from rcrnn_jax.replab.files import files_in

    if overrides:
        raise UserError("`replab` takes no --config settings.")
    if flags.step == "run":
        check_output(flags.output, flags.data, (".dat", ".tsv", ".txt"))
        log.info(f"Wrote {write_run(flags.data, flags.output, flags.split):,} tweets to {flags.output}.")
    elif flags.step == "join":
        for source in files_in(
            [*flags.texts, *(flags.train or ()), *(flags.test or ()), *(flags.info or ())]
        ):
            check_output(flags.output, source)
        write_table(join(flags.texts, flags.train, flags.test, flags.info), flags.output)
    else:
        figures = score(flags.gold, flags.run, flags.info)
        if flags.output:
            check_output(flags.output, flags.run, (".json",))
            write_json(flags.output, figures)
        groups = {"overall": figures["overall"], **figures.get("by_language", {}), **figures["by_entity"]}
        rows = [
            [
                name,
                f"{row['accuracy']:.4f}",
                f"{row['macro_f1']:.4f}",
                f"{row['tweets']:,}",
                f"{row['missing']:,}",
            ]
            for name, row in groups.items()
        ]
        print(aligned([["", "accuracy", "macro F1", "tweets", "missing"], *rows]))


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
