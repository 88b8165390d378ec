"""The report on a tree model: the paper's table and heat map, the calibration, and results by particle."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.reporting.statistics import format_measurement
from lcag_tf.evaluation import plots
from lcag_tf.evaluation.comparison import Comparison
from lcag_tf.evaluation.estimators import MIN_BIN_COUNT
from lcag_tf.evaluation.metrics import PURITIES, compute_tree_metrics

_HEADLINE_LABELS = {
    "perfect_lcag": "perfectLCAG",
    "perfect_decay": "With all names correct",
    "accuracy": "Entry accuracy",
    "valid_trees": "Valid trees",
    "raw_perfect_lcag": "perfectLCAG, raw argmax",
    "raw_valid_trees": "Valid trees, raw argmax",
    **{f"efficiency_at_{purity}": f"Efficiency at {purity}% purity" for purity in PURITIES},
    "stray_efficiency": "Background particles, efficiency",
    "stray_purity": "Background particles, purity",
    "tree_calibration_gap": "Calibration gap, trees",
    "node_calibration_gap": "Calibration gap, nodes",
}


def build_tree_report(comparison: Comparison, notes: Sequence[str] = ()) -> Report:
    """Build the metrics, tables and plots of a comparison.

    Args:
        comparison: The predicted and the true trees.
        notes: Sentences to show above the results.

    Returns:
        The report.
    """
    metrics = compute_tree_metrics(comparison)
    column_count = np.ptp(comparison.leaf_count) + 1
    row_count = np.ptp(comparison.depth) + 1
    sections: list[Table | Plot] = [
        Plot(
            "by_leaves",
            "perfectLCAG by number of leaves",
            partial(plots.plot_by_leaf_count, metrics),
            "Error bars are 68% intervals.",
        ),
        Plot(
            "efficiency_purity",
            "Efficiency against purity",
            partial(plots.plot_purity_curve, comparison.trees),
            "For a varying threshold on the probability. Efficiency is the fraction of all events that pass and are "
            "correct; purity is the correct fraction of those that pass. The band is the purity's 68% interval.",
        ),
        *_build_particle_sections(comparison, metrics),
        Plot(
            "reliability",
            "Reliability of the probabilities",
            partial(plots.plot_reliability, comparison),
            f"Calibrated probabilities lie on the diagonal. Open points have fewer than {MIN_BIN_COUNT} effective "
            "entries, and do not enter the calibration gap. Roots and leaves are not counted as nodes.",
            size=(10, 4),
        ),
        Plot(
            "leaves_by_depth",
            "perfectLCAG by leaves and depth",
            partial(plots.plot_by_leaf_count_and_depth, comparison),
            "In percent, with the 68% interval. Blank cells have no events, or no positive total weight.",
            size=(max(10, 2 + 0.45 * column_count), max(3, 1.2 + 0.45 * row_count)),
        ),
        _build_leaf_count_table(metrics),
    ]
    if "effective_events" in metrics:
        notes = [
            *notes,
            f"All fractions, errors and plots use the event weights, of which {(comparison.weight < 0).sum():,} are "
            f"negative. The effective number of events is {metrics['effective_events']:,.0f}.",
        ]
    headline = {name: label for name, label in _HEADLINE_LABELS.items() if name in metrics}
    return Report("Decay-tree reconstruction", metrics, headline, sections, notes)


def _build_particle_sections(comparison: Comparison, metrics: dict[str, Any]) -> list[Table | Plot]:
    """Build the sections that need the true nodes' PDG ids or the decay types."""
    sections: list[Table | Plot] = []
    if comparison.true_nodes.pdg_id.any() and comparison.predicted_nodes.mass.any():
        caption = (
            "The invariant mass of the leaves of each predicted node with that name, or of all nodes if the model "
            "predicts no names. A node is correct if it has exactly the leaves of a true node. Lost particles lower "
            "the mass, also of true nodes."
        )
        draw_plot = partial(plots.plot_mass_peaks, comparison)
        sections.append(Plot("mass_peaks", "Reconstructed masses", draw_plot, caption, size=(10, 4)))
    if "by_type" in metrics:
        headings = {"by_type": "perfectLCAG", "efficiency_at_90_by_type": "Efficiency at 90% purity"}
        caption = "In percent. A decay is semileptonic if its root, or a B in it, decays directly to a neutrino."
        sections.append(_build_table(metrics, "By decay type", ["Type", "Events"], "events_by_type", headings, caption))
    if "nodes_by_name" in metrics:
        headings = {
            "node_efficiency": "Efficiency",
            "named_node_efficiency": "Efficiency with name",
            "node_purity": "Purity",
        }
        caption = (
            "In percent, antiparticles included. Efficiency counts the true nodes for which a predicted node has "
            "exactly the same leaves; with name, also the same signed PDG id. Purity is the fraction of the predicted "
            "nodes of that name that match in both. Without background particles, every root matches."
        )
        sections.append(_build_table(metrics, "By node", ["Node", "True nodes"], "nodes_by_name", headings, caption))
    return sections


def _build_leaf_count_table(metrics: dict[str, Any]) -> Table:
    headings = {
        prefix + name: f"{heading}, {label}" if prefix else heading
        for prefix, label in plots.DECODING_LABELS.items()
        for name, heading in (("up_to_leaves", "Up to and including"), ("by_leaves", "Exactly"))
    }
    title = "perfectLCAG [%] up to each number of leaves"
    caption = "“Up to and including” is the measure of Table 2 in Kahn et al. (2022), whose figures are for raw argmax."
    return _build_table(metrics, title, ["Leaves", "Events"], "events_by_leaves", headings, caption)


def _build_table(
    metrics: dict[str, Any], title: str, header: list[str], count_key: str, headings: Mapping[str, str], caption: str
) -> Table:
    """Build one row per group of `metrics[count_key]`, with a percentage for each key of `headings` in `metrics`."""
    headings = {name: heading for name, heading in headings.items() if name in metrics}

    def format_percentage(name: str, group: str) -> str:
        return format_measurement(100 * metrics[name][group], 100 * metrics[f"{name}_error"][group])

    rows = [
        [group, f"{count:,}", *(format_percentage(name, group) for name in headings)]
        for group, count in metrics[count_key].items()
    ]
    return Table(title, [*header, *headings.values()], rows, caption)
