"""From bytes to text, and from text to lines."""

import codecs
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from rcrnn_jax.errors import UserError

BLOCK = 2**20
UNDECODED = "\udc80"  # stands for bytes that the encoding has no character for
_MARGIN = 0.02  # of chardet's confidence; a few accents fit many encodings about as well
codecs.register_error("rcrnn_mark", lambda error: (UNDECODED, error.end))  # type: ignore[attr-defined]


def decode(file: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """The text in blocks. Without an `encoding` it is UTF-8, UTF-16 or Windows-1252."""
    decoder: Callable[[bytes, bool], str] | None = None
    while block := file.read(BLOCK) + file.readline(BLOCK):
        if not decoder and (encoding or not block.isascii() or b"\0" in block):
            chosen = _choose(block, name, encoding)
            decoder = codecs.getincrementaldecoder(chosen)("rcrnn_mark").decode if chosen else _windows
        yield decoder(block, False) if decoder else block.decode()
    yield decoder(b"", True) if decoder else ""


def _choose(block: bytes, name: str, given: str | None) -> str | None:
    """None for Windows-1252. A detector takes damaged UTF-8 for a legacy encoding, so it is not shown any."""
    if not block.isascii() and UNDECODED not in codecs.utf_8_decode(block, "rcrnn_mark")[0]:
        return "utf-8-sig"
    if given:
        return given
    import chardet

    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or block.count(0) > len(block) / 4:
        return chardet.detect(block)["encoding"] or "utf-8"
    lines = [line for line in block.splitlines() if not line.isascii()]
    others = [line for line in lines if not _is_mostly_utf8(line)]
    if 2 * len(others) <= len(lines):
        return "utf-8-sig"
    sample = b"\n".join(others)
    guesses = chardet.detect_all(sample, ignore_threshold=True, encoding_era=chardet.EncodingEra.MODERN_WEB)
    close = (
        guess["encoding"] for guess in guesses if guess["confidence"] > guesses[0]["confidence"] - _MARGIN
    )
    if any(sample.decode(each or "ascii", "replace") == sample.decode("cp1252", "replace") for each in close):
        return None
    raise UserError(
        f"{name} is neither UTF-8 nor Windows-1252. Name its encoding, which may be this one: "
        f"--encoding {chardet.detect(sample)['encoding']}"
    )


def _is_mostly_utf8(line: bytes) -> bool:
    """Whether it has as many characters of UTF-8, beyond ASCII, as other bytes."""
    valid = line.decode(errors="ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= len(line) - len(valid.encode())


def _windows(block: bytes, final: bool) -> str:
    """A line that is valid UTF-8 stays so, as in files of two encodings joined end to end."""

    def decoded(line: bytes) -> str:
        try:
            return line.decode()
        except UnicodeError:
            return line.decode("cp1252", "rcrnn_mark")

    return "".join(map(decoded, block.splitlines(keepends=True)))


def undecoded(name: str, line: int) -> str:
    """The message for a line that holds `UNDECODED`."""
    return (
        f"{name}, line {line} has bytes that are no text in the file's encoding. If all of the file has "
        "another encoding, name it with --encoding. Otherwise mend that line"
    )


def split_lines(blocks: Iterable[str], name: str, longest: int) -> Iterator[str]:
    """A line ends in LF or, if the text starts without any, in CR. `longest` is in bytes."""
    return itertools.chain.from_iterable(_whole_lines(blocks, name, longest))


def _whole_lines(blocks: Iterable[str], name: str, longest: int) -> Iterator[list[str]]:
    end, count = "", 0
    held = bytearray()  # of an unfinished line; as text it could take four times the memory
    for block in blocks:
        end = end or ("\n" if "\n" in block else "\r" if "\r" in block.rstrip("\r") else "")
        lines = (
            io.StringIO(block, end or "\n").readlines()
            if end != "\r"
            else re.findall(r".*?\r|.+", block, re.S)
        )
        rest = lines.pop() if lines and not lines[-1].endswith(end or "\n") else ""
        if lines and held:
            lines[0] = held.decode(errors="surrogatepass") + lines[0]
            held.clear()
        count += len(lines)
        yield lines
        held += rest.encode(errors="surrogatepass")
        if len(held) > longest:
            raise UserError(
                f"{name}, line {count + 1} is over {longest >> 20} MB long. Give a file with a post a line."
            )
    if held:
        yield [held.decode(errors="surrogatepass")]
