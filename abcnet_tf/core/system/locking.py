"""Resumable output directories: one process at a time, and only with the settings in the directory's manifest."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from abcnet_tf.core.errors import InputError, LockError, OutputError, check_format_version
from abcnet_tf.core.system.output_files import (
    TEMPORARY_PREFIX,
    check_output_path,
    read_json,
    to_json_values,
    write_json,
)

LOCK_FILE = "lock"


@contextmanager
def lock_file(file: Path, *, timeout: float = 0.0) -> Iterator[None]:
    """Hold a lock that the system releases when the process ends. `timeout` is in seconds; negative is unlimited."""
    lock = filelock.FileLock(file)
    try:
        lock.acquire(timeout=timeout)
    except filelock.Timeout:
        raise LockError("is locked by another process", file=file.parent) from None
    try:
        yield
    finally:
        lock.release()


def check_manifest(manifest_path: Path, settings: Mapping[str, Any]) -> None:
    """Raise an `OutputError` unless the directory of `manifest_path` is unused, or the manifest has `settings`."""
    directory = manifest_path.parent
    if not manifest_path.is_file():
        # Another worker may be creating the directory, its lock and its manifest, so they are tested in that order.
        try:
            check_output_path(directory, is_directory=True)
            return
        except OutputError:
            if directory.is_dir() and all(map(_is_temporary_file, directory.iterdir())):
                return
            if not manifest_path.is_file():
                raise
    stored = read_json(manifest_path)
    if "format_version" in settings:
        check_format_version(stored.get("format_version"), settings["format_version"], file=directory)
    if differences := list(_describe_differences(stored, to_json_values(settings))):
        raise OutputError(
            f"cannot resume, because the settings or data differ from {manifest_path.name}: "
            f"{'; '.join(differences[:3])}. Use the stored values or another output directory.",
            file=directory,
        )


@contextmanager
def lock_output_directory(
    manifest_path: Path, settings: Mapping[str, Any], metadata: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Lock the parent directory of `manifest_path`, and write the manifest if it is missing.

    `metadata` is stored beside `settings`, but is not compared on resume. If the block raises an `InputError` before
    it has written a file, the manifest is removed, so that a corrected command can use the directory.

    Raises:
        OutputError: If `settings` differ from the stored settings.
        LockError: If another process holds the lock.
    """
    directory = manifest_path.parent
    check_manifest(manifest_path, settings)
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    with lock_file(directory / LOCK_FILE):
        check_manifest(manifest_path, settings)
        _remove_unfinished_outputs(directory)
        if not manifest_path.exists():
            write_json(manifest_path, {**settings, **(metadata or {})})
        try:
            yield
        except InputError:
            if all(entry == manifest_path or _is_temporary_file(entry) for entry in directory.iterdir()):
                manifest_path.unlink()
                if is_new:
                    shutil.rmtree(directory, ignore_errors=True)
            raise
        finally:
            _remove_unfinished_outputs(directory)  # Killed worker processes leave theirs.


def _remove_unfinished_outputs(directory: Path) -> None:
    for path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        shutil.rmtree(path, ignore_errors=True)


def _is_temporary_file(entry: Path) -> bool:
    return entry.name == LOCK_FILE or entry.name.startswith(TEMPORARY_PREFIX)


def _describe_differences(stored: Mapping[str, Any], requested: Mapping[str, Any]) -> Iterator[str]:
    for name, value in requested.items():
        if isinstance(value, dict) and isinstance(stored.get(name), dict):
            yield from _describe_differences(stored[name], value)
        elif stored.get(name) != value:
            yield f"`{name}` (stored: {json.dumps(stored.get(name))[:40]}, requested: {json.dumps(value)[:40]})"
