"""Which column of a table holds the text, the user, the time and so on."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from rcrnn_jax.errors import UserError

ColumnNames = Mapping[str, str | None]  # by role. None: find it by its usual names. "": use no column.

USUAL_NAMES = {
    "id": ("id", "tweet_id", "post_id", "status_id"),
    "user": ("user", "user_id", "username", "user_name", "author", "author_id", "screen_name"),
    "time": ("time", "timestamp", "created_at", "date", "datetime"),
    "text": ("text", "tweet", "full_text", "tweet_text", "content", "post"),
    "label": ("label", "class"),
    "split": ("split",),
}
PRODUCT, MARKED = "product", "mentions_product"  # the columns that `prepare` adds
# The column of a sheet to label that says how its posts were drawn, and its values.
DRAWN_FOR, TRAINING, COUNTING, SUGGESTED = "drawn_for", "training", "counting", "training (suggested)"
TITLE_ROWS = 30  # a header is looked for this far down


@lru_cache(4096, typed=True)
def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def present(chosen: ColumnNames, header: Sequence[object]) -> dict[str, str | None]:
    """For names that were meant for another table too: each holds only if this header has it."""
    names = {"", *map(plain, header)}
    return {
        role: name if name is not None and plain(name) in names else None for role, name in chosen.items()
    }


def unmarked(cells: Sequence[object]) -> list[bool]:
    return [str(cell).strip().casefold() in ("false", "0", "no") for cell in cells]


def header_score(cells: Sequence[object], chosen: ColumnNames) -> int:
    """How many roles the cells could name; 0 for a single one other than the text."""
    names = set(map(plain, cells))
    named = {
        role
        for role, usual in USUAL_NAMES.items()
        if names.intersection(usual) or (chosen.get(role) and plain(chosen[role]) in names)
    }
    return len(named) if "text" in named or len(named) > 1 else 0


def candidates(header: Sequence[object], chosen: ColumnNames, role: str) -> list[object]:
    """The columns that could have this role."""
    name, taken = chosen.get(role), {plain(name) for name in chosen.values() if name}
    wanted = set(USUAL_NAMES[role]) - taken if name is None else {plain(name)} if name else set()
    return [name] if name and name in header else [column for column in header if plain(column) in wanted]


def find_columns(
    header: Sequence[object], chosen: ColumnNames, required: Sequence[str], source: str
) -> dict[str, object]:
    """The column for each role in `chosen` that the table has."""
    found, chosen = {}, dict(chosen.items())  # a config's look-ups are slow
    for role, name in ((role, chosen[role]) for role in USUAL_NAMES if role in chosen):
        matches, way_out = candidates(header, chosen, role), f"--config.data.columns.{role}=NAME"
        if len(matches) > 1:
            names = " and ".join(f"'{match}'" for match in matches)
            raise UserError(f"{source}: {names} could each be the {role} column. Choose with {way_out}.")
        if matches:
            found[role] = matches[0]
        elif name or role in required:
            missing = f"column '{name}'" if name else f"{role} column"
            listed = ", ".join(f"'{column}'"[:42] for column in header[:20])
            raise UserError(f"{source} has no {missing}; it has {listed}. Name the right one with {way_out}.")
    return found
