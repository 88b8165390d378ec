"""Parquet files as tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import awkward as ak
import pyarrow as pa
import pyarrow.parquet as pq

from abcnet_tf.core.data.events import CHUNK_ROWS
from abcnet_tf.core.io.file_checks import translate_decode_errors
from abcnet_tf.core.io.tables.table import Table


class ParquetTable(Table):
    """A Parquet file. It is read in batches, which may be smaller than its row groups."""

    title = "Parquet"

    def __init__(self, file: pq.ParquetFile) -> None:
        paths = (path for field in file.schema_arrow for path in _iterate_leaf_paths(field))
        self._file = file
        self._paths = {".".join(filter(None, path)): path for path in paths}
        self.row_count = file.metadata.num_rows
        self.columns = self._paths

    def read_batches(self, names: Sequence[str]) -> Iterator[dict[str, ak.Array]]:
        paths = {name: self._paths[name] for name in names}
        roots = list(dict.fromkeys(root for root, *_ in paths.values()))
        with translate_decode_errors("Parquet"):
            for batch in self._file.iter_batches(self._compute_batch_size(), columns=roots, use_threads=False):
                arrays = {root: ak.from_arrow(batch.column(root)) for root in roots}
                yield {
                    name: arrays[root][tuple(fields)] if fields else arrays[root]
                    for name, (root, *fields) in paths.items()
                }

    def _compute_batch_size(self) -> int:
        """Return the number of rows in which the longest column has about `CHUNK_ROWS` values."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        largest = max(groups, key=lambda group: group.num_rows)
        value_count = max(largest.column(index).num_values for index in range(largest.num_columns))
        return int(max(1, CHUNK_ROWS * largest.num_rows // max(value_count, 1)))


def _iterate_leaf_paths(field: pa.Field) -> Iterator[tuple[str, ...]]:
    """Yield the field names that lead to each primitive column in `field`, through any lists and records."""
    data_type = getattr(field.type, "storage_type", field.type)
    while hasattr(data_type, "value_type"):
        data_type = getattr(data_type.value_type, "storage_type", data_type.value_type)
    if pa.types.is_struct(data_type):
        yield from ((field.name, *path) for child in data_type for path in _iterate_leaf_paths(child))
    else:
        yield (field.name,)


@contextmanager
def open_parquet_table(path: Path) -> Iterator[Table]:
    """Open the table of a Parquet file."""
    with path.open("rb") as stream:
        with translate_decode_errors("Parquet"):
            table = ParquetTable(pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False))
        yield table
