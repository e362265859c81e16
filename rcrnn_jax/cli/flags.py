"""Every command's flags. Nothing heavy is imported, so `--help` is quick."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from absl.flags import argparse_flags

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import local_path


def _path(text: str) -> Path:
    try:
        return local_path(text)
    except UserError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


_POSTS = "tables, exports or folders of posts, or tfds:NAME"
_OUTPUT = ".csv, .tsv, .xlsx, .jsonl or .parquet"
_SKIPPING = (
    "--encoding NAME gives the text files' encoding, and --config.data.header=false says that they have no "
    "header. --skip_bad_rows leaves out and counts the rows that cannot be read."
)
_OVERRIDES = f"Change any setting with --config.KEY=VALUE, as in --config.train.epochs=10. {_SKIPPING}"
_READING = (
    f"Choose a column by its name, number or path, as in --config.data.columns.user=author.name. {_SKIPPING}"
)
_FILE: dict[str, Any] = {"metavar": "FILE", "type": _path}
_FOLDER: dict[str, Any] = {"metavar": "DIR", "type": _path}
_FILES: dict[str, Any] = _FILE | {"nargs": "+", "action": "extend"}
Parser = argparse.ArgumentParser


class _Version(argparse.Action):
    def __call__(self, parser: Parser, *_: Any) -> None:  # type: ignore[override]
        from rcrnn_jax.provenance import version_line

        print(version_line())
        parser.exit()


def build_parser() -> Parser:
    parser = argparse_flags.ArgumentParser(
        prog="rcrnn", description="Label each post in a user's timeline.", allow_abbrev=False
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, help="show the version and its source's fingerprint"
    )
    command = partial(_command, parser.add_subparsers(dest="command", required=True, metavar="COMMAND"))
    _prepare(command("prepare", "turn an export into a corpus, and draw sheets to label", _READING))
    _agree(command("agree", "compare two people's labels, and merge them", _READING))
    _train(command("train", "fit a model on labelled posts, or resume a killed run", _OVERRIDES))
    _predict(command("predict", "tag posts", _READING))
    _evaluate(command("evaluate", "score a model on labelled posts", _READING))
    _calibrate(
        command(
            "calibrate", "fit a model's thresholds and confidence to the posts that it will tag", _READING
        )
    )
    _forget(command("forget", "remove users from a state"))
    _suggest(command("suggest", "draw a sheet of the posts that are most worth labelling next", _READING))
    _distill(command("distill", "let a model teach a fast one, or resume that", _OVERRIDES))
    _sweep(
        command("sweep", "train a grid of configs over several seeds, or resume or extend one", _OVERRIDES)
    )
    _report(command("report", "write the tables and HTML page of a sweep, or of tagged posts", _READING))
    _replab(command("replab", "read, write and score the RepLab campaign's files"))
    return parser


def _command(commands: Any, name: str, summary: str, epilog: str | None = None) -> Parser:
    return commands.add_parser(
        name, help=summary, description=summary, epilog=epilog, allow_abbrev=False, inherited_absl_flags=None
    )


def _labelled_posts(parser: Parser, required: bool) -> None:
    default = "" if required else " (default: the built-in corpus)"
    parser.add_argument("--data", **_FILES, required=required, help=_POSTS + default)
    parser.add_argument("--labels", **_FILES, help="sheets of labels, joined to the posts by id or by text")
    _held_out_files(parser)


def _held_out_files(parser: Parser) -> None:
    for split in ("dev", "test"):
        parser.add_argument(
            f"--{split}", **_FILES, help=f"the {split} split, if the files' names do not tell"
        )


def _old_results(parser: Parser) -> None:
    parser.add_argument(
        "--old_results",
        choices=("retrain", "accept"),
        help="where other code has worked in the workdir: set its work aside and train again, or go on "
        "with it",
    )


def _tracking(parser: Parser) -> None:
    parser.add_argument("--tensorboard", action="store_true", help="write curves for it as the epochs end")
    parser.add_argument(
        "--callback", metavar="FILE.py:NAME", help="a function of (name, figures), called after each epoch"
    )


def _model(parser: Parser) -> None:
    parser.add_argument("--model", **_FOLDER, required=True, help="a run's workdir, or a model folder")


def _prepare(parser: Parser) -> None:
    _labelled_posts(parser, required=True)
    parser.add_argument("--products", **_FILE, help="a name a line (default: every post is marked)")
    parser.add_argument("--output", **_FILE, required=True, help=f"the corpus: {_OUTPUT}")
    parser.add_argument("--dropped", **_FILE, help="also write the other rows, with the reason")
    parser.add_argument("--spam_words", **_FILE, help="a phrase a line, in place of the built-in list")
    parser.add_argument("--keep_spam", action="store_true", help="drop no spam")
    parser.add_argument("--keep_users", action="store_true", help="also those who mention no product")
    parser.add_argument("--drop_retweets", action="store_true")
    parser.add_argument(
        "--sheet", **_FILE, help="an .xlsx sheet of random marked posts, to label and train on"
    )
    parser.add_argument("--sheet_size", metavar="N", type=int, default=1500, help="default: 1500")
    parser.add_argument("--counting_sheet", **_FILE, help="another, which corrects the funnel's counts")
    parser.add_argument("--counting_size", metavar="N", type=int, default=500, help="default: 500")


def _agree(parser: Parser) -> None:
    parser.add_argument("--labels", **_FILE, nargs=2, required=True, help="the two people's sheets")
    parser.add_argument("--disagreements", **_FILE, help="write an .xlsx sheet of the posts to settle")
    parser.add_argument("--settled", **_FILE, help="that sheet, with its label column filled in")
    parser.add_argument("--output", **_FILE, help="write the merged labels")


def _train(parser: Parser) -> None:
    _labelled_posts(parser, required=False)
    parser.add_argument(
        "--examples", **_FILES, help="texts with labels, such as typed phrases: learned, and never scored"
    )
    parser.add_argument(
        "--config",
        metavar="PRESET|FILE.py",
        help="few, fast, best, paper, svm, ... (default: few for examples or few labels, else fast)",
    )
    parser.add_argument("--workdir", **_FOLDER, required=True, help="where the run and its model go")
    parser.add_argument("--data_parallel", action="store_true", help="share each step among all devices")
    _old_results(parser)
    _tracking(parser)


def _predict(parser: Parser) -> None:
    _model(parser)
    posts = parser.add_mutually_exclusive_group(required=True)
    posts.add_argument("--data", **_FILES, help=_POSTS)
    posts.add_argument("--text", action="append", help="one post; may be repeated")
    _held_out_files(parser)
    parser.add_argument("--output", **_FILE, help=f"{_OUTPUT} (default: CSV on standard output)")
    _precision(parser)
    parser.add_argument("--explain", action="store_true", help="add the phrases behind each tag but none")
    parser.add_argument("--probabilities", action="store_true", help="add a calibrated probability a class")
    parser.add_argument(
        "--shard", metavar="I/N", type=_shard, default=(0, 1), help="share I of N of the users, from 0"
    )
    parser.add_argument(
        "--state",
        metavar="FILE.safetensors",
        type=_path,
        help="go on from each user's state here, and update it",
    )


def _calibrate(parser: Parser) -> None:
    _model(parser)
    parser.add_argument("--data", **_FILES, required=True, help="posts like those that it will tag")
    parser.add_argument("--labels", **_FILES, help="a random labelled sample of them, if there is one")
    parser.add_argument("--output", **_FOLDER, required=True, help="a new model folder")


def _forget(parser: Parser) -> None:
    parser.add_argument("--state", metavar="FILE.safetensors", type=_path, required=True)
    parser.add_argument("--user", metavar="NAME", nargs="+", action="extend", required=True)


def _evaluate(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        **_FOLDER,
        nargs="+",
        action="extend",
        required=True,
        help="a workdir or model folder, or two to compare",
    )
    parser.add_argument(
        "--errors", **_FILE, help="write a sheet of the labels that are likeliest to be wrong"
    )
    _labelled_posts(parser, required=True)
    parser.add_argument("--output", metavar="FILE.json", type=_path, help="also write the figures here")
    _precision(parser)
    parser.add_argument(
        "--class_map", metavar="JSON", help="""rename or merge the model's classes, as in '{"I": "D"}'"""
    )
    parser.add_argument(
        "--split",
        choices=("train", "dev", "test", "all"),
        help="default: test if the table has it, else all; only train and all score posts that the model "
        "learned",
    )


