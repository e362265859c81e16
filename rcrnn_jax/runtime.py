"""Process-wide JAX settings. The command makes them; the library leaves them to its caller."""

import os

import platformdirs


def keep_compiled_programs() -> None:
    """Caches compiled programs on disk for the next command. Call it before JAX is imported."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", platformdirs.user_cache_dir("rcrnn_jax"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**29))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
