"""Each key's default, and the values that it may take. docs/configuration.md explains them."""

import codecs
import json
import math
import re
from collections.abc import Callable
from typing import Any

from rcrnn_jax.errors import UserError, nearest

COLUMN_ROLES = ("id", "user", "speaker", "time", "text", "label", "split")

# Stored runs are identified by how they differ from these values. So a value here never changes,
# and a new key starts from the value that leaves results as they were. Tune the presets instead.
DEFAULTS: dict[str, Any] = {
    "method": "network",
    "measure": "macro_f1",
    "seed": 0,
    "adapt": (),
    **{f"data.columns.{role}": None for role in COLUMN_ROLES},
    "data.header": None,
    "data.encoding": None,
    "data.date_order": "auto",
    "data.skip_bad_rows": False,
    "data.gap_days": 61.0,
    "data.context": (),
    "data.features": (),
    "data.label_map": "{}",
    "data.none_label": None,
    "data.leave_out": (),
    "data.keep_labels": None,
    "data.several_labels": "refuse",
    "data.leave_out_awareness": False,
    "data.keep_none": 1.0,
    "data.max_none_share": 1.0,
    "data.train_size": 0,
    "data.seed": 0,
    "data.folds": 0,
    "text.link": "URL",
    "text.mention": "USER",
    "text.max_words": 256,
    "text.prefix": "",
    "vectors.source": "sentence-transformers/all-MiniLM-L6-v2",
    "vectors.dim": 100,
    "vectors.keep": 50_000,
    "encoder.name": "cnn",
    "encoder.filters": 300,
    "encoder.widths": (3,),
    "encoder.pool": 3,
    "encoder.hidden": 100,
    "encoder.options": "{}",
    "encoder.rate": 0.1,
    "encoder.reconstruction": 0.2,
    "encoder.layers": 3,
    "encoder.pretraining": 10,
    "sequence.name": "gru",
    "sequence.hidden": 100,
    "sequence.direct": False,
    "sequence.options": "{}",
    "sequence.max_posts": 256,
    "loss.name": "ranking",
    "loss.gamma": 2.0,
    "loss.margin_positive": 2.5,
    "loss.margin_negative": 0.5,
    "loss.class_weights": 0.0,
    "loss.options": "{}",
    "train.epochs": 40,
    "train.patience": 8,
    "train.batch_posts": 140,
    "train.min_steps": 1,
    "train.window": 16,
    "train.optimizer": "adadelta",
    "train.learning_rate": 1.0,
    "train.schedule": "constant",
    "train.l2": 1e-5,
    "train.clip": 1.0,
    "train.dropout": 0.0,
    "train.word_dropout": 0.0,
    "train.precision": "auto",
    "linear.classifier": "svm",
    "linear.ngrams": 3,
    "linear.characters": 0,
    "linear.weighting": "counts",
    "linear.min_df": 1,
    "linear.c": 1.0,
    "linear.balanced": False,
    "linear.entities": "off",
    "linear.tagger": "xx_ent_wiki_sm",
    "indexing.compose": "off",
    "indexing.dim": 2048,
    "indexing.background": "",
    "ensemble.seeds": 1,
    "ensemble.svm": 0.0,
    "ensemble.thresholds": False,
}

