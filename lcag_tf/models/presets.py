"""The presets of `lcag train`: networks with their training settings."""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.preset import Preset, Space
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.schedule import Schedule
from lcag_tf.layers import GAPEncoder, NRIEncoder, PairEncoder, Search, SubsetNetwork, TransformerEncoder
from lcag_tf.layers.subset.subset_network import TRAINING_SEARCH
from lcag_tf.models.augmentation import rotate
from lcag_tf.models.dataset_statistics import compute_dataset_statistics
from lcag_tf.models.losses import LCAGLoss, class_weights
from lcag_tf.models.metrics import EntryAccuracy, PerfectLCAG, ValidTrees
from lcag_tf.models.pair_model import PairModel
from lcag_tf.models.subset_model import SubsetModel


@dataclass(frozen=True, kw_only=True)
class TreePreset(Preset):
    """The base class of the tree presets.

    The training events determine whether a model takes `pdg_id` and `features`, and whether it excludes strays. A
    per-event column `weight` applies to the loss, the metrics and the calibration.

    Attributes:
        rotate: Whether each training event is rotated at random. Events with `features` are never rotated, since the
            features would not transform with the momenta.
        watched_events: The max number of validation events that are scored after each epoch. Calibration uses all.
    """

    rotate: bool = False
    watched_events: int = 10_000

    #: Whether training batches group events of similar size, which would bias batch normalization.
    by_size: ClassVar[bool] = False

    def batches(self, model: keras.Model, events: Events, *, training: bool, seed: int = 0) -> Batches:
        events, target = self._prepare_target(model, events if training else events.subsample(self.watched_events))
        return Batches(
            events,
            model,
            target,
            batch_size=self.schedule.batch_size,
            shuffle=training,
            by_size=self.by_size or not training,
            weight="weight" if "weight" in events.per_event else None,
            augment=rotate if training and self.rotate and "features" not in model.input else None,
            seed=seed,
        )

    def calibrate(self, model: keras.Model, validation: Events) -> None:
        model.calibrate(validation)

    def _prepare_target(self, model: keras.Model, events: Events) -> tuple[Events, str]:
        """Return events that have the model's target, and the name of its column."""
        return events, "lcag"

    def _get_arguments(self, layer_type: type) -> dict[str, Any]:
        """Return the fields that are parameters of the constructor of `layer_type`."""
        parameters = inspect.signature(layer_type.__init__).parameters  # type: ignore[misc]
        return {name: value for name, value in vars(self).items() if name in parameters}


@dataclass(frozen=True, kw_only=True)
class PairPreset(TreePreset):
    """A network that classifies each pair of leaves.

    Attributes:
        width: The number of units of the hidden layers.
        dropout: The fraction of units that are dropped in training.
        focal_gamma: The exponent of the focal loss, or 0 for cross-entropy.
        weigh_classes: Whether each generation is weighted by its inverse count in the training events.
    """

    width: int = 64
    dropout: float = 0.0
    focal_gamma: float = 0.0
    weigh_classes: bool = False

    encoder_type: ClassVar[type[PairEncoder]]

    def space(self) -> Space:
        widths = (128, 256, 512, 1024) if self.width > 128 else (32, 64, 128)
        return {"width": widths, "final_mlps": (1, 2), "focal_gamma": (0.0, 2.5)}

    def build(self, events: Events) -> PairModel:
        statistics = compute_dataset_statistics(events)
        encoder = self.encoder_type(statistics.depth + 1, **self._get_arguments(self.encoder_type))
        model = PairModel(
            encoder,
            momenta="p4" in events,
            features=statistics.feature_count,
            ids=statistics.has_ids,
            strays=statistics.has_strays,
        )
        model.adapt(events)
        weights = class_weights(statistics.entries, encoder.classes) if self.weigh_classes else None
        model.compile(
            self.schedule.make_optimizer(),
            LCAGLoss(gamma=self.focal_gamma, weights=weights),
            weighted_metrics=[PerfectLCAG(), EntryAccuracy(), ValidTrees(strays=statistics.has_strays)],
        )
        return model


@dataclass(frozen=True, kw_only=True)
class NRIPreset(PairPreset):
    """The paper's network. The fields are the arguments of `NRIEncoder`."""

    blocks: int = 2
    initial_mlps: int = 1
    block_mlps: int = 0
    final_mlps: int = 1
    batch_norm: bool = True
    aggregation: str = "mean"
    self_edges: bool = True

    encoder_type = NRIEncoder

    def space(self) -> Space:
        return {**super().space(), "blocks": (1, 2, 3, 4), "initial_mlps": (1, 2), "block_mlps": (0, 1, 2)}


