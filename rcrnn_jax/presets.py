"""The presets, each as the settings in which it differs from the defaults."""

from typing import Any

ENGLISH_VECTORS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "intfloat/e5-base-v2",
)  # of the presets
MULTILINGUAL_VECTORS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_PAPER_DATA: dict[str, Any] = {"data.max_none_share": 0.85, "data.leave_out_awareness": True}
_ADAPTED = ("ensemble.svm", "train.window")
_BIGRAMS: dict[str, Any] = {
    "method": "linear",
    "linear.ngrams": 2,
    "linear.weighting": "tfidf",
    "linear.min_df": 2,
}
_DEEP: dict[str, Any] = {
    "vectors.source": "random",
    "sequence.name": "linear",
    "loss.name": "cross_entropy",
    "train.batch_posts": 64,
    "train.min_steps": 50,
    "train.window": 1,
    "train.optimizer": "adam",
}
_AUTOENCODER: dict[str, Any] = {
    "encoder.name": "autoencoder",
    "train.epochs": 6,
    "train.patience": 0,
    "train.learning_rate": 0.01,
    "train.schedule": "linear",
    "train.l2": 1e-3,
    "train.word_dropout": 0.2,
}
_BELIEF: dict[str, Any] = {
    "encoder.name": "belief",
    "encoder.rate": 8.0,
    "vectors.dim": 1000,
    "vectors.keep": 4000,
    "train.epochs": 20,
    "train.patience": 3,
    "train.learning_rate": 1e-3,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": _PAPER_DATA,
    "fast": {
        "adapt": _ADAPTED,
        "encoder.filters": 150,
        "encoder.widths": (1, 2, 3),
        "encoder.pool": 1,
        "sequence.direct": True,
        "loss.name": "cross_entropy",
        "loss.class_weights": 0.75,
        "train.epochs": 8,
        "train.patience": 0,
        "train.batch_posts": 48,
        "train.min_steps": 50,
        "train.optimizer": "adam",
        "train.learning_rate": 2e-3,
        "train.schedule": "linear",
        "train.dropout": 0.5,
        "train.word_dropout": 0.1,
        "ensemble.svm": 3.0,
        "ensemble.thresholds": True,
    },
    "best": {
        "adapt": _ADAPTED,
        "text.prefix": "auto",
        "vectors.source": "intfloat/e5-small-v2",
        "encoder.name": "transformer",
        "encoder.rate": 0.15,
        "sequence.direct": True,
        "loss.name": "cross_entropy",
        "loss.class_weights": 0.5,
        "train.epochs": 4,
        "train.patience": 0,
        "train.batch_posts": 32,
        "train.min_steps": 50,
        "train.window": 8,
        "train.optimizer": "adam",
        "train.learning_rate": 1e-3,
        "train.schedule": "linear",
        "train.l2": 0.0,
        "train.dropout": 0.1,
        "train.word_dropout": 0.05,
        "ensemble.svm": 2.0,
        "ensemble.thresholds": True,
    },
    "few": {
        "method": "frozen",
        "text.prefix": "auto",
        "vectors.source": "intfloat/e5-base-v2",
        "linear.c": 0.3,
        "ensemble.thresholds": True,
    },
    "svm": _PAPER_DATA | {"method": "linear", "loss.class_weights": 1.0},
    "strong_svm": {
        "method": "linear",
        "linear.ngrams": 2,
        "linear.characters": 5,
        "linear.weighting": "log_tfidf",
        "linear.min_df": 2,
        "linear.c": 0.2,
        "linear.balanced": True,
        "loss.class_weights": 1.0,
    },
    "logistic": _PAPER_DATA | {"method": "linear", "linear.classifier": "logistic"},
    "guess": _PAPER_DATA | {"method": "guess"},
    "replab_baseline": {"method": "linear", "linear.ngrams": 1, "linear.weighting": "presence"},
    "replab_run1": _BIGRAMS,
    "replab_run2": _BIGRAMS | {"linear.classifier": "naive_bayes"},
    "replab_run3": _BIGRAMS | {"linear.classifier": "passive_aggressive"},
    "replab_run4": _BIGRAMS | {"linear.classifier": "ridge"},
    "random_indexing": _BIGRAMS | {"linear.ngrams": 0, "indexing.compose": "sum"},
    "rae": _DEEP | _AUTOENCODER,
    "dbn": _DEEP | _BELIEF,
}
DEFAULT_PRESET = "fast"
# How a distilled model differs from `fast`. Its posts are many and already noised, and the teacher's scores
# already weigh the classes.
STUDENT: dict[str, Any] = {
    "adapt": ("train.window",),
    "encoder.filters": 128,  # a multiple of the CPU's vector width, and so a quarter faster
    "loss.class_weights": 0.0,
    "train.epochs": 3,
    "train.batch_posts": 128,
    "train.min_steps": 150,
    "train.window": 8,
    "train.learning_rate": 3e-3,
    "train.l2": 0.0,
    "train.dropout": 0.1,
    "train.word_dropout": 0.0,
    "ensemble.svm": 0.0,
}
