"""The plots of per-particle reports. Each `draw_*` function fills an empty figure."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.reporting.style import COLOURS, add_legend, cycle_curve_styles, format_plot_label
from abcnet_tf.core.types import Array
from abcnet_tf.evaluation.segmentation.histograms import ScoreHistogram, compute_statistic_error
from abcnet_tf.evaluation.segmentation.resolution import fit_gaussian
from abcnet_tf.evaluation.weighted_statistics import compute_roc


class _MarkerStyle(NamedTuple):
    label: str
    color: str
    marker: str


_GREY = "#888888"
#: The markers of particles with label 0 and with label 1.
_VERTEX_MARKERS = (_MarkerStyle("Pileup", COLOURS[1], "s"), _MarkerStyle("Leading vertex", COLOURS[0], "o"))


def draw_roc(
    histograms: Mapping[str, ScoreHistogram], figure: Figure, *, signal: str = "Signal", background: str = "Background"
) -> None:
    """Draw signal versus background efficiency, with the bootstrap error of the signal efficiency as a band.

    Args:
        histograms: The scores of each curve, by its legend text.
        figure: An empty figure.
        signal: The name of the signal on its axis.
        background: The name of the background on its axis.
    """
    axes = figure.subplots()
    grid = np.linspace(0, 1, 100) ** 2
    for (label, histogram), style in zip(histograms.items(), cycle_curve_styles(), strict=False):
        roc = compute_roc(histogram.total)
        legend_text = f"{format_plot_label(label)} (AUC {roc.auc:.3f})"
        (line,) = axes.plot(roc.background, roc.signal, linestyle=style.line, label=legend_text)
        efficiency = roc.interpolate_signal(grid)
        error = compute_statistic_error(lambda total: compute_roc(total).interpolate_signal(grid), histogram)
        axes.fill_between(grid, efficiency - error, efficiency + error, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel=f"{background} efficiency", ylabel=f"{signal} efficiency", xlim=(-0.01, 1), ylim=(0, 1.01))
    add_legend(axes, "lower right")


def draw_masses(
    masses: Mapping[str, Array], true: Array, uncorrected: Array, weights: Array, name: str, figure: Figure
) -> None:
    """Draw the distributions of a mass.

    Args:
        masses: The corrected masses [events] of each method, by its legend text.
        true: The true masses, [events].
        uncorrected: The masses without mitigation, [events].
        weights: The event weights, [events].
        name: The name of the mass on its axis.
        figure: An empty figure.
    """
    axes = figure.subplots()
    references = np.r_[true, uncorrected]
    if np.isfinite(references).any():
        low, high = np.nanquantile(references, [0.02, 0.92])
        edges = np.linspace(0.9 * low, 1.1 * high + 1e-3, _choose_bin_count(len(true)) + 1)
        for (label, values), style in zip(masses.items(), cycle_curve_styles(), strict=False):
            _draw_density(axes, values, weights, edges, label=format_plot_label(label), linestyle=style.line)
        _draw_density(
            axes, uncorrected, weights, edges, band=False, label="No mitigation", color=_GREY, linestyle=(0, (1, 3))
        )
        _draw_density(axes, true, weights, edges, band=False, label="True", color="#dddddd", fill=True, zorder=0)
        add_legend(axes)
    axes.set(xlabel=f"{name} [GeV]", ylabel="Fraction of events per GeV")


def draw_resolution(responses: Mapping[str, Array], weights: Array, name: str, figure: Figure) -> None:
    """Draw each method's distribution of m / m_true − 1 with its Gaussian fit.

    Args:
        responses: The responses [events] of each method, by its legend text.
        weights: The event weights, [events].
        name: The name of the mass on its axis.
        figure: An empty figure.
    """
    axes = figure.subplots()
    fits = {label: fit_gaussian(values, weights) for label, values in responses.items()}
    if limits := [limit for fit in fits.values() if fit.width > 0 for limit in fit.window]:
        edges = np.linspace(min(limits), max(limits), _choose_bin_count(len(weights)) + 1)
        for (label, fit), style in zip(fits.items(), cycle_curve_styles(), strict=False):
            color = _draw_density(
                axes, responses[label], weights, edges, alpha=0.5, linestyle=style.line
            ).get_edgecolor()
            x = np.linspace(*fit.window, 200)
            y = fit(x) if fit.width > 0 else np.full_like(x, np.nan)
            legend_text = f"{format_plot_label(label)}, σ = {fit.width:.3g}"
            axes.plot(x, y, linestyle=style.line, color=color, alpha=1, linewidth=2, label=legend_text)
        axes.set_ylim(0, 1.25 * max(axes.get_ylim()))
        add_legend(axes, "upper right")
    axes.set(xlabel=f"{name}: m / m_true − 1", ylabel="Probability density")


def draw_correlation_by_npu(bins: Sequence[Mapping[str, Any]], labels: Mapping[str, str], figure: Figure) -> None:
    """Draw each method's jet mass correlation versus NPU.

    Args:
        bins: The `by_npu` entry of the metrics.
        labels: The legend text of each method.
        figure: An empty figure.
    """
    axes = figure.subplots()
    npu = np.array([row["mean_npu"] for row in bins])
    limits = (npu.min() - 20, npu.max() + 20) if len(npu) else (0, 200)
    offsets = (np.arange(len(labels)) - (len(labels) - 1) / 2) * np.ptp(limits) / 100
    for (method, label), offset, style in zip(labels.items(), offsets, cycle_curve_styles(), strict=False):
        values = [row["jet_mass_correlation"][method] for row in bins]
        errors = [row["jet_mass_correlation_error"][method] for row in bins]
        axes.errorbar(
            npu + offset,
            values,
            errors,
            marker=style.marker,
            linestyle=style.line,
            ms=4,
            label=format_plot_label(label),
        )
    axes.set(xlabel="Pileup collisions, NPU", ylabel="Correlation with the true jet mass", xlim=limits)
    axes.set_ylim(top=1 + 0.02 * (1 - min(*axes.get_ylim(), 0.99)))
    add_legend(axes)


def draw_event(event: Events, scores: Mapping[str, Array], figure: Figure) -> None:
    """Draw a row for each reco jet: its leading-vertex particles, all its particles, and each method's result.

    Args:
        event: One event.
        scores: The scores [particles] of each method, by its panel title.
        figure: An empty figure.
    """
    p4 = event.particles["p4"]
    labels = event.particles["label"]
    reco_jet = event.particles["reco_jet"]
    panels = {"Leading vertex": labels, "No mitigation": np.ones(len(p4)), **scores}
    jets = np.unique(reco_jet[reco_jet >= 0])
    grid = figure.subplots(max(len(jets), 1), len(panels), squeeze=False, sharex="row", sharey="row")
    for jet, row in zip(jets, grid, strict=False):
        members = np.flatnonzero(reco_jet == jet)
        jet_p4 = p4[members].sum(axis=0)
        jet_phi = kinematics.compute_phi(jet_p4)
        eta = kinematics.compute_eta(p4[members])
        phi = jet_phi + kinematics.wrap_angle(kinematics.compute_phi(p4[members]) - jet_phi)
        for (title, score), axes in zip(panels.items(), row, strict=True):
            weighted_p4 = p4[members] * score[members, None]
            for label, style in enumerate(_VERTEX_MARKERS):
                shown = labels[members] == label
                areas = 8 * kinematics.compute_pt(weighted_p4[shown])
                axes.scatter(eta[shown], phi[shown], areas, c=style.color, marker=style.marker, alpha=0.7, linewidths=0)
            total = weighted_p4.sum(axis=0, dtype=float)
            subtitle = f"pT {kinematics.compute_pt(total):.0f}, m {kinematics.compute_mass(total):.1f} GeV"
            axes.set_title(f"{format_plot_label(title, 22)}\n{subtitle}", fontsize=10)
            axes.set(xlabel="η", aspect="equal", xlim=kinematics.compute_eta(jet_p4) + np.array([-0.5, 0.5]))
        row[0].locator_params(nbins=3)
        row[0].set(ylabel=f"Jet {jet}: φ [rad]", ylim=(jet_phi - 0.5, jet_phi + 0.5))
    handles = [Line2D([], [], linestyle="", **style._asdict()) for style in _VERTEX_MARKERS]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)


def _choose_bin_count(event_count: int) -> int:
    return int(np.clip(2 * np.sqrt(event_count), 12, 50))


def _draw_density(
    axes: Axes, values: Array, weights: Array, edges: Array, *, band: bool = True, **style: Any
) -> StepPatch:
    """Draw the weighted density of the finite `values`, with its statistical error as a band."""
    is_finite = np.isfinite(values)
    sums, _ = np.histogram(values[is_finite], edges, weights=weights[is_finite])
    variances, _ = np.histogram(values[is_finite], edges, weights=weights[is_finite] ** 2)
    normalization = (weights[is_finite].sum() or 1) * np.diff(edges)
    density = sums / normalization
    steps = axes.stairs(density, edges, linewidth=1.4, **style)
    if band:
        error = np.sqrt(variances) / normalization
        color = steps.get_edgecolor()[:3]
        axes.stairs(density + error, edges, baseline=density - error, fill=True, color=color, alpha=0.12, linewidth=0)
    return steps
