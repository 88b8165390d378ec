"""Opening and creating HDF5 files, with errors that name the cause."""

import io
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from abcnet_tf.core.io.file_checks import check_declared_size, require_path, translate_decode_errors
from abcnet_tf.core.system.output_files import PathArg


@contextmanager
def open_hdf5(path: PathArg) -> Iterator[h5py.File]:
    """Open an HDF5 file for reading. Any exception in the block becomes an `InputError`."""
    require_path(Path(path)).open("rb").close()  # Otherwise a permission error would be reported as corruption.
    with translate_decode_errors("HDF5"), h5py.File(path) as file:
        yield file


def get_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Return the datasets of `group`, or raise an `InputError` for one that declares more than its file can hold."""
    datasets = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset) and item.shape is not None}
    for name, dataset in datasets.items():
        if not dataset.is_virtual and not dataset.external:  # Their values are in other files.
            check_declared_size(name, dataset.shape, max(dataset.dtype.itemsize, 8), dataset.file.id.get_filesize())
    return datasets


class WritableHDF5(NamedTuple):
    """A new file, and a function that raises the `OSError` of any write that has failed so far."""

    file: h5py.File
    check_writes: Callable[[], None]


@contextmanager
def create_hdf5(path: Path, **options: Any) -> Iterator[WritableHDF5]:
    """Create an HDF5 file with h5py's `options`. A failed write raises its `OSError` when the block exits."""
    with _DeferredErrorFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w", **options) as file:
                yield WritableHDF5(file, stream.check_writes)
        finally:
            stream.check_writes()


class _DeferredErrorFile(io.FileIO):
    """Hides write errors from the HDF5 library, which crashes the process when it closes a file after one."""

    error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        with self._record_error():
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        return size

    def truncate(self, size: int | None = None, /) -> int:
        with self._record_error():
            super().truncate(size)
        return size or 0

    def check_writes(self) -> None:
        if self.error is not None:
            raise self.error

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error
