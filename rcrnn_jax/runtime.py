"""Process-wide JAX settings. The command makes them; the library leaves them to its caller."""

import os
from pathlib import Path

import platformdirs

_MAX_CPU_DEVICES = 16  # one thread packs batches for all of them


def keep_compiled_programs() -> None:
    """Caches compiled programs on disk for the next command. Call it before JAX is imported."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("rcrnn_jax"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**29))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split_cpu_into_devices() -> None:
    """A core a device: independent runs use a CPU better than threads of one run do. Call it as above."""
    if "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(core_count(), _MAX_CPU_DEVICES)))


def cpu_has_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and b"avx512_bf16" in flags.read_bytes()
