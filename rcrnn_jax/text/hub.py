"""A Hugging Face model's files, from a folder or by name. `NAME@REVISION` pins a branch, tag or commit."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (lets NumPy hold bfloat16 weights)
import numpy as np
from safetensors import SafetensorError, safe_open

from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError
from rcrnn_jax.files import damaged, read_json

_TABLE_NAMES = (
    "word_embeddings.weight",
    "tok_embeddings.weight",
    "embed_tokens.weight",
    "wte.weight",
    "shared.weight",
    "embedding.weight",
)
_TOKENIZER, _WEIGHTS, _SHARDS = "tokenizer.json", "model.safetensors", "model.safetensors.index.json"
_PROMPTS = "config_sentence_transformers.json"
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!-instruct)", re.IGNORECASE)


class MissingFile(UserError):
    """The model is there, but lacks this file."""


def model_file(source: str, *names: str) -> Path:
    """The first of these files that the model has. A downloaded one is used again without the network."""
    if (folder := Path(source).expanduser()).is_dir():
        for name in names:
            if (folder / name).is_file():
                return folder / name
        raise _missing(f"The folder {source}", names)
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
        explained = _explained(error, source, names)
        if isinstance(explained, MissingFile) and names[1:]:
            with suppress(MissingFile):
                return model_file(source, *names[1:])
        raise explained from error


def _missing(owner: str, names: tuple[str, ...]) -> MissingFile:
    return MissingFile(
        f"{owner} has no {' or '.join(names)}. If it was copied in part, copy it whole. If its files are of "
        "an older kind, load it with transformers, write it to a folder with save_pretrained, and name "
        "that."
    )


def read_settings(source: str, name: str) -> dict[str, Any]:
    if not isinstance(settings := read_json(path := model_file(source, name)), dict):
        raise damaged(path, "it holds no JSON object")
    return settings


def _explained(error: BaseException, source: str, names: tuple[str, ...]) -> UserError:
    from huggingface_hub import errors

    start = f"vectors.source '{source}' is no file or folder, and"
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    status = getattr(response, "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return UserError(f"{start} it is gated. Accept its terms on Hugging Face, and run `hf auth login`.")
    if isinstance(error, errors.RevisionNotFoundError) or (
        status == 404 and "@" in source and names == (_TOKENIZER,)
    ):
        return UserError(
            f"{start} that model has no such revision with a tokenizer. Check what follows the @."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status in (401, 403):
        return UserError(
            f"{start} Hugging Face offers no model of that name. Check it, or for a private model run "
            "`hf auth login`."
        )
    if status == 404:
        return _missing(f"The model {source}", names)
    return UserError(
        f"{start} its {names[0]} could not be downloaded from Hugging Face ({type(error).__name__}). Check "
        "the network, or train without one: --config fast --config.vectors.source=random"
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
        model_file(source, _PROMPTS)
    except UserError as error:
        if not isinstance(error, MissingFile):
            log.info(
                f"Hugging Face could not be asked for a prefix of {source}, so none is used (text.prefix)."
            )
        return ""
    settings = read_settings(source, _PROMPTS)
    prompts = {name.lower(): prompt for name, prompt in (settings.get("prompts") or {}).items()}
    return prompts.get("classification") or prompts.get(str(settings.get("default_prompt_name")).lower(), "")


def read_weights(source: str, wanted: Callable[[str], object]) -> dict[str, np.ndarray]:
    """The arrays whose names are wanted, in float32. Only the shards that hold them are fetched."""
    files = [model_file(source, _WEIGHTS, _SHARDS)]
    if files[0].name == _SHARDS:
        if not isinstance(places := read_settings(source, _SHARDS).get("weight_map"), dict):
            raise damaged(files[0], "it has no weight_map")
        shards = {shard for name, shard in places.items() if wanted(name)}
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
    settings = read_settings(source, _TOKENIZER)
    tables = read_weights(source, lambda name: name.endswith(_TABLE_NAMES) or name == "embeddings")
    if not tables:
        raise UserError(f"{source} has no word table among its weights. Choose a text model.")
    table, words = next(iter(tables.values())), len(settings.get("model", {}).get("vocab", ()))
    if not 0 < words <= len(table):
        raise UserError(
            f"The {_TOKENIZER} of {source} has {words:,} tokens, but its word table has {len(table):,} rows. "
            "Use the model's own tokenizer."
        )
    # A token that was added after pretraining may have no row, and then gets the zero vector.
    size = max([len(table), *(token["id"] + 1 for token in settings.get("added_tokens", ()))])
    tokenizer = model_file(source, _TOKENIZER).read_text(encoding="utf-8")
    return tokenizer, np.pad(table, ((0, size - len(table)), (0, 0)))
