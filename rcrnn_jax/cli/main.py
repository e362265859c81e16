"""The `rcrnn` command: its flags, and how it ends."""

import argparse
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from absl.flags import argparse_flags

from rcrnn_jax.errors import UserError

_TABLE = "a table of posts: CSV, TSV, JSONL or Parquet"
_OVERRIDES = "Change any setting with --config.KEY=VALUE, as in --config.train.epochs=10."
_READING = "Name columns with --config.data.columns.ROLE=NAME, as in --config.data.columns.text=body."


def build_parser() -> argparse.ArgumentParser:
    parser = argparse_flags.ArgumentParser(prog="rcrnn", description="Label each post in a user's timeline.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, epilog: str | None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            allow_abbrev=False,
            inherited_absl_flags=None,
        )

    train = command("train", "fit a model on labelled posts, or resume a killed run", _OVERRIDES)
    train.add_argument("--data", metavar="FILE", help=f"{_TABLE} (default: the built-in corpus)")
    train.add_argument(
        "--config", metavar="PRESET|FILE.py", help="fast (default), best, paper, svm, rae, ..."
    )
    train.add_argument("--workdir", metavar="DIR", required=True, help="where the run and its model go")
    train.add_argument("--data_parallel", action="store_true", help="share each step among all devices")

    predict = command("predict", "tag posts", _READING)
    evaluate = command("evaluate", "score a model on labelled posts", _READING)
    for each in (predict, evaluate):
        each.add_argument("--model", metavar="DIR", required=True, help="a run's workdir, or a model folder")
    posts = predict.add_mutually_exclusive_group(required=True)
    posts.add_argument("--data", metavar="FILE", help=_TABLE)
    posts.add_argument("--text", action="append", help="one post; may be repeated")
    predict.add_argument("--output", metavar="FILE", type=Path, help="default: CSV on standard output")
    evaluate.add_argument("--data", metavar="FILE", required=True, help=_TABLE)
    evaluate.add_argument("--output", metavar="FILE.json", type=Path, help="also write the figures here")
    evaluate.add_argument(
        "--split", choices=("train", "dev", "test", "all"), help="default: test if the table has it, else all"
    )

    sweep = command(
        "sweep", "train a grid of configs over several seeds, or resume or extend one", _OVERRIDES
    )
    add_sweep_flags(sweep)
    sweep.add_argument("--dry_run", action="store_true", help="list the runs and their groups; train nothing")
    sweep.add_argument("--shard", metavar="I/N", type=_shard, default=(0, 1), help="share I of N, from 0")

    report = command("report", "write a sweep's tables and HTML page", None)
    report.add_argument("--workdir", metavar="DIR", required=True, help="the sweep's folder")
    report.add_argument("--reference", metavar="CELL", help="compare with this cell, not the grid's choice")
    report.add_argument("--tensorboard", action="store_true", help="also write learning curves for it")
    _add_replab_steps(command("replab", "read, write and score the RepLab campaign's files", None))
    return parser


def _add_replab_steps(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True, metavar="STEP")

    def step(name: str, summary: str) -> argparse.ArgumentParser:
        return steps.add_parser(
            name, help=summary, description=summary, allow_abbrev=False, inherited_absl_flags=None
        )

    paths: dict[str, Any] = {"metavar": "PATH", "nargs": "+", "type": Path}
    join = step("join", "join RepLab's labels to the tweets' texts, as a table to train on")
    join.add_argument("--texts", **paths, required=True, help="tables with each tweet's id and text")
    join.add_argument("--train", **paths, help="gold or label files, or folders of them")
    join.add_argument("--test", **paths, help="the same, for the test split")
    join.add_argument("--output", metavar="FILE", type=Path, required=True, help=_TABLE)

    run = step("run", "write a run file")
    run.add_argument("--data", metavar="FILE", required=True, help="the joined table, tagged by `predict`")
    run.add_argument("--split", choices=("train", "dev", "test", "all"), default="test", help="default: test")
    run.add_argument("--output", metavar="FILE.dat", type=Path, required=True)

    score = step("score", "score a run file by RepLab's rules")
    score.add_argument("--gold", **paths, required=True, help="gold or label files, or folders of them")
    score.add_argument("--run", metavar="FILE.dat", type=Path, required=True)
    score.add_argument("--output", metavar="FILE.json", type=Path, help="also write the figures here")
    for each in (join, score):
        each.add_argument("--info", **paths, help="tweet_info files, for each tweet's language")


def add_sweep_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that say what a sweep is. The launchers take them too."""
    parser.add_argument("--config", metavar="GRID|FILE.py", required=True, help="paper_tables, a preset, ...")
    parser.add_argument("--data", metavar="FILE", help=f"{_TABLE} (default: the built-in corpus)")
    parser.add_argument("--seeds", metavar="N", type=int, help="runs a cell (default: the grid's, usually 5)")
    parser.add_argument("--workdir", metavar="DIR", help="where the runs and results.csv go")
    parser.add_argument(
        "--group_size", metavar="N", type=int, help="runs a device at once (default: what fits)"
    )


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError("write it like 0/4")
    return int(index), int(count)


def parse_overrides(words: Sequence[str]) -> dict[str, str]:
    """`--config.KEY=VALUE` and `--config.KEY VALUE`, from the words that no flag took."""
    overrides, rest = {}, iter(words)
    for word in rest:
        if not word.startswith("--config."):
            raise UserError(f"'{word}' is not a flag of this command. See its --help.")
        key, equals, value = word.removeprefix("--config.").partition("=")
        if not equals and (value := next(rest, "--")).startswith("--"):
            raise UserError(f"{word} needs a value: {word}=VALUE.")
        overrides[key] = value
    return overrides


@contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Ends on a user's mistake with its message and status 2."""
    try:
        yield
    except BrokenPipeError:  # as when piped to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        print(f"rcrnn: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def main(argv: Sequence[str] | None = None) -> None:
    flags, rest = build_parser().parse_known_args(argv)
    from rcrnn_jax.cli import commands

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal lacks ends no run
    with reporting_mistakes():
        getattr(commands, flags.command)(flags, parse_overrides(rest))
