"""Messages and progress bars, all on standard error."""

import logging
import re
import sys
from typing import Any

from tqdm import tqdm

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Writes out the control characters in users' text, which a terminal would obey and XML forbids."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def _as_printable(record: logging.LogRecord) -> bool:
    record.msg = printable(record.msg)
    return True


log = logging.getLogger("rcrnn_jax")
log.addHandler(_AboveProgressBars())
log.addFilter(_as_printable)
log.setLevel(logging.INFO)
log.propagate = False


def progress_bar(silent: bool = False, **options: Any) -> tqdm:
    """A bar that is drawn on a terminal and kept out of log files."""
    return tqdm(disable=silent or not log.isEnabledFor(logging.INFO) or None, leave=False, **options)


def aligned(rows: list[list[str]]) -> str:
    """A text table: the first column to the left, the others to the right."""
    rows = [list(map(printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    return "\n".join(line.rstrip() for line in lines)
