"""Splitting a post into tokens in the manner of twokenize, and the paper's cleaning of them."""

import html
import html.entities
import re
import unicodedata
from dataclasses import dataclass

from rcrnn_jax.data.scripts import few_marks

# `\w` leaves out combining marks, which many scripts spell with.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_LETTER = rf"[\w{_MARKS}\u3099\u309a]"
_INVISIBLE = r"\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff"
_SURROGATE = r"\ud800-\udfff"
_PICTURE = r"[\u2190-\u21ff\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]"
_PICTURE_STYLE = r"[\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*+"
_PATH = r"""[^\s<>"“”…\U0001f000-\U0001faff]*[\w/=#]"""
_LINK = (
    rf"(?i:https?://|www\.)(?=\w){_PATH}"
    r"|(?:[\w-]{1,40}+\.){1,4}"
    rf"(?:(?:com|org|net|edu|gov|info)\b(?:\.[a-z]{{2}}\b)?(?:/(?=\w){_PATH}|/)?|[a-z]{{2}}/(?=\w){_PATH})"
)
_JOINER = r"(?:['’`/&+$-]|\*{1,3})(?!https?:|_)"
_MENTION = r"[@＠]\w++"

# The first rule that matches wins. Each either consumes what it scans or scans a bounded stretch,
# which keeps the time linear in the text's length.
_RULES = (
    r"[a-zA-Z]++(?!\S)",  # most tokens: a shortcut
    _MENTION,
    _LINK,
    r"[\w.+-]{1,64}+@[\w-]{1,40}+(?:\.[a-zA-Z]{2,10}\b){1,3}",  # e-mail address
    r"[#*0-9]\ufe0f?\u20e3",  # keycap
    rf"#{_LETTER}++(?:['’]\w++)?",
    r"(?:[A-Za-z]\.){2,8}+[A-Za-z]?(?!\w)|(?i:mrs?|ms|dr|st|jr|sr)\.(?!\.)",  # abbreviations
    r"(?:[oO0][._][oO]|[oO]_0|D:|[wW]/(?!\w))(?!\w)",  # faces and 'w/', which begin like words
    r"[$£€¥]?\d++(?:[.,:]\d++)++%?|\d++%",  # numbers, prices and times
    rf"(?:[$£€¥](?=\d))?{_LETTER}++(?:{_JOINER}{_LETTER}++)*+",  # words and contractions
    r"['’]s(?!\w)|°[CF](?!\w)",
    r"</?3++(?!\d)",
    r">?[:;=]['o^-]?(?:\)++|\(++|\]++|\[++|[DPpOo3]{1,8}+(?!\w)|[/\\|*](?![\w/]))",  # faces
    r"(?<!\S)[()\[\]]{1,3}-?[:;=](?!\w)",  # faces, turned left
    r"[-^><=*+;¬ಠ](?:_{1,20}+|\.)[-^><=*+;¬ಠOo](?!\w)",  # faces, upright
    r"<*+[-=]++>*+|<++|>++",  # arrows and dashes
    r"[\U0001f1e6-\U0001f1ff]{2}",  # flag
    rf"{_PICTURE}{_PICTURE_STYLE}(?:\u200d{_PICTURE}{_PICTURE_STYLE})*+",
    r"[.?!,…]++",
    *(f"{re.escape(sign)}++" for sign in ":()[]{}*$&|^~/'"),
    rf"[^\s{_INVISIBLE}{_SURROGATE}]",
)
_TOKEN = re.compile("|".join(_RULES))
_IS_LINK, _IS_MENTION = re.compile(_LINK).fullmatch, re.compile(_MENTION).fullmatch
# Nearly every link and mention in an export is new. Chunks of these forms are cleaned as their examples are.
ALIKE = {r"^@\w+$": "@a", r"^https?://[a-zA-Z0-9][a-zA-Z0-9./]*[a-zA-Z0-9]$": "http://a.b"}
_ENTITY = re.compile(r"&(?:amp;)?(#?\w{1,31};)")  # exports often escape twice
_ELONGATION = re.compile(r"(\D)\1{3,}")


def tokenize(text: str) -> list[str]:
    """The post's tokens as they were written. No token spans white space."""
    if "&" in text:
        text = _ENTITY.sub(_unescape, text)
    return _TOKEN.findall(text)


def _unescape(entity: re.Match[str]) -> str:
    name = entity[1]
    if name[0] == "#":
        return html.unescape(f"&{name}")
    return html.entities.html5.get(name, entity[0].replace("&amp;", "&"))


@dataclass(frozen=True)
class Cleaner:
    """Tokenises, puts placeholders for links and mentions, and shrinks 'sooooo' to 'sooo'."""

    link: str
    mention: str

    def __call__(self, text: str) -> list[str]:
        words = map(self._clean, tokenize(unicodedata.normalize("NFC", few_marks(text))))
        return list(filter(None, words))

    def _clean(self, token: str) -> str:
        if token[0] in "@＠" and _IS_MENTION(token):
            return self.mention
        if ("." in token or ":" in token) and _IS_LINK(token):
            return self.link
        return (_ELONGATION.sub(r"\1\1\1", token) if _ELONGATION.search(token) else token).replace("’", "'")
