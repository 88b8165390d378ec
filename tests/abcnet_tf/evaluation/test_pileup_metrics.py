from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import accuracy_score, jaccard_score, roc_auc_score

import abcnet_tf
from abcnet_tf import Events, InputError
from abcnet_tf.core.reporting.report import Plot
from abcnet_tf.evaluation.segmentation.histograms import ScoreHistogram, compute_auc, measure_statistic
from abcnet_tf.evaluation.segmentation.particle_report import build_particle_report
from abcnet_tf.evaluation.segmentation.pileup_metrics import Outcomes, compute_pileup_metrics
from abcnet_tf.evaluation.segmentation.pileup_report import build_pileup_report
from abcnet_tf.evaluation.segmentation.resolution import fit_gaussian, measure_mass_correlation, measure_mass_width
from abcnet_tf.evaluation.weighted_statistics import compute_weighted_quantiles


def test_fit_ignores_the_tails():
    rng = np.random.default_rng(0)
    fit = fit_gaussian(np.r_[rng.normal(0.003, 0.01, 50_000), rng.uniform(-1, 1, 2500)], np.ones(52_500))
    assert (fit.mean, fit.width) == pytest.approx((0.003, 0.01), abs=2e-4)


def test_negative_weights_subtract_a_component_from_the_fit():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 0.01, 40_000), rng.normal(0.02, 0.03, 40_000)]
    fit = fit_gaussian(values, np.r_[np.ones(60_000), -np.ones(20_000)])
    assert (fit.mean, fit.width) == pytest.approx((0, 0.01), abs=2e-4)


def test_width_error_matches_the_spread_of_independent_samples():
    rng = np.random.default_rng(0)
    spread = np.std([fit_gaussian(rng.normal(0, 0.01, 1000), np.ones(1000)).width for _ in range(100)])
    true_mass = np.r_[rng.uniform(300, 500, 1000), 0, np.nan]
    width = measure_mass_width(true_mass * (1 + rng.normal(0, 0.01, 1002)), true_mass, np.ones(1002))
    assert width.error == pytest.approx(spread, rel=0.3)
    assert width.value == pytest.approx(0.01, abs=3 * width.error)


def test_exact_masses_have_zero_width():
    masses = np.linspace(10, 20, 50)
    assert measure_mass_width(masses, masses, np.ones(50)) == (0, 0)


def test_width_of_too_few_events_is_nan():
    assert np.isnan(measure_mass_width(*np.ones((3, 3)))).all()


def test_correlation_with_a_constant_is_nan():
    assert np.isnan(measure_mass_correlation(np.linspace(10, 20, 50), np.ones(50), np.ones(50))).all()


def test_quantiles_with_equal_weights_match_numpy():
    values = np.random.default_rng(0).normal(size=37)
    fractions = np.array([0, 0.25, 0.5, 0.75, 1])
    actual = compute_weighted_quantiles(values, np.full(37, 0.3), fractions)
    np.testing.assert_allclose(actual, np.quantile(values, fractions))


def make_tied_scores():
    """Scores with ties at 0 and 1, as PUPPI's have."""
    rng = np.random.default_rng(0)
    is_signal = rng.random(2000) < 0.3
    return is_signal, np.clip(rng.normal(0.2 + 0.4 * is_signal, 0.3), 0, 1)


def measure_auc(*columns):
    histogram = ScoreHistogram()
    histogram.add_scores(*columns)
    return measure_statistic(compute_auc, histogram)


def test_binned_auc_matches_scikit_learn():
    is_signal, score = make_tied_scores()
    auc = measure_auc(np.arange(2000), is_signal, score, np.ones(2000))
    assert auc.value == pytest.approx(roc_auc_score(is_signal, score), abs=1e-4)
    assert auc.error == pytest.approx(0.011, rel=0.3)  # Hanley and McNeil's formula


def test_auc_error_counts_events_and_not_particles():
    columns = (np.arange(2000), *make_tied_scores(), np.ones(2000))
    assert measure_auc(*(column.repeat(9) for column in columns)) == pytest.approx(measure_auc(*columns))


