"""EnergyFlow's `.npz` files: `X` [jets, slots, 4] holds pT, rapidity, φ and PDG id, zero-padded, and `y` the labels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError, format_names
from abcnet_tf.core.io.file_checks import check_declared_size, translate_decode_errors
from abcnet_tf.core.kinematics import make_massless_p4
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.readers.jet_columns import JetColumns, find_label_columns
from abcnet_tf.readers.padded import iterate_row_slices
from abcnet_tf.readers.particle_columns import check_pt_and_eta
from abcnet_tf.readers.reading import Reading


class _ArrayStream(NamedTuple):
    """An array's header, and its stream at the next unread row."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    def read_rows(self, row_count: int) -> Array:
        shape = (row_count, *self.shape[1:])
        with translate_decode_errors(".npz"):
            content = self.stream.read(math.prod(shape) * self.dtype.itemsize)
            return np.frombuffer(content, self.dtype).reshape(shape, order="F" if self.fortran_order else "C")


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """Open a `.npz` file."""
    with translate_decode_errors(".npz"):
        archive = ZipFile(path)
    with archive:
        if "model.weights.h5" in archive.namelist():
            raise InputError("is a model, not data")
        yield archive


def can_read(archive: ZipFile, reading: Reading) -> bool:
    """Return True, because this is the only layout of `.npz` files."""
    return True


def describe_source(archive: ZipFile) -> str:
    """Return the format and the array names in one line."""
    return f"EnergyFlow's .npz, with {format_names(_get_array_names(archive))}"


def read_blocks(archive: ZipFile, reading: Reading) -> Iterator[Events]:
    """Yield the jets. The column of ids, and the labels, may be absent."""
    if "X" not in (names := _get_array_names(archive)):
        raise InputError(f"has no array 'X', only {format_names(names)}")
    jet_columns = JetColumns(names, reading, label=find_label_columns(names, ["y", "label"]), weight=["weight"])
    with _open_array(archive, "X") as array:
        if array.shape[:1] == (0,):
            return
        if len(array.shape) != 3 or array.shape[2] not in (3, 4) or array.dtype.kind not in "fiu":
            raise InputError(
                f"'X' must be numbers of shape [jets, particles, 4] (pT, rapidity, φ, PDG id), "
                f"but is {array.dtype} of shape {list(array.shape)}"
            )
        jet_count = array.shape[0]
        per_jet = jet_columns.read_values(lambda name: _read_array(archive, name, jet_count))
        all_rows = array.read_rows(jet_count) if array.fortran_order else None
        for rows in iterate_row_slices(array):
            padded = array.read_rows(rows.stop - rows.start) if all_rows is None else all_rows[rows]
            stored = Events.from_padded(padded[..., 0] != 0, {"X": padded})
            per_event = {name: column[rows] for name, column in per_jet.items()}
            yield Events(stored.counts, _convert_particles(stored), per_event, settings=jet_columns.settings)


def _convert_particles(stored: Events) -> Columns:
    stored.require_finite()
    pt, rapidity, phi, *ids = stored.particles["X"].astype(np.float64).T
    check_pt_and_eta(stored, pt, rapidity, "the columns of 'X' must be pT, rapidity, φ, PDG id")
    return {"p4": make_massless_p4(pt, rapidity, phi), **({"pdg_id": ids[0]} if ids else {})}


def _get_array_names(archive: ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


@contextmanager
def _open_array(archive: ZipFile, name: str) -> Iterator[_ArrayStream]:
    with translate_decode_errors(".npz"):
        stream = archive.open(f"{name}.npy")
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        array = _ArrayStream(stream, *read_header(stream))
    with stream:
        if array.dtype.hasobject:
            raise InputError(f"'{name}' is a pickled array, which is never loaded; save plain numbers, zero-padded")
        file_bytes = Path(str(archive.filename)).stat().st_size
        check_declared_size(name, array.shape, max(array.dtype.itemsize, 8), file_bytes)
        yield array


def _read_array(archive: ZipFile, name: str, row_count: int) -> Array:
    with _open_array(archive, name) as array:
        if array.shape[:1] != (row_count,):
            raise InputError(f"'{name}' has shape {array.shape}, but should have {row_count} rows")
        return array.read_rows(row_count)
