"""Configs: from presets, files and overrides to checked settings."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict

from rcrnn_jax.config_keys import DEFAULTS, OPTION, checked
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import import_file, names_a_file
from rcrnn_jax.presets import DEFAULT_PRESET, PRESETS

ConfigLike: TypeAlias = str | os.PathLike[str] | ConfigDict | Mapping[str, Any] | None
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
_NO_ENSEMBLE = {key: value for key, value in DEFAULTS.items() if key.startswith(("ensemble.", "adapt"))}
PART_KEYS = ("encoder.name", "sequence.name", "loss.name")  # a built-in part's name, or FILE.py:NAME
NO_INPUTS: dict[str, Any] = {"data.context": (), "data.features": (), "data.columns.speaker": None}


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
    if "adapt" not in changes:  # a value that is asked for stays as it is
        settings["adapt"] = tuple(
            key for key in checked("adapt", settings.get("adapt", ())) if key not in changes
        )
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
    for option in filter(None, map(OPTION.fullmatch, list(values))):
        values[option[1]] = checked(
            option[1], json.loads(values[option[1]]) | {option[2]: values.pop(option[0])}
        )
    if values["data.columns.speaker"]:  # to name the column is to ask for it
        values["data.context"] = tuple(sorted({*values["data.context"], "speaker"}))
    return values


def value_of(config: ConfigDict, key: str) -> Any:
    option = OPTION.fullmatch(key)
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
