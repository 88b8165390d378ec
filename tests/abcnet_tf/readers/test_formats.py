"""Every format gives the jets that were written to it, or an error that names the cause."""

import pickle
import shutil

import awkward as ak
import numpy as np
import pytest
import uproot

from abcnet_tf import Events, InputError, Reading, load
from abcnet_tf.data.jets import jet_observables
from abcnet_tf.readers.files import read_jets
from tests.helpers.jet_formats import FORMATS, assert_same_jets, make_jetclass_columns, write_parquet, write_root


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_jets(name, format_paths, detector_jets):
    assert_same_jets(load(format_paths[name], reading=FORMATS[name].reading), detector_jets)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_streams_in_blocks_and_keeps_empty_jets(name, detector_jets, tmp_path, monkeypatch):
    for module in ("core.data.events", "readers.padded", "core.io.tables.parquet"):
        monkeypatch.setattr(f"abcnet_tf.{module}.CHUNK_ROWS", 1000)
    monkeypatch.setattr("abcnet_tf.core.io.tables.table.BLOCK_BYTES", 20_000)
    empty_indices = [0, 7, 7, 7, 7, 7, 7, 7, 200]
    labels = np.insert(detector_jets.per_event["label"], empty_indices, 1)
    expected = Events(np.insert(detector_jets.counts, empty_indices, 0), detector_jets.particles, {"label": labels})
    path = FORMATS[name].write_file(tmp_path / "jets", expected)
    assert max(len(block) for block in read_jets(path, FORMATS[name].reading)) < 70
    actual = load(path, reading=FORMATS[name].reading)
    assert_same_jets(actual, expected)
    if "event_index" in actual:
        np.testing.assert_array_equal(4 * actual.per_event["event_index"] + actual.per_event["jet_index"], range(209))


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.99])
def test_truncated_file_is_rejected(name, fraction, format_paths, tmp_path):
    content = format_paths[name].read_bytes()
    (tmp_path / "partial").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=r"partial: .*truncated"):
        load(tmp_path / "partial", reading=FORMATS[name].reading)


def test_directory_with_uppercase_and_numbered_extensions_is_read(format_paths, detector_jets, tmp_path):
    names = {
        "a.H5": "Our HDF5",
        "b.NPZ": "EnergyFlow .npz",
        "c.root.1": "PFNano, TTree",
        "d.PARQUET.2": "JetClass, Parquet",
    }
    for file_name, name in names.items():
        shutil.copy(format_paths[name], tmp_path / file_name)
    assert_same_jets(load(tmp_path), Events.concatenate([detector_jets] * 4))


@pytest.mark.parametrize(
    ("content", "message"), [(pickle.dumps([1]), "is a pickle"), (b"px,py\n", "no known format"), (b"", "no events")]
)
def test_file_of_another_kind_is_rejected(content, message, tmp_path):
    (tmp_path / "jets.root").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "jets.root")


def test_empty_tables_have_no_jets(detector_jets, tmp_path):
    columns = {name: column[:0] for name, column in make_jetclass_columns(detector_jets).items()}
    uproot.recreate(tmp_path / "empty.root").close()
    for path in (write_root(tmp_path / "a", columns), write_parquet(tmp_path / "b", columns), tmp_path / "empty.root"):
        assert list(read_jets(path)) == []


@pytest.mark.parametrize(
    "options",
    [
        {"flavours": "g"},
        {"flavours": "g,gu"},
        {"flavours": "g,q"},
        {"unit": "TeV"},
        {"columns": {"E": "e"}},
        {"classes": "1=quark,gluon"},
        {"classes": "1=quark,1=gluon"},
        {"ignore": "p4"},
        {"npu": -1},
    ],
)
def test_invalid_option_is_rejected(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}`"):
        Reading(**options)


@pytest.mark.parametrize(
    ("name", "collection", "jet_count", "tolerance"),
    [
        ("JetClassII_example.parquet", None, 100, 1e-5),
        ("events_delphes_example.root", "JetPUPPI", 44, 1e-5),
        ("events_delphes_example.root", "GenJet", 53, 1e-5),
        ("pfnano.root", "Jet", 64, 3e-3),  # NanoAOD rounds its numbers.
        ("pfnano.root", "FatJet", 24, 3e-3),  # Clustered with PUPPI weights.
    ],
)
def test_constituents_sum_to_the_stored_jet_pt(name, collection, jet_count, tolerance, samples):
    path = samples / "jets" / name
    if collection is None:
        expected = ak.from_parquet(path)["jet_pt"]
    else:
        with uproot.open(path) as file:
            if "Delphes" in file:
                expected = ak.flatten(file["Delphes"][f"{collection}.PT"].array())
            else:
                raw_factor = file["Events"][f"{collection}_rawFactor"].array()
                expected = ak.flatten(file["Events"][f"{collection}_pt"].array() * (1 - raw_factor))
    actual = jet_observables(load(path, reading=Reading(collection=collection)))["pt"]
    assert len(actual) == jet_count
    np.testing.assert_allclose(actual, expected.to_numpy(), rtol=tolerance)
