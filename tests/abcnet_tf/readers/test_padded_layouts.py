"""EnergyFlow's, the original ABCNet's and PUMML's zero-padded arrays."""

import h5py
import numpy as np
import pytest

from abcnet_tf import InputError, Reading, load
from abcnet_tf.readers.specs import JET_DATA
from tests.helpers.jet_formats import write_hdf5

X = np.array([[[2, 0, 0, 22], [3, np.log(2), np.pi / 2, -211]], [[1, 0, np.pi, 130], [0, 0, 0, 0]]])
Y = np.array([1, 0])
DATA = np.array([[[0, 0, 0], [0, 0.5, 2], [1, 1, 3]], [[0.5, 0, 0], [0, 0, 0], [0, 0, 0]]])
PUMML_COLUMNS = ["pt", "eta", "phi", "charged", "vertex", "puppi_weight", "sk_weight", "truth_jet", "reco_jet"]
PUMML_ROWS = np.array([[[0] * 9, [2, 0, np.pi / 2, 1, 0, 1, 1, 0, 0], [1, 0, 0, 0, 3, 0.5, 0, -1, 1]]])


def load_npz(directory, **arrays):
    np.savez(directory / "jets.npz", **arrays)
    return load(directory / "jets.npz")


def replace_value(index, value):
    padded = X.copy()
    padded[index] = value
    return padded


@pytest.mark.parametrize(
    ("padded", "labels"),
    [
        (X, Y),
        (X.astype(">f4"), Y.astype(">f8")),
        (np.pad(X, [(0, 0), (2, 1), (0, 0)]), Y.astype(bool)),
        (X + [0, 0, 4 * np.pi, 0] * (X[..., :1] > 0), np.eye(2)[Y]),
        (X, Y[:, None]),
        (X, ["quark", "gluon"]),
        (X, [b"quark", b"gluon"]),
    ],
)
def test_energyflow_variants_give_the_same_jets(tmp_path, padded, labels):
    events = load_npz(tmp_path, X=padded, y=labels)
    assert events.counts.tolist() == [2, 1]
    np.testing.assert_allclose(events.particles["p4"], [[2, 0, 0, 2], [0, 3, 2.25, 3.75], [-1, 0, 0, 1]], atol=1e-6)
    assert events.particles["pdg_id"].tolist() == [22, -211, 130]
    assert events.per_event["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": X}, "no array 'X'"),
        ({"X": X[0]}, r"shape \[2, 4\]"),
        ({"X": np.array([X[0], X[1, :1]], dtype=object)}, "pickled"),
        ({"X": replace_value((1, 0, 1), np.nan)}, "event 1: NaN"),
        ({"X": replace_value((1, 0, 0), -4)}, "event 1: a pT is negative"),
        ({"X": replace_value((0, 1, 3), 0.3)}, "event 0: a PDG id"),
        ({"X": X, "y": [1, 0, 1]}, "should have 2 rows"),
        ({"X": X, "y": [0.5, 1]}, "event 0: the label is not a 32-bit integer"),
        ({"X": X, "y": [[1, 0], [1, 1]]}, "event 1: the label is not one-hot"),
        ({"X": X, "y": ["quark", " "]}, "event 1: the label is an empty string"),
    ],
)
def test_invalid_energyflow_file_is_rejected(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load_npz(tmp_path, **arrays)


def test_weight_array_is_read(tmp_path):
    assert load_npz(tmp_path, X=X, weight=[2, -1]).per_event["weight"].tolist() == [2, -1]
    assert load(write_hdf5(tmp_path / "jets", data=DATA, weight=[2, -1])).per_event["weight"].tolist() == [2, -1]


@pytest.mark.parametrize("labels", [{"pid": [1, 0]}, {"label": [1.0, 0.0]}, {"label": ["top", "qcd"]}])
def test_original_tagging_file_is_read(labels, tmp_path):
    events = load(write_hdf5(tmp_path / "jets", "gzip", data=DATA.astype(">f4"), **labels, **{"global": [7, 8]}))
    assert events.particles["features"].tolist() == [[0, 0.5, 2], [1, 1, 3], [0.5, 0, 0]]
    assert events.per_event["label"].tolist() == [1, 0]
    assert events.per_event["globals"].tolist() == [[7], [8]]


@pytest.mark.parametrize("encode", [lambda rows: rows, lambda rows: rows[..., None], lambda rows: np.eye(2)[rows]])
def test_original_segmentation_file_is_read(encode, tmp_path):
    events = load(write_hdf5(tmp_path / "events", data=DATA, label=encode(np.array([[1, 0, 1], [0, 1, 1]]))))
    assert events.particles["label"].tolist() == [0, 1, 0]
    assert events.particles["slot"].tolist() == [1, 2, 0]


def test_label_column_selects_the_jet_labels_of_a_file_with_both(tmp_path):
    path = write_hdf5(tmp_path / "events", data=DATA, label=np.ones((2, 3)), pid=[1, 0])
    jets = load(path, reading=Reading(columns={"label": "pid"}))
    assert "label" not in jets.particles
    assert jets.per_event["label"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"data": DATA[0]}, r"'data' must be numbers of shape \[events, slots, features\]"),
        ({"data": DATA, "pid": [1, 0, 1]}, "'pid' must be numbers in 2 rows"),
        ({"data": DATA, "global": np.ones((1, 2))}, "'global' must be numbers in 2 rows"),
        ({"data": DATA, "label": np.ones((2, 5, 2))}, "'label' must be"),
        ({"data": DATA, "label": np.zeros((2, 3, 2))}, "event 0: the label is not one-hot"),
        ({"X": DATA}, "it holds X"),
    ],
)
def test_invalid_original_file_is_rejected(datasets, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write_hdf5(tmp_path / "events", **datasets))


