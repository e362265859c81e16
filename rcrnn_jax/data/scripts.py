"""What some scripts need before their words can be told apart."""

import itertools
import re
import unicodedata

# The letters of scripts that put no space between words: Thai, Lao, Burmese, Khmer, kana and Chinese.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
UNSPACED_LETTER = re.compile(f"([{UNSPACED}])")
_MOST_MARKS = 30  # as in Unicode's stream-safe format
_SIGNS = re.compile(rf"[^\w\x00-\x7f]{{{_MOST_MARKS + 1},}}")


def apart(word: str) -> list[str]:
    """Each letter of a script without spaces as a word of its own."""
    return [word] if word.isascii() else list(filter(None, UNSPACED_LETTER.split(word)))


def few_marks(text: str) -> str:
    """Cuts a run of combining marks to thirty, since normalising one takes the square of its length."""
    if len(text) <= _MOST_MARKS or text.isascii():
        return text
    return _SIGNS.sub(_cut_marks, text)


def _cut_marks(signs: re.Match[str]) -> str:
    runs = itertools.groupby(signs[0], lambda sign: unicodedata.category(sign)[0] == "M")
    return "".join("".join(itertools.islice(run, _MOST_MARKS if marks else None)) for marks, run in runs)
