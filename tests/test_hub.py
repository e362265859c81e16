"""Models by name, from a stand-in for the Hub's client that keeps a cache as the real one does."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from helpers import dataset, timelines
from huggingface_hub import constants, errors

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.methods.network import NetworkMethod
from rcrnn_jax.runs import identify
from rcrnn_jax.text.hub import own_prefix, pinned_name, read_word_table

MODELS = Path(__file__).with_name("fixtures") / "transformers"
OLD, NEW = "a" * 40, "b" * 40


def http_error(kind, status):
    return kind("refused", response=SimpleNamespace(status_code=status, headers={}, request=None))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`commits` has a folder for each, `main` is the newest, and `asked` lists the downloads."""
    hub = SimpleNamespace(commits={OLD: MODELS / "modernbert", NEW: MODELS / "bert"}, main=OLD, asked=[])

    def download(repository, name, revision):
        hub.asked.append(name)
        commit, cache = revision or hub.main, tmp_path / "cache" / f"models--{repository.replace('/', '--')}"
        if not (hub.commits[commit] / name).exists():
            raise http_error(errors.RemoteEntryNotFoundError, 404)
        for folder in (cache / "refs", cache / "snapshots" / commit):
            folder.mkdir(parents=True, exist_ok=True)
        if not revision:
            (cache / "refs" / "main").write_text(commit)
        return shutil.copy(hub.commits[commit] / name, cache / "snapshots" / commit)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return hub


def test_only_the_needed_shard_is_fetched_and_only_once(hub):
    for _ in range(2):
        table = read_word_table("maker/model")[1]
    np.testing.assert_array_equal(table, read_word_table(str(MODELS / "modernbert"))[1])
    shard = "model-00001-of-00002.safetensors"
    assert hub.asked == ["tokenizer.json", "model.safetensors", "model.safetensors.index.json", shard]


def test_all_files_are_of_one_commit_and_a_name_can_pin_another(hub):
    assert pinned_name("maker/model") == f"maker/model@{OLD}"
    hub.main = NEW
    for name, family in (("maker/model", "modernbert"), (f"maker/model@{NEW}", "bert")):
        np.testing.assert_array_equal(read_word_table(name)[1], read_word_table(str(MODELS / family))[1])


def test_a_model_records_its_commit(hub, tmp_path):
    config = {
        "vectors.source": "maker/model",
        "train.epochs": 1,
        "encoder.name": "average",
        "sequence.name": "linear",
    }
    rcrnn_jax.train(timelines(), rcrnn_jax.get_config("paper", config), tmp_path / "run")
    assert rcrnn_jax.load(tmp_path / "run").provenance[0]["pretrained"] == f"maker/model@{OLD}"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (http_error(errors.GatedRepoError, 403), "it is gated"),
        (http_error(errors.RepositoryNotFoundError, 401), "offers no model of that name"),
        (http_error(errors.RevisionNotFoundError, 404), "no such revision"),
        (http_error(errors.RemoteEntryNotFoundError, 404), "has no tokenizer.json"),
        (errors.LocalEntryNotFoundError("offline"), "Check the network"),
    ],
)
def test_a_failed_download_names_its_cause(hub, monkeypatch, error, cause):
    def download(*_, **__):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(UserError, match=cause):
        read_word_table("maker/model")


@pytest.mark.parametrize(
    ("name", "settings", "prefix"),
    [
        ("multilingual-e5-large", None, "query: "),
        ("e5-small-v2", None, "query: "),
        ("E5_small-finetuned", None, "query: "),
        ("multilingual-e5-large-instruct", None, ""),
        ("e5-mistral-7b-instruct", None, ""),
        ("mine", {"prompts": {"query": "Find: "}, "default_prompt_name": None}, ""),
        ("mine", {"prompts": {"query": "Find: "}, "default_prompt_name": "query"}, "Find: "),
        ("mine", {"prompts": {"query": "Find: ", "Classification": "Sort: "}}, "Sort: "),
    ],
)
def test_a_models_own_prefix(name, settings, prefix, tmp_path):
    (folder := tmp_path / name).mkdir()
    if settings:
        (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    assert own_prefix(str(folder)) == prefix


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", '{"model": {"voc', "tokenizer.json is not whole"),
        ("tokenizer.json", json.dumps({"model": {"vocab": list(range(99))}}), "99 tokens, but .* 37 rows"),
        ("model.safetensors.index.json", '{"weight_map": []}', "no weight_map"),
        ("model.safetensors.index.json", None, "no model.safetensors or model.safetensors.index.json"),
        ("model-00002-of-00002.safetensors", None, "no model-00002.* copy it whole"),
        ("config.json", "[]", "no JSON object"),
        ("config_sentence_transformers.json", "{", "config_sentence_transformers.json is not whole"),
    ],
)
def test_a_damaged_folder_is_refused_with_its_cause(name, content, message, tmp_path):
    folder = shutil.copytree(MODELS / "modernbert", tmp_path / "model")
    if content:
        (folder / name).write_text(content)
    else:
        (folder / name).unlink()
    config = rcrnn_jax.get_config("best", {"vectors.source": str(folder), "text.max_words": 16})
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(timelines(), config)


def test_a_models_config_is_part_of_a_runs_identity(tmp_path):
    folder = shutil.copytree(MODELS / "bert", tmp_path / "model")
    config = rcrnn_jax.get_config("best", {"vectors.source": str(folder), "text.max_words": 16})
    before = identify(config, NetworkMethod(config, dataset(timelines())))
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"num_attention_heads": 4}))
    assert identify(config, NetworkMethod(config, dataset(timelines()))) != before
