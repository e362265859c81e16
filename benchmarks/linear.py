"""Times a 10-fold grid of linear methods beside a loop over plain scikit-learn pipelines, and compares them.

    python benchmarks/linear.py TABLE

The grid is 1- to 3-grams under the four classifiers of the RepLab runs. Both sides use the same tokeniser and
folds. Ours is a whole sweep: it also reads the table, refits on all labels, and saves every model.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import rcrnn_jax
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.sweeps.grids import grid, product, values
from rcrnn_jax.text.tokens import Cleaner

SIZES = (1, 2, 3)
CLASSIFIERS = {
    "svm": LinearSVC(random_state=0),
    "naive_bayes": MultinomialNB(),
    "passive_aggressive": SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, random_state=0),
    "ridge": RidgeClassifier(),
}


class PapersTfidf(TfidfTransformer):
    """log(|D| / df), without the 1 that scikit-learn adds."""

    def fit(self, counts: object, labels: object = None) -> "PapersTfidf":
        self.idf_ = super().fit(counts).idf_ - 1
        return self


def main(table: str) -> None:
    log.setLevel("WARNING")
    config = rcrnn_jax.get_config("replab_run1", {"data.folds": 10})
    cells = product(values("linear.ngrams", SIZES), values("linear.classifier", CLASSIFIERS))
    with tempfile.TemporaryDirectory() as workdir:
        began = time.perf_counter()
        runs = rcrnn_jax.sweep(table, grid(config, cells), workdir, 1)["run"]
        our_seconds = time.perf_counter() - began
        ours = [load_file(Path(workdir, run, "scores.safetensors"))["dev"].argmax(1) for run in runs]

    dataset, theirs = load_dataset(table, config.data), []
    posts, labels = dataset.splits["train"], dataset.targets["train"]
    folds, began = PredefinedSplit(dataset.folds.of(posts)), time.perf_counter()
    for size, classifier in itertools.product(SIZES, CLASSIFIERS.values()):
        counts = CountVectorizer(
            tokenizer=Cleaner("URL", "USER"), token_pattern=None, ngram_range=(1, size), min_df=2
        )
        pipeline = make_pipeline(counts, PapersTfidf(smooth_idf=False), classifier)
        theirs.append(cross_val_predict(pipeline, posts.text, labels, cv=folds))
    seconds = time.perf_counter() - began
    print(f"scikit-learn {seconds:.1f} s, ours {our_seconds:.1f} s: a ratio of {our_seconds / seconds:.2f}")
    for cell, differing in zip(cells, (np.array(ours) != theirs).sum(1), strict=True):
        print(f"{cell.name}: {differing} of {len(posts):,} predictions differ")


if __name__ == "__main__":
    main(sys.argv[1])
