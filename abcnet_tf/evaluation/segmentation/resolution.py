"""The resolution and correlation of corrected masses, for event weights of either sign."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeWarning, curve_fit

from abcnet_tf.core.reporting.statistics import compute_bootstrap_error
from abcnet_tf.core.types import Array
from abcnet_tf.evaluation.segmentation.histograms import Measurement
from abcnet_tf.evaluation.weighted_statistics import compute_weighted_quantiles

FIT_BIN_COUNT = 30
#: A fit or a correlation of fewer events is NaN.
MIN_EVENT_COUNT = 10
#: The ratio of the interquartile range to the standard deviation of a normal distribution.
_NORMAL_IQR = 1.349


class Gaussian(NamedTuple):
    """A Gaussian fit to a histogram, normalized as a density over all values.

    Attributes:
        height: The density at the mean.
        mean: The mean.
        width: The standard deviation.
        window: The min and max of the fit range.
    """

    height: float
    mean: float
    width: float
    window: tuple[float, float]

    def __call__(self, x: Array) -> Array:
        return _evaluate_gaussian(x, self.height, self.mean, self.width)


_FAILED_FIT = Gaussian(np.nan, np.nan, np.nan, (np.nan, np.nan))


def compute_response(reco_mass: Array, true_mass: Array) -> Array:
    """Return m / m_true − 1 for each event; NaN where a mass is missing or the true mass is 0."""
    return np.asarray(reco_mass / np.where(true_mass > 0, true_mass, np.nan) - 1)


def fit_gaussian(values: Array, weights: Array) -> Gaussian:
    """Fit a Gaussian by least squares, in 30 bins that span the median ± 3 IQR / 1.349.

    Other windows change the width by up to 20%.

    Args:
        values: [events]. NaN values are excluded.
        weights: [events].

    Returns:
        The fit, or NaN if it fails. If the interquartile range is 0, so is the width.
    """
    values, weights = _select_valid_events(values, weights)
    if len(values) < MIN_EVENT_COUNT or weights.sum() <= 0:
        return _FAILED_FIT
    lower_quartile, median, upper_quartile = compute_weighted_quantiles(values, weights, np.array([0.25, 0.5, 0.75]))
    scale = (upper_quartile - lower_quartile) / _NORMAL_IQR
    if not scale > 0:
        return Gaussian(np.nan, median, scale, (median, median))
    sums, edges = np.histogram((values - median) / scale, FIT_BIN_COUNT, (-3, 3), weights=weights)
    density = sums / weights.sum() / np.diff(edges)
    try:
        with warnings.catch_warnings(action="ignore", category=OptimizeWarning):
            (height, mean, width), _ = curve_fit(_evaluate_gaussian, (edges[1:] + edges[:-1]) / 2, density, [0.4, 0, 1])
    except RuntimeError:
        return _FAILED_FIT
    return Gaussian(height / scale, median + mean * scale, abs(width) * scale, (median - 3 * scale, median + 3 * scale))


def measure_mass_width(reco_mass: Array, true_mass: Array, weights: Array) -> Measurement:
    """Return the width of the Gaussian fit to `compute_response`. All arguments are [events]."""
    return _measure_on_events(
        lambda *sample: fit_gaussian(*sample).width, compute_response(reco_mass, true_mass), weights
    )


def measure_mass_correlation(reco_mass: Array, true_mass: Array, weights: Array) -> Measurement:
    """Return the weighted Pearson coefficient of the events that have both masses. All arguments are [events]."""
    return _measure_on_events(_compute_correlation, np.stack([reco_mass, true_mass], axis=1), weights)


def _compute_correlation(pairs: Array, weights: Array) -> float:
    if weights.sum() <= 0 or not np.ptp(pairs, axis=0).all():
        return np.nan
    deviations = pairs - np.average(pairs, axis=0, weights=weights)
    covariance = deviations.T * weights @ deviations / weights.sum()
    variances = np.diag(covariance)
    return float(covariance[0, 1] / np.sqrt(variances.prod())) if (variances > 0).all() else np.nan


def _measure_on_events(statistic: Callable[[Array, Array], float], values: Array, weights: Array) -> Measurement:
    values, weights = _select_valid_events(values, weights)
    if len(values) < MIN_EVENT_COUNT:
        return Measurement(np.nan, np.nan)
    error = compute_bootstrap_error(
        lambda draw_counts: statistic(values.repeat(draw_counts, axis=0), weights.repeat(draw_counts)), len(values)
    )
    return Measurement(float(statistic(values, weights)), float(error))


def _select_valid_events(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the values and weights of the events with finite values and a nonzero weight."""
    is_valid = np.isfinite(values).all(axis=tuple(range(1, values.ndim))) & (weights != 0)
    return values[is_valid], weights[is_valid]


def _evaluate_gaussian(x: Array, height: float, mean: float, width: float) -> Array:
    return np.asarray(height * np.exp(-0.5 * ((x - mean) / width) ** 2))
