"""Which column of a table holds the text, the user, the time and so on.

A column is named by its header, by its number from 1, or by a path into its nested values, as in `user.name`.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from rcrnn_jax.errors import UserError

ColumnNames = Mapping[str, str | None]  # by role. None: find it by its usual names. "": use no column.

USUAL_NAMES = {
    "id": ("id", "tweet_id", "post_id", "status_id"),
    "user": ("user", "user_id", "username", "user_name", "author", "author_id", "screen_name"),
    "speaker": ("speaker",),
    "time": ("time", "timestamp", "created_at", "date", "datetime"),
    "text": ("text", "tweet", "full_text", "tweet_text", "content", "post"),
    "label": ("label", "class"),
    "split": ("split",),
}
# These count only where a table has none of the usual names.
_FURTHER_NAMES = {
    "time": ("created_utc", "tweet_date", "tweet_created", "published_at", "posted_at"),
    "text": ("body", "message", "utterance", "sentence", "comment_text", "review_text", "raw_content"),
    "label": ("labels",),
}
# Names that could have a role, but are too vague to be taken for it.
_LIKELY_NAMES = {
    "user": re.compile(
        r"(from|tweet|post|comment|twitter|screen|user|author|account|owner|sender|channel|created|posted)?"
        r"(user|author|handle|account|customer|client|sender|owner|poster|member|reviewer|writer|speaker|actor"
        r"|person|thread|dialog|dialogue|conversation|conv|chat|session|nick|login|name|uid|did|from|by"
        r"|usuario|autor|auteur|utilisateur|benutzer|nutzer)"
        r"(id|idstr|no|number|key|handle|(user|display|screen|nick|full)?name)?|uniqueid|displayname"
    ),
    "time": re.compile(r".*(date|time|created|posted|published|sent|fecha|datum).*|when|day|ts"),
}
_LISTED_COLUMNS, _LONGEST_NAME = 40, 200


@lru_cache(4096, typed=True)
def plain(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@lru_cache(4096, typed=True)
def _letters(name: object) -> str:
    """What `TweetText` and `tweet_text` share."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


_ALL_NAMES = {
    role: set(map(_letters, (*names, *_FURTHER_NAMES.get(role, ())))) for role, names in USUAL_NAMES.items()
}


def is_number(name: str | None) -> bool:
    return bool(name and name.isascii() and name.isdecimal())


def path_root(header: Sequence[object], path: str) -> tuple[object, list[str]] | None:
    """The column that a path starts in, and the keys that lead on from there."""
    steps = path.split(".")
    for cut in range(len(steps) - 1, 0, -1):
        for column in header:
            if plain(column) == plain(".".join(steps[:cut])):
                return column, steps[cut:]
    return None


def _named(header: Sequence[object], name: str) -> list[object]:
    """A header's name comes before a number or a path. A path stands for itself."""
    if name in header:
        return [name]
    if found := [column for column in header if plain(column) == plain(name)]:
        return found
    if is_number(name):
        return [header[int(name) - 1]] if 1 <= int(name) <= len(header) else []
    return [name] if path_root(header, name) else []


def find_named(header: Sequence[object], name: str) -> object | None:
    """By its name or path alone."""
    return (
        None if is_number(name) and name not in map(str, header) else next(iter(_named(header, name)), None)
    )


def present(chosen: ColumnNames, header: Sequence[object]) -> dict[str, str | None]:
    """For choices that were meant for another table too: each holds only if this header has its column."""
    return {role: name if not name or _named(header, name) else None for role, name in chosen.items()}


def candidates(header: Sequence[object], chosen: ColumnNames, role: str) -> list[object]:
    """The columns that could have this role."""
    if (name := chosen.get(role)) is not None:
        return _named(header, name) if name else []
    taken = [column for name in chosen.values() if name for column in _named(header, name)]
    free = [column for column in header if column not in taken]
    usual = [column for column in free if plain(column) in USUAL_NAMES[role]]
    if sorted(map(plain, usual)) == ["date", "time"]:  # the second may hold the time of day
        return [min(usual, key=plain)]
    return usual or [column for column in free if _letters(column) in _ALL_NAMES[role]]


def likely(header: Sequence[object], found: Mapping[str, object], role: str) -> list[object]:
    """Columns without a role whose names suggest this one."""
    return [c for c in header if c not in found.values() and _LIKELY_NAMES[role].fullmatch(_letters(c))]


def find_columns(
    header: Sequence[object], chosen: ColumnNames, required: Sequence[str], source: str
) -> dict[str, object]:
    """The column for each role in `chosen` that the table has."""
    found: dict[str, object] = {}
    chosen = dict(chosen.items())  # a config's look-ups are slow
    for role, name in ((role, chosen[role]) for role in USUAL_NAMES if role in chosen):
        matches, way_out = candidates(header, chosen, role), f"--config.data.columns.{role}=NAME"
        if not matches and role == "text" and not name and "1" in header and "2" not in header:
            matches = ["1"]  # the only column of a file without a header
        if len(matches) > 1:
            names = " and ".join(f"'{match}'" for match in matches)
            raise UserError(f"{source}: {names} could each be the {role} column. Choose with {way_out}.")
        if matches:
            found[role] = matches[0]
        elif name or role in required:
            missing = f"column '{name}'" if name else f"{role} column"
            raise UserError(
                f"{source} has no {missing}; it has {listed(header)}. Give the right one's name or number: "
                f"{way_out}."
            )
    return found


def listed(header: Sequence[object]) -> str:
    """For a message. No name is cut, since it could then not be given back."""
    names = [
        f"'{name}'" if len(str(name)) <= _LONGEST_NAME else f"a long name as number {number}"
        for number, name in enumerate(header[:_LISTED_COLUMNS], 1)
    ]
    return ", ".join(names) + (f" and {len(header) - len(names):,} more" if len(header) > len(names) else "")


def describe_columns(name: str, rows: int, columns: Mapping[str, object]) -> str:
    roles = ", ".join(f"{role} '{column}'" for role, column in columns.items())
    return f"{name}: {rows:,} rows. Columns: {roles}."
