"""Metrics of pileup mitigation methods, on neutral particles and on jets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.batching import concatenate_outputs
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.selection import is_scored
from abcnet_tf.evaluation.segmentation.histograms import Measurement, ScoreHistogram, compute_auc, measure_statistic
from abcnet_tf.evaluation.segmentation.resolution import MIN_EVENT_COUNT, measure_mass_correlation, measure_mass_width
from abcnet_tf.pileup import corrected_jets, true_jets

#: The particle column of each baseline, by its name in the metrics.
BASELINES = {"puppi": "puppi_weight", "softkiller": "sk_weight"}
#: The NPU bins are centered on the multiples of this width.
NPU_BIN_WIDTH = 20


@dataclass(frozen=True)
class Outcomes:
    """The results of several methods on the same events.

    Attributes:
        jets: Each method's `corrected_jets`.
        neutral_scores: Each method's histogram of the scores of neutral particles.
        true: The `true_jets`.
        uncorrected: The reco jets without mitigation.
        npu: The number of pileup collisions, [events].
        weights: The event weights, [events].
        first_event: The first event.
        first_event_scores: Each method's scores for the particles of `first_event`.
    """

    jets: dict[str, Columns]
    neutral_scores: dict[str, ScoreHistogram]
    true: Columns
    uncorrected: Columns
    npu: Array
    weights: Array
    first_event: Events
    first_event_scores: dict[str, Array]

    @classmethod
    def from_blocks(cls, blocks: Iterable[tuple[Events, Mapping[str, Array]]]) -> Outcomes:
        """Accumulate the results of some models and of the `BASELINES`.

        Args:
            blocks: Blocks of events, each with the scores [particles] of every model, by its name.

        Returns:
            The results on all events.
        """
        jets: dict[str, list[Columns]] = defaultdict(list)
        neutral_scores: dict[str, ScoreHistogram] = defaultdict(ScoreHistogram)
        true = []
        uncorrected = []
        per_event = []
        event_count = 0
        for events, model_scores in blocks:
            scores = {**model_scores, **{name: events.particles[column] for name, column in BASELINES.items()}}
            if not event_count:
                first_event = events[:1]
                first_event_scores = {name: score[: events.counts[0]] for name, score in scores.items()}
            is_neutral = is_scored(events) & ~events.particles["charged"]
            event_index = events.event_of_particle[is_neutral]
            is_leading = events.particles["label"][is_neutral] == 1
            weights = get_event_weights(events)
            for name, score in scores.items():
                jets[name].append(corrected_jets(events, score))
                neutral_scores[name].add_scores(
                    event_count + event_index, is_leading, score[is_neutral], weights[event_index]
                )
            true.append(true_jets(events))
            uncorrected.append(corrected_jets(events, 1))
            per_event.append({"npu": events.per_event["npu"], "weights": weights.astype(np.float64)})
            event_count += len(events)
        return cls(
            jets={name: concatenate_outputs(parts) for name, parts in jets.items()},
            neutral_scores=neutral_scores,
            true=concatenate_outputs(true),
            uncorrected=concatenate_outputs(uncorrected),
            first_event=first_event,
            first_event_scores=first_event_scores,
            **concatenate_outputs(per_event),
        )


def get_leading_mass(jets: Columns) -> Array:
    """Return the mass of each event's leading jet, [events], from `corrected_jets` or `true_jets`."""
    return jets["jet_mass"][:, 0]


def compute_pileup_metrics(outcomes: Outcomes) -> dict[str, Any]:
    """Compute the weighted metrics of each method.

    Args:
        outcomes: The results of the methods.

    Returns:
        Each metric as a mapping from method to value, with the bootstrap errors under `<name>_error`. `uncorrected`
        has the jet metrics without mitigation, and `by_npu` the jet mass correlation in bins of NPU.
    """
    if (total := outcomes.weights.sum()) <= 0:
        raise InputError(f"the event weights must have a positive sum; found {total:.4g}")
    by_method = {
        name: {
            "neutral_auc": measure_statistic(compute_auc, outcomes.neutral_scores[name]),
            **_measure_jets(jets, outcomes),
        }
        for name, jets in outcomes.jets.items()
    }
    uncorrected: dict[str, float] = {}
    for name, measurement in _measure_jets(outcomes.uncorrected, outcomes).items():
        uncorrected |= {name: measurement.value, f"{name}_error": measurement.error}
    return {
        "events": len(outcomes.npu),
        **_group_by_metric(by_method),
        "uncorrected": uncorrected,
        "by_npu": _measure_npu_bins(outcomes),
    }


def _measure_jets(jets: Columns, outcomes: Outcomes) -> dict[str, Measurement]:
    reco_mass = get_leading_mass(jets)
    true_mass = get_leading_mass(outcomes.true)
    return {
        "dijet_mass_width": measure_mass_width(jets["dijet_mass"], outcomes.true["dijet_mass"], outcomes.weights),
        "jet_mass_width": measure_mass_width(reco_mass, true_mass, outcomes.weights),
        "jet_mass_correlation": measure_mass_correlation(reco_mass, true_mass, outcomes.weights),
    }


def _measure_npu_bins(outcomes: Outcomes) -> list[dict[str, Any]]:
    centers = NPU_BIN_WIDTH * np.floor(outcomes.npu / NPU_BIN_WIDTH + 0.5).astype(int)
    rows = []
    for center in np.unique(centers):
        members = np.flatnonzero((centers == center) & (outcomes.weights != 0))
        weights = outcomes.weights[members]
        if len(members) < MIN_EVENT_COUNT or weights.sum() <= 0:
            continue
        true_mass = get_leading_mass(outcomes.true)[members]
        by_method = {
            name: {
                "jet_mass_correlation": measure_mass_correlation(get_leading_mass(jets)[members], true_mass, weights)
            }
            for name, jets in outcomes.jets.items()
        }
        mean_npu = float(np.average(outcomes.npu[members], weights=weights))
        rows.append({"npu": int(center), "mean_npu": mean_npu, "events": len(members), **_group_by_metric(by_method)})
    return rows


def _group_by_metric(by_method: Mapping[str, Mapping[str, Measurement]]) -> dict[str, Any]:
    """Transpose {method: {metric: measurement}} to {metric: {method: value}, metric_error: {method: error}}."""
    by_metric = {}
    for name in next(iter(by_method.values())):
        by_metric[name] = {method: metrics[name].value for method, metrics in by_method.items()}
        by_metric[f"{name}_error"] = {method: metrics[name].error for method, metrics in by_method.items()}
    return by_metric
