"""The report of pileup mitigation, with Figures 4 and 5 and Table 4 of the ABCNet paper."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from abcnet_tf.core.reporting.report import Plot, Report, Table
from abcnet_tf.core.reporting.statistics import format_measurement
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.evaluation.segmentation import plots
from abcnet_tf.evaluation.segmentation.pileup_metrics import (
    BASELINES,
    NPU_BIN_WIDTH,
    Outcomes,
    compute_pileup_metrics,
    get_leading_mass,
)
from abcnet_tf.evaluation.segmentation.resolution import FIT_BIN_COUNT, compute_response

HEADLINE = {
    "dijet_mass_width": "Dijet mass width",
    "jet_mass_width": "Jet mass width",
    "jet_mass_correlation": "Jet mass correlation",
    "neutral_auc": "Neutral AUC",
}
_METHOD_LABELS = {"abcnet": "ABCNet", "puppi": "PUPPI", "softkiller": "SoftKiller"}
_METRICS_CAPTION = (
    f"A width is the σ of a least-squares Gaussian fit to m / m_true − 1, in {FIT_BIN_COUNT} bins over the median ± 3 "
    "IQR / 1.349. The jet mass is that of the leading jet. Errors are from the bootstrap over events."
)


def build_pileup_report(outcomes: Outcomes, notes: Sequence[str] = ()) -> Report:
    """Build the report that compares one or more models with PUPPI and SoftKiller.

    Args:
        outcomes: The results of the models and the baselines.
        notes: Sentences to show in the report.

    Returns:
        The report.
    """
    metrics = compute_pileup_metrics(outcomes)
    labels = {method: _METHOD_LABELS.get(method, method) for method in outcomes.jets}
    histograms = {labels[method]: histogram for method, histogram in outcomes.neutral_scores.items()}
    event_scores = {labels[method]: score for method, score in outcomes.first_event_scores.items()}
    sections: list[Table | Plot] = [
        _build_metrics_table(metrics, labels),
        *_build_mass_plots("dijet_mass", "Dijet mass", itemgetter("dijet_mass"), outcomes, labels),
        *_build_mass_plots("jet_mass", "Leading jet mass", get_leading_mass, outcomes, labels),
        Plot(
            "correlation_by_npu",
            "Correlation versus NPU",
            partial(plots.draw_correlation_by_npu, metrics["by_npu"], labels),
            f"The Pearson coefficient of the leading jet's corrected and true masses, in bins of {NPU_BIN_WIDTH}. "
            "Points are offset horizontally.",
        ),
        Plot(
            "neutral_roc",
            "ROC of neutral particles",
            partial(plots.draw_roc, histograms, signal="Leading-vertex", background="Pileup"),
            "A straight segment comes from tied scores, such as those of all particles that a baseline removes. "
            "Bands are bootstrap errors.",
        ),
        _build_npu_table(metrics["by_npu"], labels),
        Plot(
            "event",
            "The first event, before and after mitigation",
            partial(plots.draw_event, outcomes.first_event, event_scores),
            f"The reco jets at NPU {outcomes.npu[0]:.0f}. A marker's area is the particle's pT times its score.",
            size=(2.3 * (len(event_scores) + 2), 6.2),
        ),
    ]
    models = [method for method in labels if method not in BASELINES]
    if len(models) > 1:
        notes = [f"The first value of each headline metric is that of {models[0]}.", *notes]
    return Report("Pileup removal", metrics, HEADLINE, sections, [*notes, *_describe_missing_jets(outcomes)])


def _build_mass_plots(
    name: str, title: str, get_mass: Callable[[Columns], Array], outcomes: Outcomes, labels: Mapping[str, str]
) -> list[Plot]:
    masses = {labels[method]: get_mass(jets) for method, jets in outcomes.jets.items()}
    true_mass = get_mass(outcomes.true)
    responses = {label: compute_response(reco_mass, true_mass) for label, reco_mass in masses.items()}
    return [
        Plot(
            name,
            title,
            partial(plots.draw_masses, masses, true_mass, get_mass(outcomes.uncorrected), outcomes.weights, title),
            "Bands are statistical errors.",
        ),
        Plot(
            f"{name}_resolution",
            f"{title} resolution",
            partial(plots.draw_resolution, responses, outcomes.weights, title),
            "The curves are the Gaussian fits, over their fit ranges. Bands are statistical errors.",
        ),
    ]


def _build_metrics_table(metrics: Mapping[str, Any], labels: Mapping[str, str]) -> Table:
    rows = [[label, *(_format_cell(metrics, name, method) for name in HEADLINE)] for method, label in labels.items()]
    uncorrected = metrics["uncorrected"]
    uncorrected_cells = [
        format_measurement(uncorrected[name], uncorrected[f"{name}_error"]) if name in uncorrected else ""
        for name in HEADLINE
    ]
    rows.append(["No mitigation", *uncorrected_cells])
    return Table("Resolution and separation", ["", *HEADLINE.values()], rows, _METRICS_CAPTION)


def _build_npu_table(bins: Sequence[Mapping[str, Any]], labels: Mapping[str, str]) -> Table:
    rows = [
        [
            f"{row['mean_npu']:.0f}",
            f"{row['events']:,}",
            *(_format_cell(row, "jet_mass_correlation", method) for method in labels),
        ]
        for row in bins
    ]
    return Table("Jet mass correlation versus NPU", ["Mean NPU", "Events", *labels.values()], rows)


def _format_cell(metrics: Mapping[str, Any], name: str, method: str) -> str:
    return format_measurement(metrics[name][method], metrics[f"{name}_error"][method])


def _describe_missing_jets(outcomes: Outcomes) -> list[str]:
    is_missing = np.isnan(outcomes.true["jet_mass"] + outcomes.uncorrected["jet_mass"])
    counts = {"a leading jet": is_missing[:, 0].sum(), "a pair of jets": is_missing.any(axis=1).sum()}
    return [
        f"{count:,} of {len(is_missing):,} events lack {subject} at truth or reco level; its metrics exclude them."
        for subject, count in counts.items()
        if count
    ]
