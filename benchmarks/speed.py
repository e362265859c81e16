"""Times the real commands, beside their peers where they have any. Run it on an otherwise idle machine."""

import argparse
import tempfile
from pathlib import Path

import against_pytorch
import commands

from rcrnn_jax.files import BUILT_IN_CORPUS

BENCHMARKS = {
    name: getattr(module, name)
    for module, names in (
        (against_pytorch, ("epoch", "variants", "sweep", "thousand", "tagging")),
        (commands, ("fasttext", "latency", "scaling", "shapes", "indexing")),
    )
    for name in names
}

if __name__ == "__main__":
    listed = "\n".join(f"  {name:10}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        description=f"{__doc__}\n\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", nargs="+", choices=BENCHMARKS, metavar="WHAT")
    parser.add_argument(
        "--table", default=BUILT_IN_CORPUS, help="labelled posts (default: the built-in corpus)"
    )
    parser.add_argument("--models", nargs="+", type=Path, help="default: `fast`, trained on the table")
    parser.add_argument("--posts", type=int, default=10_000)
    parser.add_argument("--runs", type=int, help="in a sweep (default: 64 on a GPU, else a core each)")
    parser.add_argument("--rounds", type=int, default=2)
    flags = parser.parse_args()
    for name in flags.what:
        print(f"\n{BENCHMARKS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](Path(folder), flags)
