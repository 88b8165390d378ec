"""Named tagger architectures, each with its training schedule."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.preset import Preset, Space
from abcnet_tf.core.training.batches import Augment, Batches
from abcnet_tf.core.training.schedule import Schedule
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.jets import compute_jet_range
from abcnet_tf.data.labels import get_class_names, match_classes
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.models.augmentation import augment_jets
from abcnet_tf.models.bounded_loss import BoundedCrossEntropy
from abcnet_tf.models.input_selection import adapt_input_layer, create_input_layer
from abcnet_tf.models.paper_network import PaperNetwork
from abcnet_tf.models.residual_network import ResidualNetwork
from abcnet_tf.models.spaces import PAPER_SPACE, RESIDUAL_SPACE
from abcnet_tf.models.tagger import Tagger

#: The max number of jets from which the input scaling is computed.
MAX_ADAPT_JETS = 1000


@dataclass(frozen=True, kw_only=True)
class TaggerPreset(Preset):
    """The base class of tagger presets. The loss is `BoundedCrossEntropy` if any training weight is negative."""

    @abstractmethod
    def tagger(self, events: Events) -> Tagger:
        """Create the model.

        Args:
            events: The training jets, which determine the inputs, their scaling and the classes.

        Returns:
            The uncompiled model.
        """

    def get_augmentation(self) -> Augment | None:
        """Return the transformation of training batches, or None."""
        return None

    def build(self, events: Events) -> Tagger:
        model = self.tagger(events)
        loss = BoundedCrossEntropy() if (get_event_weights(events) < 0).any() else "sparse_categorical_crossentropy"
        model.compile(self.schedule.make_optimizer(), loss, weighted_metrics=["accuracy"])
        return model

    def batches(self, model: Tagger, events: Events, *, training: bool, seed: int = 0) -> Batches:
        events = match_classes(events, model.classes)
        return Batches(
            events,
            model,
            "label",
            batch_size=self.schedule.batch_size,
            shuffle=training,
            by_size=not training,
            weight="weight" if "weight" in events.per_event else None,
            augment=self.get_augmentation() if training else None,
            seed=seed,
        )


@dataclass(frozen=True, kw_only=True)
class PaperPreset(TaggerPreset):
    """The published tagger and schedule.

    Attributes:
        schedule: The training schedule.
        k: The number of neighbours.
        heads: The number of heads of each GAPLayer.
        gap_widths: The width of each GAPLayer.
        width: The base width of the dense blocks.
        merge: How the heads are merged.
        dropout: The rates of the two dropout layers.
        max_particles: The number of highest-pT particles that the model uses.
    """

    schedule: Schedule = Schedule(epochs=50, batch_size=64, decay="steps", monitor="val_accuracy")
    k: int = 10
    heads: tuple[int, ...] = (1, 2)
    gap_widths: tuple[int, ...] = (32, 64)
    width: int = 128
    merge: Literal["concat", "max"] = "concat"
    dropout: tuple[float, float] = (0.1, 0.4)
    max_particles: int = 100

    def space(self) -> Space:
        return PAPER_SPACE

    def tagger(self, events: Events) -> Tagger:
        features = create_input_layer(events, "type", self.max_particles)
        network = PaperNetwork(
            k=self.k,
            heads=self.heads,
            gap_widths=self.gap_widths,
            width=self.width,
            merge=self.merge,
            dropout=self.dropout,
        )
        return _create_tagger(features, network, events)


@dataclass(frozen=True, kw_only=True)
class ResidualPreset(TaggerPreset):
    """The default tagger, a `ResidualNetwork`.

    Attributes:
        schedule: The training schedule.
        ids: Whether the model takes PDG ids, if the jets have any.
        k: The number of neighbours.
        blocks: The number of residual blocks.
        width: The number of features per particle.
        heads: The number of heads of each GAPLayer.
        gap_width: The width of each head.
    """

    schedule: Schedule = Schedule(
        epochs=8, batch_size=128, learning_rate=5e-3, decay="linear", weight_decay=0.05, muon=True
    )
    ids: bool = True
    k: int = 10
    blocks: int = 3
    width: int = 64
    heads: int = 2
    gap_width: int = 16

    def space(self) -> Space:
        return RESIDUAL_SPACE

    def tagger(self, events: Events) -> Tagger:
        features = create_input_layer(events, "full" if self.ids else None)
        network = ResidualNetwork(
            k=self.k, blocks=self.blocks, width=self.width, heads=self.heads, gap_width=self.gap_width
        )
        return _create_tagger(features, network, events)

    def get_augmentation(self) -> Augment:
        return augment_jets


def _create_tagger(features: CloudInput, network: keras.layers.Layer, events: Events) -> Tagger:
    model = Tagger(get_class_names(events), features=features, network=network, trained_range=compute_jet_range(events))
    adapt_input_layer(features, events.subsample(MAX_ADAPT_JETS), events)
    return model


PRESETS: dict[str, TaggerPreset] = {
    "residual": ResidualPreset(),
    "kinematic": ResidualPreset(ids=False),
    "paper": PaperPreset(),
}
DEFAULT_PRESET = "residual"
