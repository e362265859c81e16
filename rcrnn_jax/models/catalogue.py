"""From a config's names and options to parts, and from those to a network."""

import dataclasses
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from ml_collections import ConfigDict

from rcrnn_jax.config_keys import DEFAULTS
from rcrnn_jax.data.labels import Classes
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import import_named
from rcrnn_jax.models import custom
from rcrnn_jax.models.encoders import ENCODERS
from rcrnn_jax.models.losses import LOSSES
from rcrnn_jax.models.network import Network
from rcrnn_jax.models.parts import Loss, Part
from rcrnn_jax.models.sequence import SEQUENCE_MODELS

BUILT_IN: dict[str, Mapping[str, Any]] = {"encoder": ENCODERS, "sequence": SEQUENCE_MODELS, "loss": LOSSES}
SECTIONS = tuple(BUILT_IN)
_CUSTOM = {"encoder": custom.CustomEncoder, "sequence": custom.CustomSequence}


def is_custom(config: ConfigDict, section: str) -> bool:
    return ":" in config[section].name


def built_in(config: ConfigDict, section: str) -> Any:
    """The class or `Loss` that the config names. None for a user's own, which need not be at hand."""
    if is_custom(config, section):
        return None
    if (name := config[section].name) not in BUILT_IN[section]:
        choices = ", ".join(BUILT_IN[section])
        raise UserError(
            f"{section}.name is '{name}', but must be one of: {choices}, FILE.py:NAME, MODULE:NAME."
        )
    return BUILT_IN[section][name]


def _arguments(kind: Any) -> list[str]:
    if isinstance(kind, Loss):
        return list(inspect.signature(kind.function).parameters)[2:]
    set_by_us = ("dtype", "parent", "name", *kind.derived_fields)
    return [field.name for field in dataclasses.fields(kind) if field.init and field.name not in set_by_us]


def reads(config: ConfigDict, key: str) -> bool:
    """Whether the part of the key's section reads it. `loss.options.gamma` is one of `loss.options`."""
    section, name, *option = key.split(".")
    if (kind := built_in(config, section)) is None:
        return name in ("name", "options")
    names = (option or json.loads(config[section].options)) if name == "options" else [name]
    further = getattr(kind, "further_keys", ())
    return name == "name" or key in further or any(each in _arguments(kind) for each in names)


def options_of(config: ConfigDict, section: str) -> dict[str, Any]:
    """The arguments of the section's part. A built-in one takes those of its keys and options that it has."""
    options = json.loads(config[section].options)
    if (kind := built_in(config, section)) is None:
        return options
    given = config[section].to_dict() | {
        k: tuple(v) if isinstance(v, list) else v for k, v in options.items()
    }
    return {name: given[name] for name in _arguments(kind) if name in given}


def settings_without_effect(config: ConfigDict, section: str, part: Any) -> Iterator[str]:
    """A remark on each that looks as if it were meant for this part."""
    name, options = config[section].name, json.loads(config[section].options)
    if not is_custom(config, section):
        for option in options.keys() - options_of(config, section).keys():
            yield f"{name} has no option '{option}', so that has no effect."
        return
    own = part.function if isinstance(part, Loss) else part.module_class
    for argument in inspect.signature(own).parameters.keys() - options.keys() - {"name"}:
        key = f"{section}.{argument}"
        if key in DEFAULTS and config[key] != DEFAULTS[key]:
            yield f"{key} does not reach {name}. To set its own {argument}, use {section}.options.{argument}."


def find_loss(config: ConfigDict) -> Loss:
    found = built_in(config, "loss") or import_named(config.loss.name, "loss.name")
    if not callable(found) or isinstance(found, type):
        raise UserError(f"loss.name: '{config.loss.name}' is no function. Name one of (scores, labels).")
    declared = (loss for loss in LOSSES.values() if loss.function is found)
    return found if isinstance(found, Loss) else next(declared, Loss(found))


def build_part(
    config: ConfigDict,
    section: str,
    classes: int,
    dtype: Any,
    training: bool,
    saved: Mapping[str, Any] | None = None,
) -> Part:
    """An encoder or sequence model. `dtype` is the precision of training."""
    if kind := built_in(config, section):
        dtype = dtype if training or not kind.tags_in_float32 else jnp.float32
        return kind(dtype, **options_of(config, section), **kind.fields_for(config, classes, saved))
    found = import_named(config[section].name, f"{section}.name")
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(
            f"{section}.name: '{config[section].name}' is no Flax linen module. Subclass nn.Module."
        )
    return _CUSTOM[section](module_class=found, options=config[section].options)


def outputs(classes: Classes, none_has_score: bool) -> int:
    return len(classes.names) - (classes.has_none and not none_has_score)


def build_network(
    config: ConfigDict, classes: Classes, words: int, none_has_score: bool, encoder: Part, sequence: Any
) -> Network:
    """Where the none class has no output, 0 is its score, and so the output layer has no bias."""
    return Network(
        outputs(classes, none_has_score),
        encoder,
        sequence,
        output_bias=none_has_score,
        direct=config.sequence.direct and sequence.has_weights,
        exact=config.train.precision == "float32" and jax.default_backend() != "cpu",
        table_shape=(words, config.vectors.dim) if config.vectors.source == "random" else None,
    )