def _precision(parser: Parser) -> None:
    parser.add_argument(
        "--precision",
        metavar="[CLASS=]PERCENT",
        nargs="+",
        action="extend",
        help="tag a class only as often as keeps this precision, as in B=80; without a name, all but none",
    )


def _suggest(parser: Parser) -> None:
    _model(parser)
    _labelled_posts(parser, required=True)
    parser.add_argument("--output", **_FILE, required=True, help=f"the sheet: {_OUTPUT}")
    parser.add_argument("--size", metavar="N", type=int, default=500, help="default: 500")


def _distill(parser: Parser) -> None:
    _model(parser)
    _labelled_posts(parser, required=True)
    parser.add_argument(
        "--workdir", **_FOLDER, required=True, help="for the student and the teacher's scores"
    )
    parser.add_argument("--minutes", metavar="N", type=float, help="for the teacher's scoring (default: 20)")
    _old_results(parser)


def add_sweep_flags(parser: Parser) -> None:
    """The flags that say what a sweep is. The launchers take them too."""
    parser.add_argument("--config", metavar="GRID|FILE.py", required=True, help="paper_tables, a preset, ...")
    _labelled_posts(parser, required=False)
    parser.add_argument("--seeds", metavar="N", type=int, help="runs a cell (default: the grid's, usually 5)")
    parser.add_argument("--workdir", **_FOLDER, help="where the runs and results.csv go")
    parser.add_argument(
        "--group_size", metavar="N", type=int, help="runs a device at once (default: what fits)"
    )
    _old_results(parser)
    _tracking(parser)


