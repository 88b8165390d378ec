from dataclasses import replace

import numpy as np
import pytest

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from lcag_tf import load

P4 = np.tile([[1.0, 0, 0, 2], [0, 3, 0, 4], [0, 0, 5, 6]], (4, 1, 1))
LCAG = np.tile([[0.0, 1, 2], [1, 0, 2], [2, 2, 0]], (4, 1, 1))


def write_pair(directory, p4=P4, lcag=LCAG):
    np.save(directory / "leaves_test.000.npy", p4)
    if lcag is not None:
        np.save(directory / "lcas_test.000.npy", lcag)
    return directory


def copy_with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def test_sample_is_read_unchanged(samples):
    directory = samples / "trees/zenodo_layout"
    for split in ("train", "val", "test"):
        events = load(directory, split)
        for name, column in (("leaves", events.particles["p4"]), ("lcas", events.pairs["lcag"])):
            stored = [np.load(file).ravel() for file in sorted(directory.glob(f"{name}_{split}.*"))]
            np.testing.assert_array_equal(column.ravel(), np.concatenate(stored).astype(column.dtype))


@pytest.mark.parametrize("dtype", [">f8", "f4", "u1", "i8"])
def test_skipped_generations_are_pulled_down_in_any_type(tmp_path, dtype):
    (tmp_path / "inner").mkdir()
    write_pair(tmp_path / "inner", P4.astype(dtype), (LCAG * 100).astype(dtype))
    arrays = load(tmp_path).padded()
    np.testing.assert_array_equal(arrays["lcag"], LCAG.astype(np.int8), strict=True)
    np.testing.assert_array_equal(arrays["p4"], P4.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("leaves_name", "labels_name"),
    [
        ("leaves_test.000.NPY", "lcas_test.000.NPY"),
        ("LEAVES_TEST.000.NPY", "LCAS_TEST.000.NPY"),
        ("leaves_test.000.NPY", "lcas_test.000.npy"),
        ("leaves_test.000.npy.1", "lcas_test.000.npy.1"),
    ],
)
def test_labels_are_found_for_any_case_and_suffix(tmp_path, leaves_name, labels_name):
    write_pair(tmp_path)
    (tmp_path / "leaves_test.000.npy").rename(tmp_path / leaves_name)
    (tmp_path / "lcas_test.000.npy").rename(tmp_path / labels_name)
    np.testing.assert_array_equal(load(tmp_path).padded()["lcag"], LCAG)


def test_labels_are_optional(tmp_path):
    assert "lcag" not in load(write_pair(tmp_path, P4, None))


def test_padding_is_removed(tmp_path):
    padded = np.pad(P4, [(0, 0), (0, 2), (0, 0)])
    events = load(write_pair(tmp_path, padded, np.pad(LCAG, [(0, 0), (0, 2), (0, 2)], constant_values=-1)))
    np.testing.assert_array_equal(events.padded()["lcag"], LCAG)


@pytest.mark.parametrize(
    ("p4", "lcag", "message"),
    [
        (P4[..., :3], LCAG, "must have the shape [events, leaves, 4], but has (4, 3, 3)"),
        (P4, LCAG[:3], "lcas_test.000.npy: must have the shape (4, 3, 3)"),
        (P4[:0], LCAG[:0], "has no events"),
        (copy_with_value(P4, (2, 1, 0), np.nan), LCAG, "event 2: NaN or infinite value in 'p4'"),
        (P4, copy_with_value(LCAG, (3, 1, 0), np.nan), "event 3: NaN or infinite value in 'lcag'"),
        (np.roll(P4, 1, axis=2), LCAG, "the energy comes first"),
        (
            P4,
            copy_with_value(LCAG, 1, [[0, 2, 1], [2, 0, 1], [1, 1, 0]]),
            "event 1: its LCAG is not a tree: leaves 0 and 1",
        ),
        (
            P4,
            copy_with_value(LCAG, 3, [[0, 1, -1], [1, 0, -1], [-1] * 3]),
            "event 3: its LCAG is not a tree: leaf 2 has a four",
        ),
        (copy_with_value(P4, 2, 0), None, "event 2: has no leaves"),
        (np.ones((1, 41, 4)), None, "event 0: has 41 leaves, more than the limit of 40"),
        (P4.astype(object), LCAG, "pickled objects"),
        (P4.astype(str), LCAG, "must hold real numbers"),
    ],
)
def test_error_names_the_file_the_event_and_the_cause(tmp_path, p4, lcag, message):
    with pytest.raises(InputError) as caught:
        load(write_pair(tmp_path, p4, lcag))
    assert str(caught.value).startswith(str(tmp_path))
    assert message in str(caught.value)


def test_unreadable_files_are_rejected(tmp_path):
    write_pair(tmp_path)
    leaves = tmp_path / "leaves_test.000.npy"
    leaves.write_bytes(leaves.read_bytes()[:-8])
    (tmp_path / "text.h5").write_text("no HDF5")
    events = Events.from_padded(np.ones((4, 3)), {"p4": P4})
    write_events(tmp_path / "jets.h5", events, kind="jets")
    write_events(tmp_path / "flat.h5", replace(events, per_event={"lcag": LCAG}), kind="trees")
    for name, message in {
        leaves.name: "cannot be read as a NumPy array",
        "lcas_test.000.npy": "holds labels",
        "text.h5": "is neither",
        "jets.h5": "holds jets, not trees",
        "flat.h5": "must be a pair column",
    }.items():
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)
