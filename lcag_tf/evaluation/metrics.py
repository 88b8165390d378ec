"""The content of metrics.json. Every fraction is weighted by the event weights; counts are not."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from abcnet_tf.core.reporting.statistics import compute_bootstrap_error
from abcnet_tf.core.types import Array
from lcag_tf import species
from lcag_tf.evaluation.comparison import Candidates, Comparison, TreeScores
from lcag_tf.evaluation.estimators import (
    Measurement,
    compute_effective_count,
    compute_purity_curve,
    measure_calibration_gap,
    measure_fraction,
)

#: The purities, in percent, at which the efficiency is reported.
PURITIES = (90, 99)
#: The purity, in percent, at which it is also reported by decay type.
_PURITY_BY_TYPE = 90
#: The rounding error of a ratio of summed weights.
_PURITY_TOLERANCE = 1e-9


def compute_tree_metrics(comparison: Comparison) -> dict[str, Any]:
    """Compute all metrics that the data and the model allow.

    Args:
        comparison: The predicted and the true trees.

    Returns:
        The content of metrics.json, with each uncertainty under `<name>_error`.
    """
    weight = comparison.weight
    metrics: dict[str, Any] = {"events": len(weight)}
    if (weight != 1).any():
        metrics["effective_events"] = compute_effective_count(weight)
    metrics |= _compute_matrix_metrics(comparison.decoded, comparison.leaf_count, weight)
    if comparison.raw is not None:
        raw_metrics = _compute_matrix_metrics(comparison.raw, comparison.leaf_count, weight)
        metrics |= {f"raw_{name}": value for name, value in raw_metrics.items()}
    leaf_counts, event_counts = np.unique(comparison.leaf_count, return_counts=True)
    metrics["events_by_leaves"] = dict(zip(map(str, leaf_counts), event_counts.tolist(), strict=True))
    for purity, efficiency in _measure_efficiencies(comparison.trees).items():
        metrics |= _make_entries(f"efficiency_at_{purity}", efficiency)
    metrics |= _make_entries("tree_calibration_gap", measure_calibration_gap(comparison.trees))
    metrics |= _make_entries("node_calibration_gap", measure_calibration_gap(comparison.nodes))
    if comparison.is_perfect_decay is not None:
        metrics |= _make_entries("perfect_decay", measure_fraction(comparison.is_perfect_decay, weight))
    metrics |= _compute_background_metrics(comparison)
    metrics |= _compute_decay_type_metrics(comparison)
    return metrics | _compute_node_metrics(comparison)


def _compute_matrix_metrics(scores: TreeScores, leaf_count: Array, weight: Array) -> dict[str, Any]:
    pair_weight = weight * leaf_count * (leaf_count - 1)
    correct_pair_weight = weight * scores.correct_pair_count

    def compute_accuracy(draw_counts: Array) -> float:
        total = draw_counts @ pair_weight
        return float(draw_counts @ correct_pair_weight / total) if total > 0 else np.nan

    # The entries of one event are correlated, so the error comes from resampling whole events.
    accuracy_error = float(compute_bootstrap_error(compute_accuracy, len(weight)))
    metrics = {
        **_make_entries("perfect_lcag", measure_fraction(scores.is_perfect, weight)),
        **_make_entries("accuracy", Measurement(compute_accuracy(np.ones(len(weight))), accuracy_error)),
        **_make_entries("valid_trees", measure_fraction(scores.is_valid, weight)),
    }
    for name, compare_counts in (("by_leaves", np.equal), ("up_to_leaves", np.less_equal)):
        masks = {str(count): compare_counts(leaf_count, count) for count in np.unique(leaf_count)}
        metrics |= _measure_groups(name, scores.is_perfect, weight, masks)
    return metrics


def _compute_background_metrics(comparison: Comparison) -> dict[str, Any]:
    background = comparison.background
    metrics: dict[str, Any] = {}
    for name, counts in (("stray_efficiency", background.true), ("stray_purity", background.predicted)):
        if counts.any():
            # One entry per particle: first the matched ones, then the others.
            repeats = np.concatenate([background.matched, counts - background.matched])
            weights = np.repeat(np.tile(comparison.weight, 2), repeats)
            is_matched = np.arange(len(weights)) < background.matched.sum()
            metrics |= _make_entries(name, measure_fraction(is_matched, weights))
    return metrics


def _compute_decay_type_metrics(comparison: Comparison) -> dict[str, Any]:
    if comparison.is_semileptonic is None:
        return {}
    masks = {"hadronic": ~comparison.is_semileptonic, "semileptonic": comparison.is_semileptonic}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    efficiencies = {
        name: _measure_efficiencies(_select_candidates(comparison.trees, mask))[_PURITY_BY_TYPE]
        for name, mask in masks.items()
    }
    return {
        "events_by_type": {name: int(mask.sum()) for name, mask in masks.items()},
        **_measure_groups("by_type", comparison.trees.right, comparison.weight, masks),
        **_make_grouped_entries(f"efficiency_at_{_PURITY_BY_TYPE}_by_type", efficiencies),
    }


def _compute_node_metrics(comparison: Comparison) -> dict[str, Any]:
    """Group the nodes by absolute PDG id, in descending order of the number of true nodes."""
    true = comparison.true_nodes
    predicted = comparison.predicted_nodes
    if not true.pdg_id.any():
        return {}
    counts = Counter({**dict.fromkeys(abs(predicted.pdg_id).tolist(), 0), **Counter(abs(true.pdg_id).tolist())})
    pdg_ids = {species.get_name(pdg_id): pdg_id for pdg_id, _ in counts.most_common() if pdg_id}
    true_masks = {name: abs(true.pdg_id) == pdg_id for name, pdg_id in pdg_ids.items()}
    metrics: dict[str, Any] = {"nodes_by_name": {name: counts[pdg_id] for name, pdg_id in pdg_ids.items()}}
    metrics |= _measure_groups("node_efficiency", true.is_matched, true.weight, true_masks)
    if comparison.is_perfect_decay is not None:
        predicted_masks = {name: abs(predicted.pdg_id) == pdg_id for name, pdg_id in pdg_ids.items()}
        metrics |= _measure_groups("named_node_efficiency", true.has_same_id, true.weight, true_masks)
        metrics |= _measure_groups("node_purity", predicted.has_same_id, predicted.weight, predicted_masks)
    return metrics


def _measure_efficiencies(candidates: Candidates) -> dict[int, Measurement]:
    """Measure the maximum efficiency at each of `PURITIES`."""
    order = np.argsort(-candidates.probability, kind="stable")
    ordered = _select_candidates(candidates, order)  # Each bootstrap sample then sorts in linear time.

    def compute_efficiencies(draw_counts: Array) -> list[float]:
        weight = ordered.weight * draw_counts[order]
        if not weight.sum() > 0:
            return [np.nan] * len(PURITIES)
        curve = compute_purity_curve(ordered._replace(weight=weight))
        masks = [curve.purity >= purity / 100 - _PURITY_TOLERANCE for purity in PURITIES]
        return [float(curve.efficiency[mask].max(initial=0)) for mask in masks]

    values = compute_efficiencies(np.ones(len(order)))
    errors = compute_bootstrap_error(compute_efficiencies, len(order)).tolist()
    return dict(zip(PURITIES, map(Measurement, values, errors, strict=True), strict=True))


def _select_candidates(candidates: Candidates, selection: Array) -> Candidates:
    return Candidates(*(column[selection] for column in candidates))


def _measure_groups(name: str, passed: Array, weight: Array, masks: Mapping[str, Array]) -> dict[str, Any]:
    fractions = {group: measure_fraction(passed[mask], weight[mask]) for group, mask in masks.items()}
    return _make_grouped_entries(name, fractions)


def _make_grouped_entries(name: str, measurements: Mapping[str, Measurement]) -> dict[str, Any]:
    return {
        name: {group: measurement.value for group, measurement in measurements.items()},
        f"{name}_error": {group: measurement.error for group, measurement in measurements.items()},
    }


def _make_entries(name: str, measurement: Measurement) -> dict[str, Any]:
    return {name: measurement.value, f"{name}_error": measurement.error}
