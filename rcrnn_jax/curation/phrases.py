"""Finding the names of a list in posts, as whole words."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of, open_bytes
from rcrnn_jax.tables.decoding import open_text
from rcrnn_jax.tables.reading import read_table
from rcrnn_jax.tables.sources import WORKBOOKS

LINK = re.compile(r"(?:https?://|www\.)\S+", re.IGNORECASE)
_MENTION = re.compile(r"@\w+")
# Signs that end a clause are words too, so that no name reaches across them.
_WORD = re.compile(r"[^\W_]+(?:\.\d+)?|[+,;:!?]|\.(?!\w)")
_HEADERS = {"product", "products", "name", "names", "word", "words"}


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Phrases:
    """Letter case, hyphens and a `#` do not matter, and `Galaxy S7` may be written `galaxys7`."""

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        """An entry is a name, then other ways to write it."""
        self._names: dict[tuple[str, ...], str] = {}
        for name, *others in entries:
            for words in filter(None, map(_words, (name, *others))):
                self._names.setdefault(tuple(words), name)
                self._names.setdefault(tuple(_words("".join(words))), name)
        self._firsts = {words[0] for words in self._names}
        self._longest = max(map(len, self._names), default=0)

    def __call__(self, text: str) -> list[str]:
        """The names in a post, outside links and mentions. Of two that overlap, the longer counts."""
        words, found, done = _words(_MENTION.sub(",", LINK.sub(",", text))), {}, 0
        for start in (index for index, word in enumerate(words) if word in self._firsts):
            for end in range(min(start + self._longest, len(words)), start, -1) if start >= done else ():
                if name := self._names.get(tuple(words[start:end])):
                    found[name], done = True, end
                    break
        return list(found)


def read_phrases(path: Path) -> Phrases:
    """A line an entry, with other spellings after commas, semicolons or tabs."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if format_of(path) in WORKBOOKS:
        frame = read_table(path, {}).frame
        rows = [list(frame.columns), *frame.to_numpy().tolist()]
    else:
        with open_bytes(path) as file:
            rows = [re.split(r"[,;\t]", line) for line in open_text(file)]
    entries = [
        names for row in rows if (names := [name for cell in row if (name := cell.strip('"\r\n\xa0 '))])
    ]
    if entries and entries[0][0].casefold() in _HEADERS:
        del entries[0]
    if not entries:
        raise UserError(f"{path} lists no names. Write one a line.")
    return Phrases(entries)
