import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.kinematics import boost, compute_mass
from lcag_tf.simulate.n_body import compute_weight_bound, compute_weights, simulate_decays_at_rest


def test_boost_along_z():
    # γ = 5/4 and βγ = 3/4
    boosted = boost(np.array([[1.0, 0, 4, 8]]), np.array([[0.0, 0, 3, 5]]), np.array([4.0]))
    np.testing.assert_allclose(boosted, [[1, 0, 11, 13]])


def sample_flat_dalitz_points(parent, m1, m2, m3, rng):
    """Return points (m12², m23²), uniform inside the boundary given in the PDG's kinematics review."""
    s12 = rng.uniform((m1 + m2) ** 2, (parent - m3) ** 2, 100_000)
    s23 = rng.uniform((m2 + m3) ** 2, (parent - m1) ** 2, 100_000)
    e2 = (s12 - m1**2 + m2**2) / (2 * np.sqrt(s12))
    e3 = (parent**2 - s12 - m3**2) / (2 * np.sqrt(s12))
    is_inside = np.abs(s23 - m2**2 - m3**2 - 2 * e2 * e3) < 2 * np.sqrt((e2**2 - m2**2) * (e3**2 - m3**2))
    return np.column_stack([s12, s23])[is_inside]


def test_dalitz_plot_is_flat():
    child_masses = [5.0, 25.0, 12.0]
    rng = np.random.default_rng(1)
    p4 = simulate_decays_at_rest(np.full(20_000, 100.0), np.tile(child_masses, (20_000, 1)), rng)
    actual = np.column_stack([compute_mass(p4[:, 0] + p4[:, 1]), compute_mass(p4[:, 1] + p4[:, 2])]) ** 2
    expected = sample_flat_dalitz_points(100.0, *child_masses, rng)
    counts = np.array(
        [np.histogramdd(points, bins=12, range=[(0, 1e4)] * 2)[0].ravel() for points in (actual, expected)]
    )
    assert stats.chi2_contingency(counts[:, counts.sum(axis=0) > 40]).pvalue > 0.001


@pytest.mark.parametrize("body_count", [4, 6])
def test_massless_children_have_the_analytic_distribution(body_count):
    p4 = simulate_decays_at_rest(np.full(2000, 2.0), np.zeros((2000, body_count)), np.random.default_rng(2))
    for child in (0, -1):
        _, _, pz, energy = p4[:, child].T
        assert stats.kstest(energy, stats.beta(2, body_count - 2).cdf).pvalue > 0.001
        assert stats.kstest(pz / energy, stats.uniform(-1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("body_count", [2, 3, 5, 10])
def test_no_weight_exceeds_its_bound(body_count):
    rng = np.random.default_rng(3)
    masses = -np.sort(-rng.dirichlet(np.full(body_count + 1, 0.4), 5000)[:, 1:])
    ratios = compute_weights(masses, rng.random((5000, body_count - 2))) / compute_weight_bound(masses)
    assert ratios.min() >= 0
    assert 0.1 < ratios.max() <= 1 + 1e-6


def test_library_that_consumes_random_numbers_in_another_order_is_detected(monkeypatch):
    import phasespace

    original_generate = phasespace.GenParticle.generate

    def generate_with_other_numbers(particle, *args, **kwargs):
        return original_generate(particle, *args, **{**kwargs, "seed": tf.random.Generator.from_seed(0)})

    monkeypatch.setattr(phasespace.GenParticle, "generate", generate_with_other_numbers)
    with pytest.raises(RuntimeError, match="random numbers"):
        simulate_decays_at_rest(np.ones(10), np.full((10, 3), 0.1), np.random.default_rng(0))


def test_four_momentum_is_conserved_near_threshold():
    rng = np.random.default_rng(5)
    child_masses = rng.dirichlet(np.full(5, 0.3), 20_000) * (1 - 10 ** rng.uniform(-12, -1, (20_000, 1)))
    p4 = simulate_decays_at_rest(np.ones(20_000), child_masses, rng)
    np.testing.assert_allclose(p4.sum(axis=1), np.tile([0, 0, 0, 1], (20_000, 1)), atol=1e-9)


def test_massless_parent_is_rejected():
    with pytest.raises(InputError, match="resonance mass is 0"):
        simulate_decays_at_rest(np.array([1.0, 0.0]), np.zeros((2, 2)), np.random.default_rng(0))


def test_each_row_has_its_own_masses():
    parent_masses = np.array([100.0, 1e-3, 6.0, 3e6])
    child_masses = np.array([[1.0, 50, 2], [0, 1e-4, 0], [1, 2, 3], [1e6, 5e5, 1e6]])
    p4 = simulate_decays_at_rest(parent_masses, child_masses, np.random.default_rng(4)) / parent_masses[:, None, None]
    np.testing.assert_allclose(p4.sum(axis=1), np.tile([0, 0, 0, 1], (4, 1)), atol=1e-9)
    np.testing.assert_allclose(compute_mass(p4), child_masses / parent_masses[:, None], atol=1e-7)


def test_eager_mode_is_restored():
    simulate_decays_at_rest(np.ones(1), np.zeros((1, 2)), np.random.default_rng(0))
    assert not tf.config.functions_run_eagerly()