@dataclass(frozen=True, kw_only=True)
class TransformerPreset(PairPreset):
    """The paper's Transformer baseline. The fields are the arguments of `TransformerEncoder`."""

    layers: int = 2
    heads: int = 4
    final_mlps: int = 1

    encoder_type = TransformerEncoder

    def space(self) -> Space:
        return {**super().space(), "width": (64, 128, 256, 512), "layers": (1, 2, 3, 4), "heads": (4, 8, 16, 32)}


@dataclass(frozen=True, kw_only=True)
class GAPPreset(PairPreset):
    """ABCNet's graph attention as the encoder. The fields are the arguments of `GAPEncoder`."""

    blocks: int = 2
    k: int = 10
    heads: int = 2
    final_mlps: int = 1

    encoder_type = GAPEncoder

    def space(self) -> Space:
        return {**super().space(), "blocks": (1, 2, 3, 4), "k": (4, 10, 16), "heads": (1, 2, 4)}


@dataclass(frozen=True, kw_only=True)
class SubsetPreset(TreePreset):
    """The subset model. The fields are the arguments of `SubsetNetwork`. It is invariant under rotations."""

    width: int = 64
    tree_width: int = 64
    edge_width: int = 16
    blocks: int = 1
    search: Search = field(default_factory=Search)
    training_search: Search = TRAINING_SEARCH
    watched_events: int = 1000

    by_size: ClassVar[bool] = True
    mixed_precision: ClassVar[bool] = False  # Invariant masses need float32.

    def space(self) -> Space:
        widths = {"width": (48, 64, 96, 128), "tree_width": (32, 64, 96), "edge_width": (8, 16, 32)}
        return {**widths, "blocks": (1, 2), "schedule.batch_size": (32, 64, 128)}

    def build(self, events: Events) -> SubsetModel:
        statistics = compute_dataset_statistics(events)
        network = SubsetNetwork(
            features=statistics.feature_count,
            ids=statistics.has_ids,
            strays=statistics.has_strays,
            names=statistics.names,
            complements=statistics.has_bisected_roots and statistics.has_ids,
            **self._get_arguments(SubsetNetwork),
        )
        model = SubsetModel(network)
        model.adapt(events)
        model.compile(self.schedule.make_optimizer())
        return model

    def _prepare_target(self, model: keras.Model, events: Events) -> tuple[Events, str]:
        has_names = model.network.names and "ancestor" in events
        return (model.with_names(events), "named_lcag") if has_names else (events, "lcag")


_PAPER_SCHEDULE = Schedule(epochs=177, batch_size=128, learning_rate=1e-3, monitor="val_perfect_lcag")
_SHORT_SCHEDULE = Schedule(
    epochs=50, most_steps=15_000, batch_size=128, learning_rate=5e-3, decay="linear", monitor="val_perfect_lcag"
)
_SUBSET_SCHEDULE = Schedule(
    epochs=20, most_steps=5000, batch_size=64, learning_rate=3e-3, decay="linear", clip_norm=5.0
)
_SMALL_NRI = NRIPreset(schedule=_SHORT_SCHEDULE, rotate=True)

PRESETS: dict[str, Preset] = {
    "paper": NRIPreset(schedule=_PAPER_SCHEDULE, width=2048, dropout=0.3, weigh_classes=True),
    "nri-small": _SMALL_NRI,
    "no-blocks": replace(_SMALL_NRI, blocks=0),
    "transformer": TransformerPreset(schedule=_SHORT_SCHEDULE, rotate=True),
    "gap": GAPPreset(schedule=_SHORT_SCHEDULE, rotate=True),
    "subset": SubsetPreset(schedule=_SUBSET_SCHEDULE),
    "subset-ids": SubsetPreset(
        schedule=replace(_SUBSET_SCHEDULE, most_steps=10_000, batch_size=128, learning_rate=5e-3, muon=True),
        width=96,
        edge_width=24,
        search=Search(widening=0),  # Υ(4S) events have many leaves, where a wider beam is several times slower.
        training_search=replace(TRAINING_SEARCH, trees=12, widening=0),
        watched_events=2000,
    ),
}
#: The name of the default preset for anonymous leaves.
DEFAULT_PRESET = "subset"
#: The name of the default preset for leaves with PDG ids.
DEFAULT_WITH_IDS = "subset-ids"
