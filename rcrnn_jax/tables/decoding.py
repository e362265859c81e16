"""From bytes to text."""

import io
from typing import IO

_SAMPLE = 2**20
_USUAL = ("utf-8", "cp1252", "latin-1")


def open_text(file: IO[bytes]) -> io.TextIOWrapper:
    """Decodes strictly. A line ends in LF or, if the file starts without any, in CR; other CRs are text."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    head, marked = EncodingDetector.strip_byte_order_mark(file.read(_SAMPLE) + file.readline(_SAMPLE))
    start, sample = (len("\ufeff".encode(marked)) if marked else 0), head
    while sample and sample.isascii() and not marked:  # only other bytes tell encodings apart
        sample = file.read(_SAMPLE) + file.readline(_SAMPLE)
    whole_lines = sample.rpartition(b"\n")[0] if len(sample) >= 2 * _SAMPLE else sample
    encoding = marked or UnicodeDammit(whole_lines + b"\n", user_encodings=_USUAL).original_encoding
    file.seek(start)
    return io.TextIOWrapper(file, encoding, newline="\n" if b"\n" in head else "\r")
