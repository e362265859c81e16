"""One function a command."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import rcrnn_jax
from rcrnn_jax.cli.display import (
    advice_on_labels,
    comparison_table,
    distillation_table,
    headline,
    score_tables,
    sweep_means,
)
from rcrnn_jax.console import aligned, log, printable
from rcrnn_jax.errors import AllLearned, UserError
from rcrnn_jax.files import GUIDELINE, exclusively, write_json
from rcrnn_jax.runtime import keep_compiled_programs, split_cpu_into_devices
from rcrnn_jax.tables.sources import with_splits
from rcrnn_jax.tables.writing import check_output, write_table

Overrides = dict[str, str]


def data(flags: Namespace) -> Any:
    return with_splits(flags.data, flags.dev, flags.test)


def show(text: object) -> None:
    print(printable(str(text)))


def train(flags: Namespace, overrides: Overrides) -> None:
    keep_compiled_programs()
    tagger = rcrnn_jax.train(
        data(flags),
        rcrnn_jax.get_config(flags.config, overrides) if flags.config else overrides,
        flags.workdir,
        labels=flags.labels,
        examples=flags.examples,
        data_parallel=flags.data_parallel,
        old_results=flags.old_results,
        tensorboard=flags.tensorboard,
        callback=flags.callback,
    )
    figures, measure = tagger.metrics, tagger.config.measure
    if "comparison" not in figures:
        return show(
            "The model has no score yet: that needs random labels from ten users or more, and examples and "
            "suggested posts do not count. For one, label random posts, as from `rcrnn prepare --sheet`. For "
            "a better model, label the posts that `rcrnn suggest` draws."
        )
    folds = figures["comparison"]["folds"]
    names = {"test": f"{folds}-fold cross-validation"} if folds else {"dev": "Dev", "test": "Test"}
    splits = [split for split in names if split in figures]
    show(f"\n{score_tables(figures[splits[-1]])}")
    for split in splits:
        show(f"{names[split]}: {headline(figures[split], measure)}")
    show(f"\n{comparison_table(figures['comparison'], names[splits[-1]])}")
    if "test" not in figures:
        show(
            "No test post has a label. Dev chose the epoch or thresholds, so evaluate on new labels as well."
        )
    if "learning_curve" in figures:
        show(f"\n{advice_on_labels(figures['learning_curve'], measure)}")
    return None


def predict(flags: Namespace, overrides: Overrides) -> None:
    keep_compiled_programs()
    tagger, posts = rcrnn_jax.load(flags.model), flags.text or data(flags)
    precision = _precision(flags.precision, tagger)
    options: dict[str, Any] = {"precision": precision, "explain": flags.explain, "shard": flags.shard}
    options["probabilities"] = flags.probabilities
    if not flags.state:
        return tagger.predict_file(posts, flags.output, overrides, **options)
    check_output(flags.state, posts, formats=(".safetensors",))
    with exclusively(flags.state.parent, f".lock-{flags.state.name}"):
        state = rcrnn_jax.State.load(flags.state) if flags.state.exists() else rcrnn_jax.State()
        tagger.predict_file(posts, flags.output, overrides, state=state, **options)
        return state.save(flags.state)


def calibrate(flags: Namespace, overrides: Overrides) -> None:
    if flags.output.exists() and (flags.output.is_file() or any(flags.output.iterdir())):
        raise UserError(f"{flags.output} exists and is not an empty folder. Choose another.")
    keep_compiled_programs()
    rcrnn_jax.load(flags.model).calibrated(flags.data, overrides, labels=flags.labels).save(flags.output)
    log.info(f"Saved in {flags.output}.")


def forget(flags: Namespace, overrides: Overrides) -> None:
    if overrides or not flags.state.is_file():
        raise UserError("`forget` takes no settings." if overrides else f"There is no state {flags.state}.")
    with exclusively(flags.state.parent, f".lock-{flags.state.name}"):
        state = rcrnn_jax.State.load(flags.state)
        if unknown := [user for user in dict.fromkeys(flags.user) if not state.forget(user)]:
            raise UserError(
                f"The state holds nothing of {', '.join(unknown)}, and is unchanged. Write each name as the "
                "user column has it."
            )
        state.save(flags.state)


def evaluate(flags: Namespace, overrides: Overrides) -> None:
    if flags.output:
        check_output(flags.output, data(flags), flags.labels, formats=(".json",))
    _check_outputs([flags.errors], data(flags), flags.labels)
    _check_new_sheets([flags.errors], [])
    keep_compiled_programs()
    if len(flags.model) > 1:
        return _compare(flags, overrides)
    tagger = rcrnn_jax.load(flags.model[0])
    if flags.errors:
        sheet = rcrnn_jax.label_errors(flags.model[0], data(flags), overrides, labels=flags.labels)
        write_table(sheet, flags.errors)
        log.info(f"Wrote {len(sheet):,} rows to {flags.errors}.")
    precision = _precision(flags.precision, tagger)
    options = {"labels": flags.labels, "precision": precision, "class_map": flags.class_map}
    try:
        figures = tagger.evaluate(data(flags), overrides, flags.split, **options)
    except AllLearned:
        if flags.output or not flags.errors:
            raise
        return log.info("The model has learned all these labels, so they give it no score.")
    if flags.output:
        write_json(flags.output, figures)
    return show(f"{score_tables(figures)}\n{headline(figures, tagger.config.measure)}")


def _compare(flags: Namespace, overrides: Overrides) -> None:
    if len(flags.model) > 2 or flags.errors or flags.precision or flags.class_map:
        raise UserError("A comparison takes two models, and no --errors, --precision or --class_map.")
    first, second = flags.model
    figures = rcrnn_jax.compare(first, second, data(flags), overrides, flags.split, labels=flags.labels)
    if flags.output:
        write_json(flags.output, figures)
    show(
        comparison_table(figures, f"{figures['posts']:,} posts", {"first": str(first), "second": str(second)})
    )


def _precision(words: list[str] | None, tagger: "rcrnn_jax.Tagger") -> dict[str, Any] | None:
    """A figure without a class holds for each class of interest that has none of its own."""
    if not words:
        return None
    named = {name: wanted for name, _, wanted in (word.rpartition("=") for word in words)}
    return (dict.fromkeys(tagger.classes.of_interest, named.pop("")) if "" in named else {}) | named


def suggest(flags: Namespace, overrides: Overrides) -> None:
    _check_new_sheets([flags.output], [])
    _check_outputs([flags.output], data(flags), flags.labels)
    keep_compiled_programs()
    sheet = rcrnn_jax.suggest(flags.model, data(flags), flags.size, overrides, labels=flags.labels)
    write_table(sheet, flags.output)
    log.info(f"Wrote {len(sheet):,} rows to {flags.output}.")


def distill(flags: Namespace, overrides: Overrides) -> None:
    keep_compiled_programs()
    budget = {} if flags.minutes is None else {"minutes": flags.minutes}
    student = rcrnn_jax.distill(
        flags.model,
        data(flags),
        flags.workdir,
        overrides,
        labels=flags.labels,
        old_results=flags.old_results,
        **budget,
    )
    show(f"\n{distillation_table(student.metrics['distillation'])}")


def sweep(flags: Namespace, overrides: Overrides) -> None:
    keep_compiled_programs()
    split_cpu_into_devices()
    if flags.dry_run:
        from rcrnn_jax.sweeps.sweep import dry_run

        return show(dry_run(data(flags), flags.config, flags.workdir, flags.seeds, overrides, flags.labels))
    if not flags.workdir:
        raise UserError("A sweep needs --workdir DIR, unless it is a --dry_run.")
    results = rcrnn_jax.sweep(
        data(flags),
        flags.config,
        flags.workdir,
        flags.seeds,
        overrides,
        labels=flags.labels,
        group_size=flags.group_size,
        shard=flags.shard,
        old_results=flags.old_results,
        tensorboard=flags.tensorboard,
        callback=flags.callback,
    )
    show(sweep_means(results))
    return log.info(f"For error bars and plots: rcrnn report --workdir {shlex.quote(str(flags.workdir))}")


def prepare(flags: Namespace, overrides: Overrides) -> None:
    _check_outputs([flags.output, flags.dropped], data(flags), flags.labels, flags.products, flags.spam_words)
    _check_new_sheets([flags.sheet, flags.counting_sheet], [flags.output, flags.dropped])
    options = {
        name: getattr(flags, name)
        for name in ("labels", "spam_words", "keep_spam", "keep_users", "drop_retweets")
    }
    corpus = rcrnn_jax.prepare(data(flags), flags.products, overrides, **options)
    statistics, account = corpus.statistics(), corpus.account()
    if flags.sheet and flags.counting_sheet:
        drawn = corpus.both_sheets(flags.sheet_size, flags.counting_size)
        sheets = dict(zip((flags.sheet, flags.counting_sheet), drawn, strict=True))
    else:
        wanted = (flags.sheet, flags.sheet_size, False), (flags.counting_sheet, flags.counting_size, True)
        sheets = {path: corpus.sheet(size, counting) for path, size, counting in wanted if path}
    guideline = {"Guideline": GUIDELINE.read_text(encoding="utf-8")}
    for path, frame in {flags.output: corpus.posts, flags.dropped: corpus.dropped, **sheets}.items():
        if path:
            write_table(frame, path, guideline if path in sheets else None)
            log.info(f"Wrote {len(frame):,} rows to {path}.")
    show(
        aligned(
            [["Rows read", f"{sum(account.values()):,}"], *([name, f"{n:,}"] for name, n in account.items())]
        )
    )
    rows = ([name, *(f"{count:,}" for count in counts)] for name, *counts in statistics.itertuples())
    show("\n" + aligned([["Marked posts", *statistics.columns], *rows]))


def agree(flags: Namespace, overrides: Overrides) -> None:
    _check_outputs([flags.output], flags.labels, flags.settled)
    _check_new_sheets([flags.disagreements], [flags.output])
    found = rcrnn_jax.agree(flags.labels[0], flags.labels[1], flags.settled, overrides)
    for path, frame in ((flags.disagreements, found.disagreements), (flags.output, found.labels)):
        if path:
            write_table(frame, path)
            log.info(f"Wrote {len(frame):,} rows to {path}.")
    rows = [
        ["", "posts", "Cohen's kappa"],
        ["labelled by both", f"{found.posts:,}", f"{found.kappa:.2f}"],
        ["given a stage by both", f"{found.staged_posts:,}", f"{found.staged_kappa:.2f}"],
        ["still to settle", f"{len(found.disagreements):,}", ""],
    ]
    show(aligned(rows).replace(" nan", "   -"))


def _check_outputs(paths: list[Path | None], *inputs: Any) -> None:
    given = list(filter(None, paths))
    for path in given:
        check_output(path, *inputs)
    if len({path.resolve() for path in given}) < len(given):
        raise UserError("Two outputs have the same name. Give each its own.")


def _check_new_sheets(sheets: list[Path | None], others: list[Path | None]) -> None:
    """A sheet that exists may hold someone's work."""
    _check_outputs(sheets + others)
    for path in filter(Path.exists, filter(None, sheets)):
        raise UserError(
            f"{path} exists, and may hold labels. Give the new sheet another name, or delete that one."
        )


