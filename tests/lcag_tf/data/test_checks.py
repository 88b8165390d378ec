"""Validation of PDG ids, charges and weights."""

from dataclasses import replace

import numpy as np
import pytest

import lcag_tf
from abcnet_tf import Events, InputError, write_events


@pytest.fixture(scope="module", name="decays")
def load_decays():
    return lcag_tf.load(lcag_tf.sample_path("b-decays"))[:20]


def load_with_columns(events, **particles):
    return lcag_tf.load(replace(events, particles={"p4": events.particles["p4"], **particles}))


def make_events(pdg_ids, event_count):
    """Return copies of one event with these PDG ids."""
    pdg_id = np.tile(pdg_ids, event_count)
    p4 = np.tile([0, 0, 1, 1.01], (len(pdg_id), 1))
    return Events(np.full(event_count, len(pdg_ids)), {"p4": p4, "pdg_id": pdg_id})


def test_leaves_without_ids_become_pions_and_photons(decays):
    charge = decays.particles["charge"].astype(int)
    actual = load_with_columns(decays, charge=charge).particles["pdg_id"]
    np.testing.assert_array_equal(actual, np.where(charge, 211 * charge, 22))


def test_charge_must_match_the_id(decays):
    with pytest.raises(InputError, match="event 0: a leaf's 'charge' differs from the charge of its 'pdg_id'"):
        load_with_columns(decays, pdg_id=abs(decays.particles["pdg_id"]), charge=decays.particles["charge"])


def test_fractional_ids_are_rejected(decays):
    with pytest.raises(InputError, match="'pdg_id' must be integers"):
        load_with_columns(decays, pdg_id=decays.particles["pdg_id"] + 0.5)


def test_momenta_in_mev_are_rejected(decays):
    with pytest.raises(InputError, match="must be in GeV"):
        load_with_columns(decays, p4=1000 * decays.particles["p4"], pdg_id=decays.particles["pdg_id"])


@pytest.mark.parametrize("column", ["pdg_id", "charge"])
def test_unsigned_column_is_rejected(decays, column):
    with pytest.raises(InputError, match="is unsigned: all charged hadrons are positive"):
        load_with_columns(decays[:5], **{column: abs(decays[:5].particles[column])})


def test_unsigned_lepton_pairs_are_rejected():
    with pytest.raises(InputError, match="is unsigned"):
        lcag_tf.load(make_events([321, 13, 13], 50))


@pytest.mark.parametrize(
    ("pdg_ids", "event_count"),
    [([321, 22, 22], 1000), ([211, 13, 22], 1000), ([211, 211, 321, 22], 3), ([0, 130, 1000010020], 1)],
)
def test_plausible_positive_ids_are_accepted(pdg_ids, event_count):
    assert len(lcag_tf.load(make_events(pdg_ids, event_count))) == event_count


@pytest.mark.parametrize("codes", [[0, 1, 2, 3, 4], [0, 1], [-1, 0, 1], [-3, 5, 22], [10, 20, 30], [211, -211, 9]])
def test_category_codes_are_rejected(codes):
    with pytest.raises(InputError, match="not PDG ids"):
        lcag_tf.load(make_events(codes, 1))


def test_signed_weights_are_kept(decays):
    weights = np.arange(-2, 18)
    actual = lcag_tf.load(decays.with_columns(weight=weights)).per_event["weight"]
    np.testing.assert_array_equal(actual, weights.astype(np.float64), strict=True)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, np.nan], "event 1: NaN or infinite value in 'weight'"),
        ([1, -1e200], "event 1: 'weight' must be 0, or of a magnitude"),
        ([[1, 2], [3, 4]], "one number for each event"),
        (["1", "2"], "one number for each event"),
    ],
)
def test_invalid_weights_are_rejected(decays, weights, message):
    with pytest.raises(InputError, match=message):
        lcag_tf.load(decays[:2].with_columns(weight=np.array(weights)))


def test_files_without_weights_count_with_weight_one(decays, tmp_path):
    write_events(tmp_path / "a.h5", decays[:2], kind="trees")
    write_events(tmp_path / "b.h5", decays[2:4].with_columns(weight=np.array([-2.0, 3])), kind="trees")
    assert lcag_tf.load(tmp_path, on_disk=True).per_event["weight"].tolist() == [1, 1, -2, 3]
