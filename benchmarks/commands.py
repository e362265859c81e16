"""Whole commands, start-up included, on exports that are made from the texts of --table."""

import contextlib
import shlex
import statistics
import timeit
from argparse import Namespace
from functools import partial
from pathlib import Path

import pandas as pd
import workload as w
from processes import HERE, Done, race, rcrnn, run

MILLION = 1_000_000
BRIEFLY = "--config.train.epochs=1", "--config.data.folds=1"


def models(folder: Path, flags: Namespace) -> list[Path]:
    if not flags.models:
        rcrnn("train", "--data", flags.table, "--workdir", folder / "fast")
    return flags.models or [folder / "fast"]


def fasttext(folder: Path, flags: Namespace) -> None:
    """`rcrnn predict` on a million posts, file to file, against fastText."""
    posts, output, peer = folder / "posts.csv", folder / "out.csv", HERE / "fasttext_peer.py"
    w.export(flags.table, MILLION).drop(columns="label").to_csv(posts, index=False)
    run(peer, "train", flags.table, folder / "fasttext.bin")

    def ours(model: Path) -> float:
        return rcrnn("predict", "--model", model, "--data", posts, "--output", output).seconds

    theirs = {"fastText": lambda: run(peer, "predict", posts, folder / "fasttext.bin", output).seconds}
    race(
        theirs,
        {f"rcrnn predict, {m.name}": partial(ours, m) for m in models(folder, flags)},
        MILLION,
        flags.rounds,
    )


def latency(folder: Path, flags: Namespace) -> None:
    """`--help`, `--text` with a warm compile cache, and one new post at a time through a loaded tagger."""
    import rcrnn_jax

    print(f"rcrnn --help: {min(rcrnn('--help').seconds for _ in range(3)):.2f} s")
    texts = w.export(flags.table, 1000)["text"].tolist()
    for model in models(folder, flags):
        command = min(rcrnn("predict", "--model", model, "--text", texts[0]).seconds for _ in range(3))
        tagger = rcrnn_jax.load(model)
        times = [1000 * timeit.timeit(partial(tagger.predict, [text]), number=1) for text in texts]
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{model.name}: --text {command:.2f} s; one post {median:.2f} ms, 95% under {slow:.2f} ms")


EVERY_COMMAND = {
    "prepare": "prepare --data posts.csv --labels posts.csv --output corpus.csv",
    "agree": "agree --labels posts.csv posts.csv --output labels.csv",
    "train": "train --data posts.csv --workdir run {briefly}",
    "evaluate": "evaluate --model run --data posts.csv",
    "predict --explain": "predict --model run --data posts.csv --explain --output tagged.csv",
    "predict, ten times as many": "predict --model run --data many.csv --output out.csv",
    "suggest": "suggest --model run --data new.csv --output next.xlsx",
    "distill, a fiftieth as many": "distill --model run/model --data few.csv --workdir student",
    "sweep": "sweep --config paper --data posts.csv --seeds 2 --workdir sweep {briefly}",
    "report": "report --workdir sweep",
    "report --data": "report --data tagged.csv --stages {stage} --workdir funnel",
}


def _every_command(folder: Path, table: Path, size: int) -> dict[str, Done]:
    folder.mkdir()
    posts, new = w.export(table, size), w.export(table, 10 * size).drop(columns="label")
    fill = {"briefly": " ".join(BRIEFLY), "stage": shlex.quote(posts["label"].value_counts().index[1])}
    with contextlib.chdir(folder):
        for name, frame in {"posts": posts, "many": new, "new": new[:size], "few": new[: size // 50]}.items():
            frame.to_csv(f"{name}.csv", index=False)
        return {name: rcrnn(*shlex.split(line.format(**fill))) for name, line in EVERY_COMMAND.items()}


def scaling(folder: Path, flags: Namespace) -> None:
    """Every command on --posts, and on ten times as many."""
    small, large = (
        _every_command(folder / str(n), Path(flags.table).absolute(), n)
        for n in (flags.posts, 10 * flags.posts)
    )
    for name, (seconds, gigabytes, _) in large.items():
        time, memory = seconds / small[name].seconds, gigabytes / small[name].gigabytes
        print(f"{name:28} {seconds:6.1f} s ({time:4.1f}x) {gigabytes:5.2f} GB ({memory:4.1f}x)")


def shapes(folder: Path, flags: Namespace) -> None:
    """An epoch on --posts, and tagging ten times as many, for tables of unusual shapes."""

    def table(shape: str, size: int) -> pd.DataFrame:
        users = {"one post a user": 2**62, "twelve timelines": 12}.get(shape)
        joined = 10 if shape == "a tenth as many posts, ten times as long" else 1
        posts = w.export(flags.table, size // joined, users, joined)
        if shape == "about 100 classes":
            posts["label"] += (posts["text"].str.len() % (100 // posts["label"].nunique())).astype(str)
        return posts

    unusual = (
        "one post a user",
        "twelve timelines",
        "a tenth as many posts, ten times as long",
        "about 100 classes",
    )
    for number, shape in enumerate(("usual", *unusual)):
        data, model = folder / "posts.csv", folder / str(number)
        table(shape, flags.posts).to_csv(data, index=False)
        train = rcrnn("train", "--data", data, "--workdir", model, *BRIEFLY)
        table(shape, 10 * flags.posts).to_csv(data, index=False)
        command = rcrnn("predict", "--model", model, "--data", data, "--output", folder / "out.csv")
        python = run("-c", f"import rcrnn_jax; rcrnn_jax.load({str(model)!r}).predict({str(data)!r})")
        done = {"train": train, "predict": command, "Tagger.predict": python}
        print(
            f"{shape:42}",
            *(f"{name} {d.seconds:5.1f} s {d.gigabytes:.1f} GB;" for name, d in done.items()),
            flush=True,
        )


def indexing(folder: Path, flags: Namespace) -> None:
    """Training `random_indexing` with a million background posts."""
    w.export(flags.table, MILLION)[["text"]].to_csv(folder / "background.csv", index=False)
    settings = "--config=random_indexing", f"--config.indexing.background={folder / 'background.csv'}"
    done = rcrnn("train", "--data", flags.table, *settings, "--workdir", folder / "run")
    print(f"{done.seconds:.0f} s, {done.gigabytes:.1f} GB")
