"""The branches that accelerators take, in values and gradients. On a CPU, Pallas interprets the kernels."""

import runpy
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_weights, small_config, timelines
from test_network import VARIANTS, Case
from test_packing import training_set

import rcrnn_jax
from rcrnn_jax import files
from rcrnn_jax.models import kernels
from rcrnn_jax.models.gru import GRU
from rcrnn_jax.models.packed import Bucket, Packed
from rcrnn_jax.models.pooling import k_max
from rcrnn_jax.models.scoring import Scorer, Weights
from rcrnn_jax.training.batches import make_batches
from rcrnn_jax.training.group import Group


def both_ways(function, monkeypatch):
    """Its results from the plain loops, and from the kernels."""
    results = []
    for fused in (False, True):
        monkeypatch.setattr(kernels, "_has_ampere_or_later", lambda fused=fused: fused)
        program = jax.jit(lambda: function())  # a new function, so that it is traced again
        assert ("pallas_call" in str(program.trace().jaxpr)) == fused
        results.append(jax.tree.map(lambda x: np.asarray(x, np.float32), program()))
    return results


@pytest.mark.parametrize(("k", "extra"), [(3, 2), (1, 0), (3, 0)])
def test_the_pooling_kernels_are_exact(k, extra, monkeypatch):
    rng, lengths = np.random.default_rng(0), jnp.array([[0, 1, 9, 2, 0], [5, 0, 0, 6, 3]])
    maps = jnp.asarray(rng.integers(-4, 5, (2, 30, 131)), jnp.bfloat16)  # with many ties
    weights = rng.integers(-9, 9, (5, k, 131))

    def pooled(maps, lengths):
        posts = Packed(jnp.zeros(30, int), lengths, 2, (Bucket(2, 16), Bucket(3, 4)))
        values, back = jax.vjp(lambda maps: k_max(maps, posts, k, extra), maps)
        return values, back(jnp.asarray(weights, values.dtype))

    assert_same_weights(*both_ways(lambda: jax.vmap(pooled)(maps, lengths), monkeypatch), 0)


@pytest.mark.parametrize(("hidden", "lanes", "backward"), [(5, 3, False), (100, 18, True)])
def test_the_gru_kernels_are_near_the_float32_loop(hidden, lanes, backward, monkeypatch):
    rng, gru = np.random.default_rng(0), GRU(hidden, backward, jnp.bfloat16)
    inputs, starts = rng.normal(size=(lanes, 7, 3 * hidden)), rng.random((lanes, 7)) < 0.3
    starts[:, 0] = True
    params = GRU(hidden).init(jax.random.key(0), inputs, starts)

    def loss(params, inputs):
        states = gru.apply(params, inputs, starts)
        return jnp.sin(3 * states).sum(), states

    plain, fused = both_ways(lambda: jax.grad(loss, (0, 1), has_aux=True)(params, inputs), monkeypatch)
    for found, expected in zip(jax.tree.leaves(fused), jax.tree.leaves(plain), strict=True):
        assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("gap", [0, 2])
def test_batches_that_are_made_on_the_device_equal_the_hosts(gap):
    rng = np.random.default_rng(0)
    train = training_set([rng.integers(0, 9, size).tolist() for size in rng.integers(1, 7, 30)])
    make, steps = partial(make_batches, train.layout, gap), train.plan(0, 0)
    assert_same_weights(jax.jit(make)(train.arrays, steps), make(train.arrays, steps), 0)


@pytest.mark.parametrize("variant", ["rcrnn", "several widths", "1-max", "attention"])
def test_an_accelerators_bfloat16_layers_are_near_the_reference(variant, monkeypatch):
    exact, narrow = Case(VARIANTS[variant]), Case(VARIANTS[variant], dtype=jnp.bfloat16)

    def loss_and_gradients(case):
        function = jax.jit(jax.value_and_grad(case.learner.summed_loss))
        return function(case.params, case.state, case.batch, None)

    expected = jax.tree.leaves(loss_and_gradients(exact)[1])
    monkeypatch.setattr(kernels, "_has_ampere_or_later", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    loss, gradients = loss_and_gradients(narrow)
    assert float(loss) == pytest.approx(exact.plain_loss(exact.params), rel=0.01)
    for found, right in zip(jax.tree.leaves(gradients), expected, strict=True):
        assert np.linalg.norm(found - right) < 0.1 * np.linalg.norm(right)


def test_a_group_learns_on_an_accelerators_branches(monkeypatch, tmp_path):
    monkeypatch.setattr(kernels, "_has_ampere_or_later", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    config = small_config({"train.precision": "bfloat16", "train.epochs": 8, "sequence.hidden": 7})
    assert rcrnn_jax.sweep(timelines(), config, tmp_path, 3, group_size=2)["test_macro_f1"].min() > 80


def test_float32_is_asked_of_an_accelerator_in_training_and_scoring(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    case = Case({"train.precision": "float32"})
    scorer, words = Scorer(case.network, 0, 8), (None, np.arange(9))
    with jax.default_matmul_precision("default"):
        step = jax.jit(case.learner.step).lower(case.state, case.batch, None)
        scoring = scorer.word_features.lower(Weights(case.params, {}), words)
    for program in (step, scoring):
        products = [line for line in program.as_text().splitlines() if "stablehlo.dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)


def test_a_group_shrinks_when_memory_runs_out_and_a_single_run_says_so(monkeypatch, tmp_path, said):
    original, limit = Group.dev_scores, 1
    config = small_config({"encoder.name": "average", "sequence.name": "linear"})

    def dev_scores(group):
        if group.mesh.runs_per_device > limit:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return original(group)

    expected = rcrnn_jax.sweep(timelines(), config, tmp_path / "roomy", 3, group_size=1)
    monkeypatch.setattr(Group, "dev_scores", dev_scores)
    found = rcrnn_jax.sweep(timelines(), config, tmp_path / "tight", 3, group_size=2)
    assert "Going on with 1 runs at once" in said()
    np.testing.assert_allclose(found["test_average_precision"], expected["test_average_precision"], atol=0.5)
    limit = 0
    with pytest.raises(rcrnn_jax.UserError, match="One run does not fit"):
        rcrnn_jax.train(timelines(), config)


@pytest.mark.parametrize(
    ("environment", "all_gpus"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, True),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, False),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "2", "CUDA_VISIBLE_DEVICES": "1"}, True),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, True),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, False),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "JAX_LOCAL_DEVICE_IDS": "2"}, False),
    ],
)
def test_a_host_with_one_process_gives_it_all_its_gpus(environment, all_gpus):
    launcher = runpy.run_path(str(Path(__file__).parents[1] / "launch" / "multihost.py"))
    assert launcher["has_its_gpus_to_itself"](environment) == all_gpus


def test_a_bucket_is_refused_before_anything_is_trained(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(
        f"/dev/a / ext4 rw 0 0\nmine {tmp_path}/my\\040bucket fuse.gcsfuse rw 0 0\n"
    )
    monkeypatch.setattr(files, "_MOUNTS", tmp_path / "mounts")
    with pytest.raises(rcrnn_jax.UserError, match="lies in a bucket"):
        rcrnn_jax.sweep(timelines(), "guess", tmp_path / "my bucket" / "runs")
    assert len(rcrnn_jax.sweep(timelines(), "guess", tmp_path / "my bucket too", 1)) == 1
