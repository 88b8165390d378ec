"""The report of a per-particle classifier, for any classes."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.reporting.style import describe_omitted_classes, select_plotted_classes
from abcnet_tf.core.types import Array
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.selection import is_scored
from abcnet_tf.evaluation.confusion_table import build_confusion_table
from abcnet_tf.evaluation.segmentation.histograms import (
    GroupedHistogram,
    ScoreHistogram,
    compute_auc,
    measure_statistic,
)
from abcnet_tf.evaluation.segmentation.plots import draw_roc
from abcnet_tf.evaluation.weighted_statistics import check_class_totals

HEADLINE = {"accuracy": "Accuracy", "auc": "AUC", "mean_iou": "Mean IoU"}


def build_particle_report(
    blocks: Iterable[tuple[Events, Array]], classes: Sequence[str], notes: Sequence[str] = ()
) -> Report:
    """Build the report of a per-particle classifier. Each particle has the weight of its event.

    Args:
        blocks: Blocks of labelled events, each with its scores: [particles] for two classes, or [particles, classes].
        classes: The class names.
        notes: Sentences to show in the report.

    Returns:
        The report.
    """
    confusion = GroupedHistogram(len(classes), len(classes))
    histograms = {label: ScoreHistogram() for label in ([1] if len(classes) == 2 else range(len(classes)))}
    has_weight = np.zeros(len(classes), dtype=bool)
    metrics: dict[str, Any] = {"events": 0, "particles": 0}
    for events, score in blocks:
        scored = is_scored(events)
        event_index = metrics["events"] + events.event_of_particle[scored]
        weights = get_event_weights(events)[events.event_of_particle[scored]]
        labels = events.particles["label"][scored]
        probabilities = (np.stack([1 - score, score], axis=1) if score.ndim == 1 else score)[scored]
        confusion.add_entries(event_index, labels, probabilities.argmax(axis=1), weights)
        for label, histogram in histograms.items():
            histogram.add_scores(event_index, labels == label, probabilities[:, label], weights)
        has_weight[labels[weights != 0]] = True
        metrics["events"] += len(events)
        metrics["particles"] += len(labels)
    class_totals = confusion.total.sum(axis=1)
    check_class_totals(class_totals, has_weight, classes)
    if len(classes) > 2:
        histograms = {label: histogram for label, histogram in histograms.items() if has_weight[label]}
    metrics |= _compute_metrics(confusion, list(histograms.values()), classes)
    plotted = {classes[label]: histograms[label] for label in select_plotted_classes(histograms, class_totals)}
    roc_caption = "Each class versus the rest, with bootstrap errors as bands. The headline AUC is their mean."
    sections: list[Table | Plot] = [
        _build_class_table(metrics["by_class"]),
        build_confusion_table(confusion.total, classes),
        Plot("roc", "ROC", partial(draw_roc, plotted), roc_caption),
    ]
    return Report("Particle labels", metrics, HEADLINE, sections, [*notes, *describe_omitted_classes(len(histograms))])


def _compute_metrics(
    confusion: GroupedHistogram, histograms: Sequence[ScoreHistogram], classes: Sequence[str]
) -> dict[str, Any]:
    measurements = {
        "accuracy": measure_statistic(lambda matrix: _divide_by_total(np.trace(matrix), matrix.sum()), confusion),
        "auc": measure_statistic(lambda *totals: np.mean([compute_auc(total) for total in totals]), *histograms),
        "mean_iou": measure_statistic(_compute_mean_iou, confusion),
    }
    metrics: dict[str, Any] = {}
    for name, measurement in measurements.items():
        metrics |= {name: measurement.value, f"{name}_error": measurement.error}
    columns = _compute_class_metrics(confusion.total)
    metrics["by_class"] = {
        name: {key: column[label].item() for key, column in columns.items()} for label, name in enumerate(classes)
    }
    return metrics


def _compute_class_metrics(matrix: Array) -> dict[str, Array]:
    correct = np.diag(matrix)
    true = matrix.sum(axis=1)
    predicted = matrix.sum(axis=0)
    return {
        "precision": _divide_by_total(correct, predicted),
        "recall": _divide_by_total(correct, true),
        "iou": _divide_by_total(correct, true + predicted - correct),
        "support": true,
    }


def _compute_mean_iou(matrix: Array) -> float:
    iou = _compute_class_metrics(matrix)["iou"]
    return float(np.nanmean(iou)) if np.isfinite(iou).any() else np.nan


def _divide_by_total(part: Array, total: Array) -> Array:
    """Return `part` / `total`; NaN where `total` is not positive."""
    return np.asarray(part / np.where(total > 0, total, np.nan))


def _build_class_table(by_class: Mapping[str, Mapping[str, float]]) -> Table:
    rows = [
        [
            name,
            *(f"{row[key]:.3f}".replace("nan", "–") for key in ("precision", "recall", "iou")),
            f"{row['support']:,.9g}",
        ]
        for name, row in by_class.items()
    ]
    caption = (
        "Each particle is assigned its most probable class. IoU is the intersection over the union. "
        "Support is the weighted number of particles."
    )
    return Table("By class", ["Class", "Precision", "Recall", "IoU", "Support"], rows, caption, len(rows) <= 4)
