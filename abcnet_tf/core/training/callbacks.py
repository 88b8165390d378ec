"""The callbacks of the training loop, one for each concern.

A batch hook is called once per execution, which may have several steps: `on_train_batch_begin` with its first step,
and `on_train_batch_end` with its last. These callbacks never read `self.model`, which under JAX copies the state from
the step runner into the variables.
"""

import logging
import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from abcnet_tf.core.errors import InputError, TrainingError
from abcnet_tf.core.training.checkpoint import Checkpoint
from abcnet_tf.core.training.progress import Logs, Progress
from abcnet_tf.core.training.run_directory import RunDirectory
from abcnet_tf.core.training.schedule import Schedule
from abcnet_tf.core.training.steps import StepRunner

log = logging.getLogger(__name__)

_RATE_CALLBACK_TYPES = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """What the callbacks of one training share.

    Attributes:
        state: The progress, the model and the best weights.
        schedule: The learning rate, the monitored metric and the patience.
        runner: Runs the steps, and synchronizes the model's variables.
        steps_per_epoch: The number of training batches.
        epoch_count: The maximum number of epochs.
        max_seconds: The time limit, which may be infinite.
    """

    state: Checkpoint
    schedule: Schedule
    runner: StepRunner
    steps_per_epoch: int
    epoch_count: int
    max_seconds: float

    @property
    def progress(self) -> Progress:
        return self.state.progress

    def get_completed_fraction(self, step: int) -> float:
        """Return the fraction of the epochs or of the time limit that is complete before `step` of this epoch."""
        epoch_fraction = (self.progress.epoch + step / self.steps_per_epoch) / self.epoch_count
        return min(max(epoch_fraction, self.progress.seconds / self.max_seconds), 1.0)

    def get_finite_weights(self) -> list[np.ndarray]:
        """Return the model's current weights, or raise a `TrainingError` if one is not finite."""
        self.runner.synchronize_variables()
        weights: list[np.ndarray] = self.state.model.get_weights()
        self.check_finite("a weight", weights)
        return weights

    def check_finite(self, description: str, values: Sequence[Any]) -> None:
        """Raise a `TrainingError` unless all `values` are finite. They must be equal on all workers."""
        if not all(np.isfinite(value).all() for value in values):
            raise TrainingError(
                f"{description} is not finite in epoch {self.progress.epoch + 1}: training has diverged; "
                "lower the learning rate"
            )


class LoopCallback(keras.callbacks.Callback):
    """A callback with access to the `TrainingContext`."""

    def __init__(self, context: TrainingContext) -> None:
        super().__init__()
        self.context = context
        self.progress = context.progress


