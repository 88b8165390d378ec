import math
from statistics import median

import numpy as np
import pytest

from abcnet_tf import Events, InputError
from abcnet_tf.core import kinematics
from abcnet_tf.pileup import puppi_weights, softkiller_threshold, softkiller_weights, with_baselines
from abcnet_tf.simulate.dijets import cluster_anti_kt


def make_random_event(seed, size=400):
    """Particles around φ = ±π: pT, η, φ, charged, leading. Those of the leading vertex are harder and closer."""
    rng = np.random.default_rng(seed)
    leading = rng.random(size) < 0.15
    spread = np.where(leading, 0.2, 0.5)
    pt = rng.exponential(np.where(leading, 8, 1))
    return pt, rng.normal(0, spread), rng.normal(np.pi, spread), rng.random(size) < 0.4, leading


def compute_reference_puppi(pt, eta, phi, charged, leading, npu):
    alphas = []
    for i in range(len(pt)):
        cone = 0
        for j in np.flatnonzero(charged & leading):
            distance = math.hypot(eta[i] - eta[j], math.remainder(phi[i] - phi[j], 2 * math.pi))
            cone += pt[j] / distance if 0.02 <= distance <= 0.3 else 0
        alphas.append(math.log(cone) if cone else None)
    pileup = [a for a, c, lv in zip(alphas, charged, leading, strict=True) if c and not lv and a is not None]
    median_alpha = median(pileup)
    sigma = np.sqrt(np.mean([(a - median_alpha) ** 2 for a in pileup if a < median_alpha]))
    for i, alpha in enumerate(alphas):
        weight = (
            math.erf((alpha - median_alpha) / (sigma * 2**0.5)) if alpha is not None and alpha > median_alpha else 0
        )
        yield leading[i] if charged[i] else weight * (weight >= 0.1 and weight * pt[i] >= 0.1 + 0.007 * npu)


@pytest.mark.parametrize(("seed", "npu"), [(0, 5), (1, 40), (2, 140)])
def test_puppi_matches_its_definition(seed, npu):
    event = make_random_event(seed)
    pt, eta, phi, charged, leading = event
    weights = puppi_weights(kinematics.make_massless_p4(pt, eta, phi), charged, leading, npu)
    assert np.sum((weights > 0) & (weights < 1)) > 10
    np.testing.assert_allclose(weights, list(compute_reference_puppi(*event, npu)), atol=1e-9)


def test_baselines_ignore_the_vertex_of_neutrals():
    pt, eta, phi, charged, leading = make_random_event(3)
    p4 = kinematics.make_massless_p4(pt, eta, phi)
    flipped = np.where(charged, leading, ~leading)
    np.testing.assert_array_equal(puppi_weights(p4, charged, leading, 20), puppi_weights(p4, charged, flipped, 20))
    np.testing.assert_array_equal(softkiller_weights(p4, charged, leading), softkiller_weights(p4, charged, flipped))


@pytest.mark.parametrize(
    ("eta", "charged", "leading", "npu", "expected"),
    [
        pytest.param([0, 0.1, 2, -2], [1, 0, 0, 1], [1, 0, 0, 1], 0, [1, 1, 1, 1], id="no pileup"),
        pytest.param([0, 0.1, 2, -2], [1, 0, 0, 1], [1, 0, 0, 0], 1, [1, 1, 0, 0], id="no pileup track with a cone"),
        pytest.param([0, 0.1, 2, -2], [0, 0, 0, 0], [1, 0, 0, 0], 50, [0, 0, 0, 0], id="no track"),
        pytest.param([0, 0.1, 0.25, 0.2], [1, 0, 0, 1], [1, 0, 0, 0], 1, [1, 1, 0, 0], id="one pileup track"),
        pytest.param([], [], [], 50, [], id="no particle"),
    ],
)
def test_puppi_edge_case(eta, charged, leading, npu, expected):
    p4 = kinematics.make_massless_p4(np.full(len(eta), 5.0), np.array(eta), np.zeros(len(eta)))
    assert puppi_weights(p4, charged, leading, npu).tolist() == expected


@pytest.fixture
def fastjet_contrib_event(samples):
    p4 = np.loadtxt(samples / "pileup" / "Pythia-Zp2jets-lhc-pileup-1ev.dat")[:, :4]
    return p4[np.abs(kinematics.compute_rapidity(p4)) < 5]


def test_softkiller_threshold_matches_fastjet_contrib(fastjet_contrib_event):
    assert softkiller_threshold(fastjet_contrib_event, max_rapidity=5) == pytest.approx(0.7557, abs=5e-5)


def test_softkiller_jets_match_fastjet_contrib(fastjet_contrib_event):
    pytest.importorskip("fastjet")
    is_kept = softkiller_weights(fastjet_contrib_event, max_rapidity=5) > 0
    (jets,) = cluster_anti_kt([fastjet_contrib_event[is_kept]], 100)
    np.testing.assert_allclose(kinematics.compute_pt(jets.p4), [217.9, 144], rtol=4e-3)
    np.testing.assert_allclose(kinematics.compute_mass(jets.p4), [12.9, 16.54], rtol=4e-3)


CELL_PT = np.random.default_rng(0).permutation(320) + 1.0


def make_grid_event():
    """Two particles at the center of each of the 320 cells: first those with `CELL_PT`, then those with half of it."""
    eta, phi = np.reshape(np.meshgrid(np.arange(-3.8, 4, 0.4), (np.arange(16) + 0.5) * np.pi / 8), (2, -1))
    return kinematics.make_massless_p4(np.r_[CELL_PT, CELL_PT / 2], np.r_[eta, eta], np.r_[phi, phi])


def test_softkiller_keeps_particles_strictly_above_the_median_cell():
    assert softkiller_threshold(make_grid_event()) == pytest.approx(161)
    np.testing.assert_array_equal(softkiller_weights(make_grid_event()), np.r_[CELL_PT > 161, np.zeros(320)])


def test_softkiller_threshold_excludes_tracks():
    charged = np.arange(640) < 320
    actual = softkiller_weights(make_grid_event(), charged, charged)
    np.testing.assert_array_equal(actual, np.r_[np.ones(320), CELL_PT > 161])


@pytest.mark.parametrize("particle_count", [0, 100])
def test_softkiller_threshold_of_a_sparse_event_is_zero(particle_count):
    assert softkiller_threshold(make_grid_event()[:particle_count]) == 0


def test_with_baselines_processes_each_event_separately():
    parts = [make_random_event(seed, size) for seed, size in enumerate((300, 0, 200))]
    pt, eta, phi, charged, leading = map(np.concatenate, zip(*parts, strict=True))
    columns = {"p4": kinematics.make_massless_p4(pt, eta, phi), "charged": charged, "label": leading}
    events = with_baselines(Events(np.array([300, 0, 200]), columns, {"npu": np.array([10, 20, 30])}))
    np.testing.assert_allclose(
        events[2].particles["puppi_weight"], list(compute_reference_puppi(*parts[2], 30)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: puppi_weights(np.ones((2, 3, 4)), [], [], 1), "one event"),
        (lambda: puppi_weights(np.ones((3, 4)), [1], [1], 1), "each of the 3"),
        (lambda: puppi_weights(np.ones((1, 4)), [1], [1], -1), "npu"),
        (lambda: softkiller_weights(np.ones((3, 4)), np.ones(3)), "'leading'"),
        (lambda: softkiller_threshold(np.full((3, 4), np.nan)), "NaN"),
        (lambda: softkiller_threshold(np.ones((3, 4)), cell=0), "cell"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()