@pytest.fixture(params=["utf-8", "utf-8-sig"])
def listed_directory(request, tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a é.h5", "b_train.h5", "sub/c.h5", "unlisted.h5"):
        (tmp_path / name).touch()
    lists = {
        "train": "sub\\c.h5\r\n\r\n",
        "test": str(tmp_path / "a é.h5"),
        "evaluate": "\r\n b_train.h5 \r\n./a é.h5\n",
    }
    for name, text in lists.items():
        (tmp_path / f"{name}_files.txt").write_bytes(text.encode(request.param))
    return tmp_path


def test_file_lists_assign_the_splits(listed_directory):
    files = JET_DATA.find_files(listed_directory)
    actual = {split: [path.name for path in files.get_paths(split)] for split in ("train", "val", "test")}
    assert actual == {"train": ["c.h5"], "val": ["a é.h5"], "test": ["a é.h5", "b_train.h5"]}


def test_file_list_given_directly_keeps_its_order(listed_directory):
    paths = JET_DATA.find_files(listed_directory / "evaluate_files.txt").get_paths("test")
    assert [path.name for path in paths] == ["b_train.h5", "a é.h5"]


def test_missing_listed_file_is_reported_with_its_line(listed_directory):
    (listed_directory / "b_train.h5").unlink()
    with pytest.raises(InputError, match=r"evaluate_files\.txt: line 2: there is no file 'b_train\.h5'"):
        JET_DATA.find_files(listed_directory)


def write_pumml(directory, numbers):
    path = write_hdf5(directory / "events", **dict.fromkeys(map(str, numbers), PUMML_ROWS[..., ::-1]))
    with h5py.File(path, "a") as file:
        file.attrs["col_names"] = PUMML_COLUMNS[::-1]
    return path


def test_pumml_columns_are_found_by_name(tmp_path):
    actual = {name: column.tolist() for name, column in load(write_pumml(tmp_path, [20])).particles.items()}
    np.testing.assert_allclose(actual.pop("p4"), [[0, 2, 0, 2], [1, 0, 0, 1]], atol=1e-9)
    assert actual == {
        **{"charged": [True, False], "label": [1, 0], "puppi_weight": [1, 0.5], "sk_weight": [1, 0]},
        **{"truth_jet": [0, -1], "reco_jet": [0, 1], "slot": [1, 2], "scored": [True, True]},
    }


@pytest.mark.parametrize(
    ("numbers", "npu", "expected"),
    [
        (range(201), None, range(201)),
        ([0, 200], None, [0, 200]),
        ([100, 200, 300, 400], None, [100, 200, 300, 400]),
        ([100, 20, 500], None, [20, 100, 140]),
        ([200, 500], None, [140, 140]),
        ([200], "name", [200]),
        ([200], 140, [140]),
    ],
)
def test_pumml_dataset_names_give_the_npu(numbers, npu, expected, tmp_path):
    assert load(write_pumml(tmp_path, numbers), reading=Reading(npu=npu)).per_event["npu"].tolist() == list(expected)


@pytest.mark.parametrize("numbers", [[200], [250], [200, 300]])
def test_ambiguous_pumml_dataset_name_is_rejected(numbers, tmp_path):
    with pytest.raises(InputError, match=f"'{numbers[0]}' is ambiguous: give --npu name"):
        load(write_pumml(tmp_path, numbers))
