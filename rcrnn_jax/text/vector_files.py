"""word2vec, GloVe and fastText files, streamed so that only the wanted vectors are held."""

import codecs
import itertools
import zlib
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.files import open_bytes

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BLOCK = 1 << 20
Record = tuple[bytes, bytes]  # a word, and its vector still unparsed


def read_vectors(path: Path, wanted: Container[str], first: int) -> dict[str, np.ndarray]:
    """The wanted words and the file's `first` entries, which in these formats are its commonest."""
    try:
        with open_bytes(path) as file:
            if file.read(4) == _FASTTEXT_MAGIC:
                return _read_fasttext_model(path, wanted, first)
            file.seek(0)
            records, binary = _open_records(file)
            vectors: dict[str, np.ndarray] = {}
            for index, (spelling, values) in enumerate(records):
                word = spelling.decode(errors="surrogateescape")  # invalid words stay distinct
                if (index < first or word in wanted) and word not in vectors:
                    vectors[word] = np.frombuffer(values, "<f4") if binary else np.array(values.split(), "f4")
                    if not np.isfinite(vectors[word]).all():
                        raise ValueError(f"entry {index + 1:,} is not finite")
            return vectors
    except UserError:
        raise
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole word2vec, GloVe or fastText file: {error}.") from error


def _open_records(file: IO[bytes]) -> tuple[Iterator[Record], bool]:
    """The records, and whether their vectors are binary."""
    line = file.readline(_BLOCK).removeprefix(codecs.BOM_UTF8)
    fields = line.split()
    if len(fields) != 2 or not all(field.isdigit() for field in fields):
        if not (dim := _trailing_numbers(line)):
            raise ValueError("its first line is neither a header nor a word with numbers")
        return _text_records(itertools.chain([line], file), dim), False
    count, dim = map(int, fields)
    start = file.tell()
    binary = _trailing_numbers(file.readline(_BLOCK)) < dim
    file.seek(start)
    return _counted(_binary_records(file, dim) if binary else _text_records(file, dim), count), binary


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[1:]
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)


def _text_records(lines: Iterable[bytes], dim: int) -> Iterator[Record]:
    """Splits as bytes, where a no-break space is no separator. GloVe has words with plain spaces too."""
    for number, line in enumerate(filter(bytes.strip, lines), 1):
        word, *values = line.rsplit(None, dim)
        if len(values) < dim:
            raise ValueError(f"entry {number:,} has {len(values)} numbers, not {dim}")
        yield word, line[len(word) :]


def _binary_records(file: IO[bytes], dim: int) -> Iterator[Record]:
    buffer, at = b"", 0
    while block := file.read(_BLOCK):
        buffer, at = buffer[at:] + block, 0
        while (space := buffer.find(b" ", at)) >= 0 and (end := space + 1 + 4 * dim) <= len(buffer):
            yield buffer[at:space].lstrip(b"\n"), buffer[space + 1 : end]
            at = end


def _counted(records: Iterator[Record], count: int) -> Iterator[Record]:
    found = 0
    for record in records:
        found += 1
        yield record
    if found < count:
        raise ValueError(f"it ends after {found:,} of its {count:,} entries")


def _read_fasttext_model(path: Path, wanted: Container[str], first: int) -> dict[str, np.ndarray]:
    fasttext = import_extra("gensim.models.fasttext", "gensim", "Reading a fastText .bin model")
    model = fasttext.load_facebook_vectors(str(path.resolve()))
    return {word: model[word] for i, word in enumerate(model.index_to_key) if i < first or word in wanted}
