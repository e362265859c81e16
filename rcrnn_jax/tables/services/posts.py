"""What all services share: the row that a post becomes, and one name for each account."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rcrnn_jax.tables.services.archive import Archive

Json = dict[str, Any]
Post = tuple[Json, Json]  # its row, and the service's own object
_ADDED_FIELDS = ("label", "class", "split")


class NoPosts(Exception):
    """A service's answer that is about something else. The message says what."""


@dataclass
class Accounts:
    """An account goes by the first handle that the files give it, and without any by its id."""

    archive: Archive = field(default_factory=lambda: Archive(Path()))  # of the file that is being read
    find_handles: Callable[[], dict[str, str]] = dict  # reads all the files; asked only when one is missing
    handles: dict[str, str] = field(default_factory=dict)

    def name(self, account: Any, handle: str | None) -> str:
        if account is None:
            return handle or ""
        if handle:
            return self.handles.setdefault(str(account), handle)
        return self.handles.get(str(account)) or self.find_handles().get(str(account), str(account))


def post(source: Json, key: Any, user: str, time: Any, text: Any) -> Post:
    if not isinstance(text, str):
        raise TypeError("a post's text is a string")
    row = {"id": str(key), "user": user, "time": time or "", "text": text}
    return row | {name: source[name] for name in _ADDED_FIELDS if name in source}, source


def repost(name: str, text: str) -> str:
    return f"RT @{name}: {text}"
