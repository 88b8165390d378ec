"""PFNano and Delphes, whose rows are events with several jets."""

import awkward as ak
import numpy as np
import pytest
import uproot

from abcnet_tf import InputError, Reading, inspect, load
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.readers.specs import JET_DATA
from tests.helpers.jet_formats import (
    assert_same_jets,
    make_delphes_columns,
    make_pfnano_columns,
    write_parquet,
    write_table,
)


@pytest.fixture
def fat_jet_columns(detector_jets):
    return {name.replace("Jet", "FatJet"): column for name, column in make_pfnano_columns(detector_jets).items()}


def test_nanoaod_with_a_counter_for_each_branch_has_one_collection(fat_jet_columns, detector_jets, tmp_path):
    columns = {
        name.replace("PFCands", "PFCand").replace("pFCands", "pfCand"): ak.Array(column)
        for name, column in fat_jet_columns.items()
    }
    with uproot.recreate(tmp_path / "nano.root") as file:
        file.mktree("Events", {name: column.type.content for name, column in columns.items()}).extend(columns)
    with uproot.open(tmp_path / "nano.root") as file:
        assert "nFatJet_pt" in file["Events"]
    assert inspect(tmp_path / "nano.root").format.endswith("jet collections: FatJet")
    assert_same_jets(load(tmp_path / "nano.root"), detector_jets)


def test_several_collections_require_a_choice(fat_jet_columns, detector_jets, tmp_path):
    copies = {name.replace("FatJet", "AK15"): column for name, column in fat_jet_columns.items()}
    path = write_parquet(tmp_path / "nano", fat_jet_columns | copies)
    with pytest.raises(InputError, match="only FatJet, AK15; pick one with --collection"):
        load(path)
    assert_same_jets(load(path, reading=Reading(collection="AK15")), detector_jets)


@pytest.fixture
def flavour_path(detector_jets, tmp_path):
    flavours = ak.Array([[21, -1, 0, 4], [-5, 3, 2, 9]])
    return write_parquet(tmp_path / "nano", make_pfnano_columns(detector_jets[:8]) | {"Jet_partonFlavour": flavours})


@pytest.mark.parametrize(
    ("flavours", "labels", "classes"),
    [
        ("g,uds", [0, 1, -1, -1, -1, 1, 1, -1], ["gluon", "quark"]),
        ("b,c,udsg", [2, 2, -1, 1, 0, 2, 2, -1], ["b", "c", "udsg"]),
    ],
)
def test_labels_come_from_parton_flavour(flavours, labels, classes, flavour_path):
    jets = load(flavour_path, reading=Reading(flavours=flavours))
    assert jets.per_event["label"].tolist() == labels
    assert jets.settings["classes"] == classes


def test_labels_are_not_read_without_truth(flavour_path):
    assert "label" not in load(flavour_path, reading=Reading(truth=False))


def test_unmatched_jets_stay_unmatched_beside_a_file_without_flavour(flavour_path, detector_jets, tmp_path):
    other = write_table(tmp_path / "other", detector_jets[:2], label_q=[1, 0], label_g=[0, 1])
    reloaded = load(load([other, flavour_path]))
    assert reloaded.settings["classes"] == ["q", "g"]
    assert reloaded.per_event["label"].tolist() == [0, 1, 1, 0, -1, -1, -1, 0, 0, -1]


@pytest.fixture
def delphes_path(detector_jets, tmp_path):
    columns = make_delphes_columns(detector_jets[:4])
    columns["Jet"] = ak.with_field(columns["Jet"], [[21, 1, 5, 4]], "Flavor")
    return write_parquet(tmp_path / "delphes", columns)


@pytest.mark.parametrize("reading", [None, Reading(flavours="g,uds,c,b")])
def test_delphes_flavor_is_no_default_quark_gluon_label(reading, delphes_path):
    assert "label" not in load(delphes_path, reading=reading)
    with pytest.raises(InputError, match=r"delphes: .*'Jet\.Flavor' marks most hard gluon jets as quarks"):
        DataSource(JET_DATA, delphes_path, reading).load_splits()


@pytest.mark.parametrize(
    ("reading", "expected"),
    [(Reading(flavours="udsg,c,b"), [0, 0, 2, 1]), (Reading(columns={"flavour": "Jet.Flavor"}), [0, 1, -1, -1])],
)
def test_delphes_flavor_labels_heavy_flavour_or_on_request(reading, expected, delphes_path):
    assert load(delphes_path, reading=reading).per_event["label"].tolist() == expected


def test_dangling_delphes_reference_is_rejected(detector_jets, tmp_path):
    columns = make_delphes_columns(detector_jets[:8])
    columns["EFlowPhoton"] = ak.concatenate([columns["EFlowPhoton"][:1], columns["EFlowPhoton"][1:, 1:]])
    with pytest.raises(InputError, match="event 1: the constituents of 'Jet' are not all stored"):
        load(write_parquet(tmp_path / "delphes", columns))


def test_pfnano_sample_gives_labels_features_and_carried_columns(samples):
    reading = Reading(particle_features="JetPFCands_pt,PFCands_pt", carry="Jet_nConstituents")
    jets = load(samples / "jets/pfnano.root", reading=reading)
    assert np.bincount(jets.per_event["label"] + 1).tolist() == [5, 40, 19]
    np.testing.assert_array_equal(jets.counts, jets.per_event["carried:Jet_nConstituents"])
    np.testing.assert_array_equal(*jets.particles["features"].T)


def test_delphes_sample_gives_ids_features_and_carried_columns(samples):
    reading = Reading(collection="JetPUPPI", particle_features="PT", carry="Event.Number")
    jets = load(samples / "jets/events_delphes_example.root", reading=reading)
    assert jets.counts.sum() + jets.per_event["removed"].sum() == 1068
    assert jets.particles["pdg_id"].all()
    np.testing.assert_allclose(jets.particles["features"][:, 0], np.hypot(*jets.particles["p4"].T[:2]), 1e-6)
    assert len(set(jets.per_event["carried:Event.Number"])) == 10


def test_incomplete_delphes_collection_lists_the_complete_ones(samples):
    with pytest.raises(InputError, match=r"constituents of 'Jet' are not all stored.*--collection: .*JetPUPPI"):
        load(samples / "jets/events_delphes_example.root")
