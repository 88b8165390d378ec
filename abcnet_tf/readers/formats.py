"""Detecting a file's format from its contents."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.io.hdf5 import get_datasets, open_hdf5
from abcnet_tf.core.io.prediction_files import is_prediction_file
from abcnet_tf.readers import energyflow, event_files, original_abcnet, pumml
from abcnet_tf.readers.reading import Reading

_ROOT_SIGNATURE = b"root"
_PARQUET_SIGNATURE = b"PAR1"
_ZIP_SIGNATURE = b"PK"
_HDF5_SIGNATURE = b"\x89HDF"
_PICKLE_SIGNATURE = b"\x80"


class Layout(Protocol):
    """A module that reads one format from an `h5py.File`, a `ZipFile` or a `Table`."""

    def can_read(self, source: Any, reading: Reading, /) -> bool:
        """Return whether `source` has this layout."""

    def describe_source(self, source: Any, /) -> str:
        """Return the format and contents of `source` in one line."""

    def read_blocks(self, source: Any, reading: Reading, /) -> Iterator[Events]:
        """Yield the events as stored, in blocks of bounded size."""


class OpenFile(NamedTuple):
    """A file's description, and its events, which are read on demand."""

    description: str
    blocks: Iterator[Events]


HDF5_LAYOUTS: Sequence[Layout] = (event_files, pumml, original_abcnet)


def get_table_layouts() -> Sequence[Layout]:
    """Return the layouts of ROOT and Parquet tables. The last one is the fallback."""
    from abcnet_tf.readers import delphes, jetclass, pfnano  # Imported late, because awkward loads slowly.

    return delphes, pfnano, jetclass


@contextmanager
def open_file(path: Path, reading: Reading) -> Iterator[OpenFile]:
    """Open a file with the reader that its contents require, whatever its name."""
    with path.open("rb") as stream:
        signature = stream.read(4)
    if is_prediction_file(path):
        raise InputError("holds the output of `predict`, not particles; give the file that it was computed from")
    if not signature:
        yield OpenFile("An empty file", iter(()))
    elif signature in (_ROOT_SIGNATURE, _PARQUET_SIGNATURE):
        with _open_table(path, reading, is_root=signature == _ROOT_SIGNATURE) as file:
            yield file
    elif signature.startswith(_ZIP_SIGNATURE):
        with energyflow.open_archive(path) as archive:
            yield _open_arrays(energyflow, archive, reading)
    elif signature == _HDF5_SIGNATURE or h5py.is_hdf5(path):
        with _open_hdf5_layout(path, reading) as file:
            yield file
    else:
        is_pickle = signature.startswith(_PICKLE_SIGNATURE)
        cause = "is a pickle, which is never loaded" if is_pickle else "is of no known format"
        raise InputError(f"{cause}; jets are read from HDF5, .npz, ROOT and Parquet files")


@contextmanager
def _open_table(path: Path, reading: Reading, *, is_root: bool) -> Iterator[OpenFile]:
    from abcnet_tf.core.io.tables.parquet import open_parquet_table
    from abcnet_tf.core.io.tables.root import open_root_table

    def find_layout(table: Any) -> Layout | None:
        return next((layout for layout in get_table_layouts() if layout.can_read(table, reading)), None)

    with (
        open_root_table(path, reading.tree, lambda tree: find_layout(tree) is not None)
        if is_root
        else open_parquet_table(path) as table
    ):
        if table is None or not table.row_count:
            yield OpenFile("An empty table", iter(()))
        else:
            layout = find_layout(table) or get_table_layouts()[-1]
            yield OpenFile(layout.describe_source(table), layout.read_blocks(table, reading))


@contextmanager
def _open_hdf5_layout(path: Path, reading: Reading) -> Iterator[OpenFile]:
    with open_hdf5(path) as source:
        get_datasets(source)  # Checks the declared sizes.
        if layouts := [layout for layout in HDF5_LAYOUTS if layout.can_read(source, reading)]:
            yield _open_arrays(layouts[0], source, reading)
        elif not len(source):
            yield OpenFile("An empty HDF5 file", iter(()))
        else:
            raise InputError(
                "is an HDF5 file, but not an event file of abcnet-tf, nor the original ABCNet's (with 'data') or "
                f"PUMML's (with 'col_names'); it holds {format_names(source)}"
            )


def _open_arrays(layout: Layout, source: Any, reading: Reading) -> OpenFile:
    """Open a format whose per-particle columns are fixed."""
    if reading.has_particle_roles or (reading.particle_features and layout is not event_files):
        raise InputError("has fixed columns for its particles; those can be named only in ROOT and Parquet files")
    return OpenFile(layout.describe_source(source), layout.read_blocks(source, reading))
