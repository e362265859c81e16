"""On a GPU: runs the tests of the code that it executes, then takes each ratio against PyTorch.

python benchmarks/device.py [--no_tests]
"""

import os
import subprocess
import sys
import time

from against_pytorch import on_gpu
from processes import HERE

TESTS = (
    "accelerators",
    "network",
    "layers",
    "training",
    "parts",
    "transformer",
    "inputs",
    "formats",
    "sweeps",
)


def python(*words: object) -> int:
    return subprocess.run([sys.executable, *map(str, words)], cwd=HERE.parent).returncode


if __name__ == "__main__":
    if not on_gpu():
        sys.exit("JAX finds no GPU. Install its CUDA build: pip install 'jax[cuda13]'")
    began, failed = time.perf_counter(), 0
    if "--no_tests" not in sys.argv:
        files = (f"tests/test_{name}.py" for name in TESTS)
        failed = python("-m", "pytest", "-n", min(os.cpu_count() or 1, 14), "--dist=worksteal", *files)
    failed |= python(HERE / "speed.py", "epoch", "sweep", "--rounds=1")
    print(f"\nAll in {time.perf_counter() - began:.0f} s.")
    sys.exit(failed)
