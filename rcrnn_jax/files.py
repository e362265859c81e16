"""Files that appear whole or not at all, and a few formats that several layers share."""

import bz2
import gzip
import hashlib
import importlib.util
import json
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from rcrnn_jax.errors import UserError

FORMAT_VERSION = 2  # of models, checkpoints, sweeps and carried states
BUILT_IN_CORPUS = Path(__file__).with_name("data") / "starter.csv"
GUIDELINE = BUILT_IN_CORPUS.with_name("purchase_guideline.md")
_PACKERS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_MOUNTS = Path("/proc/mounts")
_BUCKET = re.compile(r"fuse\.(gcsfuse|s3fs|rclone|goofys|geesefs)$|^(mountpoint-s3|blobfuse2?) ")


def local_path(name: str | os.PathLike[str]) -> Path:
    """Refuses an address such as gs://bucket, which would become a local folder named `gs:`."""
    if re.search(r"://|^[a-zA-Z][\w+.-]+:/", text := os.fspath(name)):  # a Path has dropped the second slash
        raise UserError(
            f"{text} is an address, and only local paths are read and written. Give a local path, and copy "
            "the files from or to there."
        )
    return Path(name).expanduser()


def names_a_file(source: str) -> bool:
    """As against a published model's name, or one of ours."""
    is_published = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", source) and not Path(source).exists()
    return not (is_published or source in ("", "random", "word2vec"))


def check_version(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade rcrnn_jax."
        )


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which takes the name `path` on success."""
    local_path(path).parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
    try:
        yield stage / path.name
        (stage / path.name).replace(path)
    except OSError as error:
        if error.errno and not isinstance(error, FileNotFoundError):  # a failed write names no file
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _refuse_bucket(folder: Path) -> None:
    """A mounted bucket shares no locks between hosts, and cannot rename a folder in one step."""
    lines = _MOUNTS.read_text(errors="replace").splitlines() if _MOUNTS.exists() else []
    mounts = {
        Path(point.replace(r"\040", " ")): f"{device} {kind}"
        for device, point, kind, *_ in map(str.split, lines)
    }
    nearest = next(
        (mounts[each] for each in (folder.resolve(), *folder.resolve().parents) if each in mounts), ""
    )
    if _BUCKET.search(nearest):
        raise UserError(
            f"{folder} lies in a bucket, which has no locks or folder renames. Work on a disk or a shared "
            "file system such as NFS, and copy the results afterwards."
        )


@contextmanager
def exclusively(folder: Path, lock: str = ".lock") -> Iterator[None]:
    """Holds one of the folder's locks against other processes. A lock dies with its holder."""
    import filelock

    _refuse_bucket(local_path(folder))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / lock).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is working in {folder}. Wait for it, or use another folder."
        ) from None
    with held:
        yield


def write_once(path: Path, write: Callable[[Path], object]) -> None:
    """For what is named after its content, and which several processes may set out to write at once."""
    try:
        if not path.exists():
            with staged(path) as draft:
                write(draft)
    except OSError:
        if not path.exists():
            raise


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")  # for half an emoji


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any], notes: Mapping[str, str] | None = None) -> None:
    """As safetensors with a checksum. That library's own writer would hide the file from other users."""
    import numpy as np
    from safetensors.numpy import save

    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with staged(path) as draft:
        draft.write_bytes(save(arrays, {"crc32": _checksum(arrays), **(notes or {})}))


def read_arrays(path: Path) -> dict[str, Any]:
    """Format 1 has no checksums."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            expected = (file.metadata() or {}).get("crc32")
    except (OSError, SafetensorError) as error:
        raise damaged(path, error) from error
    if expected and expected != _checksum(arrays):
        raise damaged(path, "its checksum is wrong")
    return arrays


def read_notes(path: Path) -> dict[str, str]:
    """Of a file that `read_arrays` has read."""
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        return file.metadata() or {}


def _checksum(arrays: Mapping[str, Any]) -> str:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view("u1"), total)
    return f"{total:08x}"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def damaged(path: Path, sign: object) -> UserError:
    return UserError(
        f"{path} is not whole ({sign}). Restore it from a copy, or make it again in a new place."
    )


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error


def format_of(path: Path | zipfile.Path) -> str:
    """The extension that tells the format: '.csv' for 'posts.CSV.gz'."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in _PACKERS else name).suffix


def unpacked(file: IO[bytes], name: str, mode: str = "rb") -> IO[bytes]:
    """Through the compression that the file's name shows, if any."""
    packer = _PACKERS.get(Path(name.lower()).suffix)
    return packer.open(file, mode) if packer else file


@contextmanager
def open_bytes(path: Path | zipfile.Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as raw, unpacked(raw, path.name) as plain:
        yield plain


def digest(*parts: Any) -> str:
    """A short fingerprint of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if hasattr(part, "tobytes") else json.dumps(part, sort_keys=True).encode()
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:16]


def import_file(path: Path) -> ModuleType:
    """Runs a user's Python file as it stands now: cached bytecode would miss a quick edit."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    source = path.read_bytes()
    name = f"rcrnn_user_{digest(str(path.resolve()), source.hex())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.path.append(str(path.resolve().parent))  # so that it can import its neighbours
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise UserError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return sys.modules[name]


def import_named(name: str, key: str) -> Any:
    """What 'FILE.py:NAME' or 'MODULE:NAME' names. `key` is the setting that it came from."""
    place, _, attribute = name.rpartition(":")
    try:
        module = import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except UserError:
        raise
    except (ImportError, SyntaxError, TypeError, ValueError) as error:
        raise UserError(f"{key}: '{place}' cannot be imported ({error}). Try FILE.py:NAME.") from error
    if not hasattr(module, attribute):
        own = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", "") == module.__name__
        ]
        raise UserError(f"{key}: '{place}' has no '{attribute}'. It defines: {', '.join(own) or 'nothing'}.")
    return getattr(module, attribute)
