"""The pretrained encoder, on tiny models whose outputs `transformers` computed."""

import json
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_weights, scores, timelines
from safetensors.numpy import load_file, save_file

import rcrnn_jax
from rcrnn_jax import UserError
from rcrnn_jax.models import packed
from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.pretrained import read_architecture, read_layers
from rcrnn_jax.models.products import product
from rcrnn_jax.models.transformer import Transformer
from rcrnn_jax.text.hub import read_word_table
from rcrnn_jax.text.tokens import Cleaner
from rcrnn_jax.text.vocabulary import TextEncoder, Vocabulary

MODELS = Path(__file__).with_name("fixtures") / "transformers"


def encoded_posts(folder):
    """The fixture's posts with an empty slot and an unused tail, their word table, and the right result."""
    expected = json.loads((folder / "mean_states.json").read_text())
    tokenizer, table = read_word_table(str(folder))
    vocabulary = Vocabulary(tokenizer=tokenizer, vectors=np.pad(table, ((1, 0), (0, 0))))
    posts = TextEncoder(Cleaner("URL", "USER"), vocabulary, 32, framed=True)(expected)
    buckets = (Bucket(1, 24), Bucket(2, 16), Bucket(3, 8))
    batch = Packed(np.pad(posts.ids, (0, 7)), np.pad(posts.lengths, (0, 1)), 0, buckets)
    return batch, vocabulary.vectors, np.array([*expected.values(), [0] * 16])


def read_pretrained(source, max_words):
    architecture = read_architecture(source, max_words)
    return SimpleNamespace(architecture=architecture, params=read_layers(source, architecture))


def encode(pretrained, table, posts, params=None, dtype=jnp.float32):
    encoder = Transformer(dtype, pretrained.architecture)
    return encoder.apply({"params": params or pretrained.params}, table, posts, method="per_post")


def tiny_config(overrides=None):
    settings = {"vectors.source": str(MODELS / "roberta"), "text.max_words": 16, "train.batch_posts": 16}
    return rcrnn_jax.get_config("best", settings | {"sequence.hidden": 4} | (overrides or {}))


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "modernbert"])
def test_packed_posts_give_the_states_of_transformers(family):
    posts, table, expected = encoded_posts(MODELS / family)
    found = jax.jit(partial(encode, read_pretrained(str(MODELS / family), 32)))(table, posts)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_gathered_gradients_equal_those_of_autodiff(monkeypatch):
    (posts, table, _), pretrained = encoded_posts(MODELS / "bert"), read_pretrained(str(MODELS / "bert"), 32)

    def gradients():
        return jax.jit(jax.grad(lambda p: jnp.sin(encode(pretrained, table, posts, p)).sum()))(
            pretrained.params
        )

    ours = gradients()
    monkeypatch.setattr(packed, "_move", packed._gather)
    monkeypatch.setattr("rcrnn_jax.models.transformer.product", lambda _, x, kernel: x @ kernel)
    assert_same_weights(ours, gradients(), 1e-5)


def test_bfloat16_products_and_their_gradients_are_near_the_exact_ones():
    x, kernel, weights = (np.random.default_rng(0).normal(size=s) for s in ((40, 64), (64, 96), (40, 96)))
    found = jax.jit(jax.grad(lambda *given: (product(jnp.bfloat16, *given) * weights).sum(), (0, 1)))(
        x, kernel
    )
    assert_same_weights(found, (weights @ kernel.T, x.T @ weights), 0.3)


def test_older_names_of_the_norms_weights_are_read(tmp_path):
    folder = shutil.copytree(MODELS / "bert", tmp_path / "old")
    weights = load_file(folder / "model.safetensors")
    old = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in weights.items()
    }
    save_file(old, folder / "model.safetensors")
    assert_same_weights(
        read_pretrained(str(folder), 32).params, read_pretrained(str(MODELS / "bert"), 32).params
    )


