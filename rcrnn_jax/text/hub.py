"""A Hugging Face model's files, by name or from a folder."""

from collections.abc import Callable
from pathlib import Path

import ml_dtypes  # noqa: F401  (lets NumPy hold bfloat16 weights)
import numpy as np
from safetensors import SafetensorError, safe_open

from rcrnn_jax.errors import UserError

_TABLE_NAMES = (
    "word_embeddings.weight",
    "embed_tokens.weight",
    "wte.weight",
    "shared.weight",
    "embedding.weight",
)


def model_file(source: str, name: str) -> Path:
    """A file of the model; a downloaded one is used again without asking the network."""
    if (folder := Path(source).expanduser()).is_dir():
        if not (folder / name).is_file():
            raise UserError(f"The folder {source} has no {name}, which a Hugging Face model needs here.")
        return folder / name
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(source, name))
    except Exception as error:  # the client's errors depend on its HTTP library
        raise UserError(
            f"vectors.source '{source}' is no file or folder, and its {name} could not be downloaded from "
            f"Hugging Face ({type(error).__name__}). Check the name, or train without a network: "
            "--config.vectors.source=random"
        ) from error


def read_weights(source: str, wanted: Callable[[str], object]) -> dict[str, np.ndarray]:
    """The arrays whose names are wanted, in float32."""
    try:
        with safe_open(model_file(source, "model.safetensors"), "numpy") as weights:
            names = filter(wanted, weights.keys())
            return {name: weights.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except SafetensorError as error:
        raise UserError(f"The weights of {source} are damaged ({error}). Download them again.") from error


def read_word_table(source: str) -> tuple[str, np.ndarray]:
    """The text of tokenizer.json, and a vector for each of its ids."""
    tokenizer = model_file(source, "tokenizer.json").read_text(encoding="utf-8")
    tables = read_weights(source, lambda name: name.endswith(_TABLE_NAMES) or name == "embeddings")
    if not tables:
        raise UserError(f"{source} has no word table among its weights. Choose a text model.")
    return tokenizer, next(iter(tables.values()))
