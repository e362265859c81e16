"""Submits a sweep to Slurm as a job array, each task taking a share of the runs.

    python launch/slurm.py --config paper_tables --data posts.csv --workdir runs/paper \\
        --partition gpu --account lab --gpus 1 --time 120 --tasks 4

The folder, the data, this Python and the Hugging Face cache must be visible from the nodes. A task that
reaches its time limit is requeued and resumes. After any other failure, run the same command again.
"""

import argparse
import os
import shutil
from pathlib import Path

from rcrnn_jax.cli import commands
from rcrnn_jax.cli.flags import add_sweep_flags
from rcrnn_jax.cli.main import parse_overrides, reporting_mistakes
from rcrnn_jax.console import log
from rcrnn_jax.errors import UserError, import_extra
from rcrnn_jax.provenance import source_fingerprint
from rcrnn_jax.runtime import keep_compiled_programs, split_cpu_into_devices
from rcrnn_jax.sweeps.grids import load_grid
from rcrnn_jax.sweeps.plan import make_plan
from rcrnn_jax.sweeps.store import SweepFolder

_REQUEUES = 50


class Task:
    """What an array task runs."""

    def __call__(self, flags: argparse.Namespace, overrides: dict[str, str]) -> None:
        os.environ["HF_HUB_OFFLINE"] = "1"
        keep_compiled_programs()
        split_cpu_into_devices()
        import jax

        if flags.gpus and jax.default_backend() != "gpu":
            raise UserError("A GPU was asked for, but JAX finds none. Install its CUDA build: 'jax[cuda13]'.")
        commands.sweep(flags, overrides)

    def checkpoint(self, *arguments: object) -> object:
        """submitit calls this at the time limit, and requeues what it returns."""
        import submitit

        return submitit.helpers.DelayedSubmission(self, *arguments)


def parse_flags() -> tuple[argparse.Namespace, dict[str, str]]:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter, allow_abbrev=False)
    add_sweep_flags(parser)
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--gpus", type=int, default=0, help="a task")
    parser.add_argument("--cpus", type=int, help="a task (default: 4 with a GPU, else 1)")
    parser.add_argument("--memory", metavar="SIZE", help="a task, such as 16G (default: the cluster's)")
    parser.add_argument("--time", metavar="MINUTES", type=int, default=120, help="a task's limit")
    parser.add_argument("--tasks", type=int, default=4, help="the array's size")
    flags, rest = parser.parse_known_args()
    if not flags.workdir or min(flags.tasks, flags.time) < 1:
        parser.error("give a --workdir, and 1 or more for --tasks and --time")
    return flags, parse_overrides(rest)


def main() -> None:
    flags, overrides = parse_flags()
    submitit = import_extra("submitit", "slurm", "Submitting to Slurm")
    if not shutil.which("sbatch"):
        raise UserError("There is no sbatch here. Run this on the cluster's login node.")
    # Planning finds mistakes before any queueing, and downloads the vectors for nodes that are offline.
    plan = make_plan(load_grid(flags.config), commands.data(flags), flags.seeds, overrides, flags.labels)
    folder = SweepFolder(Path(flags.workdir))
    folder.settle_old_results(plan, source_fingerprint(), flags.old_results)
    shards = [
        (index, flags.tasks)
        for index in range(flags.tasks)
        if any(
            folder.run(run.id).status == "waiting"
            for group in plan.share(index, flags.tasks)
            for run in group.runs
        )
    ]
    if not shards:
        return commands.sweep(argparse.Namespace(**vars(flags), dry_run=False, shard=(0, 1)), overrides)

    executor = submitit.SlurmExecutor(folder.path / "slurm", max_num_timeout=_REQUEUES)
    executor.update_parameters(
        job_name="rcrnn",
        partition=flags.partition,
        account=flags.account,
        gres=f"gpu:{flags.gpus}" if flags.gpus else None,
        cpus_per_task=flags.cpus or (4 if flags.gpus else 1),
        mem=flags.memory,
        time=flags.time,
        signal_delay_s=30,
    )
    shares = [argparse.Namespace(**vars(flags), dry_run=False, shard=shard) for shard in shards]
    try:
        jobs = executor.map_array(Task(), shares, [overrides] * len(shares))
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the array: {error}") from error
    log.info(f"Submitted {', '.join(job.job_id for job in jobs)}. Logs go to {executor.folder}.")
    return None


if __name__ == "__main__":
    with reporting_mistakes():
        main()
