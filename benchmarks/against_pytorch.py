"""The paper's network beside the PyTorch peer, on a workload of the paper's shape."""

import json
import os
import statistics
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import workload as w
from processes import HERE, Done, race, rcrnn, run

POSTS = sum(w.TRAIN[0])
EPOCHS = 6  # the first compiles


@cache
def on_gpu() -> bool:
    return run("-c", "import jax; print(jax.default_backend())").output == "gpu"


def peers(*modes: str) -> dict[str, Callable[[], float]]:
    def seconds(mode: str) -> float:
        return float(run(HERE / "torch_peer.py", *mode.split()).output.split()[-1])

    return {f"PyTorch {mode}": partial(seconds, mode) for mode in modes}


def training_modes() -> list[str]:
    return ["graphs --compile", "bf16 --compile"] if on_gpu() else ["bf16 --compile", "float32 --compile"]


def paper(command: str, workdir: Path | str, *flags: object, epochs: int = EPOCHS) -> Done:
    limits = (f"--config.train.{key}={epochs}" for key in ("epochs", "patience"))
    return rcrnn(
        command, "--workdir", workdir, "--config=paper", "--config.data.max_none_share=1", *limits, *flags
    )


def epoch_seconds(command: str, *flags: object) -> float:
    """The median epoch after the first, as the loop logs it: shuffling, packing, steps and dev scoring."""
    with tempfile.TemporaryDirectory() as workdir:
        paper(command, workdir, *flags)
        history = next(Path(workdir).rglob("history.jsonl")).read_text().splitlines()
    return statistics.median(json.loads(line)["seconds"] for line in history[1:])


def workload(folder: Path, dev: tuple = w.TOKEN_DEV) -> list[str]:
    posts, vectors = w.write_files(Path(tempfile.mkdtemp(dir=folder)), dev)
    return [f"--data={posts}", f"--config.vectors.source={vectors}"]


def epoch(folder: Path, flags: Namespace) -> None:
    """One run's epoch."""
    ours = {"rcrnn train": partial(epoch_seconds, "train", *workload(folder))}
    race(peers(*training_modes()), ours, POSTS, flags.rounds)


def variants(folder: Path, flags: Namespace) -> None:
    """The same with the other two encoders, and with the two-way GRU."""
    for key, name in (("encoder", "average"), ("encoder", "gru_attention"), ("sequence", "bigru")):
        ours = partial(epoch_seconds, "train", *workload(folder), f"--config.{key}.name={name}")
        modes = (f"{mode} --variant {name}" for mode in training_modes())
        race(peers(*modes), {f"rcrnn train, {name}": ours}, POSTS, flags.rounds)


def sweep(folder: Path, flags: Namespace) -> None:
    """An epoch a run in a sweep, with dev scoring."""
    runs = flags.runs or (64 if on_gpu() else os.cpu_count())
    ours = partial(
        epoch_seconds, "sweep", *workload(folder, w.DEV), f"--seeds={runs}", f"--group_size={runs}"
    )
    mode = "graphs --compile --runs 16" if on_gpu() else "bf16 --compile"
    race(peers(mode), {f"rcrnn sweep, each of {runs} runs": lambda: ours() / runs}, POSTS, flags.rounds)


def thousand(folder: Path, flags: Namespace) -> None:
    """1,000 runs of 20 epochs, from command to exit."""
    runs, os.environ["JAX_COMPILATION_CACHE_DIR"] = flags.runs or 1000, str(folder / "empty")
    done = paper("sweep", folder / "sweep", *workload(folder, w.DEV), f"--seeds={runs}", epochs=20)
    print(f"{runs:,} runs of 20 epochs, with compiling and saving: {done.seconds:.0f} s")


def tagging(folder: Path, flags: Namespace) -> None:
    """`rcrnn predict` on a million posts, file to file, against the peer's model alone."""
    data, copies, many = workload(folder), 60, folder / "many.csv"
    paper("train", folder / "model", *data, epochs=1)
    header, *rows = Path(data[0].removeprefix("--data=")).read_text().splitlines()[: POSTS + 1]
    many.write_text("\n".join([header, *(f"{copy}{row}" for copy in range(copies) for row in rows)]))
    words = "predict", "--model", folder / "model", "--data", many, "--output", folder / "out.csv"
    ours = {f"rcrnn predict, {copies} times the posts": lambda: rcrnn(*words).seconds / copies}
    race(peers("predict --compile"), ours, POSTS, flags.rounds)
