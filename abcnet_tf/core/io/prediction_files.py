"""Files of predictions, written block by block as HDF5, ROOT or Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from abcnet_tf.core.data.dataset import Block
from abcnet_tf.core.data.events import get_padding_value
from abcnet_tf.core.data.provenance import EVENT_INDEX, SOURCE_FILE, get_source_indices
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.hdf5 import create_hdf5
from abcnet_tf.core.system.output_files import PathArg, check_output_path, write_atomically
from abcnet_tf.core.types import Array, Columns

#: The name of the tree in a ROOT file.
TREE = "predictions"
_BLOCK_BYTES = 2**24
_CHUNK_ROWS = 256


class Predicted(NamedTuple):
    """A block of events, and the outputs with one row for each."""

    block: Block
    outputs: Columns


def check_prediction_path(out: PathArg) -> None:
    """Raise an `InputError` unless predictions can be written to `out`."""
    if Path(out).suffix.lower() not in (".h5", ".hdf5", *_CONVERTERS):
        raise InputError("the name must end in .h5, .root or .parquet, which chooses the format", file=out)
    check_output_path(out)


def is_prediction_file(path: Path) -> bool:
    """Whether `path` has the layout that `write_predictions` gives: provenance columns, and no ragged ones."""
    provenance = {SOURCE_FILE, EVENT_INDEX}
    with suppress(Exception), path.open("rb") as stream:  # A damaged file is reported when it is read as data.
        signature = stream.read(4)
        if signature == b"PAR1":
            import pyarrow as pa
            import pyarrow.parquet as pq

            schema = pq.read_schema(stream)
            has_lists = any(pa.types.is_list(kind) or pa.types.is_large_list(kind) for kind in schema.types)
            return provenance <= set(schema.names) and not has_lists
        if signature == b"root":
            import uproot

            with uproot.open(stream) as file:
                return file.keys(cycle=False) == [TREE] and provenance <= set(file[TREE].keys())
        with h5py.File(path) as file:
            return provenance <= set(file) and all(
                item.maxshape[0] is None for name, item in file.items() if name != SOURCE_FILE
            )
    return False


def write_predictions(
    predictions: Iterable[Predicted], out: PathArg, padding: Mapping[str, float], index_columns: Sequence[str] = ()
) -> Iterator[Predicted]:
    """Yield the predictions, and write them with their provenance. The file is created after the last block.

    The widths of the outputs are known only then, so all formats start as HDF5, whose datasets can grow.
    """
    convert = _CONVERTERS.get(Path(out).suffix.lower())
    with (
        write_atomically(out) as temporary_path,
        create_hdf5(Path(f"{temporary_path}.h5") if convert else temporary_path, track_order=True) as (
            file,
            check_writes,
        ),
    ):
        sources: list[tuple[bytes, int]] = []
        for predicted in predictions:
            name, first, events = predicted.block
            columns = predicted.outputs | get_source_indices(events, first, index_columns)
            _append_columns(file, {key.replace("/", "_"): rows for key, rows in columns.items()}, name, padding)
            sources.append((name.encode(errors="backslashreplace"), len(events)))
            check_writes()
            yield predicted
        _write_sources(file, sources)
        file.flush()
        check_writes()
        if convert:
            convert(_read_blocks(file), temporary_path)


def _append_columns(file: h5py.File, columns: Columns, source: str, padding: Mapping[str, float]) -> None:
    if len(file) and (differing := set(file) ^ set(columns)):
        raise InputError(f"differs from the files before it in the column '{min(differing)}'", file=source)
    for name, rows in columns.items():
        if name not in file:
            axes = rows.ndim
            resize_options = {
                "shape": (0,) * axes,
                "maxshape": (None,) * axes,
                "chunks": (_CHUNK_ROWS, *[8] * (axes - 1)),
            }
            fill = padding.get(name, get_padding_value(rows))
            fill_options = {"compression": "gzip"} if rows.dtype.kind == "S" else {"fillvalue": fill}
            file.create_dataset(name, dtype=rows.dtype, **resize_options, **fill_options)
        dataset = file[name]
        if rows.ndim != dataset.ndim or (rows.dtype.kind == "f") > (dataset.dtype.kind == "f"):
            raise InputError(f"'{name}' does not have the same shape and type in all files", file=source)
        start, *widths = dataset.shape
        dataset.resize((start + len(rows), *map(max, widths, rows.shape[1:], strict=False)))
        dataset[start:, *map(slice, rows.shape[1:])] = rows


def _write_sources(file: h5py.File, sources: list[tuple[bytes, int]]) -> None:
    text = h5py.string_dtype(length=max(len(name) for name, _ in sources))
    dataset = file.create_dataset(SOURCE_FILE, (sum(count for _, count in sources),), text, compression="gzip")
    start = 0
    for name, rows in sources:
        dataset[start : start + rows] = np.full(rows, name, text)
        start += rows


def _read_blocks(file: h5py.File) -> Iterator[Columns]:
    rows = len(file[SOURCE_FILE])
    step = max(_CHUNK_ROWS, rows * _BLOCK_BYTES // sum(dataset.nbytes for dataset in file.values()))
    for start in range(0, rows, step):
        yield {name: dataset[start : start + step] for name, dataset in file.items()}


def _decode_strings(texts: Array) -> list[str]:
    return [text.decode(errors="replace") for text in texts.tolist()]


def _write_root(blocks: Iterator[Columns], path: Path) -> None:
    import awkward as ak
    import uproot

    first = next(blocks)
    texts = [name for name, rows in first.items() if rows.dtype.kind == "S"]
    types = {
        name: "string" if name in texts else np.dtype((rows.dtype, rows.shape[1:])) for name, rows in first.items()
    }
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        tree = file.mktree(TREE, types)
        for block in chain([first], blocks):
            tree.extend(block | {name: ak.Array(_decode_strings(block[name])) for name in texts})


def _write_parquet(blocks: Iterator[Columns], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def make_field(name: str, values: Any) -> Any:
        return pa.field(name, values.type, nullable=False)  # Otherwise awkward would read every number as optional.

    def make_column(rows: Array) -> Any:
        values = pa.array(_decode_strings(rows) if rows.dtype.kind == "S" else rows.ravel())
        for width in reversed(rows.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, type=pa.list_(make_field("item", values), width))
        return values

    def make_table(block: Columns) -> Any:
        columns = {name: make_column(rows) for name, rows in block.items()}
        return pa.table(columns, pa.schema(starmap(make_field, columns.items())))

    tables = map(make_table, blocks)
    first = next(tables)
    with path.open("wb") as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for part in chain([first], tables):
            writer.write_table(part)


_CONVERTERS = {".root": _write_root, ".parquet": _write_parquet}
