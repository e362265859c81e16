"""Settings: their defaults and validation. docs/configuration.md explains each key."""

import codecs
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict

from rcrnn_jax.errors import UserError, nearest
from rcrnn_jax.files import import_file, names_a_file
from rcrnn_jax.presets import DEFAULT_PRESET, PRESETS

ConfigLike: TypeAlias = str | os.PathLike[str] | ConfigDict | Mapping[str, Any] | None
COLUMN_ROLES = ("id", "user", "speaker", "time", "text", "label", "split")

# Stored runs are identified by how they differ from these values. So a value here never changes,
# and a new key starts from the value that leaves results as they were. Tune the presets instead.
DEFAULTS: dict[str, Any] = {
    "method": "network",
    "measure": "macro_f1",
    "seed": 0,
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

FILE_KEYS = ("data.header", "data.encoding", "data.skip_bad_rows")  # these hold for one command's files alone
READING_KEYS = (
    "data.columns.",
    *FILE_KEYS,
    "data.date_order",
    "data.gap_days",
    "data.label_map",
    "data.keep_labels",
    "data.several_labels",
)
PLACE_KEYS = ("vectors.source", "indexing.background", "linear.tagger")  # these may name a file
_NO_ENSEMBLE = {key: value for key, value in DEFAULTS.items() if key.startswith("ensemble.")}
PART_KEYS = ("encoder.name", "sequence.name", "loss.name")  # a built-in part's name, or FILE.py:NAME
NO_INPUTS: dict[str, Any] = {"data.context": (), "data.features": (), "data.columns.speaker": None}
_CONTEXT = ("speaker", "gap", "position")
_OPTION = re.compile(r"((?:encoder|sequence|loss)\.options)\.(\w+)")  # one entry of a JSON object
_CHOICES = {
    "method": ("network", "linear", "guess"),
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


def get_config(base: ConfigLike = None, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A checked config, from a preset's name, a Python file, or settings to change in the default preset."""
    if isinstance(base, str) and base in PRESETS:
        settings = PRESETS[base]
    elif isinstance(base, str | os.PathLike):
        return get_config(call_config_file(Path(base), PRESETS), overrides)
    elif base and "cells" in base:
        raise UserError("That config is a grid. Run it with `rcrnn sweep`.")
    else:
        settings = override(PRESETS[DEFAULT_PRESET], flatten(base or {}))
    return from_settings(override(settings, flatten(overrides or {})))


def override(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Another method inherits neither the base's inputs nor the vote, which would pass under its name."""
    method = base.get("method", DEFAULTS["method"])
    alone = _NO_ENSEMBLE | NO_INPUTS if changes.get("method", method) != method else {}
    settings = {**base, **alone, **changes}
    for key in (key for key in PART_KEYS if ":" in base.get(key, "") and ":" not in changes.get(key, ":")):
        options = key.replace(".name", ".options")  # those of a user's part are not for a built-in one
        settings[options] = changes.get(options, "{}")
    # Either of the speaker's two keys can take it away.
    context = checked("data.context", settings.get("data.context", ()))
    if changes.get("data.columns.speaker") == "" and "data.context" not in changes:
        settings["data.context"] = tuple(name for name in context if name != "speaker")
    elif "data.context" in changes and "data.columns.speaker" not in changes and "speaker" not in context:
        settings["data.columns.speaker"] = None
    if settings.get("method") == "guess":  # with a vote it would be no guess, however it got one
        settings["ensemble.svm"] = 0.0
    return settings


def call_config_file(path: Path, names: Iterable[str], *arguments: str) -> Any:
    """What the file's `get_config` returns. `names` are those that the user might have meant."""
    if path.suffix != ".py":
        raise UserError(f"There is no config named '{path}'. Give a .py file or one of: {', '.join(names)}.")
    module = import_file(path)
    try:
        config = module.get_config(*arguments)
    except Exception as error:
        raise UserError(f"get_config() in {path} failed: {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict | Mapping):
        raise UserError(f"get_config() in {path} must return a ConfigDict or a dict.")
    return config


def from_settings(settings: Mapping[str, Any]) -> ConfigDict:
    """The config that differs from DEFAULTS by these dotted keys."""
    tree: dict[str, Any] = {}
    for key, value in _resolved(settings).items():
        *groups, leaf = key.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        branch[leaf] = value
    config = ConfigDict(tree).lock()
    _check_combinations(config)
    return config


def _resolved(settings: Mapping[str, Any]) -> dict[str, Any]:
    values = DEFAULTS | {key: checked(key, value) for key, value in settings.items()}
    for option in filter(None, map(_OPTION.fullmatch, list(values))):
        values[option[1]] = checked(
            option[1], json.loads(values[option[1]]) | {option[2]: values.pop(option[0])}
        )
    if values["data.columns.speaker"]:  # to name the column is to ask for it
        values["data.context"] = tuple(sorted({*values["data.context"], "speaker"}))
    return values


def value_of(config: ConfigDict, key: str) -> Any:
    option = _OPTION.fullmatch(key)
    return json.loads(config[option[1]]).get(option[2]) if option else config[key]


def _check_combinations(config: ConfigDict) -> None:
    linear, indexes = config.linear, config.indexing.compose != "off"
    if config.method == "linear" and not (linear.ngrams or linear.characters or indexes):
        raise UserError("The linear method has no features. Set linear.ngrams or indexing.compose.")
    if config.method == "linear" and indexes and linear.classifier == "naive_bayes":
        raise UserError(
            "Naive Bayes takes no negative features. Change linear.classifier or indexing.compose."
        )
    if config.method != "network" and (config.data.context or config.data.features):
        raise UserError(
            f"The {config.method} method reads the text alone. Leave out data.features, data.context and "
            "data.columns.speaker, or use a network."
        )


def reading_settings(overrides: Mapping[str, Any] | None, base: ConfigDict | None = None) -> ConfigDict:
    """config.data, frozen, for a command that only reads posts. `base` is a trained model's config."""
    overrides = {key: checked(key, value) for key, value in flatten(overrides or {}).items()}
    allowed = READING_KEYS if base else (*READING_KEYS, "data.none_label", "data.leave_out", "data.seed")
    for key in (key for key in overrides if not key.startswith(allowed)):
        why = "was fixed in training" if base else "is for training"
        raise UserError(f"{key} {why}. Here set only: {', '.join(allowed)}.".replace(".,", ".*,"))
    inherited = flatten(base.data, "data.") if base else {}
    for key, value in list(inherited.items()):  # a column's number holds for the training files alone
        if key in FILE_KEYS or (key.startswith("data.columns.") and str(value).isdecimal()):
            del inherited[key]
    return _frozen_data(*(inherited | overrides).items())


@lru_cache(64)  # building a config takes longer than tagging a post
def _frozen_data(*settings: tuple[str, Any]) -> ConfigDict:
    return FrozenConfigDict(from_settings(dict(settings)).data)


def flatten(tree: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        is_group = key not in DEFAULTS and isinstance(value, ConfigDict | Mapping)
        settings |= flatten(value, f"{key}.") if is_group else {key: value}
    return settings


def without_paths(config: ConfigDict) -> dict[str, Any]:
    """The settings as a model folder holds them. Of a local file or folder, only the last name is left."""
    settings = flatten(config)
    for key in PLACE_KEYS:
        if names_a_file(settings[key]):
            settings[key] = f"./{Path(settings[key]).name}"
    for key in PART_KEYS:
        file, _, name = settings[key].rpartition(":")
        if file.endswith(".py"):
            settings[key] = f"{Path(file).name}:{name}"
    return settings


def changed(config: ConfigDict) -> dict[str, Any]:
    return {key: value for key, value in flatten(config).items() if value != DEFAULTS[key]}


def checked(key: str, value: Any) -> Any:
    """The value in its key's type. Text is converted, as typed on a command line."""
    if _OPTION.fullmatch(key):
        return _json_value(value)
    if key not in DEFAULTS:
        same_leaf = [known for known in DEFAULTS if known.rpartition(".")[2] == key.rpartition(".")[2]]
        raise UserError(f"Unknown config key '{key}'. Did you mean '{nearest(key, same_leaf or DEFAULTS)}'?")
    default = DEFAULTS[key]
    if default == "{}":
        return _json_object(key, value)
    if value is None and default is None:
        return None
    if key == "data.context":
        return tuple(sorted({_choice(key, item, _CONTEXT) for item in _items(value)}))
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
