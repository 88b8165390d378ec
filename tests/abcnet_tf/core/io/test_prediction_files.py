import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

from abcnet_tf.core.data.dataset import Block
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.provenance import add_carried_columns
from abcnet_tf.core.errors import InputError, OutputError
from abcnet_tf.core.io.discovery import find_files
from abcnet_tf.core.io.prediction_files import Predicted, check_prediction_path, write_predictions


def make_block(name, first, width, **per_event):
    outputs = {"score": np.full((2, width), width, np.float32), "lcag": np.ones((2, width, width), np.int8)}
    outputs["decay"] = np.array([b"", b"B0 -> " * 50], "S400")
    events = Events(np.ones(2, int), {}, per_event)
    return Predicted(Block(name, first, events), add_carried_columns(outputs, events))


def read_columns(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".root":
        with uproot.open(path) as file:
            return {name: branch.array().tolist() for name, branch in file["predictions"].items()}
    with h5py.File(path) as file:
        return {name: (data.asstr() if data.dtype.kind == "S" else data)[()].tolist() for name, data in file.items()}


@pytest.mark.parametrize("suffix", [".h5", ".root", ".parquet"])
def test_every_format_holds_the_same_rows(suffix, tmp_path):
    carried = {"carried:score": np.array([True, False]), "carried:Event.id": np.array([2**63 + 1, 2], np.uint64)}
    blocks = [
        make_block("a", 0, 1, **carried),
        make_block("a", 2, 2, **carried),
        make_block("é b", 0, 1, **carried, event_index=np.array([7, 7])),
    ]
    assert len(list(write_predictions(blocks, tmp_path / f"out{suffix}", {}))) == 3
    actual = read_columns(tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(actual.pop("score"), np.repeat([[1, np.nan], [2, 2], [1, np.nan]], 2, axis=0))
    assert actual.pop("lcag")[::2] == [[[1, -1], [-1, -1]], [[1, 1], [1, 1]], [[1, -1], [-1, -1]]]
    assert actual == {
        "source_file": ["a"] * 4 + ["é b"] * 2,
        "decay": ["", "B0 -> " * 50] * 3,
        "event_index": [0, 1, 2, 3, 7, 7],
        "input_score": [True, False] * 3,
        "Event.id": [2**63 + 1, 2] * 3,
    }
    assert [file.name for file in tmp_path.iterdir()] == [f"out{suffix}"]


@pytest.mark.parametrize("suffix", [".root", ".parquet"])
def test_conversion_keeps_the_row_order_across_blocks(suffix, tmp_path):
    outputs = {"decay": np.arange(20_000).astype("S1000")}  # 20 MB, which is more than one block.
    block = Predicted(Block("a", 0, Events(np.ones(20_000, int), {})), outputs)
    list(write_predictions([block], tmp_path / f"out{suffix}", {}))
    assert read_columns(tmp_path / f"out{suffix}")["decay"] == list(map(str, range(20_000)))


@pytest.mark.parametrize("suffix", [".h5", ".root", ".parquet"])
def test_predictions_in_a_directory_are_not_data(suffix, tmp_path):
    list(write_predictions([make_block("a", 0, 1)], tmp_path / f"scores{suffix}", {}))
    (tmp_path / f"data{suffix}").touch()
    assert find_files(tmp_path, [f"*{suffix}"]).get_paths(None) == [tmp_path / f"data{suffix}"]


def test_table_with_provenance_columns_and_particle_lists_is_data(tmp_path):
    columns = {"part_px": [[1.0, 2.0], [3.0]], "event_index": [0, 1], "source_file": ["a", "a"]}
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    assert find_files(tmp_path, ["*.parquet"]).get_paths(None) == [tmp_path / "data.parquet"]


def test_slower_of_two_writers_does_not_replace_the_finished_file(tmp_path):
    slow_writer = write_predictions([make_block("slow", 0, 1)], tmp_path / "out.h5", {})
    next(slow_writer)
    list(write_predictions([make_block("fast", 0, 1)], tmp_path / "out.h5", {}))
    with pytest.raises(OutputError, match="another writer"):
        list(slow_writer)
    assert read_columns(tmp_path / "out.h5")["source_file"] == ["fast", "fast"]


def test_unknown_suffix_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"\.h5, \.root or \.parquet"):
        check_prediction_path(tmp_path / "out.csv")


def test_inconsistent_blocks_leave_no_file(tmp_path):
    blocks = [
        make_block("a", 0, 1, **{"carried:x": np.ones(2, int)}),
        make_block("b", 0, 1, **{"carried:x": np.ones(2)}),
    ]
    with pytest.raises(InputError, match="b: 'x' does not have the same shape and type"):
        list(write_predictions(blocks, tmp_path / "out.root", {}))
    assert list(tmp_path.iterdir()) == []
