"""The interface between the training loop and a backend's compiled steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import keras

from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.progress import Logs

OUT_OF_MEMORY_MESSAGE = "the device ran out of memory in training; reduce the batch size"


class StepRunner(ABC):
    """Runs a model's `train_step` and `test_step` in executions: several steps without a host synchronization."""

    def __init__(self, model: keras.Model, devices: Devices) -> None:
        self.model = model
        self.devices = devices

    @abstractmethod
    def attach_to_model(self) -> AbstractContextManager[None]:
        """Return the context in which steps may run. It raises the backend's out-of-memory error as `MemoryError`."""

    @abstractmethod
    def open_epoch(self, batches: Batches, epoch: int, first_step: int) -> AbstractContextManager[Any]:
        """Return a context that gives a prefetching iterator over the batches of `epoch`, from `first_step` on."""

    @abstractmethod
    def run_training_steps(self, iterator: Any, learning_rates: Sequence[float]) -> Logs:
        """Train on one batch for each learning rate, and return the metrics since their last reset."""

    @abstractmethod
    def run_validation_steps(self, iterator: Any, step_count: int) -> Logs:
        """Evaluate `step_count` batches, and return the metrics since their last reset."""

    def synchronize_variables(self) -> None:  # noqa: B027 (optional)
        """Bring the model's variables up to date. Call this before reading or assigning them between executions."""

    def get_learning_rate(self) -> float:
        """Return the current value of the optimizer's learning rate variable."""
        return float(self.model.optimizer.learning_rate.numpy())
