"""The `rcrnn` command: how it starts and ends."""

import errno
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rcrnn_jax.cli.flags import build_parser
from rcrnn_jax.errors import UserError


def parse_overrides(words: Sequence[str]) -> dict[str, str]:
    """`--config.KEY=VALUE`, `--encoding NAME` and `--skip_bad_rows`, from the words that no flag took."""
    overrides, rest = {}, iter(words)
    for word in rest:
        word = "--config.data.skip_bad_rows=true" if word == "--skip_bad_rows" else word
        word = re.sub(r"^--encoding(?==|$)", "--config.data.encoding", word)
        if not word.startswith("--config."):
            raise UserError(f"'{word}' is not a flag of this command. See its --help.")
        key, equals, value = word.removeprefix("--config.").partition("=")
        if not equals and (value := next(rest, "--")).startswith("--"):
            raise UserError(f"{word} needs a value: {word}=VALUE.")
        overrides[key] = value
    return overrides


def _message(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    place = error.filename or ("standard output" if full else "a file")
    return f"{place}: {error.strerror}." + " Free some space, and run the same command again." * full


@contextmanager
def reporting_mistakes() -> Iterator[None]:
    """Ends on a user's mistake with its message and status 2."""
    try:
        yield
    except BrokenPipeError:  # as when piped to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        from rcrnn_jax.console import printable

        print(printable(f"rcrnn: {_message(error)}"), file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _owning_the_process() -> Iterator[None]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that scratch files are cleared away
    gc.set_threshold(100_000)  # each full collection walks every cell of a table
    try:
        yield
    except SystemExit as stop:
        if stop.code in (130, 143):  # Python would wait for the threads that are still scoring
            os._exit(int(stop.code))
        raise
    gc.freeze()  # Python's last collection would take half a second


def main(argv: Sequence[str] | None = None) -> None:
    flags, rest = build_parser().parse_known_args(argv)
    from rcrnn_jax.cli import commands

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that the terminal lacks ends no run
    with _owning_the_process() if argv is None else nullcontext(), reporting_mistakes():
        getattr(commands, flags.command)(flags, parse_overrides(rest))
