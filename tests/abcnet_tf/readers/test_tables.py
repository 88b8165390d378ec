"""Tables with lists of particles, in ROOT and Parquet."""

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from abcnet_tf import InputError, Reading, load
from abcnet_tf.readers.files import read_jets
from tests.helpers.jet_formats import (
    assert_same_jets,
    make_jetclass_columns,
    make_list_columns,
    make_pfnano_columns,
    write_parquet,
    write_root,
)


def scatter_randomly(jets, fill_value):
    """Return padded columns whose particles are in random slots, and their mask."""
    mask = np.random.default_rng(1).permuted(np.arange(jets.counts.max() + 5) < jets.counts[:, None], axis=1)
    columns = {}
    for name, lists in make_list_columns(jets).items():
        columns[name] = np.full(mask.shape, fill_value, float)
        columns[name][mask] = ak.flatten(lists)
    return columns, mask


def test_arrow_table_with_boolean_labels(detector_jets, tmp_path):
    columns = {name: column.tolist() for name, column in make_list_columns(detector_jets).items()}
    labels = detector_jets.per_event["label"].astype(bool)
    pq.write_table(pa.table(columns | {"label": labels}), tmp_path / "jets", row_group_size=30)
    assert_same_jets(load(tmp_path / "jets"), detector_jets)


def test_zero_padding_with_one_hot_labels(detector_jets, tmp_path):
    columns, _ = scatter_randomly(detector_jets, 0)
    path = write_root(tmp_path / "jets", columns | {"label": np.eye(2)[detector_jets.per_event["label"]]})
    assert_same_jets(load(path), detector_jets)


def test_nan_padding_with_a_mask(detector_jets, tmp_path):
    columns, mask = scatter_randomly(detector_jets, np.nan)
    path = write_parquet(
        tmp_path / "jets", columns | {"mask": mask, "label": detector_jets.per_event["label"][:, None]}
    )
    assert_same_jets(load(path), detector_jets)


def test_none_padding(detector_jets, tmp_path):
    columns = {name: ak.pad_none(lists, 150) for name, lists in make_list_columns(detector_jets).items()}
    assert_same_jets(load(write_parquet(tmp_path / "jets", columns | detector_jets.per_event)), detector_jets)


def test_records_in_cylindrical_coordinates(detector_jets, tmp_path):
    fields = make_list_columns(detector_jets, ("pt", "eta", "phi", "mass", "pid"))
    records = ak.zip(fields | {"phi": fields["phi"] + 4 * np.pi})
    path = write_parquet(tmp_path / "jets", {"part": records, "jet_label": detector_jets.per_event["label"]})
    assert_same_jets(load(path), detector_jets)


def test_custom_prefix_in_mev(detector_jets, tmp_path):
    lists = make_list_columns(detector_jets)
    columns = {f"cand_{name}": values * (1 if name == "pid" else 1000.0) for name, values in lists.items()}
    path = write_root(tmp_path / "jets", columns | detector_jets.per_event)
    assert_same_jets(load(path, reading=Reading(columns={"px": "cand_px"}, unit="MeV")), detector_jets)


def test_rows_with_several_jets_repeat_their_event_columns(detector_jets, tmp_path):
    per_jet = make_list_columns(detector_jets) | detector_jets.per_event
    columns = {name: ak.unflatten(column, 8) for name, column in per_jet.items()}
    actual = load(write_parquet(tmp_path / "jets", columns | {"run": np.arange(25)}), reading=Reading(carry="run"))
    assert_same_jets(actual, detector_jets)
    for name in ("carried:run", "event_index"):
        np.testing.assert_array_equal(actual.per_event[name], np.repeat(range(25), 8))


@pytest.fixture
def small_table(tmp_path):
    columns = {"pt": [[3.0, 0.0], [4.0]], "eta": [[0.0, 0.0], [0.0]], "phi": [[0.0, 0.0], [np.pi]]}
    columns |= {"m": [[4.0, 0.0], [3.0]], "d0": [[0.5, np.nan], [0.25]], "w": [2, -3], "tau": [0.1, 0.2]}
    return write_parquet(tmp_path / "jets", columns | {"old": [np.nan, 1.0], "name": ["a", "b"]})


