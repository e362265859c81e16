"""Compiles each preset's real programs for an H100, and shows what the compiler counts. No GPU is needed.

    pip install --no-deps jax-cuda13-plugin jax-cuda13-pjrt   # and jax, all at 0.11, with ptxas on the PATH
    JAX_PLATFORMS=cpu python benchmarks/programs.py paper:1 paper:64 fast:64 best:64

Keep that plugin out of the tests' environment. A loop's body counts once, so `train` is one step. On a
machine with a GPU the programs are compiled for that, and the step is timed too.
"""

import argparse
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import workload as w
from jax._src import xla_bridge
from jax.experimental import topologies
from jaxlib import _hlo, _jax

import rcrnn_jax
from rcrnn_jax.console import log
from rcrnn_jax.data.dataset import load_dataset
from rcrnn_jax.methods.network import NetworkMethod
from rcrnn_jax.models import kernels
from rcrnn_jax.models.blocks import BLOCK
from rcrnn_jax.models.encoders import CNN
from rcrnn_jax.models.scoring import Scorer, Weights
from rcrnn_jax.training.batches import make_batches
from rcrnn_jax.training.group import CHUNK, Workload
from rcrnn_jax.training.step import Settings, traced_settings

H100 = "NVIDIA H100 80GB HBM3"
# What XLA needs to know of the device, from NVIDIA's specifications.
H100_TARGET = f"""
platform_name: "CUDA"  device_description_str: "{H100}"  dnn_version_info {{ major: 9 minor: 10 }}
gpu_device_info {{
  cuda_compute_capability {{ major: 9 feature_extension: ACCELERATED_FEATURES }}
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  l2_cache_size: 52428800  device_memory_size: 84942979072  memory_bandwidth: 3352320000000
}}"""


def workload_of(preset: str) -> tuple[Workload, Settings]:
    """`paper` gets the timing workload, and the others the built-in corpus."""
    with tempfile.TemporaryDirectory() as folder:
        table, vectors = w.write_files(Path(folder), w.DEV) if preset == "paper" else (None, None)
        own = {"vectors.source": str(vectors), "data.max_none_share": 1} if vectors else {}
        config = rcrnn_jax.get_config(preset, own)
        dataset = load_dataset(table, config.data)
        work = NetworkMethod(config, dataset).workload(config, config.train.dropout > 0)
    return work, traced_settings(config, dataset.class_counts, True, len(work.train.plan(0, 0)), {})


def over_runs(runs: int, function: Callable[..., Any], own: int) -> Callable[..., Any]:
    """As a mesh does on one device: the first `own` arguments have an axis of runs, unless there is one."""
    if runs == 1:
        return function
    return lambda *given: jax.vmap(lambda *each: function(*each, *given[own:]))(*given[:own])


def chunk_of(work: Workload, runs: int) -> np.ndarray:
    steps = np.stack([work.train.plan(seed, 0)[:CHUNK] for seed in range(runs)])
    return steps[0] if runs == 1 else steps


def programs(work: Workload, settings: Settings, runs: int) -> Iterator[tuple[str, Callable[..., Any], Any]]:
    """Each with the shapes of its arguments."""
    pack = over_runs(
        runs, lambda steps, arrays: make_batches(work.train.layout, work.train.gap, arrays, steps), 1
    )
    packing = chunk_of(work, runs), work.train.arrays
    yield "pack", pack, packing
    start = partial(work.learner.start, settings)
    starts = start if runs == 1 else lambda *given: jax.vmap(lambda _: start(*given))(np.arange(runs))
    state = jax.eval_shape(starts, work.table, work.example())
    training = state, jax.eval_shape(pack, *packing), work.table, np.int32(0)
    yield "train", over_runs(runs, work.learner.chunk, 2), training

    calls: dict[str, Any] = {}

    def recording(function: Callable[..., Any], own: int, donate: bool = False) -> Callable[..., Any]:
        def record(*given: Any) -> Any:
            result = jax.eval_shape(lifted := over_runs(runs, function, own), *given)
            buckets = [each.posts.buckets[0].words for each in given if hasattr(each, "posts")]
            calls[" ".join(map(str, [function.__name__.strip("_"), *buckets]))] = lifted, given
            return result

        return record

    scorer, weights = Scorer(*work.scoring, recording), Weights(state.params, {})
    words = np.unique(work.dev.words.ids) if runs > 1 else np.arange(len(work.table))
    features = scorer.word_features(weights, (work.table, words))
    block = next(iter(scorer.plan(work.dev).blocks))
    prepared, states = scorer._blank[BLOCK](weights, features, None)
    scorer._stream(states, weights, scorer._encoded(prepared, weights, features, block), block.schedules)
    yield from ((name, *call) for name, call in calls.items())