def changed_copy(family, folder, change):
    folder = shutil.copytree(MODELS / family, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    return str(folder)


def test_modernbert_configs_of_transformers_4_mean_the_same(tmp_path):
    older = {"layer_types": None, "rope_parameters": None, "global_rope_theta": 16e4, "local_rope_theta": 1e4}
    found = read_architecture(changed_copy("modernbert", tmp_path / "model", older), 32)
    assert found == read_architecture(str(MODELS / "modernbert"), 32)
    assert found.rotary == ((16e4, 32), (1e4, 3), (16e4, 32))


def test_the_prefix_stands_between_the_first_mark_and_the_post():
    vocabulary = Vocabulary(tokenizer=read_word_table(str(MODELS / "bert"))[0], prefix="weather w1 ")
    posts = TextEncoder(Cleaner("", ""), vocabulary, 6, framed=True)(["want w0 w1", "", "w0"])
    assert posts.ids.tolist() == [1, 7, 9, 6, 8, 3, 1, 7, 9, 3, 1, 7, 9, 8, 3]
    assert posts.lengths.tolist() == [6, 4, 5]


def test_a_long_post_keeps_its_end_mark():
    tokenizer, _ = read_word_table(str(MODELS / "bert"))
    posts = TextEncoder(Cleaner("", ""), Vocabulary(tokenizer=tokenizer), 4, framed=True)(
        ["want w0 w1", "w0"]
    )
    assert (posts.ids.tolist(), posts.lengths.tolist()) == ([1, 6, 8, 3, 1, 8, 3], [4, 3])


def test_best_learns_and_tags_without_its_source(tmp_path):
    source = shutil.copytree(MODELS / "modernbert", tmp_path / "source")
    (source / "config_sentence_transformers.json").write_text('{"prompts": {"classification": "w9 "}}')
    settings = {"train.learning_rate": 0.01, "encoder.rate": 0.01, "train.epochs": 12, "ensemble.svm": 0}
    trained = rcrnn_jax.train(
        timelines(), tiny_config(settings | {"vectors.source": str(source)}), tmp_path / "run"
    )
    shutil.rmtree(source)
    loaded = rcrnn_jax.load(tmp_path / "run")
    assert loaded.evaluate(timelines()) == trained.metrics["test"]
    assert trained.metrics["test"]["macro_f1"] > 70
    assert loaded.model.members[0].model.text(["w0"]).ids.tolist() == [1, 17, 8, 3]
    backward = timelines()[::-1]
    np.testing.assert_allclose(scores(loaded, backward)[::-1], scores(trained, timelines()), atol=1e-5)


def test_a_sweep_starts_every_run_from_the_pretrained_weights(tmp_path):
    settings = {"encoder.rate": 0, "train.epochs": 1, "ensemble.svm": 0, "ensemble.thresholds": False}
    config = tiny_config(settings | {"loss.name": "ranking", "sequence.name": "linear"})
    results = rcrnn_jax.sweep(timelines(), config, tmp_path, 3, group_size=2)
    first, *_, last = (rcrnn_jax.load(tmp_path / run).model.params for run in results["run"])
    assert_same_weights(last["encoder"], read_pretrained(str(MODELS / "roberta"), 16).params)
    assert not np.allclose(first["output"]["kernel"], last["output"]["kernel"])


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"vectors.source": "random"}, {}, "needs a Hugging Face model"),
        ({"text.max_words": 33}, {}, "reads at most 32 tokens"),
        ({"text.max_words": 2}, {}, "text.max_words"),
        ({}, {"model_type": "gpt2"}, "of type 'gpt2'"),
        ({}, {"position_embedding_type": "relative_key"}, "it has position_embedding_type 'relative_key'"),
        ({}, {"hidden_act": "relu"}, "it has hidden_act 'relu'"),
        ({}, {"auto_map": {"AutoModel": "own.Model"}}, "it has auto_map"),
        ({}, {"num_hidden_layers": 3}, "lack 'encoder.layer.2"),
    ],
)
def test_models_that_would_be_misread_are_refused(settings, change, message, tmp_path):
    folder = changed_copy("roberta", tmp_path / "model", change)
    with pytest.raises(UserError, match=message):
        rcrnn_jax.train(timelines(), tiny_config({"vectors.source": folder} | settings))
