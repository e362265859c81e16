"""Messages and progress bars, all on standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


log = logging.getLogger("rcrnn_jax")
log.addHandler(_AboveProgressBars())
log.setLevel(logging.INFO)
log.propagate = False


def progress_bar(**options: Any) -> tqdm:
    """A bar that is drawn on a terminal and kept out of log files."""
    return tqdm(disable=None if log.isEnabledFor(logging.INFO) else True, leave=False, **options)


def aligned(rows: list[list[str]]) -> str:
    """A text table: the first column to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    return "\n".join(line.rstrip() for line in lines)
