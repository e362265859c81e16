"""Times the real commands beside the PyTorch peer, on an otherwise idle machine.

    python benchmarks/speed.py epoch [TABLE ...]   one run's epoch; posts a second on any tables given
    python benchmarks/speed.py variants            the same with the other encoders, and the two-way GRU
    python benchmarks/speed.py sweep               an epoch a run in a sweep, dev scoring included
    python benchmarks/speed.py thousand            1,000 runs of 20 epochs, from command to exit
    python benchmarks/speed.py tagging             `rcrnn predict`, file to file

Every contestant is a process of its own. They take turns for several rounds, and each keeps its best.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workload as w

POSTS = sum(w.TRAIN[0])
EPOCHS = 6  # the first compiles


def run(*words: object) -> subprocess.CompletedProcess:
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def peer(mode: str) -> float:
    return float(run(Path(__file__).with_name("torch_peer.py"), *mode.split()).stdout.split()[-1])


def rcrnn(
    command: str, workdir: Path | str, *flags: object, epochs: int = EPOCHS
) -> subprocess.CompletedProcess:
    limits = (f"--config.train.{key}={epochs}" for key in ("epochs", "patience"))
    paper = "--config=paper", "--config.data.max_none_share=1"
    return run("-m", "rcrnn_jax", command, "--workdir", workdir, *paper, *limits, *flags)


def epoch_seconds(command: str, *flags: object) -> float:
    """The median epoch after the first, as the loop logs it: shuffling, packing, steps and dev scoring."""
    with tempfile.TemporaryDirectory() as workdir:
        rcrnn(command, workdir, *flags)
        history = next(Path(workdir).rglob("history.jsonl")).read_text().splitlines()
    return statistics.median(json.loads(line)["seconds"] for line in history[1:])


def workload(folder: Path, dev: tuple) -> list[str]:
    posts, vectors = w.write_files(Path(tempfile.mkdtemp(dir=folder)), dev)
    return [f"--data={posts}", f"--config.vectors.source={vectors}"]


def show(name: str, seconds: float, posts: int, ratio: str = "") -> None:
    print(f"{name:50} {seconds * 1e3:9.1f} ms {posts / seconds:11,.0f} posts/s {ratio}")


def race(modes: list[str], ours: dict[str, Callable[[], float]], rounds: int) -> None:
    """Each contestant returns its seconds for one pass over the training posts."""
    peers = {f"PyTorch {mode}": partial(peer, mode) for mode in modes}
    best = dict.fromkeys(peers | ours, math.inf)
    for _ in range(rounds):
        best = {name: min(best[name], measure()) for name, measure in (peers | ours).items()}
    to_beat = min(best[name] for name in peers)
    for name, seconds in best.items():
        show(name, seconds, POSTS, f"{to_beat / seconds:6.2f}x")


def table_rate(table: str) -> None:
    from rcrnn_jax import get_config
    from rcrnn_jax.console import log
    from rcrnn_jax.data.dataset import load_dataset

    log.setLevel("WARNING")
    posts = len(load_dataset(table, get_config().data).splits["train"])
    show(f"{Path(table).name}, dev scoring included", epoch_seconds("train", f"--data={table}"), posts)


def tagging_seconds(folder: Path, copies: int) -> Callable[[], float]:
    """The whole command on `copies` of the training posts, as seconds for one copy."""
    flags = workload(folder, w.TOKEN_DEV)
    rcrnn("train", folder / "model", *flags, epochs=1)
    header, *rows = Path(flags[0].removeprefix("--data=")).read_text().splitlines()[: POSTS + 1]
    (folder / "many.csv").write_text(
        "\n".join([header, *(f"{i}{row}" for i in range(copies) for row in rows)])
    )

    def measure() -> float:
        began, files = time.perf_counter(), ("--data", folder / "many.csv", "--output", folder / "out.csv")
        run("-m", "rcrnn_jax", "predict", "--model", folder / "model", *files)
        return (time.perf_counter() - began) / copies

    return measure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("epoch", "variants", "sweep", "thousand", "tagging"))
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--runs", type=int, help="in the sweep (default: 64 on a GPU, else a core each)")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    gpu = run("-c", "import jax; print(jax.default_backend())").stdout.strip() == "gpu"
    modes = ["graphs --compile", "bf16 --compile"] if gpu else ["bf16 --compile", "bf16", "float32 --compile"]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        full = workload(folder, w.DEV)
        if flags.what == "epoch":
            ours = {
                "rcrnn train, a dev set of 8 posts": partial(
                    epoch_seconds, "train", *workload(folder, w.TOKEN_DEV)
                ),
                "rcrnn train, the paper's dev set": partial(epoch_seconds, "train", *full),
            }
            race(modes, ours, flags.rounds)
            for table in flags.tables:
                table_rate(table)
        elif flags.what == "variants":
            small = workload(folder, w.TOKEN_DEV)
            for key, name in (("encoder", "average"), ("encoder", "gru_attention"), ("sequence", "bigru")):
                ours = {
                    f"rcrnn train, {name}": partial(
                        epoch_seconds, "train", *small, f"--config.{key}.name={name}"
                    )
                }
                own = [
                    mode for mode in modes if name == "bigru" or mode != "bf16 --compile"
                ]  # compiles pooling alone
                race([f"{mode} --variant {name}" for mode in own], ours, flags.rounds)
        elif flags.what == "sweep":
            runs = flags.runs or (64 if gpu else os.cpu_count())
            sweep = partial(epoch_seconds, "sweep", *full, f"--seeds={runs}", f"--group_size={runs}")
            ours = {f"rcrnn sweep, each of {runs} runs": lambda: sweep() / runs}
            race(["graphs --compile --runs 16"] if gpu else modes[:1], ours, flags.rounds)
        elif flags.what == "tagging":
            race(
                ["predict --compile"],
                {f"rcrnn predict, {60 * POSTS:,} posts": tagging_seconds(folder, 60)},
                flags.rounds,
            )
        else:
            runs, began = flags.runs or 1000, time.perf_counter()
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "empty")
            rcrnn("sweep", folder / "sweep", *full, f"--seeds={runs}", epochs=20)
            print(
                f"{runs:,} runs of 20 epochs, with compiling and saving: {time.perf_counter() - began:.0f} s"
            )


if __name__ == "__main__":
    main()