def report(flags: Namespace, overrides: Overrides) -> None:
    if flags.data:
        stages = flags.stages and [stage.strip() for stage in flags.stages.split(",")]
        options = {"stages": stages, "unhappy": flags.unhappy, "expiry_days": flags.expiry_days}
        options |= {"by": flags.by, "period": flags.period}
        return show(rcrnn_jax.report_funnel(flags.data, flags.workdir, flags.labels, overrides, **options))
    if overrides or flags.labels or flags.stages or flags.by or flags.period:
        raise UserError(
            "`report` shows a sweep as it was run, with no settings. For tagged posts, give --data."
        )
    page = rcrnn_jax.report(flags.workdir, flags.reference, tensorboard=flags.tensorboard)
    return show(page.with_name("tables.md").read_text(encoding="utf-8"))


def replab(flags: Namespace, overrides: Overrides) -> None:
    from rcrnn_jax.replab import join, score, write_run

    if overrides and flags.step != "join":
        raise UserError(f"`replab {flags.step}` takes no --config settings.")
    if flags.step == "run":
        check_output(flags.output, flags.data, formats=(".dat", ".tsv", ".txt"))
        log.info(f"Wrote {write_run(flags.data, flags.output, flags.split):,} tweets to {flags.output}.")
    elif flags.step == "join":
        check_output(flags.output, flags.texts, flags.train, flags.test, flags.info)
        write_table(join(flags.texts, flags.train, flags.test, flags.info, overrides), flags.output)
    else:
        figures = score(flags.gold, flags.run, flags.info)
        if flags.output:
            check_output(flags.output, flags.run, formats=(".json",))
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
        show(aligned([["", "accuracy", "macro F1", "tweets", "missing"], *rows]))
