"""ROC curves, quantiles and sample sizes for event weights of either sign."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array


class RocCurve(NamedTuple):
    """The efficiencies of each score threshold, from the tightest to the loosest.

    With negative weights, the efficiencies need not be monotonic or lie between 0 and 1.

    Attributes:
        background: The background efficiencies, [thresholds].
        signal: The signal efficiencies, [thresholds].
    """

    background: Array
    signal: Array

    @property
    def auc(self) -> float:
        """The weighted fraction of signal-background pairs in which the signal scores higher; a tie counts half."""
        return float(np.trapezoid(self.signal, self.background))

    def interpolate_background(self, signal_efficiencies: ArrayLike) -> Array:
        """Return the background efficiency at the loosest threshold that gives each signal efficiency."""
        return _interpolate_last_crossing(signal_efficiencies, self.signal, self.background)

    def interpolate_signal(self, background_efficiencies: ArrayLike) -> Array:
        """Return the signal efficiency at the loosest threshold that gives each background efficiency."""
        return _interpolate_last_crossing(background_efficiencies, self.background, self.signal)


def compute_roc(histograms: Array) -> RocCurve:
    """Compute a ROC curve from score histograms.

    Args:
        histograms: The summed weights of background (row 0) and signal (row 1), [2, bins], by ascending score.

    Returns:
        The curve. It is NaN unless both rows have a positive total.
    """
    passing = np.cumulative_sum(histograms[:, ::-1], axis=1, include_initial=True)
    totals = passing[:, -1:]
    return RocCurve(*(passing / (totals if (totals > 0).all() else np.nan)))


def compute_weighted_quantiles(values: Array, weights: Array, fractions: ArrayLike) -> Array:
    """Compute quantiles. With equal weights, the result is that of `np.quantile`.

    Args:
        values: [values].
        weights: Nonzero weights, [values].
        fractions: The cumulative fractions, from 0 to 1.

    Returns:
        One quantile for each fraction. They are NaN if the weights sum to no positive range.
    """
    order = np.argsort(values)
    positions = np.cumsum(weights[order]) - (weights[order] + weights[order[0]]) / 2
    if positions[-1] <= 0:
        return np.full(np.shape(fractions), np.nan)
    return _interpolate_last_crossing(fractions, positions / positions[-1], values[order])


def compute_effective_count(weights: Array) -> float:
    """Return (Σw)² / Σw², the size of an unweighted sample with the same statistical precision."""
    return float(weights.sum() ** 2 / np.sum(weights**2)) if weights.any() else 0.0


def compute_binomial_error(fractions: Array | float, weights: Array) -> Array:
    """Return the standard error of `fractions` that were measured on events with these `weights`."""
    return np.asarray(np.sqrt(np.maximum(fractions * (1 - fractions), 0) / compute_effective_count(weights)))


def check_class_totals(totals: Array, has_weight: Array, classes: Sequence[str]) -> None:
    """Raise an `InputError` if the weights of a class sum to 0 or less, which leaves its efficiency undefined.

    Args:
        totals: The summed weight of each class.
        has_weight: Whether each class has any nonzero weight.
        classes: The class names.
    """
    for label in np.flatnonzero(has_weight & (totals <= 0)).tolist():
        raise InputError(f"the weights of class '{classes[label]}' must have a positive sum; found {totals[label]:.4g}")


def _interpolate_last_crossing(targets: ArrayLike, x: Array, y: Array) -> Array:
    """Interpolate `y` linearly where `x` last rises through each target. For monotonic `x`, this is `np.interp`."""
    suffix_min = np.minimum.accumulate(x[::-1])[::-1]
    lower = np.searchsorted(suffix_min, targets, side="right") - 1
    upper = np.minimum(lower + 1, len(x) - 1)
    step = np.where(upper > lower, x[upper] - x[lower], np.inf)
    return np.asarray(y[lower] + (targets - x[lower]) / step * (y[upper] - y[lower]))