class DivergenceCheck(LoopCallback):
    """Raises a `TrainingError` when the loss, a weight or the monitored metric is not finite."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.context.check_finite("the loss", [logs["loss"]])

    def on_test_begin(self, logs: Any = None) -> None:
        self.context.get_finite_weights()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name in ("val_loss", self.context.schedule.monitor):
            self.context.check_finite(f"`{name}`", [logs[name]])


class ProgressRecorder(LoopCallback):
    """Records the step, the metrics, and the weights of the best epoch."""

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._resumed_step = self.progress.step
        self._resumed_sums = self.progress.sums

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.progress.step = batch + 1
        # The model's metrics cover only the steps of this process. Later callbacks get the means of the whole epoch.
        step_count = self.progress.step - self._resumed_step
        self.progress.sums = {
            name: self._resumed_sums.get(name, 0.0) + step_count * mean for name, mean in logs.items()
        }
        logs.update(self.progress.training_logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.progress.record_epoch(logs, self.context.schedule.monitor)
        if self.progress.epochs_since_best == 0:
            self.context.state.best_weights = self.context.get_finite_weights()


class LearningRateCallback(LoopCallback):
    """Gives each step the schedule's learning rate, until a user's callback takes control of the rate.

    Keras's learning rate callbacks have control from the start, and any other callback from its first change.
    """

    def __init__(self, context: TrainingContext, user_callbacks: Sequence[keras.callbacks.Callback]) -> None:
        super().__init__(context)
        optimizer = context.state.model.optimizer
        if self.progress.has_custom_rate and not user_callbacks and not self.progress.finished:
            raise InputError("cannot resume without `callbacks`, because one of them controls the learning rate")
        if any(isinstance(callback, _RATE_CALLBACK_TYPES) for callback in user_callbacks):
            self._release_rate()
        elif not self.progress.has_custom_rate:
            optimizer.learning_rate = self._get_scheduled_rate(self.progress.step)
        self._last_rate = context.runner.get_learning_rate()
        self._resumed_rate = self._last_rate if self.progress.step else None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self._resumed_rate is not None:  # The stored rate already includes this epoch's `on_epoch_begin` hooks.
            self.context.state.model.optimizer.learning_rate = self._resumed_rate
            self._resumed_rate = None

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._read_rate()  # The checkpoint that may follow must record a change.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._read_rate()

    def get_learning_rates(self, step_count: int) -> list[float]:
        """Return the learning rates of the next `step_count` steps."""
        rate = self._read_rate()
        if self.progress.has_custom_rate:
            return [rate] * step_count
        rates = [self._get_scheduled_rate(self.progress.step + offset) for offset in range(step_count)]
        self._last_rate = float(np.float32(rates[-1]))
        return rates

    def _get_scheduled_rate(self, step: int) -> float:
        return self.context.schedule.get_learning_rate(self.progress.epoch, self.context.get_completed_fraction(step))

    def _read_rate(self) -> float:
        check_rate_variable(self.context.state.model.optimizer)
        rate = self.context.runner.get_learning_rate()
        if rate != self._last_rate:
            self._release_rate()
        return rate

    def _release_rate(self) -> None:
        if not self.progress.has_custom_rate:
            log.info("A callback controls the learning rate, in place of the preset's schedule")
            self.progress.has_custom_rate = True


def check_rate_variable(optimizer: keras.optimizers.Optimizer) -> None:
    """Raise an `InputError` if the learning rate of `optimizer` is a schedule object, which a step cannot assign."""
    if not isinstance(optimizer.learning_rate, keras.Variable):
        raise InputError(
            "the optimizer's `learning_rate` must be a number, not a LearningRateSchedule or a function; "
            "pass a keras.callbacks.LearningRateScheduler in `callbacks`"
        )


class StopConditions(LoopCallback):
    """Decides when an epoch or the training ends. All workers reach the same decision.

    Args:
        context: The shared context.
        signals: The list to which `defer_signals` appends.

    Attributes:
        is_interrupted: Whether any worker has received a signal.
    """

    def __init__(self, context: TrainingContext, signals: list[int]) -> None:
        super().__init__(context)
        self.is_interrupted = False
        self._signals = signals
        self._is_stop_requested = False
        self._start_time: float | None = None

    @property
    def is_epoch_complete(self) -> bool:
        """Whether validation is next. The time limit and `model.stop_training` shorten an epoch."""
        return self.progress.step == self.context.steps_per_epoch or (self._is_last_epoch and self.progress.step > 0)

    @property
    def _is_last_epoch(self) -> bool:
        return self._is_stop_requested or self.progress.seconds >= self.context.max_seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.synchronize_workers()

    def on_test_batch_end(self, batch: int, logs: Any = None) -> None:
        self.synchronize_workers()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.synchronize_workers()
        is_stagnant = self.progress.epochs_since_best >= (self.context.schedule.patience or math.inf)
        self.progress.finished = self.progress.epoch >= self.context.epoch_count or self._is_last_epoch or is_stagnant

    def synchronize_workers(self) -> None:
        """Agree on the elapsed time, on signals and on `model.stop_training`."""
        if self._start_time is None:  # The first step is mostly tracing, which would use up the warm-up.
            self._start_time = time.monotonic() - self.progress.seconds
        local_values = [time.monotonic() - self._start_time, len(self._signals), self.context.state.model.stop_training]
        seconds, signal_count, is_stop_requested = self.context.runner.devices.all_reduce_max(local_values)
        self.progress.seconds = seconds
        self.is_interrupted = bool(signal_count)
        self._is_stop_requested = bool(is_stop_requested)


class CheckpointWriter(LoopCallback):
    """Saves the run after each epoch, and every `interval_seconds` within an epoch."""

    def __init__(self, context: TrainingContext, run: RunDirectory, interval_seconds: float) -> None:
        super().__init__(context)
        self._run = run
        self._interval_seconds = interval_seconds
        self._saved_seconds = self.progress.seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self.progress.seconds >= self._saved_seconds + self._interval_seconds:
            self.save_checkpoint()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.context.runner.synchronize_variables()
        self._run.save_epoch(self.context.state)
        self.save_checkpoint()  # Last, so that the writes before it are repeated if the process is killed.

    def save_checkpoint(self) -> None:
        """Write the checkpoint, unless a weight is not finite."""
        self.context.get_finite_weights()
        self._run.save_checkpoint(self.context.state)
        self._saved_seconds = self.progress.seconds


class ProgressPrinter(LoopCallback):
    """Updates a progress bar with a total of 1, and prints a line for each epoch."""

    def __init__(self, context: TrainingContext, bar: tqdm) -> None:
        super().__init__(context)
        self._bar = bar

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update(self.context.get_completed_fraction(self.progress.step) - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        metrics = "  ".join(f"{name} {values[-1]:.4f}" for name, values in self.progress.history.items())
        tqdm.write(f"epoch {epoch + 1}  {self.progress.seconds:.0f} s  {metrics}", file=sys.stderr)
