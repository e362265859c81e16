"""Runs one sweep on all the hosts of a TPU pod or a GPU cluster. Start the same command on each:

    python launch/multihost.py --config paper_tables --data posts.csv --workdir /mnt/shared/paper

Each host trains its share of the runs on its own devices, into a folder that all of them mount.
On Cloud TPU, Slurm and Open MPI, JAX finds the other hosts itself; elsewhere name them with the flags.
"""

import argparse
import os
from collections.abc import Mapping

from rcrnn_jax.cli import commands
from rcrnn_jax.cli.flags import add_sweep_flags
from rcrnn_jax.cli.main import parse_overrides, reporting_mistakes
from rcrnn_jax.runtime import keep_compiled_programs, split_cpu_into_devices

_WEEK = 7 * 86_400


def has_its_gpus_to_itself(environment: Mapping[str, str]) -> bool:
    """Whether the scheduler has started one process a host, or has given this one a single GPU."""
    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return False
    visible = environment.get("CUDA_VISIBLE_DEVICES", "")
    if visible and "," not in visible:
        return True
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        return environment["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    return environment.get("SLURM_NTASKS", "") == environment.get("SLURM_STEP_NUM_NODES")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter, allow_abbrev=False)
    add_sweep_flags(parser)
    parser.add_argument(
        "--coordinator", metavar="HOST:PORT", help="an address of host 0, which listens there"
    )
    parser.add_argument("--hosts", type=int)
    parser.add_argument("--host_id", type=int, help="from 0")
    flags, rest = parser.parse_known_args()
    overrides, named = parse_overrides(rest), (flags.coordinator, flags.hosts, flags.host_id)
    if not flags.workdir or 0 < named.count(None) < len(named):
        parser.error("give a --workdir, and all or none of --coordinator, --hosts and --host_id")
    keep_compiled_programs()
    split_cpu_into_devices()
    import jax

    jax.config.update("jax_cpu_collectives_implementation", None)  # runs exchange nothing, so no further port
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        *named,
        cluster_detection_method="deactivate" if flags.coordinator else None,
        coordinator_bind_address=flags.coordinator,
        shutdown_timeout_seconds=_WEEK,  # a host that is done waits for the others
    )
    if has_its_gpus_to_itself(os.environ):  # under Slurm and Open MPI, JAX has just kept one of them
        for platform in ("cuda", "rocm"):
            jax.config.update(f"jax_{platform}_visible_devices", "all")
    flags.dry_run, flags.shard = False, (jax.process_index(), jax.process_count())
    commands.sweep(flags, overrides)
    jax.distributed.shutdown()


if __name__ == "__main__":
    with reporting_mistakes():
        main()
