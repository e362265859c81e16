"""A Hugging Face model's word table and tokenizer, by name or from a folder."""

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
    if Path(source).is_dir():
        if not (Path(source) / name).is_file():
            raise UserError(f"The folder {source} has no {name}, which a Hugging Face model needs here.")
        return Path(source) / name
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


def read_word_table(source: str) -> tuple[str, np.ndarray]:
    """The text of tokenizer.json, and a vector for each of its ids."""
    tokenizer = model_file(source, "tokenizer.json").read_text(encoding="utf-8")
    try:
        with safe_open(model_file(source, "model.safetensors"), "numpy") as weights:
            names = [n for n in weights.keys() if n.endswith(_TABLE_NAMES) or n == "embeddings"]  # noqa: SIM118
            if not names:
                raise UserError(f"{source} has no word table among its weights. Choose a text model.")
            return tokenizer, weights.get_tensor(names[0]).astype(np.float32)
    except SafetensorError as error:
        raise UserError(f"The weights of {source} are damaged ({error}). Download them again.") from error