_SUBSETS = {
    "adapt": ("ensemble.svm", "train.window"),
    "data.context": ("speaker", "gap", "position"),
}
OPTION = re.compile(r"((?:encoder|sequence|loss)\.options)\.(\w+)")  # one entry of a JSON object
_CHOICES = {
    "method": ("network", "frozen", "linear", "guess"),
    "linear.classifier": ("svm", "logistic", "ridge", "passive_aggressive", "naive_bayes"),
    "linear.entities": ("off", "add", "replace"),
    "indexing.compose": ("off", "sum", "concatenate"),
    "linear.weighting": ("counts", "presence", "tfidf", "log_tfidf"),
    "data.date_order": ("auto", "day_first", "month_first", "year_first"),
    "data.several_labels": ("refuse", "first", "blank", "combine"),
    "measure": ("macro_f1", "macro_f1_all", "micro_f1", "weighted_f1", "accuracy", "average_precision"),
    "train.optimizer": ("adadelta", "adam"),
    "train.schedule": ("constant", "linear"),
    "train.precision": ("auto", "float32", "bfloat16"),
}
# A number must be above 0 unless it is listed here.
_RANGES: dict[tuple[str, ...], tuple[str, Callable[[float], bool]]] = {
    ("seed", "data.seed"): ("from 0 to 2147483647", lambda x: 0 <= x < 2**31),
    ("data.keep_none", "encoder.reconstruction"): ("from 0 to 1", lambda x: 0 <= x <= 1),
    ("data.max_none_share",): ("above 0 and at most 1", lambda x: 0 < x <= 1),
    ("train.dropout", "train.word_dropout"): ("at least 0 and below 1", lambda x: 0 <= x < 1),
    ("text.max_words",): ("from 1 to 4096", lambda x: 1 <= x <= 4096),
    ("sequence.max_posts",): ("from 2 to 4096", lambda x: 2 <= x <= 4096),
    ("linear.ngrams",): ("from 0 to 8", lambda x: 0 <= x <= 8),
    ("indexing.dim",): ("from 8 to 16384", lambda x: 8 <= x <= 16384),
    ("encoder.pool", "encoder.layers"): ("from 1 to 8", lambda x: 1 <= x <= 8),
    ("linear.characters",): ("0, or from 2 to 8", lambda x: x == 0 or 2 <= x <= 8),
    ("data.folds",): ("from 0 to 100", lambda x: 0 <= x <= 100),
    ("ensemble.seeds",): ("from 1 to 100", lambda x: 1 <= x <= 100),
    (
        "data.train_size",
        "vectors.keep",
        "encoder.rate",
        "encoder.pretraining",
        "ensemble.svm",
        "loss.margin_positive",
        "loss.margin_negative",
        "loss.class_weights",
        "train.learning_rate",
        "train.l2",
        "train.patience",
    ): ("0 or more", lambda x: x >= 0),
}


def checked(key: str, value: Any) -> Any:
    """The value in its key's type. Text is converted, as typed on a command line."""
    if OPTION.fullmatch(key):
        return _json_value(value)
    if key not in DEFAULTS:
        same_leaf = [known for known in DEFAULTS if known.rpartition(".")[2] == key.rpartition(".")[2]]
        raise UserError(f"Unknown config key '{key}'. Did you mean '{nearest(key, same_leaf or DEFAULTS)}'?")
    default = DEFAULTS[key]
    if default == "{}":
        return _json_object(key, value)
    if value is None and default is None:
        return None
    if key in _SUBSETS:
        return tuple(sorted({_choice(key, item, _SUBSETS[key]) for item in _items(value)}))
    if key in ("data.leave_out", "data.keep_labels", "data.features"):
        return tuple(sorted(set(map(str, _items(value)))))
    if key == "data.encoding":
        return _encoding(value)
    if isinstance(default, tuple):
        return tuple(_number(key, item, int) for item in _items(value) or [value])
    if isinstance(default, bool) or key == "data.header":
        return _choice(key, str(value).lower(), ("true", "false")) == "true"
    if isinstance(default, int | float):
        return _number(key, value, type(default))
    if key in _CHOICES:
        return _choice(key, value, _CHOICES[key])
    return str(value)


def _encoding(name: Any) -> str:
    try:
        "".encode(str(name))
    except LookupError:
        raise UserError(f"There is no encoding '{name}'. Give a name such as utf-8, cp1251 or gbk.") from None
    return codecs.lookup(name).name


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        inner = value[1:-1] if value[:1] + value[-1:] in ("()", "[]") else value
        return [item.strip(" '\"") for item in inner.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _choice(key: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise UserError(f"{key} is '{value}', but must be one of: {', '.join(choices)}.")
    return value


def _number(key: str, value: Any, kind: type) -> Any:
    rules = (rule for keys, rule in _RANGES.items() if key in keys)
    wanted, holds = next(rules, ("above 0", lambda x: x > 0))
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and kind(number) == number and holds(number)):
        raise UserError(f"{key} is '{value}', but must be a {'whole ' * (kind is int)}number, {wanted}.")
    return kind(number)


def _json_value(value: Any) -> Any:
    """Text that is no JSON stands for itself."""
    try:
        return (
            json.loads(value) if isinstance(value, str) else value.item() if hasattr(value, "item") else value
        )
    except ValueError:
        return value


def _json_object(key: str, value: Any) -> str:
    try:
        return json.dumps(dict(json.loads(value) if isinstance(value, str) else value), sort_keys=True)
    except (TypeError, ValueError) as error:
        raise UserError(f'{key} must be a JSON object, such as {{"heads": 4}}.') from error
