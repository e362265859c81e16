"""A Hugging Face model's layers, in the names and shapes that `Transformer` gives them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from rcrnn_jax.errors import UserError
from rcrnn_jax.files import read_json
from rcrnn_jax.text.hub import model_file, read_weights

_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert")
_LAYER_WEIGHT = re.compile(r"(?:^|\.)(embeddings\.(?!word_).*|encoder\.layer\..*)")
_DENSE = {
    "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention": ("attention.output.dense",),
    "inner": ("intermediate.dense",),
    "output": ("output.dense",),
}


@dataclass(frozen=True)
class Architecture:
    layers: int
    heads: int
    inner: int  # the width of the feed-forward step
    positions: int
    epsilon: float


def read_architecture(source: str, max_words: int) -> Architecture:
    config, _ = _read_config(source, max_words)
    sizes = config["num_hidden_layers"], config["num_attention_heads"], config["intermediate_size"]
    return Architecture(*sizes, max_words, config["layer_norm_eps"])


def read_layers(source: str, architecture: Architecture) -> dict[str, Any]:
    """All weights but the word table."""
    weights = {
        _LAYER_WEIGHT.findall(name)[0].replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for name, array in read_weights(source, _LAYER_WEIGHT.search).items()
    }
    try:
        return _rename(weights, architecture, _read_config(source, architecture.positions)[1])
    except KeyError as error:
        raise UserError(f"The weights of {source} lack {error}. Download them again.") from error


def _read_config(source: str, max_words: int) -> tuple[dict[str, Any], int]:
    """The model's config.json, and the number of a post's first position."""
    config = read_json(model_file(source, "config.json"))
    kind = config.get("model_type")
    plain = config.get("hidden_act") == "gelu" and config.get("position_embedding_type") in (None, "absolute")
    if kind not in _FAMILY or not plain or config.get("is_decoder"):
        raise UserError(
            f"The transformer encoder reads plain {', '.join(_FAMILY)} models, and '{source}' (of type "
            f"'{kind}') is not one. Change vectors.source, or use its word table alone with --config fast."
        )
    first = 0 if kind == "bert" else config["pad_token_id"] + 1  # RoBERTa counts on from its padding's id
    if max_words > (limit := config["max_position_embeddings"] - first):
        raise UserError(f"text.max_words is {max_words}, but '{source}' reads at most {limit} tokens.")
    return config, first


def _rename(weights: dict[str, np.ndarray], sizes: Architecture, first_position: int) -> dict[str, Any]:
    def norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": weights[f"{name}.LayerNorm.weight"], "bias": weights[f"{name}.LayerNorm.bias"]}

    def layer(path: str) -> dict[str, Any]:
        dense = {
            f"{ours}_{part}": np.concatenate([weights[f"{path}.{name}.{theirs}"].T for name in names], -1)
            for ours, names in _DENSE.items()
            for part, theirs in (("kernel", "weight"), ("bias", "bias"))
        }
        return dense | {
            "attention_norm": norm(f"{path}.attention.output"),
            "output_norm": norm(f"{path}.output"),
        }

    positions = weights["embeddings.position_embeddings.weight"][first_position:][: sizes.positions]
    return {
        "positions": positions + weights["embeddings.token_type_embeddings.weight"][0],  # all are of type 0
        "norm": norm("embeddings"),
        **{f"layer_{index}": layer(f"encoder.layer.{index}") for index in range(sizes.layers)},
    }
