import json

import numpy as np
import pytest
from scipy import stats

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.kinematics import compute_mass
from lcag_tf import lcag
from lcag_tf.simulate.phasespace import simulate_phasespace

INNER = {"mass": 20, "children": [{"mass": 1}, {"mass": 2}]}
#: Each leaf's mass is its index plus 1, which identifies it after shuffling.
CHAIN = {"mass": 100, "children": [{"mass": 60, "children": [INNER, {"mass": 3}]}, {"mass": 4}, {"mass": 5}]}


def sort_p4_by_mass(events):
    p4 = events.padded()["p4"].astype(np.float64)
    return np.take_along_axis(p4, np.argsort(compute_mass(p4), axis=1)[..., None], axis=1)


def annotate_masses(tree, p4):
    return {
        "mass": round(float(compute_mass(p4[lcag.leaves(tree)].sum(axis=0)))),
        "children": [annotate_masses(child, p4) for child in lcag.children(tree)],
    }


def test_every_labelled_node_has_its_topologys_mass():
    events = simulate_phasespace(events=2, topologies=100)
    np.testing.assert_allclose(
        events.sum_per_event(events.particles["p4"]), np.tile([0, 0, 0, 100], (200, 1)), atol=1e-4
    )
    assert np.bincount(events.per_event["topology"]).tolist() == [2] * 100
    arrays = events.padded()
    assert (arrays["p4"].dtype, arrays["lcag"].dtype) == (np.float32, np.int8)
    np.testing.assert_array_equal(lcag.pull_down(arrays["lcag"]), arrays["lcag"])
    for p4, matrix, index in zip(arrays["p4"], arrays["lcag"], arrays["topology"], strict=True):
        assert lcag.is_isomorphic(annotate_masses(lcag.to_tree(matrix), p4), events.settings["topologies"][index])


def test_seed_changes_the_decays_and_not_the_topologies():
    first, repeated, other = (
        simulate_phasespace(events=2, topologies=3, seed=seed, smear=0.01, width=0.01, loss=0.1) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.particles["p4"], repeated.particles["p4"])
    np.testing.assert_array_equal(first.pairs["lcag"], repeated.pairs["lcag"])
    assert not np.isin(first.particles["p4"], other.particles["p4"]).any()
    assert first.settings["topologies"] == other.settings["topologies"]


def test_leaf_order_is_uniformly_random():
    masses = np.rint(compute_mass(simulate_phasespace(events=3000, topologies=[CHAIN]).padded()["p4"]))
    orders, counts = np.unique(masses, axis=0, return_counts=True)
    assert len(orders) == 120
    assert stats.chisquare(counts).pvalue > 0.001


def test_smearing_moves_each_component_and_keeps_the_mass():
    exact, smeared = (sort_p4_by_mass(simulate_phasespace(events=1000, topologies=[CHAIN], smear=s)) for s in (0, 0.05))
    pulls = (smeared - exact)[..., :3] / (0.05 * np.linalg.norm(exact[..., :3], axis=-1, keepdims=True))
    assert stats.kstest(pulls.ravel(), "norm").pvalue > 0.001
    np.testing.assert_allclose(compute_mass(smeared), compute_mass(exact), atol=2e-3)


def test_width_gives_a_breit_wigner_between_the_kinematic_limits():
    topology = {"mass": 30, "children": [{**INNER, "width": 4}, {"mass": 3}]}
    p4 = sort_p4_by_mass(simulate_phasespace(events=3000, topologies=[topology]))
    shape = stats.cauchy(20, 2)
    low, high = shape.cdf([3, 27])
    assert (
        stats.kstest(shape.cdf(compute_mass(p4[:, :2].sum(axis=1))), stats.uniform(low, high - low).cdf).pvalue > 0.001
    )


def test_nested_widths_conserve_four_momentum():
    events = simulate_phasespace(events=20, topologies=50, width=0.3)
    np.testing.assert_allclose(
        events.sum_per_event(events.particles["p4"]), np.tile([0, 0, 0, 100], (1000, 1)), atol=1e-4
    )
    assert np.abs(compute_mass(events.particles["p4"])[:, None] - [1, 2, 3, 5, 12]).min(axis=1).max() < 2e-3


def test_root_width_gives_a_symmetric_breit_wigner():
    broad = simulate_phasespace(events=2000, topologies=[{**CHAIN, "width": 2}], width=0.01)
    quartiles = np.quantile(compute_mass(broad.sum_per_event(broad.particles["p4"])), [0.25, 0.75])
    np.testing.assert_allclose(quartiles, [99, 101], atol=0.2)


def test_lost_leaves_follow_a_binomial_distribution():
    events = simulate_phasespace(events=1000, topologies=[CHAIN], loss=0.3)
    expected = np.maximum(np.arange(6), 2) @ stats.binom(5, 0.7).pmf(np.arange(6))
    assert events.counts.min() == 2
    assert events.counts.mean() == pytest.approx(expected, abs=0.1)


def test_lost_leaves_are_pruned_from_the_tree():
    events = simulate_phasespace(events=200, topologies=[CHAIN], loss=0.3)

    def prune_tree(tree, kept):
        if "children" not in tree:
            return kept.index(tree["mass"]) if tree["mass"] in kept else []
        return [subtree for child in tree["children"] if (subtree := prune_tree(child, kept)) != []]

    for index in range(200):
        event = events[index].padded()
        kept = np.rint(compute_mass(event["p4"][0])).tolist()
        np.testing.assert_array_equal(event["lcag"][0], lcag.from_tree(prune_tree(CHAIN, kept)))


def test_max_leaves_and_exclude_filter_the_topologies(tmp_path):
    (tmp_path / "both.json").write_text(json.dumps([CHAIN, INNER]))
    both = {"events": 1, "topologies": tmp_path / "both.json"}
    assert simulate_phasespace(tmp_path / "small.h5", max_leaves=4, **both).settings["topologies"] == [INNER]
    assert simulate_phasespace(exclude=[tmp_path / "small.h5"], **both).settings["topologies"] == [CHAIN]
    with pytest.raises(InputError, match="every topology is excluded"):
        simulate_phasespace(exclude=[tmp_path / "both.json"], **both)