def make_three_class_sample():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    return Events(np.full(60, 10), {"label": labels}), (rng.dirichlet(np.ones(3), 600) + 0.3 * np.eye(3)[labels]) / 1.3


@pytest.mark.parametrize("weights", [np.ones(60), np.linspace(0, 5, 60)])
def test_particle_metrics_from_blocks_match_scikit_learn(weights):
    events, score = make_three_class_sample()
    events = events.with_columns(weight=weights)
    labels = events.particles["label"]
    metrics = build_particle_report([(events[:20], score[:200]), (events[20:], score[200:])], "abc").metrics
    options = {"sample_weight": weights.repeat(10)}
    assert (metrics["events"], metrics["particles"]) == (60, 600)
    assert metrics["accuracy"] == pytest.approx(accuracy_score(labels, score.argmax(axis=1), **options))
    assert metrics["mean_iou"] == pytest.approx(jaccard_score(labels, score.argmax(axis=1), average="macro", **options))
    assert metrics["auc"] == pytest.approx(roc_auc_score(labels, score, multi_class="ovr", **options), abs=1e-4)


def test_negative_event_weight_cancels_a_duplicate_in_particle_metrics():
    events, score = make_three_class_sample()
    negated = events[:20].with_columns(weight=-np.ones(20))
    actual = build_particle_report([(events, score), (negated, score[:200])], "abc").metrics
    expected = build_particle_report([(events[20:], score[200:])], "abc").metrics
    for name in ("accuracy", "auc", "mean_iou"):
        assert actual[name] == pytest.approx(expected[name])


def test_particle_class_with_a_negative_total_is_rejected():
    events, score = make_three_class_sample()
    with pytest.raises(InputError, match="class 'a' must have a positive sum"):
        build_particle_report([(events.with_columns(weight=-np.ones(60)), score)], "abc")


@pytest.fixture(scope="module")
def pileup_events():
    return abcnet_tf.load(abcnet_tf.sample_path("pileup"))


def compute_baseline_metrics(events):
    return compute_pileup_metrics(Outcomes.from_blocks([(events, {})]))


def test_zero_event_weight_equals_removing_the_event(pileup_events):
    actual = compute_baseline_metrics(pileup_events.with_columns(weight=3.0 * (np.arange(60) >= 20)))
    expected = compute_baseline_metrics(pileup_events[20:])
    for name in ("dijet_mass_width", "jet_mass_width", "jet_mass_correlation", "neutral_auc"):
        assert actual[name] == pytest.approx(expected[name], rel=1e-5)


def test_negative_event_weight_cancels_a_duplicate_in_pileup_metrics(pileup_events):
    cancelled = pileup_events[np.r_[:60, :10]].with_columns(weight=np.r_[np.ones(60), -np.ones(10)])
    actual = compute_baseline_metrics(cancelled)
    expected = compute_baseline_metrics(pileup_events[10:])
    for name in ("jet_mass_correlation", "neutral_auc"):
        assert actual[name] == pytest.approx(expected[name])


def test_pileup_events_with_a_negative_total_are_rejected(pileup_events):
    with pytest.raises(InputError, match="positive sum"):
        compute_baseline_metrics(pileup_events.with_columns(weight=-np.ones(60)))


def test_mass_histogram_uses_the_event_weights(pileup_events):
    outcomes = Outcomes.from_blocks([(pileup_events, {})])
    densities = []
    for weights in (np.eye(60)[0], np.eye(60)[1], 2 * np.eye(60)[0] - np.eye(60)[1]):
        sections = build_pileup_report(replace(outcomes, weights=weights)).sections
        figure = Figure()
        next(plot for plot in sections if isinstance(plot, Plot) and plot.name == "dijet_mass").draw(figure)
        densities.append(figure.axes[0].patches[0].get_data().values)
    first, second, signed = densities
    assert signed.min() < 0
    np.testing.assert_allclose(signed, 2 * first - second)
