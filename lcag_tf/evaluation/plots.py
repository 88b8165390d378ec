"""The plots of a tree model's report. Each function fills an empty figure."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lcag_tf import species
from lcag_tf.evaluation.comparison import Candidates, Comparison
from lcag_tf.evaluation.estimators import compute_purity_curve, compute_reliability_diagram, measure_fraction

#: The label of each decoding of a model's output, by its key prefix in metrics.json.
DECODING_LABELS = {"": "decoded tree", "raw_": "raw argmax"}
#: The purity curve ends at the threshold that keeps this many trees.
_MIN_KEPT_TREES = 25
_MAX_CURVE_POINTS = 300
_FRACTION_LIMITS = (-0.02, 1.02)
_MASS_BIN_COUNT = 70


class _MassWindow(NamedTuple):
    """A panel of the mass plot, with its limits in GeV."""

    title: str
    pdg_ids: tuple[int, ...]
    min_mass: float
    max_mass: float


_MASS_WINDOWS = (
    _MassWindow("D mesons", species.D_MESONS, 1.65, 2.0),
    _MassWindow("B mesons", species.B_MESONS, 4.8, 5.5),
)


def plot_by_leaf_count(metrics: dict[str, Any], figure: Figure) -> None:
    """Plot perfectLCAG against the number of leaves.

    Args:
        metrics: The result of `compute_tree_metrics`.
        figure: The figure to fill.
    """
    axes = figure.subplots()
    for (prefix, label), style in zip(DECODING_LABELS.items(), ("o-", "s--"), strict=True):
        if values := metrics.get(f"{prefix}by_leaves"):
            errors = list(metrics[f"{prefix}by_leaves_error"].values())
            axes.errorbar(list(map(int, values)), list(values.values()), errors, fmt=style, label=label)
    axes.set(xlabel="Leaves", ylabel="Fraction of correct trees", ylim=_FRACTION_LIMITS)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()


def plot_purity_curve(trees: Candidates, figure: Figure) -> None:
    """Plot purity against efficiency, with the purity's 68% interval.

    Args:
        trees: One candidate per event.
        figure: The figure to fill.
    """
    axes = figure.subplots()
    curve = compute_purity_curve(trees)
    max_threshold = np.sort(trees.probability)[-_MIN_KEPT_TREES:].min()
    last_index = np.flatnonzero(curve.threshold <= max_threshold).max(initial=0)
    indices = np.unique(np.linspace(0, last_index, _MAX_CURVE_POINTS).astype(int))
    purity = curve.purity[indices]
    efficiency = curve.efficiency[indices]
    masks = (trees.probability >= threshold for threshold in curve.threshold[indices])
    error = np.array([measure_fraction(trees.right[mask], trees.weight[mask]).error for mask in masks])
    axes.fill_between(efficiency, np.clip(purity - error, 0, 1), np.clip(purity + error, 0, 1), alpha=0.25, lw=0)
    axes.plot(efficiency, purity)
    axes.plot(efficiency[0], purity[0], "oC0", label="no threshold")
    axes.legend(loc="lower left")
    axes.set(xlabel="Efficiency", ylabel="Purity", xlim=_FRACTION_LIMITS)
    axes.grid(alpha=0.3)


def plot_reliability(comparison: Comparison, figure: Figure) -> None:
    """Plot the reliability diagrams of trees and of nodes.

    Args:
        comparison: The predicted and the true trees.
        figure: The figure to fill.
    """
    panels = {"Trees": comparison.trees, "Nodes": comparison.nodes}
    for axes, (name, candidates) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        diagram = compute_reliability_diagram(candidates)
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for mask, face_color in ((diagram.is_populated, "C0"), (~diagram.is_populated, "white")):
            points = (diagram.probability[mask], diagram.correct_fraction[mask])
            axes.errorbar(*points, diagram.error[mask], fmt="oC0", mfc=face_color)
        axes.set(title=f"{name} ({len(candidates.right):,})", xlabel="Mean probability", ylabel="Correct fraction")
        axes.set(xlim=_FRACTION_LIMITS, ylim=_FRACTION_LIMITS)


def plot_by_leaf_count_and_depth(comparison: Comparison, figure: Figure) -> None:
    """Plot a heat map of perfectLCAG.

    Args:
        comparison: The predicted and the true trees.
        figure: The figure to fill.
    """
    axes = figure.subplots()
    leaf_counts = np.arange(comparison.leaf_count.min(), comparison.leaf_count.max() + 1)
    depths = np.arange(comparison.depth.min(), comparison.depth.max() + 1)
    percentages = np.full((len(depths), len(leaf_counts)), np.nan)
    for leaf_count, depth in np.unique(np.column_stack([comparison.leaf_count, comparison.depth]), axis=0):
        mask = (comparison.leaf_count == leaf_count) & (comparison.depth == depth)
        value, error = measure_fraction(comparison.decoded.is_perfect[mask], comparison.weight[mask])
        if np.isfinite(value):
            percentages[depth - depths.min(), leaf_count - leaf_counts.min()] = 100 * value
            text = f"{100 * value:.1f}\n±{100 * error:.1f}"
            color = "black" if value > 0.48 else "white"
            axes.text(leaf_count, depth, text, ha="center", va="center", fontsize=8, color=color)
    edges = (np.append(values, values.max() + 1) - 0.5 for values in (leaf_counts, depths))
    mesh = axes.pcolormesh(*edges, percentages, cmap="cividis", vmin=0, vmax=100, edgecolors="white", lw=0.5)
    figure.colorbar(mesh, label="perfectLCAG [%]", pad=0.02)
    axes.set(xlabel="Leaves", ylabel="Depth (generation of the root)", xticks=leaf_counts, yticks=depths)


def plot_mass_peaks(comparison: Comparison, figure: Figure) -> None:
    """Plot the invariant masses of the D and the B nodes.

    Args:
        comparison: The predicted and the true trees. The true nodes must have PDG ids.
        figure: The figure to fill.
    """
    for axes, window in zip(figure.subplots(1, len(_MASS_WINDOWS)), _MASS_WINDOWS, strict=True):
        _plot_mass_window(axes, comparison, window)


def _plot_mass_window(axes: Axes, comparison: Comparison, window: _MassWindow) -> None:
    predicted = comparison.predicted_nodes
    true = comparison.true_nodes
    edges = np.linspace(window.min_mass, window.max_mass, _MASS_BIN_COUNT + 1).tolist()
    is_shown = np.isin(abs(predicted.pdg_id), window.pdg_ids) | ~predicted.pdg_id.any()
    masks = {
        "incorrect node": is_shown & ~predicted.is_matched,
        "correct node, incorrect tree": is_shown & predicted.is_matched & ~comparison.is_in_correct_tree,
        "correct tree": is_shown & comparison.is_in_correct_tree,
    }
    masses = [predicted.mass[mask] for mask in masks.values()]
    weights = [predicted.weight[mask] for mask in masks.values()]
    style: dict[str, Any] = {"color": ["C1", "C5", "C0"], "hatch": ["////", "...", ""], "edgecolor": "white", "lw": 0}
    axes.hist(masses, edges, weights=weights, stacked=True, histtype="stepfilled", label=list(masks), **style)
    is_true = np.isin(abs(true.pdg_id), window.pdg_ids)
    axes.hist(true.mass[is_true], edges, weights=true.weight[is_true], histtype="step", color="k", label="true nodes")
    axes.legend(loc="upper left")
    bin_width = 1000 * (window.max_mass - window.min_mass) / _MASS_BIN_COUNT
    quantity = "Nodes" if (comparison.weight == 1).all() else "Weighted nodes"
    axes.set(title=window.title, xlabel="Mass [GeV]", ylabel=f"{quantity} per {bin_width:.2g} MeV")
    axes.set_xlim(window.min_mass, window.max_mass)
