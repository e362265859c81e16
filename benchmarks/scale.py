"""The time and peak memory of commands on large inputs made from a table's texts.

    python benchmarks/scale.py repeat TABLE MODEL    the table, repeated to a million posts, file to file
    python benchmarks/scale.py predict TABLE MODEL   500,000 posts and five million, file to file
    python benchmarks/scale.py indexing TABLE        random indexing with a million background posts

In the last two, rows are in random order, and each post joins halves of two texts around a random hashtag.
So the vocabulary keeps growing.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

PIECE = 100_000


def made_up(table: str, posts: int) -> Iterator[pd.DataFrame]:
    words, rng = pd.read_csv(table)["text"].dropna().str.split().tolist(), np.random.default_rng(0)
    heads = np.array([" ".join(each[: len(each) // 2]) for each in words], object)
    tails = np.array([" ".join(each[len(each) // 2 :]) for each in words], object)
    for first in range(0, posts, PIECE):
        rare = np.array([f" #{number:x} " for number in rng.zipf(1.1, PIECE) % 2**32], object)
        columns = {
            "id": first + np.arange(PIECE),
            "user": rng.integers(posts // 20, size=PIECE),
            "time": np.datetime64("2024-01-01T00:00:00") + rng.integers(365 * 86_400, size=PIECE),
            "text": rng.choice(heads, PIECE) + rare + rng.choice(tails, PIECE),
        }
        yield pd.DataFrame(columns)


def measure(name: str, posts: int, *words: object) -> float:
    began = time.perf_counter()
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, "-m", "rcrnn_jax", *map(str, words)]).pid, 0
    )
    if status:
        sys.exit(1)
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 2**20  # Linux counts in KB
    print(
        f"{name}, {posts:,} posts: {seconds:.1f} s, {posts / seconds:,.0f} posts/s, {peak:.2f} GB", flush=True
    )
    return seconds


def repeat(folder: Path, table: str, model: str) -> None:
    frame, posts = pd.read_csv(table, dtype=str), folder / "posts.csv"
    copies = [frame.assign(user=f"{i} " + frame["user"]) for i in range(-(-10 * PIECE // len(frame)))]
    pd.concat(copies).drop(columns="id").to_csv(posts, index=False)
    files = "--data", posts, "--output", folder / "out.csv"
    measure("predict", len(copies) * len(frame), "predict", "--model", model, *files)


def predict(folder: Path, table: str, model: str) -> None:
    seconds, posts = [], folder / "posts.csv"
    for size in (PIECE, 5 * PIECE, 50 * PIECE):  # the first also fills the compile cache
        posts.unlink(missing_ok=True)
        for index, frame in enumerate(made_up(table, size)):
            frame.to_csv(posts, mode="a", header=not index, index=False)
        seconds.append(
            measure(
                "predict", size, "predict", "--model", model, "--data", posts, "--output", folder / "out.csv"
            )
        )
    print(f"Ten times the posts took {seconds[2] / seconds[1]:.1f} times as long.")


def indexing(folder: Path, table: str) -> None:
    with (folder / "background.txt").open("w", encoding="utf-8") as file:
        for frame in made_up(table, 10 * PIECE):
            file.writelines(frame["text"] + "\n")
    flags = "--config=random_indexing", f"--config.indexing.background={folder / 'background.txt'}"
    measure("random indexing", 10 * PIECE, "train", "--data", table, *flags, "--workdir", folder / "run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"repeat": repeat, "predict": predict, "indexing": indexing}[sys.argv[1]](Path(name), *sys.argv[2:])
