"""Atomic output files and directories, and JSON files."""

import errno
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from abcnet_tf.core.errors import InputError, OutputError
from abcnet_tf.core.system.signals import exit_on_sigterm

PathArg = str | PathLike[str]

#: The prefix of the directories that hold unfinished outputs.
TEMPORARY_PREFIX = ".writing-"
_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output_path(path: PathArg, *, is_directory: bool = False) -> None:
    """Raise an `OutputError` unless `path` is writable and absent. With `is_directory`, it may be an empty one."""
    path = Path(path)
    exists = os.path.lexists(os.path.realpath(path))  # A dangling symlink is written through, unless it is a loop.
    if exists and not (is_directory and path.is_dir() and not any(path.iterdir())):
        raise OutputError("already exists; remove it, or choose another name", file=path)
    parent = _find_existing_parent(path)
    if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
        raise OutputError(f"cannot be created, because {parent} is not a writable directory", file=path)


@contextmanager
def write_atomically(path: PathArg, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` if the block succeeds.

    Raises:
        OutputError: If the disk is full, or if `path` exists at the end of the block and `overwrite` is false.
    """
    target = Path(path).resolve()
    try:
        with (
            exit_on_sigterm(),
            tempfile.TemporaryDirectory(dir=_find_existing_parent(target), prefix=TEMPORARY_PREFIX) as directory,
        ):
            temporary_path = Path(directory, target.name)
            yield temporary_path
            _commit_output(temporary_path, target, overwrite=overwrite)
    except OSError as error:
        if error.errno not in _NO_SPACE_ERRORS:
            raise
        raise OutputError(f"cannot be written ({os.strerror(error.errno)})", file=path) from error
    except OutputError as error:
        if error.file is not None and TEMPORARY_PREFIX in str(error.file):  # From a file inside this output.
            error.file = path
        raise


def _commit_output(temporary_path: Path, target: Path, *, overwrite: bool) -> None:
    for file in temporary_path.rglob("*") if temporary_path.is_dir() else [temporary_path]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())  # Otherwise a power failure could leave the new name on an empty file.
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if temporary_path.is_file() and not overwrite:
            target.touch(exist_ok=False)  # Of several writers, exactly one succeeds here.
        temporary_path.replace(target)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
            raise
        raise OutputError("was created by another writer in the meantime; choose another name", file=target) from error


def _find_existing_parent(path: Path) -> Path:
    return next((parent for parent in path.resolve().parents if parent.exists()), path)


def to_json_values(content: Any) -> Any:
    """Convert `content` to strict JSON values: None for NaN and infinity, and Python numbers for NumPy's."""
    return json.loads(json.dumps(content, default=lambda value: value.tolist()), parse_constant=lambda _: None)


def write_json(path: PathArg, content: Any) -> None:
    """Write `to_json_values(content)` atomically, replacing any existing file."""
    with write_atomically(path, overwrite=True) as temporary_path:
        temporary_path.write_text(json.dumps(to_json_values(content), indent=2) + "\n", encoding="utf-8")


def read_json(path: PathArg) -> dict[str, Any]:
    """Return the object in a JSON file, or raise an `InputError`."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=path) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON: {error}", file=path) from error
    if not isinstance(content, dict):
        raise InputError("must hold a JSON object", file=path)
    return content
