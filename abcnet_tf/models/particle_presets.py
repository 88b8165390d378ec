"""Named per-particle architectures, each with its training schedule."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.disk_cache import cache_on_disk
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.preset import Preset, Space
from abcnet_tf.core.training.batches import Augment, Batches, get_input_names
from abcnet_tf.core.training.schedule import Schedule
from abcnet_tf.data.domain import compute_trained_range
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.labels import count_label_values, get_class_names, match_classes
from abcnet_tf.data.particle_ids import has_ids
from abcnet_tf.data.particles import tracks_are_known
from abcnet_tf.data.selection import has_pileup_inputs, is_scored, select_scored
from abcnet_tf.layers import ParticleFeatures
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.layers.inputs.particle_ids import IdEncoding
from abcnet_tf.models.augmentation import augment_pileup
from abcnet_tf.models.bounded_loss import DEFAULT_SMOOTHING
from abcnet_tf.models.input_selection import adapt_input_layer, create_input_layer, get_feature_names
from abcnet_tf.models.paper_network import Merge, PaperParticleNetwork
from abcnet_tf.models.particle_loss import ParticleLoss
from abcnet_tf.models.residual_network import ResidualParticleNetwork
from abcnet_tf.models.segmenter import Segmenter
from abcnet_tf.models.spaces import PAPER_SPACE, RESIDUAL_SPACE
from abcnet_tf.models.weight_transfer import copy_for_fine_tuning

#: The approximate max number of particles from which the input scaling is computed.
_MAX_ADAPT_PARTICLES = 50_000
#: The batch size is reduced for large events, so that a batch has about this many pairwise distances at most.
_MAX_BATCH_PAIRS = 2**25
#: The pT, in GeV, above which a particle's weight in the loss is constant.
_MAX_WEIGHTED_PT = 10.0


@dataclass(frozen=True, kw_only=True)
class ParticlePreset(Preset):
    """The base class of per-particle presets. The loss is bounded if any event weight in training is negative.

    Attributes:
        pt_weight: For pileup, a particle's weight in the loss is 1 + `pt_weight` × pT/GeV, because it changes its
            jet's momentum and mass in proportion to its pT. The event weight multiplies it.
    """

    pt_weight: float = 0.0

    @abstractmethod
    def segmenter(self, events: Events) -> Segmenter:
        """Create the model.

        Args:
            events: The training events, which determine the inputs, their scaling and the classes.

        Returns:
            The uncompiled model.
        """

    def get_augmentation(self, model: Segmenter) -> Augment | None:
        """Return the transformation of the training batches of `model`, or None."""
        return augment_pileup if "npu" in model.input else None

    def build(self, events: Events) -> Segmenter:
        if not self.pt_weight >= 0:
            raise InputError(f"`pt_weight` must be at least 0; found {self.pt_weight}")
        model = self.segmenter(events)
        smoothing = DEFAULT_SMOOTHING if (get_event_weights(events) < 0).any() else 0.0
        model.compile(self.schedule.make_optimizer(), ParticleLoss(smoothing=smoothing))
        return model

    def batches(self, model: Segmenter, events: Events, *, training: bool, seed: int = 0) -> Batches:
        events = match_classes(events, model.classes)
        scored = cache_on_disk(self._attach_truth(model, chunk) for chunk in events.chunks())
        scored = scored[scored.counts > 0]
        particle_count = np.quantile(scored.counts, 0.99) if len(scored) else 1
        candidate_count = min(particle_count, getattr(model.network, "among", None) or particle_count)
        return Batches(
            scored,
            model,
            "truth",
            batch_size=int(
                np.clip(_MAX_BATCH_PAIRS // (particle_count * candidate_count), 1, self.schedule.batch_size)
            ),
            shuffle=training,
            by_size=not training,
            weight="weight" if "weight" in scored.per_event else None,
            augment=self.get_augmentation(model) if training else None,
            seed=seed,
        )

    def _attach_truth(self, model: Segmenter, events: Events) -> Events:
        """Return the scored particles, with the inputs of `model` and the column `truth` for `ParticleLoss`."""
        scored = select_scored(events, [*get_input_names(model), "label"])
        columns = dict(scored.particles)
        weights = np.ones(scored.counts.sum())
        if "npu" in model.input:
            weights += self.pt_weight * np.minimum(kinematics.compute_pt(columns["p4"]), _MAX_WEIGHTED_PT)
        truth = np.stack([columns.pop("label"), weights], axis=1, dtype=np.float32)
        return replace(scored, particles={**columns, "truth": truth})


@dataclass(frozen=True, kw_only=True)
class PaperParticlePreset(ParticlePreset):
    """The published pileup network and schedule, on all particles of an event.

    Apart from `schedule` and `pt_weight`, the fields are the arguments of `PaperParticleNetwork`.
    """

    schedule: Schedule = Schedule(epochs=50, batch_size=64, decay="steps")
    k: int = 50
    heads: tuple[int, ...] = (1, 1)
    gap_widths: tuple[int, ...] = (32, 64)
    width: int = 128
    merge: Merge = "concat"
    dropout: tuple[float, float] = (0.4, 0.4)

    def space(self) -> Space:
        return PAPER_SPACE

    def get_augmentation(self, model: Segmenter) -> None:
        return None

    def segmenter(self, events: Events) -> Segmenter:
        field_names = ("k", "heads", "gap_widths", "width", "merge", "dropout")
        network = PaperParticleNetwork(**{name: getattr(self, name) for name in field_names})
        return _create_segmenter(_create_particle_input_layer(events, "type"), network, events)


@dataclass(frozen=True, kw_only=True)
class ResidualParticlePreset(ParticlePreset):
    """The default per-particle model, a `ResidualParticleNetwork`.

    `pull` and `among` change the graph for pileup only. For other labels, neighbours are the nearest particles in ΔR.

    Attributes:
        schedule: The training schedule.
        pt_weight: See `ParticlePreset`.
        k: The number of neighbours.
        blocks: The number of residual blocks.
        width: The number of features per particle.
        heads: The number of heads of each GAPLayer.
        gap_width: The width of each head.
        pull: Neighbours are the particles with the lowest ΔR² / pT to this power.
        among: The number of highest-priority particles that can be neighbours; also `sources` of `ParticleFeatures`.
        pions: Whether `ParticleFeatures` adds π⁰ features.
    """

    schedule: Schedule = Schedule(
        epochs=8, batch_size=8, learning_rate=5e-3, decay="linear", weight_decay=0.05, muon=True, validation_events=1000
    )
    pt_weight: float = 0.5
    k: int = 8
    blocks: int = 2
    width: int = 48
    heads: int = 2
    gap_width: int = 16
    pull: float = 1.0
    among: int = 128
    pions: bool = True

    def space(self) -> Space:
        return {**RESIDUAL_SPACE, "schedule.batch_size": (4, 8, 16)}

    def segmenter(self, events: Events) -> Segmenter:
        pileup_fields = ("pull", "among") if has_pileup_inputs(events) else ()
        field_names = ("k", "blocks", "width", "heads", "gap_width", *pileup_fields)
        network = ResidualParticleNetwork(**{name: getattr(self, name) for name in field_names})
        return _create_segmenter(_create_particle_input_layer(events, "full", self.among, self.pions), network, events)


@dataclass(frozen=True, kw_only=True)
class ParticleFineTuning(ParticlePreset):
    """Trains all weights of a copy of a per-particle model.

    Features that `start` lacks are added with zero weights. The head is new unless the events have its classes.

    Attributes:
        start: The trained model.
        schedule: The training schedule.
        pt_weight: See `ParticlePreset`.
    """

    start: Segmenter = field(repr=False)
    schedule: Schedule = replace(ResidualParticlePreset.schedule, epochs=4, learning_rate=1e-3)
    pt_weight: float = ResidualParticlePreset.pt_weight

    def segmenter(self, events: Events) -> Segmenter:
        arguments = _infer_segmenter_arguments(events, self.start.features, self.start.classes)
        return copy_for_fine_tuning(self.start, events, _sample_scored_events(events), **arguments)


def _create_particle_input_layer(
    events: Events, ids: IdEncoding, sources: int | None = None, pions: bool = False
) -> CloudInput:
    names = get_feature_names(events)
    if has_pileup_inputs(events):
        return ParticleFeatures(
            sources=sources,
            pions=pions,
            particle_features=names["particle_features"],
            jet_features=names["jet_features"],
        )
    if any(names.values()) or "p4" not in events.particles:
        return create_input_layer(events, ids)
    return ParticleFeatures(pileup=False, ids=ids if has_ids(events) else None, sources=sources)


def _create_segmenter(features: CloudInput, network: keras.layers.Layer, events: Events) -> Segmenter:
    model = Segmenter(features=features, network=network, **_infer_segmenter_arguments(events, features))
    adapt_input_layer(features, _sample_scored_events(events), events)
    return model


def _sample_scored_events(events: Events) -> Events:
    """Return the scored particles of a subsample of the events that have any."""
    non_empty = events[events.by_chunk(lambda chunk: chunk.sum_per_event(is_scored(chunk))) > 0]
    return select_scored(non_empty.subsample(max(1, _MAX_ADAPT_PARTICLES // non_empty.counts.max())))


def _infer_segmenter_arguments(
    events: Events, features: CloudInput, start_classes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the arguments of a `Segmenter` that its training events determine."""
    labels = list(count_label_values(events))
    if len(labels) < 2:
        actual = f"only particles of label {labels[0]}" if labels else "no particles"
        raise InputError(f"has {actual} to train on; at least two classes are required")
    classes = get_class_names(events, start_classes)
    inputs = features.inputs()
    return {
        "classes": classes,
        "trained_range": compute_trained_range(events, inputs),
        "known_tracks": len(classes) == 2 and "charged" in inputs and tracks_are_known(match_classes(events, classes)),
    }


PARTICLE_PRESETS: dict[str, ParticlePreset] = {"residual": ResidualParticlePreset(), "paper": PaperParticlePreset()}
