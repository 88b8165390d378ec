"""Weighted fractions, purity curves and reliability diagrams. Weights may be negative."""

from typing import NamedTuple

import numpy as np

from abcnet_tf.core.types import Array
from lcag_tf.evaluation.comparison import Candidates

#: The number of equal-width probability bins of a reliability diagram.
BIN_COUNT = 10
#: The minimum effective count of a bin that enters the calibration gap. Its fraction's error is then at most 0.025.
MIN_BIN_COUNT = 400


class Measurement(NamedTuple):
    """A value with its statistical uncertainty."""

    value: float
    error: float


class PurityCurve(NamedTuple):
    """The result of keeping the candidates whose probability is at least a threshold.

    Attributes:
        purity: [thresholds], the correct fraction of the kept weight; NaN where that weight is not positive.
        efficiency: [thresholds], the fraction of the total weight that is kept and correct.
        threshold: [thresholds], in ascending order.
    """

    purity: Array
    efficiency: Array
    threshold: Array


class ReliabilityDiagram(NamedTuple):
    """The probability bins whose total weight is positive.

    Attributes:
        probability: [bins], the weighted mean probability.
        correct_fraction: [bins], the correct fraction of the weight.
        error: [bins], the uncertainty of `correct_fraction`.
        is_populated: [bins], whether the effective count is at least `MIN_BIN_COUNT`.
    """

    probability: Array
    correct_fraction: Array
    error: Array
    is_populated: Array


def compute_effective_count(weights: Array) -> float:
    """Compute the size of an unweighted sample of equal statistical power.

    Args:
        weights: [entries].

    Returns:
        (Σw)² / Σw², or 0 unless Σw is positive.
    """
    total = weights.sum()
    return float(1 / np.square(weights / total).sum()) if total > 0 else 0.0


def measure_fraction(passed: Array, weights: Array) -> Measurement:
    """Measure the fraction of the total weight that passes.

    Args:
        passed: [entries], boolean.
        weights: [entries].

    Returns:
        The fraction, or NaN unless the total weight is positive. Its error is half the width of the 68% Wilson
        interval, with the effective count and the variance Σw²(passed − fraction)² / (Σw)² of a weighted mean.
    """
    total = weights.sum()
    if not total > 0:
        return Measurement(np.nan, np.nan)
    fraction = weights[passed].sum() / total
    variance = np.square(weights / total * (passed - fraction)).sum()
    count = compute_effective_count(weights)
    return Measurement(float(fraction), float(np.sqrt(count**2 * variance + 0.25) / (count + 1)))


def compute_purity_curve(candidates: Candidates) -> PurityCurve:
    """Compute purity and efficiency with each distinct probability as the threshold.

    Args:
        candidates: At least one candidate.

    Returns:
        The curve.
    """
    order = np.argsort(-candidates.probability, kind="stable")
    probability = candidates.probability[order]
    is_last_of_tie = np.append(probability[1:] != probability[:-1], True)
    kept_weight = np.cumsum(candidates.weight[order])[is_last_of_tie][::-1]
    correct_weight = np.cumsum((candidates.weight * candidates.right)[order])[is_last_of_tie][::-1]
    kept_weight = np.where(kept_weight > 0, kept_weight, np.nan)
    return PurityCurve(
        purity=correct_weight / kept_weight,
        efficiency=correct_weight / kept_weight[0],
        threshold=probability[is_last_of_tie][::-1],
    )


def compute_reliability_diagram(candidates: Candidates) -> ReliabilityDiagram:
    """Compute the correct fraction in bins of the predicted probability.

    Args:
        candidates: Any number of candidates.

    Returns:
        The diagram.
    """
    probability = np.clip(candidates.probability.astype(np.float64), 0, 1)
    bin_index = np.searchsorted(np.linspace(0, 1, BIN_COUNT + 1)[1:-1], probability)
    rows = []
    for index in np.unique(bin_index):
        is_in_bin = bin_index == index
        weights = candidates.weight[is_in_bin]
        if weights.sum() > 0:
            fraction = measure_fraction(candidates.right[is_in_bin], weights)
            mean_probability = np.average(probability[is_in_bin], weights=weights)
            rows.append((mean_probability, *fraction, round(compute_effective_count(weights))))
    mean_probabilities, fractions, errors, counts = np.reshape(rows, (-1, 4)).T
    return ReliabilityDiagram(mean_probabilities, fractions, errors, counts >= MIN_BIN_COUNT)


def measure_calibration_gap(candidates: Candidates) -> Measurement:
    """Measure the maximum difference between mean probability and correct fraction over the populated bins.

    Args:
        candidates: Any number of candidates.

    Returns:
        The difference, with the error of that bin's fraction; NaN if no bin is populated.
    """
    diagram = compute_reliability_diagram(candidates)
    if not diagram.is_populated.any():
        return Measurement(np.nan, np.nan)
    gaps = np.abs(diagram.correct_fraction - diagram.probability)
    index = np.where(diagram.is_populated, gaps, -1).argmax()
    return Measurement(float(gaps[index]), float(diagram.error[index]))
