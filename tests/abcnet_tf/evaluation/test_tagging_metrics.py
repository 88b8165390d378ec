from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from abcnet_tf import InputError
from abcnet_tf.core import kinematics
from abcnet_tf.core.reporting.report import Plot
from abcnet_tf.core.reporting.statistics import compute_bootstrap_error, estimate_fraction
from abcnet_tf.evaluation import JetImages, Scores, jet_images, tagging_metrics
from abcnet_tf.evaluation.tagging.plots import draw_calibration
from abcnet_tf.evaluation.tagging.report import build_tagging_report
from abcnet_tf.models import PRESETS

METRICS = ("accuracy", "auc", "rejection_at_50", "rejection_at_30")


def make_binary_scores(score, labels, weights):
    score = np.asarray(score)
    return Scores(np.stack([1 - score, score], axis=1), np.asarray(labels), np.asarray(weights), ("a", "b"))


def make_gaussian_scores(size, seed=0):
    """The logits of the two classes are unit Gaussians whose means differ by 2."""
    labels = np.arange(size) % 2
    return make_binary_scores(expit(np.random.default_rng(seed).normal(2 * labels - 1)), labels, np.ones(size))


def make_three_class_scores(size=300):
    labels = np.arange(size) % 3
    probabilities = softmax(np.eye(3)[labels] + np.random.default_rng(0).normal(size=(size, 3)), axis=1)
    return Scores(probabilities, labels, np.ones(size), "abc")


def assign_signed_weights(scores, negative_fraction=0.25):
    rng = np.random.default_rng(1)
    signs = np.where(rng.random(len(scores.labels)) < negative_fraction, -1, 1)
    return replace(scores, weights=signs * rng.uniform(0.5, 2, len(signs)))


def compute_pair_sum_auc(score, is_signal, weights):
    outcomes = (np.sign(score[is_signal, None] - score[~is_signal]) + 1) / 2
    return weights[is_signal] @ outcomes @ weights[~is_signal] / weights[is_signal].sum() / weights[~is_signal].sum()


@pytest.fixture(scope="module")
def gaussian_metrics():
    return tagging_metrics(make_gaussian_scores(20_000))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("accuracy", norm.cdf(1)),
        ("auc", norm.cdf(np.sqrt(2))),
        ("rejection_at_50", 1 / norm.sf(2)),
        ("rejection_at_30", 1 / norm.sf(2 + norm.isf(0.3))),
    ],
)
def test_metric_matches_the_analytic_value(gaussian_metrics, name, expected):
    assert gaussian_metrics[name] == pytest.approx(expected, abs=3 * gaussian_metrics[f"{name}_error"])


def test_accuracy_error_is_binomial(gaussian_metrics):
    assert gaussian_metrics["accuracy_error"] == pytest.approx(np.sqrt(norm.cdf(1) * norm.sf(1) / 20_000), rel=0.2)


@pytest.mark.parametrize("negative_fraction", [0, 0.25])
def test_auc_error_matches_the_spread_of_independent_samples(negative_fraction):
    samples = [assign_signed_weights(make_gaussian_scores(1000, seed), negative_fraction) for seed in range(60)]
    aucs = [compute_pair_sum_auc(each.probabilities[:, 1], each.labels == 1, each.weights) for each in samples]
    errors = [tagging_metrics(each)["auc_error"] for each in samples[:5]]
    assert np.mean(errors) == pytest.approx(np.std(aucs), rel=0.3)


def test_bootstrap_with_ties_matches_scikit_learn():
    scores = make_gaussian_scores(240)
    scores = replace(scores, probabilities=scores.probabilities.round(1), weights=np.random.default_rng(1).random(240))
    expected = compute_bootstrap_error(
        lambda counts: roc_auc_score(scores.labels, scores.probabilities[:, 1], sample_weight=scores.weights * counts),
        240,
    )
    assert tagging_metrics(scores)["auc_error"] == pytest.approx(expected)


def test_rejection_matches_the_interpolated_scikit_learn_curve():
    scores = make_gaussian_scores(2000)
    background, signal, _ = roc_curve(scores.labels, scores.probabilities[:, 1])
    assert tagging_metrics(scores)["rejection_at_50"] == pytest.approx(1 / np.interp(0.5, signal, background))


def test_integer_weight_equals_repeating_the_jet():
    scores = make_gaussian_scores(2000)
    counts = np.random.default_rng(1).integers(0, 4, 2000)
    weighted = tagging_metrics(replace(scores, weights=counts))
    repeated = tagging_metrics(scores[np.repeat(np.arange(2000), counts)])
    for name in ("accuracy", "auc", "rejection_at_50"):
        assert weighted[name] == pytest.approx(repeated[name])


def test_negative_weight_cancels_a_duplicate_jet():
    scores = make_gaussian_scores(4000)
    cancelled = replace(scores[np.r_[:4000, :500]], weights=np.r_[np.ones(4000), -np.ones(500)])
    actual = tagging_metrics(cancelled)
    expected = tagging_metrics(scores[500:])
    assert [actual[name] for name in METRICS] == pytest.approx([expected[name] for name in METRICS])


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_signed_auc_matches_the_pair_sum(decimals, unit):
    scores = assign_signed_weights(make_gaussian_scores(600))
    scores = replace(scores, probabilities=scores.probabilities.round(decimals), weights=scores.weights * unit)
    expected = compute_pair_sum_auc(scores.probabilities[:, 1], scores.labels == 1, scores.weights)
    assert tagging_metrics(scores)["auc"] == pytest.approx(expected)


