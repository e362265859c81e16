"""Process-wide JAX settings. The command makes them; the library leaves them to its caller."""

import os
import platform
import re
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

_MAX_CPU_DEVICES = 16  # one thread packs batches for all of them
_CACHE_TROUBLE = re.compile(
    r"Error (?P<step>reading|writing) persistent compilation cache entry for '(?P<program>.*?)'"
)
_show_warning = warnings.showwarning


def keep_compiled_programs() -> None:
    """Caches compiled programs on disk for the next command. Call it before JAX is imported."""
    # Commands that share a GPU would otherwise each take three quarters of it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("rcrnn_jax"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**29))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    warnings.filterwarnings("always", _CACHE_TROUBLE.pattern)
    warnings.showwarning = _heal_cache


def _heal_cache(message: Any, *details: Any, **more: Any) -> None:
    """JAX never replaces a cache entry that was cut short, and warns of it for ever. This deletes it."""
    if not (trouble := _CACHE_TROUBLE.match(str(message))):
        return _show_warning(message, *details, **more)
    for entry in Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*-cache"):
        unreadable = trouble["step"] == "reading" and entry.name.startswith(trouble["program"])
        # An entry without its time of access makes every later write fail.
        if unreadable or not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
            with suppress(OSError):
                entry.unlink()
    return None


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split_cpu_into_devices() -> None:
    """A core a device: independent runs use a CPU better than threads of one run do. Call it as above."""
    if "xla_force_host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(core_count(), _MAX_CPU_DEVICES)))


@cache
def _cpu_description() -> str:
    description = Path("/proc/cpuinfo")
    return description.read_text(errors="replace") if description.exists() else ""


def cpu_has_bfloat16() -> bool:
    return "avx512_bf16" in _cpu_description()


def cpu_name() -> str:
    named = re.search(r"model name\s*: (.+)", _cpu_description())
    return f"CPU ({named[1] if named else platform.machine()})"
