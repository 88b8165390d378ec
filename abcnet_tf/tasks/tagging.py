"""Jet tagging as a task: what `abcnet train`, `evaluate`, `predict`, `compare` and `export` do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.batching import run_model
from abcnet_tf.core.inference.predictor import get_predictor
from abcnet_tf.core.preset import Preset
from abcnet_tf.core.reporting.report import Report
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.batches import get_input_names
from abcnet_tf.core.types import Array, Columns
from abcnet_tf.data.class_names import match_class_names
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.jets import REMOVED, is_outside_range, jet_observables
from abcnet_tf.data.labels import UNMATCHED, format_mapping_hint, match_classes
from abcnet_tf.models import DEFAULT_PRESET, PRESETS, FineTuning, Tagger
from abcnet_tf.models.adapter import AdaptedTagger, adapt_user_model
from abcnet_tf.readers.reading import Reading
from abcnet_tf.readers.specs import JET_DATA
from abcnet_tf.tasks import SHIPPED_DIRECTORY
from abcnet_tf.tasks.export_metadata import get_classifier_metadata
from abcnet_tf.tasks.model_inputs import check_model_inputs

if TYPE_CHECKING:
    from abcnet_tf.evaluation.tagging.metrics import Scores

#: The maximum number of jets in a report's images.
_MAX_IMAGE_JETS = 5000


class Tagging(Task[Reading]):
    """One class for each jet. The report modules are imported on use, so that `predict` starts without them."""

    data_spec = JET_DATA
    shipped_directory = SHIPPED_DIRECTORY
    model_type = Tagger
    presets = PRESETS
    default_preset = DEFAULT_PRESET
    tensor_descriptions = MappingProxyType(
        {"score": "the probability of label 1; with more than two classes, that of each"}
    )

    def check_inputs(self, model: Tagger, events: Events) -> None:
        check_model_inputs(model, events)

    def adapt_model(self, model: keras.Model, loss_config: Any) -> Tagger:
        return adapt_user_model(model, loss_config, Tagger)

    def get_export_metadata(self, model: Tagger) -> dict[str, Any]:
        return get_classifier_metadata(model)

    def get_compile_arguments(self, model: Tagger) -> dict[str, Any]:
        return {"loss": "sparse_categorical_crossentropy", "weighted_metrics": ["accuracy"]}

    def convert_labels(self, model: Tagger, events: Events) -> Events:
        return replace(match_classes(events, model.classes), settings=events.settings)

    def make_fine_tuning_preset(self, start: Tagger) -> Preset:
        return FineTuning(start=start)

    def compute_outputs(self, predictor: keras.Model, events: Events) -> Columns:
        score = _predict_scores(predictor, events)
        if "p4" in get_input_names(predictor):
            return {"score": score}
        # These are the output names of the original ABCNet.
        pid = events.per_event.get("pid", events.per_event.get("label", np.full(len(events), UNMATCHED)))
        return {"score": score, "DNN": score if score.ndim == 1 else score[:, 1], "pid": pid.astype(np.int64)}

    def count_warnings(self, model: Tagger, events: Events) -> dict[str, int]:
        counts = {"{count} jets have no particles; their score is NaN.": np.sum(events.counts == 0)}
        if REMOVED in events.per_event:
            warning = "{count} of {total} jets list constituents without momentum, which are left out."
            counts[warning] = np.count_nonzero(events.per_event[REMOVED])
        if max_particles := model.features.max_particles:
            warning = f"{{count}} of {{total}} jets were cut to their {max_particles} hardest particles."
            counts[warning] = np.sum(events.counts > max_particles)
        if model.trained_range:
            min_pt, max_pt = model.trained_range["pt"]
            min_eta, max_eta = model.trained_range["eta"]
            warning = (
                "{count} of {total} jets are outside the range that the model was trained on: "
                f"pT {min_pt:.4g} to {max_pt:.4g} GeV, η {min_eta:.2f} to {max_eta:.2f}."
            )
            counts[warning] = is_outside_range(events, model.trained_range).sum()
        return counts

    def build_report(self, model: Tagger, events: Events, notes: Sequence[str]) -> Report:
        from abcnet_tf.evaluation.tagging.images import jet_images
        from abcnet_tf.evaluation.tagging.report import build_tagging_report

        events = match_classes(events, model.classes)
        scores = _compute_scores(model, events)
        images = None if isinstance(model, AdaptedTagger) else jet_images(model, events.subsample(_MAX_IMAGE_JETS))
        observables = jet_observables(events) if "p4" in events else {"multiplicity": events.counts}
        report = build_tagging_report(scores, observables, images, list(notes))
        report.metrics["unmatched"] = events.settings.get("unmatched", 0)
        report.metrics["outside_range"] = int(is_outside_range(events, model.trained_range).sum())
        return report

    def build_comparison_report(self, models: Mapping[str, Tagger], events: Events, notes: Sequence[str]) -> Report:
        from abcnet_tf.evaluation.tagging.report import build_comparison_report

        scores = {name: _compute_scores(model, match_classes(events, model.classes)) for name, model in models.items()}
        reference = next(iter(scores.values()))
        return build_comparison_report(
            {name: _align_scores(each, reference) for name, each in scores.items()}, list(notes)
        )


def _predict_scores(predictor: keras.Model, events: Events) -> Array:
    score = run_model(predictor, events)["score"]
    score[events.counts == 0] = np.nan
    return score


def _compute_scores(model: Tagger, events: Events) -> Scores:
    """Score `events`, whose labels must be indices into the model's classes."""
    from abcnet_tf.evaluation.tagging.metrics import Scores

    score = _predict_scores(get_predictor(model), events)
    probabilities = np.stack([1 - score, score], axis=1) if score.ndim == 1 else score
    return Scores(probabilities, events.per_event["label"], get_event_weights(events), model.classes)


def _align_scores(scores: Scores, reference: Scores) -> Scores:
    """Put the classes in the order of `reference`, so that all models of a comparison have the same signal class."""
    matches = match_class_names(reference.classes, scores.classes)
    indices = dict(zip(reference.labels.tolist(), scores.labels.tolist(), strict=True))
    if any(matches.get(reference.classes[label], index) != index for label, index in indices.items()):
        cause = f"has labels without names, and the models order their classes as {list(reference.classes)} and "
        raise InputError(f"{cause}{list(scores.classes)}; {format_mapping_hint(['0', '1'])}")
    order = [indices.get(label, matches.get(name, -1)) for label, name in enumerate(reference.classes)]
    if set(order) != set(range(len(scores.classes))) or len(order) != len(scores.classes):
        return scores
    return replace(reference, probabilities=scores.probabilities[:, order])


TAGGING = Tagging()