def test_signed_accuracy_is_the_weighted_fraction():
    scores = make_binary_scores([0.9, 0.2, 0.8, 0.1, 0.7], [1, 1, 1, 0, 0], [4, 2, -1, 3, 2])
    assert tagging_metrics(scores)["accuracy"] == pytest.approx((4 - 1 + 3) / 10)


def test_non_monotonic_efficiency_uses_the_loosest_threshold():
    # By descending score, the signal efficiency is 0.6, 0.4, 1. Ten background jets lie before its last rise.
    score = np.r_[0.9, 0.8, np.full(10, 0.7), 0.6, np.full(90, 0.1)]
    labels = np.r_[1, 1, np.zeros(10, int), 1, np.zeros(90, int)]
    weights = np.r_[3, -1, np.ones(10), 3, np.ones(90)]
    assert tagging_metrics(make_binary_scores(score, labels, weights))["rejection_at_50"] == pytest.approx(10)


@pytest.mark.parametrize("weights", [[1, 1, 1, -1], [1, 1, 1, -3]])
def test_class_without_a_positive_total_is_rejected(weights):
    with pytest.raises(InputError, match="class 'b' must have a positive sum"):
        tagging_metrics(make_binary_scores([0.1, 0.2, 0.7, 0.8], [0, 0, 1, 1], weights))


def test_nan_probability_is_rejected():
    with pytest.raises(InputError, match="jet 1"):
        tagging_metrics(make_binary_scores([0.1, np.nan], [0, 1], [1, 1]))


def test_multiclass_auc_is_the_one_versus_rest_mean():
    scores = make_three_class_scores()
    expected = roc_auc_score(scores.labels, scores.probabilities, multi_class="ovr")
    assert tagging_metrics(scores)["auc"] == pytest.approx(expected)


def test_signed_auc_of_each_class_matches_the_pair_sum():
    scores = assign_signed_weights(make_three_class_scores())
    expected = [compute_pair_sum_auc(scores.probabilities[:, n], scores.labels == n, scores.weights) for n in range(3)]
    assert [row["auc"] for row in tagging_metrics(scores)["by_class"].values()] == pytest.approx(expected)


def test_rejection_is_capped_at_the_background_count():
    labels = np.arange(80) % 2
    assert tagging_metrics(make_binary_scores(labels, labels, np.ones(80)))["rejection_at_30"] == pytest.approx(40)


def test_fraction_of_one_has_a_nonzero_error():
    assert estimate_fraction([True] * 99) == (1, 0.005)


def test_calibration_uses_signed_weights():
    figure = Figure()
    draw_calibration(make_binary_scores([0.75] * 6, [1, 1, 1, 1, 0, 0], [2, 2, 1, -2, 2, -1]), figure)
    np.testing.assert_allclose(figure.axes[0].lines[1].get_xydata(), [[0.75, 0.75]])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("make_scores", [make_gaussian_scores, make_three_class_scores])
def test_report_with_many_negative_weights_is_drawn(make_scores):
    scores = assign_signed_weights(make_scores(240), negative_fraction=0.35)
    images = JetImages(dict.fromkeys(scores.classes, np.array([[[1.0, -1], [0, 2]]] * 2)), np.arange(3), 0.05)
    report = build_tagging_report(scores, {"multiplicity": np.arange(240)}, images)
    for section in report.sections:
        if isinstance(section, Plot):
            section.draw(Figure())
    weights = scores.weights[scores.labels == 0]
    is_correct = scores.probabilities[scores.labels == 0].argmax(axis=1) == 0
    assert report.metrics["classification_report"]["a"]["recall"] == pytest.approx(weights @ is_correct / weights.sum())


@pytest.fixture(scope="module")
def untrained_tagger(jets):
    return replace(PRESETS["residual"], blocks=1, width=8).build(jets[:100])


@pytest.fixture(scope="module")
def images(untrained_tagger, jets):
    return jet_images(untrained_tagger, jets[:100], pixels=41)


def test_jet_image_is_normalized_to_the_jet_pt(images):
    assert [stack[0].sum() for stack in images.images.values()] == pytest.approx([1, 1], abs=0.005)


def test_attention_image_is_a_part_of_the_jet_image(images):
    for stack in images.images.values():
        assert (stack[1:] <= stack[0] + 1e-9).all()
        assert (stack[1:].sum(axis=(1, 2)) < 0.9).all()


def test_jet_image_has_the_pt_weighted_eta_variance(images, jets):
    centers = (images.edges[1:] + images.edges[:-1]) / 2
    for label, stack in enumerate(images.images.values()):
        momenta = [jets[index].particles["p4"] for index in np.flatnonzero(jets[:100].per_event["label"] == label)]
        variances = [
            np.cov(kinematics.compute_eta(p4), aweights=kinematics.compute_pt(p4), bias=True) for p4 in momenta
        ]
        assert stack[0].sum(axis=1) @ centers**2 == pytest.approx(np.mean(variances), rel=0.05)


def test_negative_weight_cancels_a_duplicate_in_the_jet_image(untrained_tagger, jets, images):
    sample = jets[np.r_[:110, 100:110]].with_columns(weight=np.r_[np.ones(110), -np.ones(10)])
    actual = jet_images(untrained_tagger, sample, pixels=41)
    np.testing.assert_allclose(actual.images["quark"][0], images.images["quark"][0], atol=1e-6)
