"""Building the vocabulary that vectors.source asks for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.data.scripts import UNSPACED_LETTER, apart
from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.files import names_a_file
from rcrnn_jax.text.coverage import check_coverage
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vector_files import read_vectors
from rcrnn_jax.text.vocabulary import Vocabulary

_LONGEST_WORD = 40
_PRIVATE = re.compile(r"\w@\w|\w/\w+/\w|\d(?:[.,:/-]?\d){6}")  # an e-mail address, a path, a long number
_FILE_ENDINGS = (".bin", ".txt", ".vec", ".gz")


def is_hub_model(source: str) -> bool:
    return source not in ("random", "word2vec") and not Path(source).expanduser().is_file()


def build_vocabulary(
    settings: ConfigDict, cleaner: Cleaner, train: Collection[str], dev: Collection[str], prefix: str = ""
) -> Vocabulary:
    """`settings` is config.vectors. Test posts have no say in a vocabulary."""
    source, path = settings.source, Path(settings.source).expanduser()
    counts = _count_words(train, cleaner)
    if source == "random":
        lowered: Counter[str] = Counter()
        for word, count in sorted(counts.items()):
            for piece in _own_words([word]):
                lowered[piece] += count
        words = sorted(word for word, _ in lowered.most_common(settings.keep))
        vocabulary = Vocabulary(words, by_letter=_has_unspaced(words))
    elif source == "word2vec":
        vocabulary = _whole_words(_word2vec(train, cleaner, settings.dim))
        vocabulary = replace(vocabulary, by_letter=_has_unspaced(vocabulary.words))
    elif path.is_file():
        seen = {form for word in [*counts, *_count_words(dev, cleaner)] for form in (word, word.lower())}
        vocabulary = _whole_words(read_vectors(path, seen, settings.keep))
    elif not path.is_dir() and (names_a_file(source) or source.endswith(_FILE_ENDINGS) or not source):
        raise UserError(
            f"vectors.source names '{source}', but there is no such file. Give its path with "
            "--config.vectors.source."
        )
    else:
        from rcrnn_jax.text.hub import own_prefix, read_word_table

        tokenizer, table = read_word_table(source)
        if prefix == "auto" and (prefix := own_prefix(source)):
            log.info(f"The transformer reads each post after its own prefix, '{prefix}' (text.prefix).")
        vocabulary = Vocabulary(tokenizer=tokenizer, vectors=np.pad(table, ((1, 0), (0, 0))), prefix=prefix)
    placeholders = (cleaner.link, cleaner.mention)
    lettered = {
        word: n for word, n in counts.items() if any(map(str.isalpha, word)) and word not in placeholders
    }
    check_coverage(vocabulary, Counter(lettered), source)
    return vocabulary


def _count_words(texts: Collection[str], cleaner: Cleaner) -> Counter[str]:
    words: Counter[str] = Counter()
    for chunk, count in Counter(chunk for text in texts for chunk in text.split()).items():
        for word in cleaner(chunk):
            words[word] += count
    return words


def _whole_words(vectors: Mapping[str, np.ndarray]) -> Vocabulary:
    if not vectors:
        return Vocabulary()
    table = np.stack(list(vectors.values()))
    return Vocabulary(list(vectors), vectors=np.pad(table, ((1, 0), (0, 0))))


def _word2vec(texts: Collection[str], cleaner: Cleaner, dim: int) -> dict[str, np.ndarray]:
    """Skip-gram on one thread, so that it repeats exactly; a small corpus gets more passes."""
    models = import_extra("gensim.models", "gensim", "vectors.source=word2vec")
    posts = [_own_words(cleaner(text)) for text in texts]
    model = models.Word2Vec(vector_size=dim, sg=1, min_count=2, workers=1, seed=0)
    model.build_vocab(posts)
    if model.wv.index_to_key:
        passes = int(np.clip(3e6 // model.corpus_total_words, 3, 30))
        model.train(posts, total_examples=len(posts), epochs=passes)
    return {word: model.wv[word] for word in model.wv.index_to_key}


def without_private(text: str) -> str:
    """For what is saved of a single post."""
    return " ".join(chunk for chunk in text.split() if not _PRIVATE.search(chunk) or "://" in chunk)


def _own_words(tokens: Iterable[str]) -> list[str]:
    """What a vocabulary that is built from the posts may hold. It is saved, so it must give no post away."""
    words = (word for token in tokens if not _PRIVATE.search(token) for word in apart(token.lower()))
    return [word for word in words if len(word) <= _LONGEST_WORD]


def _has_unspaced(words: Iterable[str]) -> bool:
    return any(map(UNSPACED_LETTER.match, words))
