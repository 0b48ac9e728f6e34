"""Atomic file writes, overwrite checks, and serialization to JSON and safetensors."""

import json
import math
import os
import stat
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jaxnn.errors import InputError

type PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


def expand_path(path: PathLike) -> Path:
    """Expand a leading `~`. `Path.expanduser` would raise on a name such as Excel's "~$book.csv"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file, flush it to disk, and rename it to `path`.

    An existing file keeps its permission bits. Concurrent writers each succeed, and the last one wins.

    Raises:
        OSError: The write failed. Its `filename` is `path`, whose previous content is intact.
    """
    destination = path.resolve()
    # The name is truncated so that the suffix does not exceed the file system's limit of 255 bytes.
    temporary = destination.with_name(f".{destination.name[:48]}.{uuid.uuid4().int}{PARTIAL_SUFFIX}")
    try:
        mode = stat.S_IMODE(destination.stat().st_mode) if destination.exists() else None
        descriptor = os.open(
            temporary,
            os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0),
            0o666 if mode is None else 0o600,
        )
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if mode is not None:
            temporary.chmod(mode)
        temporary.replace(destination)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: PathLike, overwrite: bool, sources: Iterable[Any] = ()) -> Path:
    """Return the expanded `path` after checking that it is writable and is none of the input `sources`."""
    path = expand_path(path)
    try:
        if path.exists():
            if not path.is_file():
                raise InputError(f"{path} is a directory or a device. Pass the name of a file.")
            files = (expand_path(source) for source in sources if isinstance(source, str | os.PathLike))
            if any(file.exists() and path.samefile(file) for file in files):
                raise InputError(f"{path} holds the data. Choose another name for the output.")
            if not overwrite:
                raise InputError(
                    f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True)."
                )
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a directory that exists and is writable."
        ) from error
    return path


def to_json_value(value: Any) -> Any:
    """Convert `value` for strict JSON: arrays become lists, and non-finite numbers become None."""
    if isinstance(value, Mapping):
        return {name: to_json_value(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        array = np.asarray(value)
        is_valid = array.dtype.kind in "biuU" or (array.dtype.kind == "f" and np.isfinite(array).all())
        return array.tolist() if is_valid else to_json_value(array.tolist())
    if isinstance(value, tuple | list):
        return [to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_json(value: Any) -> str:
    """Serialize `value` as strict JSON."""
    return json.dumps(to_json_value(value), allow_nan=False)


def serialize_arrays(arrays: Mapping[str, Any], metadata: dict[str, str] | None = None) -> bytes:
    """Serialize `arrays` as a safetensors file, which requires C order."""
    return safetensors.numpy.save(
        {name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata
    )


def check_format_version(path: Path, version: int, max_version: int) -> None:
    """Raise `InputError` if a later release wrote the file at `path`."""
    if version > max_version:
        raise InputError(
            f"{path} has format version {version}, and this jaxnn reads up to {max_version}. Upgrade jaxnn."
        )
