"""How much of the training posts a vocabulary can read."""

import unicodedata
from collections import Counter

from rcrnn_jax.console import log
from rcrnn_jax.data.scripts import UNSPACED_LETTER
from rcrnn_jax.errors import UserError
from rcrnn_jax.presets import ENGLISH_VECTORS, MULTILINGUAL_VECTORS
from rcrnn_jax.text.vocabulary import Vocabulary

_FEWEST_LETTERS = 0.1  # of any vocabulary
# The English tables read all the letters of English posts, and 84% to 91% of the words whole. In Spanish
# posts that is 57%, and the multilingual table scores no higher.
_MOST_LETTERS, _MOST_WORDS, _FEWEST_WORDS = 0.8, 0.7, 0.35
_WAY_OUT = f"--config.vectors.source={MULTILINGUAL_VECTORS}"


class OtherLanguage(UserError):
    """The presets' English vectors cannot read these posts."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding} Use {_WAY_OUT}")
        self.finding = finding


def check_coverage(vocabulary: Vocabulary, counts: Counter[str], source: str) -> None:
    """`counts` are of words with a letter: any table knows the punctuation, even one for another language."""
    letters = read = spaced = whole = 0
    for (word, count), ids in zip(counts.items(), vocabulary.lookup([[w] for w in counts]), strict=True):
        size = _letters(word)
        letters += count * size
        read += count * (
            size if len(ids) == 1 and word.isascii() else min(size, _letters(vocabulary.spell(ids)))
        )
        if not UNSPACED_LETTER.search(word):
            spaced += count
            whole += count * (len(ids) == 1)
    share_read, share_whole = read / max(letters, 1), whole / spaced if spaced > counts.total() / 2 else None
    finding = f"The vectors '{source}' cover {share_read:.1%} of the letters in the training posts"
    finding += "." if share_whole is None else f", and know {share_whole:.1%} of the words whole."
    if (
        letters
        and source in ENGLISH_VECTORS
        and (share_read < _MOST_LETTERS or (share_whole or 1) < _FEWEST_WORDS)
    ):
        raise OtherLanguage(finding)
    if letters and share_read < _FEWEST_LETTERS:
        raise UserError(
            f"{finding} Check the text column, or use {_WAY_OUT} or --config.vectors.source=random"
        )
    foreign = share_read < _MOST_LETTERS or (source in ENGLISH_VECTORS and (share_whole or 1) < _MOST_WORDS)
    log.info(finding + f" For posts that are not in English, there is {_WAY_OUT}" * bool(letters and foreign))


def _letters(text: str) -> int:
    return sum(map(str.isalpha, unicodedata.normalize("NFC", text)))
