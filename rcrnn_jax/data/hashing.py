"""Hashes of text that are the same on every machine, and the random draws that follow from them."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd


def hashes(keys: Iterable[str], size: int = 8) -> np.ndarray:
    """Of `size` bytes each."""
    return np.frombuffer(b"".join([_digest(key, size) for key in keys]), f"<u{size}")


def name_hashes(names: np.ndarray) -> np.ndarray:
    """Letter case does not matter, and a blank is 0."""
    codes, distinct = pd.factorize(names)
    return np.where(distinct == "", np.uint64(0), hashes(map(str.casefold, distinct)))[codes]


def hash_of(key: str) -> int:
    return int.from_bytes(_digest(key, 8), "little")


def _digest(key: str, size: int) -> bytes:
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=size).digest()


def tickets(keys: Iterable[str], seed: int) -> np.ndarray:
    """A number from [0, 1) for each key."""
    return hashes((f"{seed} {key}" for key in keys), 4) / 2**32


def lottery(keys: Iterable[str], seed: int) -> np.ndarray:
    """A random order that depends on the keys alone."""
    return np.argsort(tickets(keys, seed), kind="stable")