def compile_for(device: Any, function: Callable[..., Any], arguments: Any, donate: bool) -> Any:
    sharding = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype), sharding=sharding),
        arguments,
    )
    return jax.jit(function, donate_argnums=(0,) * donate).trace(*shapes).lower().compile()


def counts(program: Any) -> str:
    text, memory = program.as_text(), program.memory_analysis()
    cost = _jax.hlo_module_cost_analysis(xla_bridge.get_backend("cpu"), _hlo.hlo_module_from_text(text))
    size = memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
    kernel_count = len(re.findall(r" (?:fusion|custom-call)\(", text))
    size -= memory.alias_size_in_bytes
    return f"{size / 1e6:10,.0f} {cost['bytes accessed'] / 1e9:9.2f} {kernel_count:8}"


def step_seconds(program: Any, work: Workload, settings: Settings, runs: int) -> float:
    state = jax.jit(work.learner.start)(settings, work.table, work.example())
    batches = work.train.batches(chunk_of(work, 1), work.train.layout)
    if runs > 1:
        state = jax.tree.map(lambda x: jax.lax.broadcast(x, (runs,)), state)
        each = [work.train.batches(steps, work.train.layout) for steps in chunk_of(work, runs)]
        batches = jax.tree.map(lambda *x: np.stack(x), *each)
    state, shared = (
        jax.tree.map(jax.numpy.copy, state),
        jax.device_put((batches, work.table, np.int32(CHUNK))),
    )
    seconds = []
    for _ in range(7):
        began = time.perf_counter()
        state = jax.block_until_ready(program(state, *shared))
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)) / CHUNK


def host_seconds(work: Workload, runs: int) -> float:
    """What the host does for a step of all runs: their shuffling."""
    began = time.thread_time()
    plans = np.concatenate([work.train.plan(seed, 1) for seed in range(runs)])
    return (time.thread_time() - began) / (len(plans) / runs)


def pretend_to_have_an_h100() -> Any:
    from jax._src.pallas.triton import gpu_info

    jax.default_backend = lambda: "gpu"
    kernels._has_ampere_or_later, kernels._interpreted = lambda: True, lambda: False
    gpu_info.get_device_kind = lambda: H100
    return topologies.get_topology_desc("", "cuda", target_config=H100_TARGET, topology="1x1x1").devices[0]


def cpu_seconds() -> float:
    """Of this process and of the assemblers that it starts."""
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="+", metavar="PRESET:RUNS")
    parser.add_argument("--plain", action="store_true", help="XLA's loops in place of the Pallas kernels")
    parser.add_argument("--taps", action="store_true", help="a product for each place in the CNN's window")
    parser.add_argument("--only", help="the one program to compile, such as train")
    flags, real = parser.parse_args(), jax.default_backend() == "gpu"
    device = jax.devices()[0] if real else pretend_to_have_an_h100()
    if flags.plain:
        kernels._has_ampere_or_later = lambda: False
    if flags.taps:
        del CNN.per_position
    log.setLevel("WARNING")
    print(f"{'':26} {'CPU s':>6} {'Memory, MB':>10} {'GB moved':>9} {'Kernels':>8}")
    for what in flags.what:
        preset, runs = what.split(":")[0], int(what.split(":")[1])
        work, settings = workload_of(preset)
        for name, function, arguments in programs(work, settings, runs):
            if flags.only in (None, name):
                began = cpu_seconds()
                program = compile_for(
                    device, function, arguments, donate=name.startswith(("train", "encode"))
                )
                line = f"{what:10} {name:15} {cpu_seconds() - began:6.1f} {counts(program)}"
                if real and name == "train":
                    line += f"   {1e3 * step_seconds(program, work, settings, runs):.3f} ms a step"
                print(line, flush=True)
        print(f"{what:10} the host needs {1e3 * host_seconds(work, runs):.3f} ms a step")


if __name__ == "__main__":
    main()
