"""Which row of a text file or sheet names its columns. No post is ever taken for a header or a title."""

from collections.abc import Sequence

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.tables.columns import USUAL_NAMES, ColumnNames, candidates, is_number, listed
from rcrnn_jax.tables.table import Options

HEAD_ROWS = 30  # a header is looked for this far down
Rows = Sequence[Sequence[str]]
_NO_HEADER = "--config.data.header=false"


class UnknownHeader(UserError):
    """No row names a known column."""


def header_score(cells: Sequence[str], chosen: ColumnNames) -> int:
    """How many roles the cells name. A column's number names nothing, since a post may have it too."""
    named = {role: name for role, name in chosen.items() if name and not is_number(name)}
    return sum(bool(candidates(cells, named, role) or candidates(cells, {}, role)) for role in USUAL_NAMES)


def lacks_header(first_row: Sequence[str], options: Options) -> bool:
    """data.header=false holds for all of a command's files, but a sheet of labels may still have one."""
    return options.header is False and header_score(first_row, {}) < 2


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Rows, options: Options, name: str, first: int, lines_are_posts: bool = False) -> int:
    """The header's index among the rows, which begin with the first filled one, whose number is `first`."""
    scores = [header_score(row, options.columns) * (not _recurs(row, rows)) for row in rows]
    index = scores.index(max(scores))
    if not scores[index]:
        if options.header or _counts_its_columns(rows[0]):
            return 0
        raise UnknownHeader(_no_header(rows, options.columns, name))
    if index == 0:
        return index

    width = filled(rows[index])
    full_rows = sum(filled(row) >= width for row in rows[:index])
    set_off = not filled(rows[index - 1]) and not (lines_are_posts and width == 1)
    if full_rows and not (set_off or (full_rows == 1 and scores[index] > 1)):
        if options.header:
            return 0
        raise UserError(
            f"{name}: row {first + index} reads like a header, but the rows above it read like posts. If "
            f"the file has no header, give {_NO_HEADER}. If they are a title, delete them."
        )
    title = " ".join(" ".join(rows[0]).split())
    log.info(f"{name}: the header is row {first + index}. The title above it is not read ('{title[:60]}').")
    return index


def _recurs(row: Sequence[str], rows: Rows) -> bool:
    """Whether each known name in the row is a value that its column has elsewhere, like the label `post`."""
    others = [other for other in rows if list(other) != list(row) and len(other) == len(row)]
    known = [at for at, cell in enumerate(row) if header_score([cell], {})]
    return bool(known) and all(any(other[at] == row[at] for other in others) for at in known)


def _counts_its_columns(row: Sequence[str]) -> bool:
    """As pandas names columns that have no names, and as we do."""
    names = [cell for cell in row if cell]
    if names[:1] == ["1"] and "predicted" in names:
        return True
    return len(names) > 1 and names in (numbered(len(names)), ["0", *numbered(len(names) - 1)])


def _no_header(rows: Rows, chosen: ColumnNames, name: str) -> str:
    text, width = chosen.get("text"), len(rows[0])
    if is_number(text):
        return (
            f"{name}: the first row has no known column's name. If it is a post, add {_NO_HEADER}; "
            "if it names the columns, add --config.data.header=true."
        )
    longest = max(range(width), key=lambda at: sum(len(row[at]) for row in rows if at < len(row)))
    column = f" --config.data.columns.text={longest + 1}" * (width > 1)
    missing = f"column '{text}'" if text else "text column"
    return (
        f"{name} has no {missing}. If its first row is a post, give {_NO_HEADER}{column}. If that row names "
        f"the columns ({listed(rows[0])}), choose one with --config.data.columns.text=NAME."
    )
