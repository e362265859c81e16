"""Each contestant runs as a process of its own."""

import math
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Done(NamedTuple):
    seconds: float
    gigabytes: float  # at the peak
    output: str


def run(*words: object) -> Done:
    # A child's peak memory starts from its parent's, so a small Python stands between them.
    measured = (
        "import os, subprocess, sys; _, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
        "print(usage.ru_maxrss / 2**20); sys.exit(bool(status))"  # Linux counts in KB
    )
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", measured, sys.executable, *map(str, words)],
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return Done(time.perf_counter() - began, float(peak), output)


def rcrnn(*words: object) -> Done:
    return run("-m", "rcrnn_jax", *words)


def race(
    peers: dict[str, Callable[[], float]], ours: dict[str, Callable[[], float]], posts: int, rounds: int
) -> None:
    """Each contestant returns its seconds for that many posts. They take turns, and each keeps its best."""
    best = dict.fromkeys(peers | ours, math.inf)
    for _ in range(rounds):
        best = {name: min(best[name], measure()) for name, measure in (peers | ours).items()}
    to_beat = min(best[name] for name in peers)
    for name, seconds in best.items():
        rate = f"{posts / seconds:10,.0f} posts/s" if posts > 1 else ""
        print(f"{name:50} {seconds:8.3f} s {rate:18} {to_beat / seconds:6.2f}x", flush=True)
