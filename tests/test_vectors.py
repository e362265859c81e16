import gzip
import json
import tracemalloc

import numpy as np
import pytest
from helpers import CUES, scores, small_config, timelines
from safetensors.numpy import save_file

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.text.sources import build_vocabulary
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vector_files import read_vectors
from rcrnn_jax.text.vocabulary import TextEncoder

CLEANER = Cleaner("URL", "USER")
WORDS = [b"7", b"caf\xc3", b"caf\xc2", "no\xa0break".encode(), b"The", b"the", "line\u2028end".encode()]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 3)).astype("<f4")
TABLE[:2, 0] = np.frombuffer(b"\n \n\x3f \n \x3f", "<f4")  # floats whose bytes look like separators


def binary(words, table, between=b"\n"):
    records = (word + b" " + row.tobytes() + between for word, row in zip(words, table, strict=True))
    return b"%d %d\n" % table.shape + b"".join(records)


def text(words, table, end=b"\n"):
    lines = (
        word + b" " + " ".join(map(str, row)).encode() + end for word, row in zip(words, table, strict=True)
    )
    return b"".join(lines)


FILES = {
    "newlines.bin": binary(WORDS, TABLE),
    "none.bin": binary(WORDS, TABLE, b""),
    "packed.bin.gz": gzip.compress(binary(WORDS, TABLE)),
    "glove.txt": text(WORDS, TABLE),
    "unended.txt": text(WORDS, TABLE).rstrip(),
    "fasttext.vec": b"7 3\n" + text(WORDS, TABLE, b" \n"),
    "windows.txt": b"\xef\xbb\xbf7 3\r\n" + text(WORDS, TABLE, b"\r\n") + b"\r\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_word_gets_its_own_vector(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    vectors = read_vectors(tmp_path / name, set(), 100)
    assert [word.encode(errors="surrogateescape") for word in vectors] == WORDS
    np.testing.assert_array_equal(list(vectors.values()), TABLE)


def test_glove_words_with_spaces(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"a 1 2\n. . . 3 4\n")
    assert read_vectors(tmp_path / "v.txt", set(), 9)[". . ."].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (binary(WORDS, TABLE)[:-5], "ends after 6 of its 7"),
        (b"a 1 2\nb 1\n", "entry 2 has 1 numbers"),
        (b"a 1 2\nb nan 1\n", "entry 2 is not finite"),
        (b"id,text\n", "neither a header"),
        (b"", "neither a header"),
    ],
)
def test_broken_files_are_named(tmp_path, content, message):
    (tmp_path / "v.bin").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_vectors(tmp_path / "v.bin", set(), 100)


def test_a_large_file_is_streamed(tmp_path):
    table = np.arange(30_000 * 300, dtype="<f4").reshape(-1, 300)
    (tmp_path / "v.bin").write_bytes(binary([b"w%d" % i for i in range(len(table))], table))
    tracemalloc.start()
    vectors = read_vectors(tmp_path / "v.bin", {"w29999"}, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(list(vectors.values()), table[[0, 1, -1]])
    assert peak < table.nbytes / 5


def test_a_fasttext_model_reads_as_gensim_does(tmp_path):
    fasttext = pytest.importorskip("gensim.models.fasttext")
    model = fasttext.FastText([["good", "phone"]] * 9, vector_size=4, bucket=50, min_count=1)
    fasttext.save_facebook_model(model, str(tmp_path / "m.bin"))
    np.testing.assert_allclose(
        read_vectors(tmp_path / "m.bin", set(), 9)["phone"], model.wv["phone"], atol=1e-6
    )


def vocabulary(source, train, dev=(), **settings):
    config = small_config({"vectors.source": str(source), "vectors": settings})
    return build_vocabulary(config.vectors, CLEANER, train, dev)


def test_case_is_kept_where_the_table_has_it(tmp_path):
    (tmp_path / "v.bin").write_bytes(FILES["none.bin"])
    found = vocabulary(tmp_path / "v.bin", ["The"], ["7"], keep=0)
    assert list(found.words) == ["7", "The", "the"]
    np.testing.assert_array_equal(found.vectors[found.lookup([["The", "THE", "zzz"]])[0]], TABLE[[4, 5]])


def test_vectors_that_cover_almost_nothing_are_refused_with_the_figure(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"! 1 2\nhola 3 4\n")
    with pytest.raises(UserError, match=r"cover 1\.6% of the letters.* 2\.0% of the words"):
        vocabulary(tmp_path / "v.txt", ["hello ! " * 49, "hola"])


@pytest.mark.parametrize(("source", "message"), [("gone.bin", "no such file"), ("no/model", "source=random")])
def test_a_missing_source_names_the_way_out(source, message):
    with pytest.raises(UserError, match=message):
        vocabulary(source, ["hello"])


def test_a_saved_model_keeps_frozen_vectors_for_common_words_that_training_never_saw(tmp_path):
    words = ["purchased", "caf\udcc3", *CUES.values(), *(f"w{i}" for i in range(30)), "rare"]
    table = np.random.default_rng(0).normal(size=(len(words), 8)).astype("<f4")
    table[0] = table[-1] = table[2]
    (tmp_path / "v.bin").write_bytes(binary([word.encode(errors="surrogateescape") for word in words], table))
    config = small_config({"vectors.source": tmp_path / "v.bin", "vectors.keep": 2})
    rcrnn_jax.train(timelines(), config, tmp_path / "run")
    (tmp_path / "v.bin").unlink()
    tagger = rcrnn_jax.load(tmp_path / "run")
    bought, purchased, rare, empty = scores(tagger, ["bought", "purchased", "rare", ""])
    np.testing.assert_allclose([purchased, rare], [bought, empty], atol=1e-6)
    assert np.abs(bought - empty).max() > 0.01
    np.testing.assert_array_equal(tagger.model.text.vocabulary.vectors[1:], table[:-1])


def test_a_hugging_face_folder_gives_its_word_table(tmp_path):
    pieces = {"[UNK]": 0, "[PAD]": 1, "phone": 2, "##s": 3, "new": 4}
    wordpiece = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    padding = {
        "strategy": {"Fixed": 8},
        "direction": "Right",
        "pad_id": 1,
        "pad_type_id": 0,
        "pad_token": "[PAD]",
    }
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "padding": padding,
        "truncation": {"max_length": 1, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"type": "WordPiece", "vocab": pieces, **wordpiece},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    save_file(
        {"bert.embeddings.word_embeddings.weight": TABLE[:5], "a": TABLE}, tmp_path / "model.safetensors"
    )
    found = vocabulary(tmp_path, ["new phones"])
    encoded = TextEncoder(CLEANER, found, 99)(["NEW😀phones zzz", ""])
    assert encoded.lengths.tolist() == [3, 0]
    np.testing.assert_array_equal(found.vectors[encoded.ids], TABLE[[4, 2, 3]])


def test_word2vec_repeats_exactly_and_groups_words_by_their_company():
    pytest.importorskip("gensim")
    posts = ["my cat eats fish", "my dog eats fish", "a car burns fuel", "a bus burns fuel"] * 200
    first, second = (vocabulary("word2vec", posts) for _ in range(2))
    assert first.fingerprint == second.fingerprint
    cat, dog, bus = first.vectors[first.lookup([["cat", "dog", "bus"]])[0]]
    assert np.linalg.norm(cat - dog) < np.linalg.norm(cat - bus)
