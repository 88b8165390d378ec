"""The training, validation and test events."""

from dataclasses import dataclass, field

from abcnet_tf.core.data.dataset import Dataset
from abcnet_tf.core.data.events import Events


@dataclass(frozen=True)
class Splits:
    """Labelled events as `load` returns them, divided for `train`.

    Attributes:
        training: The events that the model is fitted to.
        validation: The events that select the best epoch, and a search's best trial.
        test: The events on which a search's best trial is evaluated.
        datasets: The files that these came from. The validation events are from the last dataset.
    """

    training: Events
    validation: Events
    test: Events | None = None
    datasets: list[Dataset] = field(default_factory=list)

    def get_metadata(self) -> dict[str, object]:
        """Return the file names and event counts that a manifest records."""
        return {
            "data": [name for dataset in self.datasets for name, _ in dataset.files],
            "training_events": len(self.training),
            "validation_events": len(self.validation),
        }
