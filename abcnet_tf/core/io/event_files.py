"""Our own HDF5 layout for ragged events, described in docs/training.md."""

import json
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from abcnet_tf.core.data.events import Events, compute_chunk_slices, is_name_list_setting
from abcnet_tf.core.errors import InputError, add_error_context, check_format_version, reject_events
from abcnet_tf.core.io.hdf5 import create_hdf5, get_datasets, open_hdf5
from abcnet_tf.core.system.output_files import PathArg, write_atomically
from abcnet_tf.core.types import Array

FORMAT = "abcnet-tf events"
FORMAT_VERSION = 1
_GROUPS = ("particles", "per_event", "pairs")
#: The maximum number of particles in an event.
MAX_COUNT = 1_000_000


def write_events(path: PathArg, events: Events, *, kind: str, compress: bool = False, overwrite: bool = True) -> None:
    """Write events atomically, in our HDF5 layout.

    Args:
        path: The file to write.
        events: The events.
        kind: What they are: "jets", "pileup" or "trees" for the built-in tasks.
        compress: Whether to compress the datasets with gzip.
        overwrite: Whether to replace an existing file, or else to raise an `OutputError`.
    """
    options = {"compression": "gzip", "shuffle": True} if compress else {}
    with write_atomically(path, overwrite=overwrite) as temporary_path, create_hdf5(temporary_path) as (file, _):
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION, kind=kind, settings=json.dumps(events.settings))
        file.create_dataset("counts", data=events.counts, **options)
        for group in _GROUPS:
            for name, column in getattr(events, group).items():
                values = np.strings.encode(column) if column.dtype.kind == "U" else column  # HDF5 stores bytes.
                file.create_dataset(f"{group}/{name}", data=values, **options)


def read_events(path: PathArg, *, kind: str) -> Events:
    """Read a file written by `write_events`, which must hold events of this `kind`."""
    return Events.concatenate(list(read_blocks(path, kind=kind)))


def read_blocks(path: PathArg, *, kind: str | tuple[str, ...]) -> Iterator[Events]:
    """The same as `read_events`, in blocks of bounded size. Several kinds may be allowed."""
    with add_error_context(path), open_hdf5(path) as file:
        _check_header(file, (kind,) if isinstance(kind, str) else kind)
        tables = {group: get_datasets(file[group]) if group in file else {} for group in _GROUPS}
        # Datasets have shapes, so this checks their lengths without reading them.
        all_events = Events(_read_counts(file), settings=_read_settings(file), **tables)
        offsets = dict.fromkeys(_GROUPS, 0)
        for part in compute_chunk_slices(all_events.counts**2 if all_events.pairs else all_events.counts):
            counts = all_events.counts[part]
            block = {}
            for group, size in zip(_GROUPS, (counts.sum(), len(counts), (counts**2).sum()), strict=True):
                rows = slice(offsets[group], offsets[group] + size)
                block[group] = {name: _to_native_byte_order(column[rows]) for name, column in tables[group].items()}
                offsets[group] += size
            yield Events(counts, settings=all_events.settings, **block)


def check_event_kind(path: PathArg, kinds: tuple[str, ...]) -> None:
    """Raise an `InputError` for an HDF5 file that does not open, or one of ours of another kind or a newer format."""
    if kinds and h5py.is_hdf5(path):
        with add_error_context(path), open_hdf5(path) as file:
            if is_event_file(file):
                _check_header(file, kinds)


def is_event_file(file: h5py.File) -> bool:
    """Whether the file's attributes declare our layout."""
    return str(file.attrs.get("format")) == FORMAT


def _read_counts(file: h5py.File) -> Array:
    counts = np.asarray(get_datasets(file)["counts"][()])
    if counts.dtype.kind in "iu" and counts.ndim == 1:
        reject_events(counts > MAX_COUNT, f"has more than {MAX_COUNT:,} particles, the limit")
    return counts


def _read_settings(file: h5py.File) -> dict[str, Any]:
    settings = json.loads(file.attrs["settings"])
    if not isinstance(settings, dict):
        raise InputError("its settings must be a JSON object")
    for key in filter(is_name_list_setting, settings):
        names = settings.get(key, [])
        is_name_list = isinstance(names, list) and all(isinstance(name, str | int | float) for name in names)
        if not is_name_list or len(set(map(str, names))) < len(names):
            raise InputError(f"its setting '{key}' must be a list of different names, not {names!r}")
    return settings


def _to_native_byte_order(values: Array) -> Array:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _check_header(file: h5py.File, kinds: tuple[str, ...]) -> None:
    if not is_event_file(file):
        raise InputError("is an HDF5 file, but not an event file of abcnet-tf")
    check_format_version(file.attrs.get("format_version"), FORMAT_VERSION)
    if (kind := str(file.attrs.get("kind"))) not in kinds:
        raise InputError(f"holds {kind}, not {' or '.join(kinds)}")
