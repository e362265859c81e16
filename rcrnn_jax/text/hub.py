"""A Hugging Face model's files, from a folder or by name. `NAME@REVISION` pins a branch, tag or commit."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import ml_dtypes  # noqa: F401  (lets NumPy hold bfloat16 weights)
import numpy as np
from safetensors import SafetensorError, safe_open

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import read_json

_TABLE_NAMES = (
    "word_embeddings.weight",
    "tok_embeddings.weight",
    "embed_tokens.weight",
    "wte.weight",
    "shared.weight",
    "embedding.weight",
)
_TOKENIZER, _WEIGHTS, _SHARDS = "tokenizer.json", "model.safetensors", "model.safetensors.index.json"
_CONVERT = "Load it with transformers, write it to a folder with save_pretrained, and name that folder."
_E5 = re.compile(r"(^|/|--)(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?($|[/@])", re.IGNORECASE)


class MissingFile(UserError):
    """The model is there, but lacks this file."""


def model_file(source: str, *names: str) -> Path:
    """The first of these files that the model has. A downloaded one is used again without the network."""
    if (folder := Path(source).expanduser()).is_dir():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise MissingFile(f"The folder {source} has no {names[0]}. {_CONVERT}")
    import huggingface_hub as hub

    # The tokenizer settles the commit, so that files of two commits never meet.
    repository, _, pinned = source.partition("@")
    commit = (pinned or None) if names == (_TOKENIZER,) else model_file(source, _TOKENIZER).parent.name
    try:
        for name in names:
            if isinstance(cached := hub.try_to_load_from_cache(repository, name, revision=commit), str):
                return Path(cached)
        return Path(hub.hf_hub_download(repository, names[0], revision=commit))
    except Exception as error:  # the client's errors depend on its HTTP library
        explained = _explained(error, source, names[0])
        if isinstance(explained, MissingFile) and names[1:]:
            with suppress(MissingFile):
                return model_file(source, *names[1:])
        raise explained from error


def _explained(error: BaseException, source: str, name: str) -> UserError:
    from huggingface_hub import errors

    start = f"vectors.source '{source}' is no file or folder, and"
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    status = getattr(response, "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return UserError(f"{start} it is gated. Accept its terms on Hugging Face, and run `hf auth login`.")
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(f"{start} that model has no such revision. Check what follows the @.")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status in (401, 403):
        return UserError(
            f"{start} Hugging Face offers no model of that name. Check it, or for a private model run "
            "`hf auth login`."
        )
    if status == 404:
        return MissingFile(f"The model {source} has no {name}. {_CONVERT}")
    return UserError(
        f"{start} its {name} could not be downloaded from Hugging Face ({type(error).__name__}). Check the "
        "network, or train without one: --config fast --config.vectors.source=random"
    )


def pinned_name(source: str) -> str | None:
    """`NAME@COMMIT` for the files that are in use. None for a folder."""
    if Path(source).expanduser().is_dir():
        return None
    return f"{source.partition('@')[0]}@{model_file(source, _TOKENIZER).parent.name}"


def own_prefix(source: str) -> str:
    """What the model's makers put before a text to classify. The e5 models say it in their cards alone."""
    if _E5.search(source):
        return "query: "
    try:
        settings = read_json(model_file(source, "config_sentence_transformers.json"))
    except UserError as error:
        if not isinstance(error, MissingFile):
            log.info(
                f"Hugging Face could not be asked for a prefix of {source}, so none is used (text.prefix)."
            )
        return ""
    prompts = {name.lower(): prompt for name, prompt in (settings.get("prompts") or {}).items()}
    return prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).lower(), "")


def read_weights(source: str, wanted: Callable[[str], object]) -> dict[str, np.ndarray]:
    """The arrays whose names are wanted, in float32. Only the shards that hold them are fetched."""
    files = [model_file(source, _WEIGHTS, _SHARDS)]
    if files[0].name == _SHARDS:
        shards = {shard for name, shard in read_json(files[0])["weight_map"].items() if wanted(name)}
        files = [model_file(source, Path(shard).name) for shard in sorted(shards)]
    arrays: dict[str, np.ndarray] = {}
    try:
        for file in files:
            with safe_open(file, "numpy") as weights:
                names = filter(wanted, weights.keys())
                arrays |= {name: weights.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except SafetensorError as error:
        raise UserError(f"The weights of {source} are damaged ({error}). Download them again.") from error
    return arrays


def read_word_table(source: str) -> tuple[str, np.ndarray]:
    """The text of tokenizer.json, and a vector for each of its ids."""
    tokenizer = model_file(source, _TOKENIZER).read_text(encoding="utf-8")
    tables = read_weights(source, lambda name: name.endswith(_TABLE_NAMES) or name == "embeddings")
    if not tables:
        raise UserError(f"{source} has no word table among its weights. Choose a text model.")
    return tokenizer, next(iter(tables.values()))
