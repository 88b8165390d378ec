"""Ragged columns in temporary files, with random access to each event's rows."""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from abcnet_tf.core.errors import OutputError
from abcnet_tf.core.types import Array

#: A larger file is not memory-mapped, because the mapped pages count as the resident memory of the process.
_MAX_MAPPED_BYTES = 2**27


class DiskColumn:
    """Rows in an anonymous temporary file, which the system deletes however the process ends.

    Args:
        template: An array with the column's dtype and row shape.
    """

    def __init__(self, template: Array) -> None:
        self.dtype = template.dtype
        self.row_shape = template.shape[1:]
        self._row_bytes = template.dtype.itemsize * int(np.prod(self.row_shape))
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the column)
        self._read_lock = threading.Lock()
        weakref.finalize(self, self._file.raw.close)

    def append_rows(self, rows: Array) -> None:
        """Append `rows` to the file. All rows must be appended before any are read."""
        try:
            self._file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            cause = f"cannot hold the disk cache of the events ({error.strerror}); set TMPDIR to a larger directory"
            raise OutputError(cause, file=tempfile.gettempdir()) from error

    def read_rows(self, starts: Array, sizes: Array) -> Array:
        """Return the concatenated ranges of `sizes` rows that begin at `starts`."""
        if not sizes.sum() * self._row_bytes:
            return np.empty((sizes.sum(), *self.row_shape), self.dtype)
        if self._mapped_rows is None:
            return self._read_ranges(starts, sizes)
        return self._mapped_rows.take(concatenate_ranges(starts, sizes), axis=0)

    @cached_property
    def _mapped_rows(self) -> Array | None:
        if self._file.tell() > _MAX_MAPPED_BYTES:
            return None
        memory_map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(memory_map, self.dtype).reshape(-1, *self.row_shape)

    def _read_ranges(self, starts: Array, sizes: Array) -> Array:
        """Make one system call for each group of adjacent ranges."""
        rows = np.empty((sizes.sum(), *self.row_shape), self.dtype)
        buffer = rows.reshape(-1).view(np.uint8).data
        first_indices = np.flatnonzero(starts != np.r_[-1, starts + sizes][:-1])
        offsets = (starts[first_indices] * self._row_bytes).tolist()
        ends = (np.cumsum(np.add.reduceat(sizes, first_indices)) * self._row_bytes).tolist()
        descriptor = self._file.fileno()
        position = 0
        with self._read_lock:  # Concurrent loops would pass the global interpreter lock back and forth at each call.
            for offset, end in zip(offsets, ends, strict=True):
                while position < end:  # One call reads at most 2 GiB.
                    byte_count = os.preadv(descriptor, [buffer[position:end]], offset)
                    if not byte_count:
                        raise IndexError(f"offset {offset} is beyond the end of the disk cache")
                    position += byte_count
                    offset += byte_count
        return rows


class DiskColumnView(Mapping[str, Array]):
    """Some events' rows of disk columns, by name. Getting a column reads it; selecting events reads nothing.

    Args:
        columns: The columns by name.
        starts: The index of each event's first row, [events].
        sizes: The number of rows of each event, [events].
    """

    def __init__(self, columns: Mapping[str, DiskColumn], starts: Array, sizes: Array) -> None:
        self._columns = columns
        self._starts = starts
        self._sizes = sizes

    def select_events(self, indices: Array) -> DiskColumnView:
        """Return a view of the same columns for the events at `indices`."""
        return DiskColumnView(self._columns, self._starts[indices], self._sizes[indices])

    def __getitem__(self, name: str) -> Array:
        return self._columns[name].read_rows(self._starts, self._sizes)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def concatenate_ranges(starts: Array, sizes: Array) -> Array:
    """Return the concatenation of `arange(start, start + size)` for each start and size."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
