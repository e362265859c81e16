"""A preset's test score on each of the six tables of docs/results.md, as `rcrnn train` gives it.

python benchmarks/corpora.py FOLDER WORKDIR [--preset best] [--alone] [--seeds 0 1 2] [--tables annomi ...]

FOLDER holds the tables as NAME.csv. Finished runs in WORKDIR are not trained again.
"""

import argparse
from pathlib import Path

import numpy as np

import rcrnn_jax
from rcrnn_jax.runtime import keep_compiled_programs

FOLDS = {"data.folds": 5, "data.seed": 0}  # the presets were chosen with data.seed=1
TABLES = {
    "purchase": {},
    "airline": {},
    "replab2013": {},
    "rumour_switch": FOLDS,
    "annomi": FOLDS,
    "dailydialog": {},
}
ALONE = {"sequence.name": "linear", "train.window": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--alone", action="store_true", help="each post is read without its timeline")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    flags = parser.parse_args()
    keep_compiled_programs()
    name = flags.preset + "-alone" * flags.alone
    for table in flags.tables:
        scores = []
        for seed in flags.seeds:
            settings = TABLES[table] | (ALONE if flags.alone else {}) | {"seed": seed}
            config, workdir = rcrnn_jax.get_config(flags.preset, settings), f"{name}-{table}-{seed}"
            tagger = rcrnn_jax.train(flags.folder / f"{table}.csv", config, flags.workdir / workdir)
            scores.append(tagger.metrics["test"]["macro_f1"])
        spread = f" ± {np.std(scores, ddof=1):.1f}" if len(scores) > 1 else ""
        print(f"{name} on {table}: {np.mean(scores):.1f}{spread} {np.round(scores, 2)}", flush=True)


if __name__ == "__main__":
    main()
