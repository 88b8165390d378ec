"""Tagging metrics with bootstrap errors, for jet weights of either sign."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.reporting.statistics import compute_bootstrap_error
from abcnet_tf.core.reporting.style import select_plotted_classes
from abcnet_tf.core.types import Array
from abcnet_tf.evaluation.weighted_statistics import RocCurve, check_class_totals, compute_effective_count, compute_roc

#: The signal efficiency at which each rejection is measured.
WORKING_POINTS = {"rejection_at_50": 0.5, "rejection_at_30": 0.3}
ROC_METRICS = ("auc", *WORKING_POINTS)


@dataclass(frozen=True)
class Scores:
    """A tagger's predictions with the true labels.

    Attributes:
        probabilities: The predicted class probabilities, [jets, classes].
        labels: The true class indices, [jets].
        weights: The jet weights, [jets]. They may be negative.
        classes: The class names.
    """

    probabilities: Array
    labels: Array
    weights: Array
    classes: Sequence[str]

    def __getitem__(self, selection: Array) -> Scores:
        return Scores(self.probabilities[selection], self.labels[selection], self.weights[selection], self.classes)

    @property
    def class_totals(self) -> Array:
        """The summed weight of each class, [classes]."""
        return np.bincount(self.labels, self.weights, len(self.classes))

    @property
    def present_labels(self) -> list[int]:
        """The labels whose summed weight is positive."""
        return np.flatnonzero(self.class_totals > 0).tolist()

    @property
    def signal_labels(self) -> list[int]:
        """The labels that get a one-versus-rest ROC curve: 1 for two classes, otherwise all `present_labels`."""
        return [1] if len(self.classes) == 2 else self.present_labels

    def select_plotted_labels(self, labels: Sequence[int]) -> list[int]:
        """Return the most frequent of `labels`, up to the number that fits in a plot."""
        return select_plotted_classes(labels, np.bincount(self.labels, minlength=len(self.classes)))

    def compute_roc(self, signal: int) -> RocCurve:
        """Return the ROC curve of thresholds on the probability of the label `signal`."""
        return _compute_ranked_roc(_rank_jets(self, signal), self.weights)

    def compute_max_rejection(self, signal: int) -> float:
        """Return the effective number of jets whose label is not `signal`, which bounds a measurable rejection."""
        return compute_effective_count(self.weights[self.labels != signal])

    def rank_by_variable(self, values: Array) -> Scores:
        """Return two-class scores that are `values` [jets] or their negatives, whichever gives the higher AUC."""
        ranked = replace(self, probabilities=np.stack([-values, values], axis=1).astype(float))
        return ranked if ranked.compute_roc(1).auc >= 0.5 else replace(ranked, probabilities=-ranked.probabilities)


def tagging_metrics(scores: Scores) -> dict[str, Any]:
    """Compute the accuracy, the AUC, and the rejection 1/εB at 50% and 30% signal efficiency.

    All sums use the signed weights. A rejection is capped at the effective number of background jets, where it is a
    lower limit. With more than two classes, the AUC and the rejections are means over the one-versus-rest curves.

    Args:
        scores: The predictions, labels and weights.

    Returns:
        `events`, `accuracy`, `auc`, `rejection_at_50` and `rejection_at_30`, with bootstrap errors under
        `<name>_error`. With more than two classes, `by_class` has the ROC metrics of each.

    Raises:
        InputError: If a probability is not finite, or the weights of a class sum to 0 or less.
    """
    for jet in np.flatnonzero(~np.isfinite(scores.probabilities).all(axis=1)):
        raise InputError(f"jet {jet}: `probabilities` must be finite; found {scores.probabilities[jet].tolist()}")
    scores = replace(scores, weights=np.asarray(scores.weights, dtype=np.float64))
    has_weight = np.bincount(scores.labels, scores.weights != 0, len(scores.classes)) > 0
    check_class_totals(scores.class_totals, has_weight, scores.classes)
    is_correct = scores.probabilities.argmax(axis=1) == scores.labels

    def compute_accuracy(draw_counts: Array) -> float:
        weights = scores.weights * draw_counts
        return float(np.average(is_correct, weights=weights)) if weights.sum() > 0 else np.nan

    metrics: dict[str, Any] = {
        "events": len(is_correct),
        "accuracy": compute_accuracy(np.ones(len(is_correct))),
        "accuracy_error": float(compute_bootstrap_error(compute_accuracy, len(is_correct))),
        **compute_roc_metrics(scores),
    }
    if len(scores.classes) > 2:
        metrics["by_class"] = {
            scores.classes[label]: compute_roc_metrics(scores, [label]) for label in scores.signal_labels
        }
    return metrics


def compute_roc_metrics(
    scores: Scores, signals: Sequence[int] | None = None, *, repeats: int = 100
) -> dict[str, float]:
    """Compute the `ROC_METRICS`, averaged over one-versus-rest curves.

    Args:
        scores: The predictions, labels and weights.
        signals: The signal label of each curve. Default: `scores.signal_labels`.
        repeats: The number of bootstrap samples.

    Returns:
        Each metric, and its bootstrap error under `<name>_error`.
    """
    max_rejections = {signal: scores.compute_max_rejection(signal) for signal in signals or scores.signal_labels}
    # Sorting dominates the cost of a curve, and a bootstrap sample changes only the weights.
    ranks = {signal: _rank_jets(scores, signal) for signal in max_rejections}

    def compute_metrics(draw_counts: Array) -> Array:
        weights = scores.weights * draw_counts
        rows = [_summarize_roc(_compute_ranked_roc(ranks[signal], weights), max_rejections[signal]) for signal in ranks]
        return np.asarray(np.mean(rows, axis=0))

    values = compute_metrics(np.ones(len(scores.labels)))
    errors = compute_bootstrap_error(compute_metrics, len(scores.labels), repeats=repeats)
    metrics: dict[str, float] = {}
    for name, value, error in zip(ROC_METRICS, values.tolist(), errors.tolist(), strict=True):
        metrics |= {name: value, f"{name}_error": error}
    return metrics


def _rank_jets(scores: Scores, signal: int) -> Array:
    """Return each jet's index in a flattened table of [rank of its score, whether its label is `signal`]."""
    return np.asarray(
        2 * np.unique_inverse(scores.probabilities[:, signal]).inverse_indices + (scores.labels == signal)
    )


def _compute_ranked_roc(ranks: Array, weights: Array) -> RocCurve:
    return compute_roc(np.bincount(ranks, weights, 2 * len(ranks)).reshape(-1, 2).T)


def _summarize_roc(curve: RocCurve, max_rejection: float) -> list[float]:
    """Return the `ROC_METRICS` of one curve."""
    background = curve.interpolate_background(np.array(list(WORKING_POINTS.values())))
    return [curve.auc, *np.minimum(1 / np.maximum(background, np.finfo(float).tiny), max_rejection)]
