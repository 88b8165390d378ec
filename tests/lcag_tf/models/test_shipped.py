"""The shipped models, against their model cards."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lcag_tf
from abcnet_tf.core.inference.batching import run_model
from lcag_tf.lcag import MAX_LEAVES, are_valid
from lcag_tf.models import rotate
from tests.helpers.tensor_float_32 import emulate_tensor_float_32
from tests.helpers.topologies import HEAVY, THIRTY_LEAVES
from tests.helpers.tree_models import make_degenerate_photons


def find_correct_trees(outputs, events):
    return (outputs["lcag"] == events.padded()["lcag"]).all(axis=(1, 2))


def measure_accuracy(predictor, events):
    return find_correct_trees(run_model(predictor, events), events).mean()


@pytest.fixture(scope="module")
def phasespace_predictor():
    return lcag_tf.load_model("phasespace").predictor()


@pytest.fixture(scope="module")
def b_decays_predictor():
    return lcag_tf.load_model("b-decays").predictor()


@pytest.fixture(scope="module")
def unseen_events():
    return lcag_tf.simulate_phasespace(events=4, topologies=60, topology_seed=12345, seed=6)


@pytest.fixture(scope="module")
def mixed_size_events():
    return lcag_tf.simulate_phasespace(events=20, topologies=[THIRTY_LEAVES, HEAVY | {"mass": 100}], seed=1)


def test_phasespace_file_is_smaller_than_two_megabytes():
    assert (Path(lcag_tf.__file__).parent / "shipped/phasespace.keras").stat().st_size < 2e6


def test_phasespace_solves_unseen_topologies(phasespace_predictor, unseen_events):
    assert measure_accuracy(phasespace_predictor, unseen_events) > 0.98


def test_phasespace_solves_rotated_events(phasespace_predictor, unseen_events):
    batch = rotate(unseen_events.padded(), np.random.default_rng(0))
    events = replace(unseen_events, particles={"p4": batch["p4"][batch["mask"]]})
    assert measure_accuracy(phasespace_predictor, events) > 0.98


def test_search_finds_trees_of_thirty_leaves(phasespace_predictor, mixed_size_events):
    assert measure_accuracy(phasespace_predictor, mixed_size_events[mixed_size_events.counts == 30]) > 0.3


def test_result_is_independent_of_larger_events_in_the_batch(phasespace_predictor, mixed_size_events):
    is_small = mixed_size_events.counts < 30
    expected = run_model(phasespace_predictor, mixed_size_events[is_small])
    actual = run_model(phasespace_predictor, mixed_size_events)
    size = expected["lcag"].shape[1]
    np.testing.assert_array_equal(actual["lcag"][is_small, :size, :size], expected["lcag"])
    # Rounding depends on the batch's shape, and the narrow mass peaks amplify it.
    np.testing.assert_allclose(actual["probability"][is_small], expected["probability"], atol=0.02)


def test_phasespace_solves_rounded_momenta(phasespace_predictor):
    exact = lcag_tf.simulate_phasespace(events=2, topologies=60, topology_seed=8, seed=8)
    rounded = replace(exact, particles={"p4": exact.particles["p4"].round(3)})
    assert measure_accuracy(phasespace_predictor, rounded) > 0.9


def test_phasespace_probability_tracks_the_accuracy_on_smeared_momenta(phasespace_predictor):
    events = lcag_tf.simulate_phasespace(events=2, topologies=60, topology_seed=8, seed=8, smear=0.02)
    outputs = run_model(phasespace_predictor, events)
    assert abs(outputs["probability"].mean() - find_correct_trees(outputs, events).mean()) < 0.15


def test_phasespace_gives_valid_trees_on_the_zenodo_layout(phasespace_predictor, samples):
    assert are_valid(run_model(phasespace_predictor, lcag_tf.load(samples / "trees/zenodo_layout"))["lcag"]).all()


def test_invalid_events_do_not_affect_others_in_the_batch(phasespace_predictor):
    events = lcag_tf.simulate_phasespace(events=1, topologies=4, seed=1)
    expected = events.padded(width=MAX_LEAVES + 1)
    batch = events.padded(["p4", "mask"], width=MAX_LEAVES + 1)
    batch["p4"][1, 0] = np.nan
    batch["p4"][2] = batch["p4"][2, 0]
    batch["mask"][2] = True
    batch["mask"][3] = False
    outputs = phasespace_predictor.predict_on_batch(batch)
    np.testing.assert_array_equal(outputs["lcag"][0], expected["lcag"][0])
    assert np.isnan(outputs["probability"]).tolist() == [False, True, True, True]


@pytest.mark.parametrize("fixture_name", ["phasespace_predictor", "b_decays_predictor"])
def test_degenerate_photons_give_finite_outputs(fixture_name, request):
    predictor = request.getfixturevalue(fixture_name)
    batch = make_degenerate_photons()
    outputs = predictor({name: batch[name] for name in predictor.input})
    assert all(np.isfinite(values).all() for values in outputs.values())


@pytest.mark.parametrize("name", ["phasespace", "b-decays"])
def test_tensor_float_32_loses_less_than_half_a_point(name, unseen_events, request):
    events = unseen_events if name == "phasespace" else lcag_tf.load(lcag_tf.sample_path(name))[:400]
    expected = measure_accuracy(request.getfixturevalue(f"{name.replace('-', '_')}_predictor"), events)
    with emulate_tensor_float_32():
        actual = measure_accuracy(lcag_tf.load_model(name).predictor(), events)
    assert actual > expected - 0.005
