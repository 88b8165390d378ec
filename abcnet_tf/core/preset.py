"""The extension point for a network and its training settings."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any, ClassVar

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.schedule import Schedule

#: The values to try for each setting.
Space = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Preset(ABC):
    """The settings of a network and of its training. Create a variant with `dataclasses.replace`.

    Attributes:
        schedule: The length, optimizer and learning rate of training.
    """

    schedule: Schedule

    #: Whether the network may compute in bfloat16 on a GPU that supports it.
    mixed_precision: ClassVar[bool] = True

    @abstractmethod
    def build(self, events: Events) -> keras.Model:
        """Build a new model.

        Args:
            events: The training events, which determine the model's inputs and scales. They may be larger than memory.

        Returns:
            The compiled model.
        """

    @abstractmethod
    def batches(self, model: keras.Model, events: Events, *, training: bool, seed: int = 0) -> Batches:
        """Create the training or validation data for `model.fit`.

        Args:
            model: The result of `build`.
            events: Labelled events.
            training: Whether the batches are for training, and so shuffled and augmented.
            seed: The seed of shuffling and augmentation.

        Returns:
            The batches.
        """

    def space(self) -> Space:
        """Define the default search space.

        Returns:
            The values that a search tries for each setting, besides the preset's own value and the learning rate.
        """
        return {}

    def get_settings(self) -> dict[str, Any]:
        """Convert the preset for a run's manifest.

        Returns:
            The preset's type and fields as JSON values, without the fields that `repr` omits.
        """
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        nested = {
            name: asdict(value) for name, value in values.items() if is_dataclass(value) and not isinstance(value, type)
        }
        return {"type": type(self).__name__, **values, **nested}

    def calibrate(self, model: keras.Model, validation: Events) -> None:  # noqa: B027 (optional)
        """Calibrate the probabilities of a trained model in place. The default does nothing.

        Args:
            model: The trained model.
            validation: Events that the model was not trained on.
        """
