"""Arrays and events in memory."""

from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
import vector

from abcnet_tf import InputError, Reading, jets_from_arrays, load
from tests.helpers.jet_formats import assert_same_jets, make_list_columns, replace_particle_columns, write_table


def test_padded_and_ragged_arrays_give_the_same_jets(detector_jets):
    p4, mask, ids, labels = detector_jets.padded(["p4", "mask", "pdg_id", "label"]).values()
    lists = make_list_columns(detector_jets)
    vectors = vector.zip(make_list_columns(detector_jets, ("pt", "eta", "phi", "mass")))
    records = ak.zip(dict(zip(("px", "py", "pz", "E", "pdgId"), lists.values(), strict=True)))
    ragged_p4 = ak.unflatten(detector_jets.particles["p4"], detector_jets.counts)
    for actual in (
        jets_from_arrays(np.where(mask[..., None], p4, np.nan).astype(">f8"), mask, pdg_id=ids, label=labels),
        jets_from_arrays(p4, pdg_id=ids, label=np.eye(2)[labels]),
        jets_from_arrays(vectors, pdg_id=lists["pid"], label=labels.tolist()),
        jets_from_arrays(ak.pad_none(records, 150), label=labels),
        jets_from_arrays(ragged_p4, pdg_id=lists["pid"], label=np.array(["gluon", "quark"])[labels]),
    ):
        assert_same_jets(load(actual), detector_jets)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((3, 4))], r"must be \[jets, particles, 4\]"),
        ([np.ones((2, 3, 3))], "four numbers"),
        ([np.ones((2, 3, 4)), np.ones((5, 3))], "'mask' has 5 rows"),
        ([np.ones((2, 3, 4)), np.ones((2, 5))], "differ in length"),
        ([ak.zip({"a": [[1.0]]})], "not a momentum's"),
    ],
)
def test_arrays_of_the_wrong_shape_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        jets_from_arrays(*arguments)


@pytest.mark.parametrize("make_container", [dict, vector.array, vector.zip])
def test_negative_pt_is_padding_only_with_a_mask(make_container):
    pt = np.array([[30.0, -999]])
    momenta = make_container({"pt": pt, "eta": 0 * pt, "phi": 0 * pt, "mass": 0 * pt})
    np.testing.assert_allclose(jets_from_arrays(momenta, pt > 0).particles["p4"], [[30, 0, 0, 30]])
    with pytest.raises(InputError, match="negative"):
        jets_from_arrays(momenta)


@pytest.mark.parametrize("eta", [0.0, 1.5, 4.0])
def test_energy_first_is_rejected_at_any_angle(eta):
    p4 = np.array([[[np.cosh(eta), 0.6, 0.8, np.sinh(eta)]]])
    with pytest.raises(InputError, match="energy comes first"):
        load(jets_from_arrays(p4))
    assert len(load(jets_from_arrays(np.roll(p4, -1)))) == 1


def test_particle_limit_is_enforced():
    assert load(jets_from_arrays(np.ones((1, 5000, 4)))).counts == 5000
    with pytest.raises(InputError, match="more than 5,000 particles"):
        load(jets_from_arrays(np.ones((1, 5001, 4))))


def test_reading_selects_columns_of_events_in_memory(detector_jets):
    d0 = np.arange(detector_jets.counts.sum(), dtype=float)
    events = replace_particle_columns(detector_jets, d0=d0).with_columns(xsec=np.arange(200.0))
    actual = load(events, reading=Reading(particle_features="d0", columns={"weight": "xsec"}))
    np.testing.assert_array_equal(actual.particles["features"][:, 0], d0)
    np.testing.assert_array_equal(actual.per_event["weight"], range(200))


def test_reading_selects_stored_features_by_name(detector_jets):
    features = np.tile([1.0, 2, 3], (detector_jets.counts.sum(), 1))
    events = replace(
        replace_particle_columns(detector_jets, features=features), settings={"particle_features": [*"abc"]}
    )
    assert load(events, reading=Reading(particle_features="c,a")).particles["features"][0].tolist() == [3, 1]


def test_reading_may_be_applied_again_to_loaded_events(detector_jets, tmp_path):
    path = write_table(tmp_path / "jets", detector_jets, y=detector_jets.per_event["label"] + 1, run=np.arange(200))
    reading = Reading(columns={"label": "y"}, classes="1=gluon,2=quark", particle_features="px", carry="run")
    assert_same_jets(load(load(path, reading=reading), reading=reading), detector_jets)
