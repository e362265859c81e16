"""A Hugging Face model's layers, in the names and shapes that `Transformer` gives them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rcrnn_jax.errors import UserError
from rcrnn_jax.text.hub import read_settings, read_weights

_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert", "modernbert")
# Settings under which a model computes something that `Transformer` does not, with the values that are fine.
_PLAIN: dict[str, tuple[Any, ...]] = {
    "hidden_act": ("gelu",),
    "hidden_activation": ("gelu",),
    "is_decoder": (False,),
    "is_causal": (False,),
    "auto_map": (),
    "rope_scaling": (),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "norm_bias": (False,),
}
_LAYER_WEIGHT = re.compile(
    r"(?:^|\.)(embeddings\.(?!word_|tok_).*|encoder\.layer\..*|layers\..*|final_norm.*)"
)
_DENSE = {
    "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention": ("attention.output.dense",),
    "inner": ("intermediate.dense",),
    "output": ("output.dense",),
}
_MODERN_DENSE = {
    "query_key_value": "attn.Wqkv",
    "attention": "attn.Wo",
    "inner": "mlp.Wi",
    "output": "mlp.Wo",
}
_ROTARY_BASES = {
    "full_attention": ("global_rope_theta", 160_000),
    "sliding_attention": ("local_rope_theta", 10_000),
}


@dataclass(frozen=True)
class Architecture:
    layers: int
    heads: int
    inner: int  # the width of the feed-forward step
    positions: int
    epsilon: float
    # For each layer of a ModernBERT: the base of its rotary positions, and how far a token looks either way.
    rotary: tuple[tuple[float, int], ...] = ()

    @staticmethod
    def of(saved: dict[str, Any]) -> "Architecture":
        return replace(Architecture(**saved), rotary=tuple(map(tuple, saved.get("rotary", ()))))


def read_architecture(source: str, max_words: int) -> Architecture:
    config, _ = _read_config(source, max_words)
    try:
        sizes = config["num_hidden_layers"], config["num_attention_heads"], config["intermediate_size"]
        if config["hidden_size"] % config["num_attention_heads"]:
            raise _unreadable(source, "its num_attention_heads does not divide its hidden_size")
        if config["model_type"] != "modernbert":
            return Architecture(*sizes, max_words, config["layer_norm_eps"])
        return Architecture(*sizes, max_words, config["norm_eps"], _rotary(config, source, max_words))
    except KeyError as error:
        raise UserError(f"The config.json of {source} lacks {error}. Download it again.") from error


def _rotary(config: dict[str, Any], source: str, max_words: int) -> tuple[tuple[float, int], ...]:
    """transformers 5 writes each layer's type and each type's rotation, where 4 wrote a few numbers."""
    kinds = config.get("layer_types") or [
        "sliding_attention" if index % config["global_attn_every_n_layers"] else "full_attention"
        for index in range(config["num_hidden_layers"])
    ]
    layers = []
    for kind in kinds:
        rotation = (config.get("rope_parameters") or {}).get(kind) or {}
        if (scaling := rotation.get("rope_type", "default")) != "default":
            raise _unreadable(source, f"it has rope_type {scaling!r}")
        base = rotation.get("rope_theta") or config.get(*_ROTARY_BASES[kind]) or config["global_rope_theta"]
        layers.append(
            (float(base), max_words if kind == "full_attention" else config["local_attention"] // 2)
        )
    return tuple(layers)


def read_layers(source: str, architecture: Architecture) -> dict[str, Any]:
    """All weights but the word table."""
    weights = {
        _LAYER_WEIGHT.findall(name)[0].replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for name, array in read_weights(source, _LAYER_WEIGHT.search).items()
    }
    try:
        if architecture.rotary:
            return _rename_modern(weights, architecture)
        return _rename(weights, architecture, _read_config(source, architecture.positions)[1])
    except KeyError as error:
        raise UserError(f"The weights of {source} lack {error}. Download them again.") from error


def _read_config(source: str, max_words: int) -> tuple[dict[str, Any], int]:
    """The model's config.json, and the number of a post's first position."""
    config = read_settings(source, "config.json")
    if (kind := config.get("model_type")) not in _FAMILIES:
        raise _unreadable(source, f"it is of type '{kind}', not {', '.join(_FAMILIES)}")
    # ModernBERT's configs name a kind of position, which its code ignores.
    plain = _PLAIN if kind == "modernbert" else _PLAIN | {"position_embedding_type": ("absolute",)}
    for key, values in plain.items():
        if config.get(key) not in (None, *values):
            raise _unreadable(source, f"it has {key} {config[key]!r}")
    # RoBERTa counts on from its padding's id.
    first = 0 if kind in ("bert", "modernbert") else config["pad_token_id"] + 1
    if max_words > (limit := config["max_position_embeddings"] - first):
        raise UserError(f"text.max_words is {max_words}, but '{source}' reads at most {limit} tokens.")
    return config, first


def _unreadable(source: str, cause: str) -> UserError:
    return UserError(
        f"The transformer encoder cannot read '{source}': {cause}. Change vectors.source, or use its word "
        "table alone with --config fast."
    )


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


def _rename_modern(weights: dict[str, np.ndarray], sizes: Architecture) -> dict[str, Any]:
    def norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": weights[f"{name}.weight"]}

    def layer(index: int) -> dict[str, Any]:
        path = f"layers.{index}"
        dense = {f"{ours}_kernel": weights[f"{path}.{name}.weight"].T for ours, name in _MODERN_DENSE.items()}
        first = {"attention_norm": norm(f"{path}.attn_norm")} if index else {}
        return dense | first | {"inner_norm": norm(f"{path}.mlp_norm")}

    layers = {f"layer_{index}": layer(index) for index in range(sizes.layers)}
    return {"norm": norm("embeddings.norm"), **layers, "final_norm": norm("final_norm")}
