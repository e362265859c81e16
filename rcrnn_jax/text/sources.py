"""Building the vocabulary that vectors.source asks for."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vector_files import read_vectors
from rcrnn_jax.text.vocabulary import Vocabulary

_MIN_COVERAGE = 0.1
_FILE_ENDINGS = (".bin", ".txt", ".vec", ".gz")


def is_hub_model(source: str) -> bool:
    return source not in ("random", "word2vec") and not Path(source).expanduser().is_file()


def build_vocabulary(
    settings: ConfigDict, cleaner: Cleaner, train: Collection[str], dev: Collection[str]
) -> Vocabulary:
    """`settings` is config.vectors. Test posts have no say in a vocabulary."""
    source, path = settings.source, Path(settings.source).expanduser()
    counts = _count_words(train, cleaner)
    if source == "random":
        lowered: Counter[str] = Counter()
        for word, count in sorted(counts.items()):
            lowered[word.lower()] += count
        vocabulary = Vocabulary(sorted(word for word, _ in lowered.most_common(settings.keep)))
    elif source == "word2vec":
        vocabulary = _whole_words(_word2vec(train, cleaner, settings.dim))
    elif path.is_file():
        seen = {form for word in [*counts, *_count_words(dev, cleaner)] for form in (word, word.lower())}
        vocabulary = _whole_words(read_vectors(path, seen, settings.keep))
    elif not path.is_dir() and (path.is_absolute() or source.endswith(_FILE_ENDINGS) or not source):
        raise UserError(f"vectors.source names '{source}', but there is no such file. Check the path.")
    else:
        from rcrnn_jax.text.hub import read_word_table

        tokenizer, table = read_word_table(source)
        vocabulary = Vocabulary(tokenizer=tokenizer, vectors=np.pad(table, ((1, 0), (0, 0))))
    _check_coverage(vocabulary, counts, cleaner, source)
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
    posts = [[word.lower() for word in cleaner(text)] for text in texts]
    model = models.Word2Vec(vector_size=dim, sg=1, min_count=2, workers=1, seed=0)
    model.build_vocab(posts)
    if model.wv.index_to_key:
        passes = int(np.clip(3e6 // model.corpus_total_words, 3, 30))
        model.train(posts, total_examples=len(posts), epochs=passes)
    return {word: model.wv[word] for word in model.wv.index_to_key}


def _check_coverage(vocabulary: Vocabulary, counts: Counter[str], cleaner: Cleaner, source: str) -> None:
    """Counts words alone: any table knows the punctuation, even one for another language."""
    placeholders = (cleaner.link, cleaner.mention)
    words = {w: n for w, n in counts.items() if any(map(str.isalpha, w)) and w not in placeholders} or counts
    known = vocabulary.lookup([[word] for word in words])
    coverage = sum(itertools.compress(words.values(), known)) / max(sum(words.values()), 1)
    if coverage < _MIN_COVERAGE:
        raise UserError(
            f"The vectors '{source}' cover only {coverage:.1%} of the words in the training posts. "
            "Check the text column, and choose vectors for the posts' language or vectors.source=random."
        )
    log.info(
        f"Vectors: {source}, {len(vocabulary) - 1:,} entries, covering {coverage:.1%} of the training words."
    )
