"""Finding the names of a list in posts, as whole words."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from rcrnn_jax.data.scripts import UNSPACED, few_marks
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import format_of
from rcrnn_jax.tables.reading import read_lines, read_table
from rcrnn_jax.tables.sources import WORKBOOKS
from rcrnn_jax.tables.table import Options

LINK = re.compile(r"(?:https?://|www\.)\S+", re.IGNORECASE)
# A mention is one word. Signs that end a clause are words too, so that no name reaches across them.
_WORD = re.compile(rf"@\w+|[{UNSPACED}]|[^\W_{UNSPACED}]+(?:\.\d+)?|[+,;:!?]|\.(?!\w)")
_HEADERS = {"product", "products", "name", "names", "word", "words"}


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", few_marks(text)).casefold())


class Phrases:
    """Letter case, hyphens and a `#` do not matter, and `Galaxy S7` may be written `galaxys7`.

    A mention matches only a name that is listed with its `@`.
    """

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        """An entry is a name, then other ways to write it."""
        self._names: dict[tuple[str, ...], str] = {}
        for name, *others in entries:
            spellings = name, *others
            for words in filter(None, map(_words, (*spellings, *(each.lstrip("@") for each in spellings)))):
                self._names.setdefault(tuple(words), name)
                self._names.setdefault(tuple(_words("".join(words))), name)
        self.names = list(dict.fromkeys(self._names.values()))
        self._firsts = {words[0] for words in self._names}
        self._longest = max(map(len, self._names), default=0)

    def __call__(self, text: str) -> list[str]:
        """The names in a post, outside links. Of two that overlap, the longer counts."""
        words, found, done = _words(LINK.sub(",", text)), {}, 0
        for start in (index for index, word in enumerate(words) if word in self._firsts):
            for end in range(min(start + self._longest, len(words)), start, -1) if start >= done else ():
                if name := self._names.get(tuple(words[start:end])):
                    found[name], done = True, end
                    break
        return list(found)


def read_phrases(path: Path, encoding: str | None = None) -> Phrases:
    """A line an entry, with other spellings after commas, semicolons or tabs."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    if format_of(path) in WORKBOOKS:
        rows = read_table(path, Options(header=False)).frame.to_numpy().tolist()
    else:
        rows = [re.split(r"[,;\t，]", line) for line in read_lines(path, encoding)]
    entries = [
        names for row in rows if (names := [name for cell in row if (name := cell.strip('"\r\n\xa0 '))])
    ]
    if entries and entries[0][0].casefold() in _HEADERS:
        del entries[0]
    if not entries:
        raise UserError(f"{path} lists no names. Write one a line.")
    return Phrases(entries)
