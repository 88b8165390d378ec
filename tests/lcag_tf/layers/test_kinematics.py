import numpy as np
import pytest
from keras import ops

from abcnet_tf.core.kinematics import compute_mass
from lcag_tf.layers import MassPeaks, MassTable, MomentumFit, NodeNamer, RestFrame

EVENT_COUNT = 1000
NODES = np.tile(np.array([[1.0, 1, 0, 0], [0, 0, 1, 1]], "float32"), (EVENT_COUNT, 1, 1))
MASK = np.ones((EVENT_COUNT, 4), bool)


def simulate_decays(smear):
    """Return decays of a particle at rest into two pairs of unit masses, each pair at a random azimuth."""
    rng = np.random.default_rng(0)
    phi = rng.uniform(0, 2 * np.pi, (EVENT_COUNT, 2)).repeat(2, axis=1) + np.array([0, np.pi, 0, np.pi])
    p3 = np.stack([3 * np.cos(phi), 3 * np.sin(phi), np.tile([4.0, 4, -4, -4], (EVENT_COUNT, 1))], axis=-1)
    p3 += 5 * smear * rng.normal(size=p3.shape)
    return np.concatenate([p3, np.sqrt(1 + (p3**2).sum(axis=-1, keepdims=True))], axis=-1).astype("float32")


def make_adapted_fit(p4):
    fit = MomentumFit()
    fit.adapt(p4, MASK, NODES)
    return fit


def make_rest_frame():
    layer = RestFrame()
    layer.adapt(np.array([[0, 0, 1.0, 5]]))
    return layer


@pytest.mark.parametrize(
    ("interpolate", "log_mass", "expected"),
    [(True, [1.375, -0.125, -1e-9], [13.75 + 1.5, 3.75 + 1.5, 0]), (False, [1.375, -0.125], [10 + 1, 30 + 3])],
)
def test_mass_table_sums_periodic_lookups(interpolate, log_mass, expected):
    table = MassTable(1, (1.0, 0.25), rows=4, pace=2.0, interpolate=interpolate)
    table.tables.assign(np.array([[0.0, 10, 20, 30], [0, 1, 2, 3]])[..., None])
    np.testing.assert_allclose(table(np.array(log_mass))[:, 0], 2 * np.array(expected), atol=1e-4)


def test_mass_peak_requires_the_mass_and_the_charge():
    masses = np.float32([1.86484, 1.86484 * np.exp(0.02), 1.86484])
    peaks = MassPeaks([421])(masses, np.full(3, 0.01, "float32"), np.float32([0, 0, 1]))
    np.testing.assert_allclose(peaks[:, 0], np.log1p([100, 100 * np.exp(-2), 0]) / 3, atol=2e-3)


def test_fit_restores_the_total():
    p4 = simulate_decays(0.01)
    fitted = np.asarray(make_adapted_fit(p4)(p4, MASK).p4)
    assert fitted.sum(axis=1).std(axis=0).max() < 0.02 * p4.sum(axis=1).std(axis=0).min()


def test_fit_preserves_the_leaf_masses():
    p4 = simulate_decays(0.01)
    np.testing.assert_allclose(compute_mass(make_adapted_fit(p4)(p4, MASK).p4), 1, atol=1e-4)


def test_fit_narrows_the_node_masses():
    p4 = simulate_decays(0.01)
    assert (
        compute_mass(NODES @ np.asarray(make_adapted_fit(p4)(p4, MASK).p4)).std()
        < 0.95 * compute_mass(NODES @ p4).std()
    )


def test_fit_is_disabled_for_exact_momenta():
    p4 = simulate_decays(0)
    np.testing.assert_array_equal(make_adapted_fit(p4)(p4, MASK).p4, p4)


def test_fit_is_disabled_if_the_total_varies():
    p4 = simulate_decays(0.01)
    p4[1::2, :2, :3] *= -1
    np.testing.assert_array_equal(make_adapted_fit(p4)(p4, MASK).p4, p4)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_log_mass_gradient_predicts_the_spread(is_fitted):
    p4 = simulate_decays(0.01)
    momenta = (make_adapted_fit(p4) if is_fitted else MomentumFit())(p4, MASK)
    node_p4 = ops.matmul(NODES, momenta.p4)
    gradient = np.asarray(momenta.compute_log_mass_gradient(NODES, node_p4, momenta.compute_mass(node_p4)))
    predicted = 0.01 * np.sqrt((gradient**2).sum(axis=-1).mean())
    np.testing.assert_allclose(predicted, np.log(compute_mass(node_p4)).std(), rtol=0.05)


def test_rest_frame_boosts_an_event_above_the_limit():
    p4 = np.float32([[[3, 0, 4, 5], [-3, 0, 4, 5]]])
    np.testing.assert_allclose(make_rest_frame()(p4), [[[3, 0, 0, 3], [-3, 0, 0, 3]]], atol=1e-5)


@pytest.mark.parametrize("p4", [[[3, 0, 0, 3], [-4, 0, 0, 4]], [[3, 0, 4, 5], [6, 0, 8, 10]]], ids=["slow", "massless"])
def test_rest_frame_keeps_an_event_below_the_limit_or_without_mass(p4):
    np.testing.assert_array_equal(make_rest_frame()(np.float32([p4])), [p4])


def test_conjugated_event_gets_the_conjugate_names():
    namer = NodeNamer(4, [421, 111, -421])
    logits = np.asarray(namer(np.ones((2, 1, 3)), np.ones((2, 1, 4)), np.array([[1.0], [-1.0]])))
    np.testing.assert_allclose(logits[0], logits[1, :, ::-1])
    assert logits[0, 0, 0] != logits[0, 0, 2]
