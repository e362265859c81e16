"""What the linear methods see of a post: weighted n-grams of its words and characters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rcrnn_jax.text.ngrams import Words, count_characters, count_words

COUNTERS = {"words": count_words, "characters": count_characters}


@dataclass(frozen=True, eq=False)
class NGrams:
    unit: str  # words or characters
    longest: int
    weighting: str
    known: pd.Index
    rarity: np.ndarray  # the inverse document frequency of each known n-gram

    @staticmethod
    def fit(
        unit: str, longest: int, weighting: str, min_df: int, counts: sparse.csr_matrix, hashes: pd.Index
    ) -> tuple["NGrams", np.ndarray]:
        """From the training posts' counts. Also returns which of their columns it keeps."""
        frequency = np.bincount(counts.indices, minlength=len(hashes))
        kept = np.flatnonzero(frequency >= min_df)
        rarity = np.log(counts.shape[0] / frequency[kept]) + (weighting == "log_tfidf")
        return NGrams(unit, longest, weighting, hashes[kept], rarity.astype(np.float32)), kept

    def __call__(self, words: Words) -> sparse.csr_matrix:
        return self.weigh(COUNTERS[self.unit](words, self.longest, self.known)[0])

    def weigh(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        """TF-IDF is scaled to unit length, so dividing by the post's length would change nothing."""
        values: Any = counts.data
        if self.weighting == "presence":
            values = np.ones_like(values)
        elif self.weighting != "counts":
            values = (1 + np.log(values) if self.weighting == "log_tfidf" else values) * self.rarity[
                counts.indices
            ]
            squares = sparse.csr_matrix((values * values, counts.indices, counts.indptr), counts.shape)
            lengths = np.sqrt(squares @ np.ones(counts.shape[1], np.float32))
            values = values / np.repeat(np.where(lengths > 0, lengths, 1), np.diff(counts.indptr))
        return sparse.csr_matrix((values, counts.indices, counts.indptr), counts.shape)
