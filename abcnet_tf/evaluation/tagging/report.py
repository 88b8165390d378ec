"""The report of one tagger, and the comparison of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import classification_report, confusion_matrix

from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.reporting.statistics import format_measurement
from abcnet_tf.core.reporting.style import describe_omitted_classes, format_plot_label
from abcnet_tf.core.types import Columns
from abcnet_tf.evaluation.confusion_table import build_confusion_table
from abcnet_tf.evaluation.tagging import plots
from abcnet_tf.evaluation.tagging.images import JetImages
from abcnet_tf.evaluation.tagging.metrics import (
    ROC_METRICS,
    WORKING_POINTS,
    Scores,
    compute_roc_metrics,
    tagging_metrics,
)
from abcnet_tf.evaluation.tagging.plots import Curve

HEADLINE = {"accuracy": "Accuracy", "auc": "AUC", "rejection_at_50": "1/εB at 50%", "rejection_at_30": "1/εB at 30%"}


def build_tagging_report(scores: Scores, jets: Columns, images: JetImages | None, notes: Sequence[str] = ()) -> Report:
    """Build the report of one tagger.

    Args:
        scores: The predictions, labels and weights.
        jets: Each jet's `multiplicity` and, if they are known, its `pt` and `mass`.
        images: The average jet images, or None for a model without attention coefficients.
        notes: Sentences to show in the report.

    Returns:
        The report.
    """
    metrics = tagging_metrics(scores)
    if len(scores.classes) == 2:
        baselines = {name: scores.rank_by_variable(jets[name]) for name in ("multiplicity", "mass") if name in jets}
        metrics["baselines"] = {name: compute_roc_metrics(ranked) for name, ranked in baselines.items()}
        curves = [Curve("Model", scores, 1)]
        curves += [Curve(f"Jet {name} alone", ranked, 1) for name, ranked in baselines.items()]
        rows = dict(zip((curve.label for curve in curves), [metrics, *metrics["baselines"].values()], strict=True))
        caption = f"The signal is class {scores.classes[1]}."
    else:
        signals = scores.select_plotted_labels(scores.signal_labels)
        curves = [Curve(format_plot_label(scores.classes[signal]), scores, signal) for signal in signals]
        rows = metrics["by_class"]
        caption = "Each class versus the rest. The headline metrics are their means."
    metrics["classification_report"], class_tables = _build_class_tables(scores)
    sections: list[Table | Plot] = [
        _build_roc_table(rows, caption),
        *_build_roc_plots(curves),
        Plot("scores", "Scores", partial(plots.draw_scores, scores)),
        Plot(
            "calibration",
            "Calibration",
            partial(plots.draw_calibration, scores),
            "A calibrated model lies on the diagonal.",
        ),
        *_build_binned_auc_plots(scores, jets),
        *class_tables,
        *_build_image_plots(scores, images),
    ]
    notes = [
        *notes,
        *_describe_rejection_limits(scores, metrics),
        *describe_omitted_classes(len(scores.present_labels)),
    ]
    return Report("Jet tagging", metrics, HEADLINE, sections, notes)


def build_comparison_report(taggers: Mapping[str, Scores], notes: Sequence[str] = ()) -> Report:
    """Build the report that compares several taggers on the same jets.

    Args:
        taggers: The scores of each tagger, by its name.
        notes: Sentences to show in the report.

    Returns:
        The report. Its metrics have each tagger's under `models`.
    """
    model_metrics = {name: tagging_metrics(scores) for name, scores in taggers.items()}
    curves = [
        Curve(
            format_plot_label(name)
            if len(scores.classes) == 2
            else f"{format_plot_label(name, 24)}: {format_plot_label(scores.classes[signal], 16)}",
            scores,
            signal,
        )
        for name, scores in taggers.items()
        for signal in scores.select_plotted_labels(scores.signal_labels)
    ]
    notes = [*notes, *describe_omitted_classes(max(len(scores.present_labels) for scores in taggers.values()))]
    metrics = {"events": next(iter(model_metrics.values()))["events"], "models": model_metrics}
    sections: list[Table | Plot] = [_build_roc_table(model_metrics), *_build_roc_plots(curves)]
    return Report("Jet taggers compared", metrics, {}, sections, notes)


def _build_roc_plots(curves: Sequence[Curve]) -> list[Plot]:
    caption = "Bands are the binomial errors of the {} efficiency."
    return [
        Plot("roc", "ROC", partial(plots.draw_roc, curves), caption.format("signal")),
        Plot("rejection", "Rejection", partial(plots.draw_rejection, curves), caption.format("background")),
    ]


def _build_binned_auc_plots(scores: Scores, jets: Columns) -> list[Plot]:
    by_multiplicity = Plot(
        "auc_by_multiplicity",
        "AUC versus multiplicity",
        partial(plots.draw_binned_auc, jets["multiplicity"], "Particles in the jet", scores),
        "The separation that remains at a similar multiplicity.",
    )
    if "pt" not in jets:
        return [by_multiplicity]
    draw_by_pt = partial(plots.draw_binned_auc, jets["pt"], "Jet pT [GeV]", scores)
    return [Plot("auc_by_pt", "AUC versus jet pT", draw_by_pt), by_multiplicity]


def _build_image_plots(scores: Scores, images: JetImages | None) -> list[Plot]:
    """Return the plot of the jet images, unless their subsample has no plotted class with a positive weight."""
    if images is None:
        return []
    names = [scores.classes[label] for label in scores.select_plotted_labels(scores.present_labels)]
    plotted = replace(images, images={name: stack for name, stack in images.images.items() if name in names})
    caption = f"All particles, then the {images.top:.0%} with the highest self-coefficients in each GAPLayer."
    size = (11, 0.7 + 2.2 * len(plotted.images))
    return [Plot("jet_images", "Average jet images and attention", plotted.draw, caption, size)] * bool(plotted.images)


def _build_roc_table(rows: Mapping[str, Mapping[str, float]], caption: str = "") -> Table:
    cells = [
        [label, *(format_measurement(row[name], row[f"{name}_error"]) for name in ROC_METRICS)]
        for label, row in rows.items()
    ]
    header = ["", *(HEADLINE[name] for name in ROC_METRICS)]
    return Table("Separation", header, cells, f"{caption} Errors are from the bootstrap.".strip())


def _build_class_tables(scores: Scores) -> tuple[dict[str, Any], list[Table]]:
    """Return scikit-learn's classification report, and the tables of that report and of the confusion matrix."""
    predicted = scores.probabilities.argmax(axis=1)
    options = {"labels": np.arange(len(scores.classes)), "sample_weight": scores.weights}
    report = classification_report(
        scores.labels, predicted, **options, target_names=list(scores.classes), output_dict=True, zero_division=0
    )
    rows = [
        [name, *(f"{row[key]:.3f}" for key in ("precision", "recall", "f1-score")), f"{row['support']:,.6g}"]
        for name, row in report.items()
        if isinstance(row, dict)
    ]
    confusion = build_confusion_table(confusion_matrix(scores.labels, predicted, **options), scores.classes)
    header = ["Class", "Precision", "Recall", "F1", "Support"]
    return report, [Table("Classification report", header, rows, narrow=confusion.narrow), confusion]


def _describe_rejection_limits(scores: Scores, metrics: Mapping[str, Any]) -> list[str]:
    """Return a note for each working point at which a rejection reaches its cap."""
    notes = []
    for name in WORKING_POINTS:
        capped_classes = []
        for signal in scores.signal_labels:
            class_metrics = metrics.get("by_class", {}).get(scores.classes[signal], metrics)
            if class_metrics[name] > 0.999 * scores.compute_max_rejection(signal):
                capped_classes.append(scores.classes[signal])
        if capped_classes:
            subject = f"{HEADLINE[name]} for class{'es' * (len(capped_classes) > 1)} {', '.join(capped_classes)}"
            notes.append(f"{subject} is a lower limit: at most one effective background jet passes.")
    return notes
