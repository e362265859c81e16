"""What a post shares with its copies and retweets, also with those that were cut short."""

import bisect
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rcrnn_jax.data.scripts import UNSPACED_LETTER

OPENING = 100  # characters of a wording
_NOT_WORDING = re.compile(r"\brt\b|@\w+|https?://\S+")
_WORD = re.compile(r"\w+")
_CUT = re.compile(r"[!-~]{0,40}(?:…|\.\.\.)\s?(?:https?://\S+)?$")
_FEWEST_WORDS, _LETTERS_A_WORD = 5, 2
_SHORTEST_CUT = 60  # characters; a shorter post that ends in dots has merely trailed off


def is_distinctive(words: Sequence[str]) -> bool:
    """Whether two people are unlikely to write these words independently."""
    if len(words) >= _FEWEST_WORDS:
        return True
    return len(words) + len(UNSPACED_LETTER.findall("".join(words))) / _LETTERS_A_WORD >= _FEWEST_WORDS


def wording(text: str) -> str:
    """Its words without retweet marks, mentions and links; '' if they are too few to tell a copy by."""
    words = _WORD.findall(_NOT_WORDING.sub(" ", text.casefold()))
    return " ".join(words) if is_distinctive(words) else ""


def cut_wording(text: str) -> str:
    """The wording before the cut, for a post that was cut short; otherwise ''."""
    if not ("…" in text or "..." in text) or not (cut := _CUT.search(text, max(len(text) - 200, 0))):
        return ""
    start = wording(text[: cut.start()])
    return start if len(start) >= _SHORTEST_CUT else ""


def copy_keys(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """A key that copies share and other posts do not; '' for a post of too few words."""
    keys = [wording(text) for text in texts]
    starts = {post: start for post, text in enumerate(texts) if keys[post] and (start := cut_wording(text))}
    whole = sorted({key for post, key in enumerate(keys) if post not in starts})
    for post, start in sorted(starts.items(), key=lambda item: (-len(item[1]), item[1])):
        at = bisect.bisect_left(whole, start)
        if at == len(whole) or not whole[at].startswith(start):
            whole.insert(at, start)  # it stands for the shorter cuts of its original
        keys[post] = whole[at]
    # Drawn splits follow from the keys. An opening is enough, unless different posts share it.
    openings = Counter(key[:OPENING] for key in whole)
    return np.array([key if openings[key[:OPENING]] > 1 else key[:OPENING] for key in keys], dtype=object)
