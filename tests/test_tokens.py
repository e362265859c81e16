import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcrnn_jax.text.ngrams import WordSplitter
from rcrnn_jax.text.tokens import ALIKE, Cleaner, tokenize
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary
from rcrnn_jax.text.words import Memo

clean = Cleaner("URL", "USER")


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("RT @ann_1: it's great!!! #win", "RT @ann_1 : it's great !!! #win"),
        (
            "see http://t.co/a1?b=2. Or (www.x.org/y), bit.ly/zz!",
            "see http://t.co/a1?b=2 . Or ( www.x.org/y ) , bit.ly/zz !",
        ),
        ("$1,299.99 at 8:30 p.m., 50% off in the U.S.", "$1,299.99 at 8:30 p.m. , 50% off in the U.S."),
        ("love it:) so much:-D <333 -_- (: o_O", "love it :) so much :-D <333 -_- (: o_O"),
        ("Mr. Lee's t-shirt w/ AT&amp;T &lt;3 &amp;gt; a&notb", "Mr. Lee's t-shirt w/ AT&T <3 > a&notb"),
        ("wait...what?! a@b.com --> 'ok'", "wait ... what ?! a@b.com --> ' ok '"),
        ("¿qué tal?¡sí! #café नमस्ते", "¿ qué tal ? ¡ sí ! #café नमस्ते"),
        ("new😍😍phone👍🏽👨‍👩‍👧🇪🇸🇫🇷❤️1️⃣", "new 😍 😍 phone 👍🏽 👨‍👩‍👧 🇪🇸 🇫🇷 ❤️ 1️⃣"),
        ("done.Next note:Please", "done . Next note : Please"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split(" ")


def test_cleaning():
    words = clean("@Ann I’m sooooo happy!!!!! 10000 cafe\u0301 HTTPS://x.co/aaaaa \ud83d")
    assert words == ["USER", "I'm", "sooo", "happy", "!!!", "10000", "café", "URL"]
    assert Cleaner("", "<user>")("@a http://x.co/b hi") == ["<user>", "hi"]


@given(
    st.text("ab.:/@#'-_ 1$<3)(=D!é😀\n")
    | st.text(st.characters(categories=["L", "N", "P"], exclude_characters="&"))
)
def test_no_visible_character_is_lost(text):
    assert "".join(tokenize(text)) == "".join(text.split())


@given(st.text("ab.:/@#'-_ 1$<3)(=D!&;\n\xa0") | st.text())
def test_chunks_between_spaces_are_independent(text):
    assert clean(text) == [word for chunk in text.split() for word in clean(chunk)]


@pytest.mark.parametrize(
    "unit", [".", "a.", "a-", "a@", "1,", "http://", "www.", "&#1", "<", "-_", "a'", "😀\u200d", "a.co/"]
)
def test_the_longest_allowed_post_never_hangs(unit):
    began = time.process_time()
    clean("http://x.co/a " + unit * (100_000 // len(unit)))
    clean("http://x.co/a" + unit * (100_000 // len(unit)))
    assert time.process_time() - began < 5  # a quadratic pattern needs minutes


CHUNKS = st.one_of(
    *(st.from_regex(re.compile(pattern.strip("^$"), re.ASCII), fullmatch=True) for pattern in ALIKE),
    st.text("aB.:/@_1!é😀\ud83d\xa0\x1c\0", max_size=6),
)


@given(st.lists(st.lists(st.tuples(CHUNKS, st.sampled_from(["", " ", "\n\t"])), max_size=5), max_size=4))
@pytest.mark.parametrize("copies", [1, 50])
def test_many_posts_at_once_give_each_posts_own_words(copies, posts):
    texts = ["".join(map("".join, post)) for post in posts] * copies
    plain = [[word for chunk in text.lower().split() for word in clean(chunk)] for text in texts]
    words = WordSplitter(clean)(texts)
    assert [words.distinct[i] for i in words.ids] == [word for post in plain for word in post]
    assert words.lengths.tolist() == list(map(len, plain))

    vocabulary = Vocabulary(sorted({word for text in texts for word in clean(text)}))
    expected = [vocabulary.lookup([clean(text)])[0][:3] for text in texts]
    encoded = TextEncoder(clean, vocabulary, 3)(texts)
    assert encoded.ids.tolist() == [i for post in expected for i in post]
    assert encoded.lengths.tolist() == list(map(len, expected))


def test_a_full_memo_forgets_old_chunks_and_stays_right(monkeypatch):
    monkeypatch.setattr("rcrnn_jax.text.words._REMEMBERED", 4)
    asked = []
    memo = Memo(lambda chunks: asked.extend(chunks) or map(str.upper, chunks))
    assert ["".join(memo(chunks)) for chunks in ("abc", "cde", "ca")] == ["ABC", "CDE", "CA"]
    assert "".join(asked) == "abcdea"