def test_mass_features_weights_and_carried_columns_are_read(small_table):
    reading = Reading(columns={"weight": "w"}, particle_features="d0", jet_features="tau,w", carry="old")
    actual = load(small_table, reading=reading)
    np.testing.assert_allclose(actual.particles["p4"], [[3, 0, 0, 5], [-4, 0, 0, 5]], atol=1e-6)
    assert actual.particles["features"].tolist() == [[0.5], [0.25]]
    np.testing.assert_allclose(actual.per_event["globals"], [[0.1, 2], [0.2, -3]])
    np.testing.assert_array_equal(actual.per_event["carried:old"], [np.nan, 1])
    assert actual.per_event["weight"].tolist() == [2, -3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"carry": "name"}, "only numbers can be carried"),
        ({"jet_features": "d0"}, "must be plain numbers"),
        ({"columns": {"weight": "name"}}, "must be one number per jet"),
        ({"particle_features": "d0*2"}, r"has no column 'd0\*2'; the nearest are d0"),
    ],
)
def test_unsuitable_column_is_rejected(options, message, small_table):
    with pytest.raises(InputError, match=message):
        load(small_table, reading=Reading(**options))


@pytest.mark.parametrize(
    ("make_columns", "name", "value", "message"),
    [
        (make_jetclass_columns, "part_pz", np.nan, "event 3: NaN or infinite value in 'pz'"),
        (make_jetclass_columns, "part_py", None, "event 3: NaN or infinite value in 'py'"),
        (make_jetclass_columns, "part_energy", 0.0, "event 3: a particle's energy is far below"),
        (make_pfnano_columns, "PFCands_eta", np.inf, r"event 3, jet \d: NaN or infinite value in 'eta'"),
        (make_pfnano_columns, "PFCands_pt", -999.0, r"event 3, jet \d: a pT is negative"),
        (make_pfnano_columns, "JetPFCands_pFCandsIdx", 9999, "event 3: the index 9999 in 'JetPFCands_pFCandsIdx'"),
        (make_pfnano_columns, "JetPFCands_pFCandsIdx", -1, "event 3: the index -1 in"),
        (make_pfnano_columns, "JetPFCands_jetIdx", 4, "event 3: the index 4 in 'JetPFCands_jetIdx' is out of range"),
    ],
)
def test_invalid_value_is_reported_with_its_event(make_columns, name, value, message, detector_jets, tmp_path):
    columns = make_columns(detector_jets[:24])
    rows = columns[name].tolist()
    rows[3][1] = value
    with pytest.raises(InputError, match=message):
        load(write_parquet(tmp_path / "jets", columns | {name: ak.Array(rows)}))


def test_lists_of_different_lengths_are_rejected(detector_jets, tmp_path):
    columns = make_jetclass_columns(detector_jets[:5])
    with pytest.raises(InputError, match="event 0: 'part_py' and 'part_px' differ in length"):
        load(write_parquet(tmp_path / "jets", columns | {"part_py": columns["part_py"][:, 1:]}))


def test_table_without_momenta_lists_its_columns(tmp_path):
    with pytest.raises(InputError, match=r"--column ROLE=NAME\. Its columns are a, b"):
        load(write_parquet(tmp_path / "jets", {"a": [1], "b": [2]}))


@pytest.mark.parametrize("rntuple", [False, True])
def test_small_baskets_are_read_in_several_blocks(rntuple, detector_jets, tmp_path, monkeypatch):
    monkeypatch.setattr("abcnet_tf.core.io.tables.root.BLOCK_BYTES", 100_000)
    monkeypatch.setattr("abcnet_tf.core.io.tables.root.RNTUPLE_BATCH_ROWS", 20)
    path = write_root(tmp_path / "nano.root", make_pfnano_columns(detector_jets), basket_rows=7, rntuple=rntuple)
    assert len(list(read_jets(path))) > 1
    assert_same_jets(load(path), detector_jets)


@pytest.fixture
def two_trees(detector_jets, tmp_path):
    path = write_root(tmp_path / "jets.root", {"events": np.ones(1)}, tree="metadata")
    return write_root(path, make_jetclass_columns(detector_jets[:5]), tree="signal", update=True)


def test_only_tree_with_jets_is_the_default(two_trees):
    assert len(load(two_trees)) == 5


def test_several_trees_with_jets_require_a_choice(two_trees, detector_jets):
    write_root(two_trees, make_jetclass_columns(detector_jets[:7]), tree="qcd/background", update=True)
    with pytest.raises(InputError, match="pick one with --tree: signal, qcd/background"):
        load(two_trees)
    assert len(load(two_trees, reading=Reading(tree="qcd/background"))) == 7


def test_unknown_tree_is_rejected(two_trees):
    with pytest.raises(InputError, match="has no tree 'sig'; pick one with --tree: metadata, signal"):
        load(two_trees, reading=Reading(tree="sig"))
