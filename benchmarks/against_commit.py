"""This checkout beside another commit of the project: an epoch, a whole `train`, and tagging.

python benchmarks/against_commit.py COMMIT --table airline.csv
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import workload
from processes import HERE, race, run

from rcrnn_jax.files import BUILT_IN_CORPUS

EPOCHS = 6


def command(source: Path, *words: object) -> float:
    start = f"import sys; sys.path.insert(0, {str(source)!r}); from rcrnn_jax.cli.main import main; main()"
    return run("-c", start, *words).seconds


def train(source: Path, workdir: Path, *flags: object) -> float:
    shutil.rmtree(workdir, ignore_errors=True)
    return command(source, "train", "--workdir", workdir, *flags)


def epoch(source: Path, workdir: Path, *flags: object) -> float:
    """The median after the first, with dev's scoring."""
    train(source, workdir, f"--config.train.epochs={EPOCHS}", "--config.ensemble.svm=0", *flags)
    history = (workdir / "history.jsonl").read_text().splitlines()
    return statistics.median(json.loads(line)["seconds"] for line in history[1:])


def compare(commit: str, folder: Path, table: str, posts: int, rounds: int) -> None:
    archive = subprocess.run(["git", "archive", commit], cwd=HERE.parent, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    workload.export(table, posts).to_csv(export := folder / "export.csv", index=False)

    def predict(source: Path, workdir: Path, *flags: object) -> float:
        return command(source, "predict", "--model", workdir, *flags)

    for title, measure, flags, count in (
        ("An epoch of `paper`", epoch, ("--data", table, "--config=paper"), 0),
        ("An epoch of `fast`", epoch, ("--data", table), 0),
        ("`train`", train, ("--data", table), 0),
        ("`predict`", predict, ("--data", export, "--output", folder / "tagged.csv"), posts),
        ("`predict --text`", predict, ("--text", "my bag is lost"), 1),
    ):
        theirs = {f"{title}, {commit}": partial(measure, folder, folder / "theirs", *flags)}
        ours = {f"{title}, this checkout": partial(measure, HERE.parent, folder / "ours", *flags)}
        race(theirs, ours, count, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--table", default=BUILT_IN_CORPUS)
    parser.add_argument("--posts", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(flags.commit, Path(scratch), flags.table, flags.posts, flags.rounds)
