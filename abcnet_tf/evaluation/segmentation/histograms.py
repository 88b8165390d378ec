"""Fixed-size weighted histograms of particles, from which ROC curves and confusion matrices are computed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from abcnet_tf.core.reporting.statistics import compute_bootstrap_error
from abcnet_tf.core.types import Array
from abcnet_tf.evaluation.weighted_statistics import compute_roc

#: The bootstrap resamples this many groups of events, because the particles of an event are correlated.
_GROUP_COUNT = 64
#: Scores are binned uniformly in their logit, which changes an AUC by less than 1e-4.
_SCORE_BIN_COUNT = 2048
_MAX_LOGIT = 17.0


class Measurement(NamedTuple):
    """A metric with its bootstrap error."""

    value: float
    error: float


class GroupedHistogram:
    """A two-dimensional histogram for each group of events.

    Args:
        row_count: The number of rows.
        column_count: The number of columns.
    """

    def __init__(self, row_count: int, column_count: int) -> None:
        self.sums = np.zeros((_GROUP_COUNT, row_count, column_count))

    def add_entries(self, event_index: Array, row: Array, column: Array, weight: Array) -> None:
        """Add each particle's `weight` to its `row` and `column`. All arguments are [particles]."""
        np.add.at(self.sums, (event_index % _GROUP_COUNT, row.astype(int), column), weight)

    @property
    def total(self) -> Array:
        """The histogram of all events, [rows, columns]."""
        return np.asarray(self.sums.sum(axis=0))


class ScoreHistogram(GroupedHistogram):
    """The score histograms of background (row 0) and signal (row 1)."""

    def __init__(self) -> None:
        super().__init__(2, _SCORE_BIN_COUNT)

    def add_scores(self, event_index: Array, is_signal: Array, score: Array, weight: Array) -> None:
        """Add particles whose `score` is from 0 to 1. All arguments are [particles]."""
        position = (logit(score.astype(float)) / _MAX_LOGIT + 1) / 2 * _SCORE_BIN_COUNT
        self.add_entries(event_index, is_signal, position.clip(0, _SCORE_BIN_COUNT - 1).astype(int), weight)


def measure_statistic(statistic: Callable[..., Any], *histograms: GroupedHistogram) -> Measurement:
    """Return `statistic` of the totals of `histograms`, with its bootstrap error."""
    value = statistic(*(histogram.total for histogram in histograms))
    return Measurement(float(value), float(compute_statistic_error(statistic, *histograms)))


def compute_statistic_error(statistic: Callable[..., Any], *histograms: GroupedHistogram) -> Array:
    """Return the bootstrap error of `statistic` of the totals of `histograms`; NaN for fewer than two groups."""
    is_filled = np.any([histogram.sums.any(axis=(1, 2)) for histogram in histograms], axis=0)
    if is_filled.sum() < 2:
        return np.array(np.nan)
    filled_sums = [histogram.sums[is_filled] for histogram in histograms]
    return compute_bootstrap_error(
        lambda draw_counts: statistic(*(np.tensordot(draw_counts, sums, 1) for sums in filled_sums)),
        int(is_filled.sum()),
    )


def compute_auc(score_histograms: Array) -> float:
    """Return the AUC of the total of a `ScoreHistogram`; NaN unless both rows have a positive sum."""
    return compute_roc(score_histograms).auc