def _sweep(parser: Parser) -> None:
    add_sweep_flags(parser)
    parser.add_argument(
        "--dry_run", action="store_true", help="list the runs and their groups; train nothing"
    )
    parser.add_argument("--shard", metavar="I/N", type=_shard, default=(0, 1), help="share I of N, from 0")


def _report(parser: Parser) -> None:
    parser.add_argument(
        "--workdir", **_FOLDER, required=True, help="the sweep's folder, or one for tagged posts"
    )
    sweep = parser.add_argument_group("a sweep")
    sweep.add_argument("--reference", metavar="CELL", help="compare with this cell, not the grid's choice")
    sweep.add_argument("--tensorboard", action="store_true", help="also write learning curves for it")
    funnel = parser.add_argument_group("tagged posts")
    funnel.add_argument("--data", **_FILES, help="posts that `predict` has tagged")
    funnel.add_argument(
        "--labels", **_FILES, help="a random labelled sample of them, which corrects the counts"
    )
    funnel.add_argument("--by", metavar="COLUMN", help="count by this column (default: product)")
    funnel.add_argument(
        "--period", choices=("day", "week", "month", "year"), help="default: by the posts' span"
    )
    funnel.add_argument(
        "--stages", metavar="A,B,...", help="the classes that are stages, in order (default: A,I,D,B)"
    )
    funnel.add_argument(
        "--unhappy", metavar="CLASS", help="the class that is a flag beside them (default: U)"
    )
    funnel.add_argument(
        "--expiry_days", metavar="N", type=float, default=61, help="how long a stage holds (default: 61)"
    )


def _replab(parser: Parser) -> None:
    step = partial(_command, parser.add_subparsers(dest="step", required=True, metavar="STEP"))
    join = step("join", "join RepLab's labels to the tweets' texts, as a table to train on", _READING)
    join.add_argument(
        "--texts", **_FILES, required=True, help="tables or exports with each tweet's id and text"
    )
    join.add_argument("--train", **_FILES, help="gold or label files, or folders of them")
    join.add_argument("--test", **_FILES, help="the same, for the test split")
    join.add_argument("--output", **_FILE, required=True, help=_OUTPUT)

    run = step("run", "write a run file")
    run.add_argument("--data", **_FILE, required=True, help="the joined table, tagged by `predict`")
    run.add_argument("--split", choices=("train", "dev", "test", "all"), default="test", help="default: test")
    run.add_argument("--output", metavar="FILE.dat", type=_path, required=True)

    score = step("score", "score a run file by RepLab's rules")
    score.add_argument("--gold", **_FILES, required=True, help="gold or label files, or folders of them")
    score.add_argument("--run", metavar="FILE.dat", type=_path, required=True)
    score.add_argument("--output", metavar="FILE.json", type=_path, help="also write the figures here")
    for each in (join, score):
        each.add_argument("--info", **_FILES, help="tweet_info files, for each tweet's language")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise argparse.ArgumentTypeError("write it like 0/4")
    return int(index), int(count)
