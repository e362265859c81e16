"""The code, libraries, hardware and command behind a run."""

import platform
import shlex
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from rcrnn_jax.files import digest

Record = dict[str, Any]
_PACKAGE = Path(__file__).parent
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn", "pandas", "tokenizers")


def _source_on_disk() -> str:
    """Line ends do not count, and neither do the named grids, which only a wheel keeps in the package."""
    files = (path for path in _PACKAGE.rglob("*.py") if path.parent != _PACKAGE / "configs")
    sources = {path.relative_to(_PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in files}
    return digest(sources)


_SOURCE_AT_IMPORT = _source_on_disk()


def source_fingerprint() -> str:
    """After an edit in a running process, the code may be the old, the new or both. That gets its own."""
    now = _source_on_disk()
    return now if now == _SOURCE_AT_IMPORT else digest(_SOURCE_AT_IMPORT, now)


@cache
def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "unknown"


def version_line() -> str:
    return f"rcrnn_jax {_version('rcrnn_jax')} (source {source_fingerprint()})"


def record(environment: Mapping[str, str]) -> Record:
    """`environment` is what `Method.environment` gives."""
    program, *words = sys.argv or [""]
    name = "rcrnn" if Path(program).parts[-2:] == (_PACKAGE.name, "__main__.py") else Path(program).name
    return {
        "version": _version("rcrnn_jax"),
        "source": source_fingerprint(),
        "libraries": {"python": platform.python_version(), **{each: _version(each) for each in _LIBRARIES}},
        **environment,
        "command": shlex.join([name or "python", *words]),
    }


def without_commands(records: Iterable[Record]) -> list[Record]:
    """For a model folder, which holds no paths."""
    return [{key: value for key, value in each.items() if key != "command"} for each in records]
