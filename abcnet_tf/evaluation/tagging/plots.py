"""The plots of a tagging report. Each `draw_*` function fills an empty figure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from abcnet_tf.core.reporting.style import CurveStyle, add_legend, cycle_curve_styles, format_plot_label
from abcnet_tf.core.types import Array
from abcnet_tf.evaluation.tagging.metrics import Scores, compute_roc_metrics
from abcnet_tf.evaluation.weighted_statistics import compute_binomial_error

#: A bin with fewer jets is omitted.
_MIN_BIN_JETS = 5
#: The background efficiencies at which the error band of a ROC curve is evaluated.
_BAND_GRID = np.linspace(0, 1, 200) ** 2


class Curve(NamedTuple):
    """A one-versus-rest curve of a tagger or a variable.

    Attributes:
        label: The legend text.
        scores: The predictions, labels and weights.
        signal: The signal label.
    """

    label: str
    scores: Scores
    signal: int


def draw_roc(curves: Sequence[Curve], figure: Figure) -> None:
    """Draw signal versus background efficiency, with the binomial error of the signal efficiency as a band."""
    axes = figure.subplots()
    for (label, scores, signal), style in zip(curves, cycle_curve_styles(), strict=False):
        roc = scores.compute_roc(signal)
        (line,) = axes.plot(roc.background, roc.signal, linestyle=style.line, label=f"{label} (AUC {roc.auc:.3f})")
        efficiency = roc.interpolate_signal(_BAND_GRID)
        error = compute_binomial_error(efficiency, scores.weights[scores.labels == signal])
        axes.fill_between(
            _BAND_GRID, efficiency - error, efficiency + error, color=line.get_color(), alpha=0.2, linewidth=0
        )
    axes.set(xlabel="Background efficiency εB", ylabel="Signal efficiency εS", xlim=(0, 1), ylim=(0, 1.01))
    add_legend(axes, "lower right")


def draw_rejection(curves: Sequence[Curve], figure: Figure) -> None:
    """Draw 1/εB versus signal efficiency, with binomial error bands."""
    axes = figure.subplots()
    grid = np.linspace(0.1, 1, 181)
    for (label, scores, signal), style in zip(curves, cycle_curve_styles(), strict=False):
        background = scores.compute_roc(signal).interpolate_background(grid)
        background[background * scores.compute_max_rejection(signal) < 1] = np.nan
        factor = np.exp(compute_binomial_error(background, scores.weights[scores.labels != signal]) / background)
        rejection = 1 / background
        (line,) = axes.plot(grid, rejection, linestyle=style.line, label=label)
        axes.fill_between(grid, rejection / factor, rejection * factor, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="Signal efficiency εS", ylabel="Background rejection 1/εB", yscale="log", xlim=(0.1, 1))
    axes.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    add_legend(axes, "lower left")


def draw_scores(scores: Scores, figure: Figure) -> None:
    """Draw each class's histogram of the score or, with more than two classes, of the true class's probability."""
    axes = figure.subplots()
    is_binary = len(scores.classes) == 2
    edges = np.linspace(0, 1, 26)
    centers = (edges[1:] + edges[:-1]) / 2
    min_fraction = 0.0
    for label, style in zip(scores.select_plotted_labels(scores.present_labels), cycle_curve_styles(), strict=False):
        jets = scores[scores.labels == label]
        values = jets.probabilities[:, 1 if is_binary else label]
        weights = jets.weights / jets.weights.sum()
        fractions, _ = np.histogram(values, edges, weights=weights)
        variances, _ = np.histogram(values, edges, weights=weights**2)
        min_fraction = min(min_fraction, fractions.min())
        legend_text = format_plot_label(scores.classes[label])
        steps = axes.stairs(fractions, edges, linestyle=style.line, linewidth=1.5, label=legend_text)
        axes.errorbar(centers, fractions, np.sqrt(variances), fmt="none", color=steps.get_edgecolor())
    class_name = f"class {format_plot_label(scores.classes[1])}" if is_binary else "the true class"
    axes.set(xlabel=f"Probability of {class_name}", ylabel="Fraction of the class's jets", xlim=(-0.01, 1.01))
    axes.set_ylim(bottom=1.1 * min_fraction)
    add_legend(axes)


def draw_calibration(scores: Scores, figure: Figure) -> None:
    """Draw the observed fraction of each signal class versus its predicted probability."""
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for signal, style in zip(scores.select_plotted_labels(scores.signal_labels), cycle_curve_styles(), strict=False):
        probabilities = scores.probabilities[:, signal]
        points = []
        for members in _group_by_bin(probabilities, np.linspace(0, 1, 11), scores.weights):
            weights = scores.weights[members]
            predicted = np.average(probabilities[members], weights=weights)
            observed = np.average(scores.labels[members] == signal, weights=weights)
            points.append((predicted, observed, float(compute_binomial_error(predicted, weights))))
        _draw_points(axes, points, style, format_plot_label(scores.classes[signal]))
    axes.set(xlabel="Predicted probability of the class", ylabel="Observed fraction of the class")
    add_legend(axes)


def draw_binned_auc(values: Array, axis_label: str, scores: Scores, figure: Figure) -> None:
    """Draw the AUC in six quantile bins of the jet variable `values` [jets]."""
    axes = figure.subplots()
    points = []
    for members in _group_by_bin(values, np.quantile(values, np.linspace(0, 1, 7)), scores.weights):
        jets = scores[members]
        if np.sum(np.bincount(jets.labels)[jets.present_labels] >= _MIN_BIN_JETS) >= 2:
            metrics = compute_roc_metrics(jets, repeats=30)
            points.append((np.median(values[members]), metrics["auc"], metrics["auc_error"]))
    _draw_points(axes, points, next(cycle_curve_styles()))
    axes.set(xlabel=axis_label, ylabel="AUC within the bin")


def _group_by_bin(values: Array, edges: Array, weights: Array) -> list[Array]:
    """Return the indices of the jets with nonzero weight in each bin that has enough jets and a positive total."""
    bin_indices = np.digitize(values, edges[1:-1])
    groups = [np.flatnonzero((bin_indices == index) & (weights != 0)) for index in np.unique(bin_indices)]
    return [members for members in groups if len(members) >= _MIN_BIN_JETS and weights[members].sum() > 0]


def _draw_points(axes: Axes, points: Sequence[tuple[float, float, float]], style: CurveStyle, label: str = "") -> None:
    x, y, error = np.reshape(points, (-1, 3)).T
    axes.errorbar(x, y, error, marker=style.marker, linestyle=style.line, markersize=4, label=label)
