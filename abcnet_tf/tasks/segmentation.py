"""Labelling particles as a task: pileup removal, or any other classes of particles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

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
from abcnet_tf.data.domain import count_outside_range
from abcnet_tf.data.labels import match_classes, require_known_labels
from abcnet_tf.data.selection import has_pileup_inputs, is_scored, scatter_to_slots, select_scored
from abcnet_tf.models.adapter import adapt_user_model
from abcnet_tf.models.particle_loss import ParticleLoss
from abcnet_tf.models.particle_presets import PARTICLE_PRESETS, ParticleFineTuning
from abcnet_tf.models.segmenter import Segmenter
from abcnet_tf.pileup import corrected_jets, reweighted
from abcnet_tf.readers.reading import Reading
from abcnet_tf.readers.specs import PARTICLE_DATA
from abcnet_tf.tasks import SHIPPED_DIRECTORY
from abcnet_tf.tasks.export_metadata import get_classifier_metadata
from abcnet_tf.tasks.model_inputs import check_model_inputs


class Segmentation(Task[Reading]):
    """One class for each particle. The report modules are imported on use, so that `predict` starts without them."""

    data_spec = PARTICLE_DATA
    shipped_directory = SHIPPED_DIRECTORY
    model_type = Segmenter
    presets = PARTICLE_PRESETS
    default_preset = "residual"
    output_padding = MappingProxyType({"DNN": 0, "pid": 0})
    export_sizes = (1, 3, 40, 600)
    tensor_descriptions = MappingProxyType(
        {
            "mask": "true on the particles to score, for pileup those of the reco jets; other slots may hold anything",
            "charged": "true on tracks, whose vertex is known",
            "puppi_weight": "PUPPI's weight from the whole event; for a track, 1 from the leading vertex and else 0",
            "sk_weight": "SoftKiller's decision from the whole event, 1 or 0; for a track, as puppi_weight",
            "npu": "the number of pileup collisions",
            "score": "for two classes the probability of label 1, the leading vertex, else of each class; 0 on padding",
        }
    )

    def check_inputs(self, model: Segmenter, events: Events) -> None:
        check_model_inputs(model, events)

    def adapt_model(self, model: keras.Model, loss_config: Any) -> Segmenter:
        return adapt_user_model(model, loss_config, Segmenter)

    def get_export_metadata(self, model: Segmenter) -> dict[str, Any]:
        return get_classifier_metadata(model)

    def get_compile_arguments(self, model: Segmenter) -> dict[str, Any]:
        return {"loss": ParticleLoss()}

    def convert_labels(self, model: Segmenter, events: Events) -> Events:
        return replace(match_classes(events, model.classes), settings=events.settings)

    def make_fine_tuning_preset(self, start: Segmenter) -> Preset:
        return ParticleFineTuning(start=start)

    def compute_outputs(self, predictor: keras.Model, events: Events) -> Columns:
        score = _predict_scores(predictor, events)
        outputs = {"score": scatter_to_slots(events, score, np.nan)}
        if "npu" in predictor.input and score.ndim == 1:
            weighted_p4 = np.where(np.isnan(score)[:, None], np.nan, reweighted(events, score)).astype(np.float32)
            outputs["weighted_p4"] = scatter_to_slots(events, weighted_p4, np.nan)
            defaults = {"reco_jet": np.full(len(score), -1)}
            outputs |= corrected_jets(replace(events, particles=defaults | dict(events.particles)), score)
        if events.settings.get("layout") == "abcnet":  # These are the output names of the original ABCNet.
            outputs["DNN"] = scatter_to_slots(events, score if score.ndim == 1 else score[:, 1], 0)
            labels = events.particles.get("label", np.full(len(score), -1, dtype=np.int32))
            outputs["pid"] = scatter_to_slots(events, labels, 0)
        return outputs

    def count_warnings(self, model: Segmenter, events: Events) -> dict[str, int]:
        scored_counts = events.sum_per_event(is_scored(events))
        counts = {"{count} of {total} events have no particle to score.": np.sum(scored_counts == 0)}
        return counts | count_outside_range(events, model.trained_range)

    def build_report(self, model: Segmenter, events: Events, notes: Sequence[str]) -> Report:
        from abcnet_tf.evaluation.segmentation.particle_report import build_particle_report

        if _has_jets_to_correct(model, events):
            return _build_pileup_report({"abcnet": model}, events, notes)
        predictor = get_predictor(model)
        scored = ((chunk, _predict_scores(predictor, chunk)) for chunk in match_classes(events, model.classes).chunks())
        return build_particle_report(scored, model.classes, list(notes))

    def build_comparison_report(self, models: Mapping[str, Segmenter], events: Events, notes: Sequence[str]) -> Report:
        from abcnet_tf.evaluation.segmentation.pileup_metrics import BASELINES

        if not all(_has_jets_to_correct(model, events) for model in models.values()):
            raise InputError("per-particle models are compared only on pileup with jets; evaluate each one")
        renamed = {f"{name} (model)" if name in BASELINES else name: model for name, model in models.items()}
        return _build_pileup_report(renamed, events, notes)


def _predict_scores(predictor: keras.Model, events: Events) -> Array:
    """Return each particle's score, or NaN for one that is not scored."""
    score = np.full((events.counts.sum(), *predictor.output["score"].shape[2:]), np.nan, dtype=np.float32)
    inputs = select_scored(events, get_input_names(predictor))
    if len(inputs := inputs[inputs.counts > 0]):
        padded = run_model(predictor, inputs, pair_budget=2**21)["score"]
        score[is_scored(events)] = padded[np.arange(padded.shape[1]) < inputs.counts[:, None]]
    return score


def _has_jets_to_correct(model: Segmenter, events: Events) -> bool:
    has_jets = "truth_jet" in events.particles and "reco_jet" in events.particles
    return has_jets and len(model.classes) == 2 and has_pileup_inputs(events)


def _build_pileup_report(models: Mapping[str, Segmenter], events: Events, notes: Sequence[str]) -> Report:
    from abcnet_tf.evaluation.segmentation.pileup_metrics import Outcomes
    from abcnet_tf.evaluation.segmentation.pileup_report import build_pileup_report

    first, *others = models.values()
    events = match_classes(events, first.classes)
    for model in others:
        require_known_labels(events, model.classes)
    predictors = {name: get_predictor(model) for name, model in models.items()}
    scored = (
        (chunk, {name: _predict_scores(predictor, chunk) for name, predictor in predictors.items()})
        for chunk in events.chunks()
    )
    return build_pileup_report(Outcomes.from_blocks(scored), list(notes))


SEGMENTATION = Segmentation()
