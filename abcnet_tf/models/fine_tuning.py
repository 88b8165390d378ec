"""The preset that fine-tunes a trained tagger on other jets, classes or features."""

from dataclasses import dataclass, field

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.training.batches import Augment
from abcnet_tf.core.training.schedule import Schedule
from abcnet_tf.data.jets import compute_jet_range
from abcnet_tf.data.labels import get_class_names
from abcnet_tf.data.units import check_unit
from abcnet_tf.models.augmentation import augment_jets
from abcnet_tf.models.presets import MAX_ADAPT_JETS, TaggerPreset
from abcnet_tf.models.tagger import Tagger
from abcnet_tf.models.weight_transfer import copy_for_fine_tuning


@dataclass(frozen=True, kw_only=True)
class FineTuning(TaggerPreset):
    """Trains all weights of a copy of a tagger.

    Features that `start` lacks are added with zero weights. The head is new unless the jets have its classes.

    Attributes:
        start: The trained tagger.
        schedule: The training schedule.
    """

    start: Tagger = field(repr=False)
    schedule: Schedule = Schedule(
        epochs=8, batch_size=64, learning_rate=2e-3, decay="linear", weight_decay=0.05, muon=True
    )

    def tagger(self, events: Events) -> Tagger:
        check_unit(events, self.start.trained_range)
        return copy_for_fine_tuning(
            self.start,
            events,
            events.subsample(MAX_ADAPT_JETS),
            classes=get_class_names(events, self.start.classes),
            trained_range=compute_jet_range(events),
        )

    def get_augmentation(self) -> Augment:
        return augment_jets
