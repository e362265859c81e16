"""Between Python's strings and Arrow's. Half an emoji, which has no UTF-8, passes through unchanged."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def to_arrow(strings: Sequence[str] | np.ndarray) -> pa.Array:
    try:
        return pa.array(strings, pa.large_string())
    except UnicodeError:
        raw = [string.encode(errors="surrogatepass") for string in strings]
        return pa.array(raw, pa.large_binary()).view(pa.large_string())


def from_arrow(strings: pa.Array | pa.ChunkedArray) -> list[str]:
    try:
        return strings.to_numpy(zero_copy_only=False).tolist()
    except pa.ArrowException:
        return [raw.decode(errors="surrogatepass") for raw in strings.cast(pa.large_binary()).to_pylist()]
