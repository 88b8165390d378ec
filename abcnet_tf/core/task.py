"""The extension point that connects a kind of data with its models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import keras

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.data_spec import DataSpec
from abcnet_tf.core.preset import Preset
from abcnet_tf.core.reporting.report import Report
from abcnet_tf.core.types import Columns


class Task[Options](ABC):
    """The hooks that the workflows call. A task has no state, and does no training or file handling of its own."""

    #: How the task's files are found, read and validated.
    data_spec: DataSpec[Options]
    #: The class of the task's models. Their `predictor()` returns the outputs that are predicted and exported.
    model_type: type[keras.Model]
    presets: Mapping[str, Preset]
    #: The key in `presets` that `choose_preset` returns by default.
    default_preset: str
    #: The directory of shipped models, if there are any.
    shipped_directory: Path | None = None
    #: The value of each output on padding, where it is not NaN or -1.
    output_padding: Mapping[str, float] = MappingProxyType({})
    #: The particle counts at which an export is verified.
    export_sizes: Sequence[int] = (1, 3, 40, 200)
    #: A description of each output and of each unusual input, for an export's metadata.
    tensor_descriptions: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def check_inputs(self, model: keras.Model, events: Events) -> None:
        """Raise an `InputError` if `model` cannot take this block of events."""

    @abstractmethod
    def compute_outputs(self, predictor: keras.Model, events: Events) -> Columns:
        """Return the outputs of a model's `predictor()` for a block of events, with one row for each event."""

    @abstractmethod
    def build_report(self, model: keras.Model, events: Events, notes: Sequence[str]) -> Report:
        """Evaluate `model` on labelled events, which may be larger than memory. The report must show `notes`."""

    def build_comparison_report(
        self, models: Mapping[str, keras.Model], events: Events, notes: Sequence[str]
    ) -> Report:
        """The same as `build_report`, for several models by their names."""
        raise InputError(f"models for {self.data_spec.name} cannot be compared; evaluate each one")

    def count_warnings(self, model: keras.Model, events: Events) -> Mapping[str, int]:
        """Return the number of events in a block that each warning applies to.

        The keys are sentences with the format fields `{count}` and `{total}`.
        """
        return {}

    def get_compile_arguments(self, model: keras.Model) -> dict[str, Any]:
        """Return the loss and metrics, as arguments of `compile`, for a model that was stored without them."""
        return {}

    def adapt_model(self, model: keras.Model, loss_config: Any) -> keras.Model:
        """Wrap a user's own Keras model as a `model_type`, given its serialized loss or None."""
        raise InputError(f"is not a model for {self.data_spec.name}: expected a {self.model_type.__name__}")

    def get_export_metadata(self, model: keras.Model) -> Mapping[str, Any]:
        """Return JSON values to store with an export, such as `classes` and the `units` of the inputs."""
        return {}

    def convert_labels(self, model: keras.Model, events: Events) -> Events:
        """Return training events with the labels that `model` is trained on, from which a run's fingerprint is made."""
        return events

    def choose_preset(self, events: Events) -> str:
        """Return the name of the preset to use if the user names none, given the first block of training events."""
        return self.default_preset

    def make_fine_tuning_preset(self, start: keras.Model) -> Preset:
        """Return the preset that continues from the trained model `start`."""
        raise InputError(f"models for {self.data_spec.name} cannot be fine-tuned")
