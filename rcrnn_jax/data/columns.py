"""Which column of a table holds the text, the user, the time and so on."""

import re
from collections.abc import Mapping, Sequence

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


def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def header_score(cells: Sequence[str], chosen: ColumnNames) -> int:
    """How many roles the cells could name; 0 when none of them is a text column."""
    names = set(map(plain, cells))
    named = {
        role
        for role, usual in USUAL_NAMES.items()
        if names.intersection(usual) or (chosen.get(role) and plain(chosen[role]) in names)
    }
    return len(named) if "text" in named else 0


def find_columns(
    header: Sequence[object], chosen: ColumnNames, required: Sequence[str], source: str
) -> dict[str, object]:
    """The column for each role in `chosen` that the table has."""
    taken = {plain(name) for name in chosen.values() if name}
    found = {}
    for role, name in ((role, chosen[role]) for role in USUAL_NAMES if role in chosen):
        wanted = set(USUAL_NAMES[role]) - taken if name is None else {plain(name)} if name else set()
        matches = [name] if name and name in header else [c for c in header if plain(c) in wanted]
        way_out = f"--config.data.columns.{role}=NAME"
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
