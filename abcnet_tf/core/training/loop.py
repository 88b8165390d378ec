"""The resumable training loop. It calls the model's own steps, and Keras callbacks as `model.fit` does."""

import logging
import math
import signal
import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import keras
from tqdm import tqdm

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.ops.backend import disable_tensor_float_32
from abcnet_tf.core.system.signals import defer_signals
from abcnet_tf.core.training.backends import find_devices, make_step_runner
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.callbacks import (
    CheckpointWriter,
    DivergenceCheck,
    LearningRateCallback,
    ProgressPrinter,
    ProgressRecorder,
    StopConditions,
    TrainingContext,
    check_rate_variable,
)
from abcnet_tf.core.training.checkpoint import Checkpoint
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.keras_internals import build_loss_and_metrics
from abcnet_tf.core.training.monitor import check_legacy_direction, find_monitor_direction
from abcnet_tf.core.training.options import CHECKPOINT_SECONDS
from abcnet_tf.core.training.progress import Logs, Progress
from abcnet_tf.core.training.run_directory import RunDirectory
from abcnet_tf.core.training.schedule import Schedule

log = logging.getLogger(__name__)

_BAR_FORMAT = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
#: The target duration of an execution. Signals and the time limit are checked between executions.
_EXECUTION_SECONDS = 0.5
_BATCH_HOOKS = [f"on_{phase}batch_{event}" for phase in ("", "train_", "test_") for event in ("begin", "end")]


def run_training_loop(
    model: keras.Model,
    training: Batches,
    validation: Batches,
    schedule: Schedule,
    *,
    epochs: int | None = None,
    minutes: float | None = None,
    initial_epoch: int = 0,
    run: RunDirectory | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    devices: Devices | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    verbose: bool = True,
) -> Progress:
    """Train a compiled model, and leave it with the weights of its best epoch.

    Args:
        model: The compiled model.
        training: The training batches.
        validation: The validation batches.
        schedule: The learning rate, the monitored metric, the patience and the default number of epochs.
        epochs: The length of training, in place of the schedule's.
        minutes: The length of training, in place of `epochs`. One last validation follows it.
        initial_epoch: The index of the first epoch.
        run: The directory whose checkpoint is resumed and kept up to date. SIGINT and SIGTERM then save first.
        checkpoint_seconds: The checkpoint interval within an epoch.
        devices: The devices in whose scope `model` was built. Default: those of its `distribute_strategy`.
        callbacks: Keras callbacks. They get the hooks of `model.fit`, with the epoch and batch numbers of the run.
        verbose: Whether to show a progress bar and each epoch's metrics.

    Returns:
        The final progress, with the history of all metrics.

    Raises:
        TrainingError: If training diverges, or if a worker disconnects.
        MemoryError: If the device runs out of memory.
    """
    devices = devices or find_devices(getattr(model, "distribute_strategy", None))
    callbacks = _check_callbacks(callbacks)
    state = _prepare_state(model, training, schedule, initial_epoch, run, devices)
    context = TrainingContext(
        state=state,
        schedule=schedule,
        runner=make_step_runner(model, devices),
        steps_per_epoch=len(training),
        epoch_count=epochs or (schedule.get_epoch_count(len(training)) if minutes is None else sys.maxsize),
        max_seconds=math.inf if minutes is None else 60 * minutes,
    )
    with (
        defer_signals(*() if run is None else (signal.SIGINT, signal.SIGTERM)) as signals,
        disable_tensor_float_32(),
        context.runner.attach_to_model(),
        tqdm(total=1.0, bar_format=_BAR_FORMAT, leave=False, disable=None if verbose else True) as bar,
    ):
        rates = LearningRateCallback(context, callbacks)
        stop = StopConditions(context, signals)
        writer = None if run is None else CheckpointWriter(context, run, checkpoint_seconds)
        printer = ProgressPrinter(context, bar) if verbose else None
        ordered = [DivergenceCheck(context), ProgressRecorder(context), *callbacks, rates, stop, writer, printer]
        hooks = keras.callbacks.CallbackList(
            [callback for callback in ordered if callback is not None],
            add_history=True,
            model=model,
            verbose=0,
            epochs=context.epoch_count,
            steps=context.steps_per_epoch,
        )
        max_steps = 1 if any(map(_has_batch_hooks, callbacks)) else devices.max_steps_per_execution
        loop = _Loop(context, hooks, rates, stop, _ExecutionSizer(max_steps), _ExecutionSizer(max_steps))
        loop.run_epochs(_match_compilation(training, model), _match_compilation(validation, model))
        if run is not None and writer is not None:
            if stop.is_interrupted or callbacks:
                writer.save_checkpoint()
            if stop.is_interrupted:
                log.warning("Stopped, and saved in %s. Repeat the command to resume.", run.directory)
                signals.append(signal.SIGTERM)  # For the workers that received no signal.
    return state.progress


@dataclass
class _ExecutionSizer:
    """Adapts the number of steps in an execution to `_EXECUTION_SECONDS`. The number has no effect on the weights."""

    max_step_count: int
    step_count: int = 1

    def record_duration(self, seconds: float) -> None:
        if seconds < _EXECUTION_SECONDS / 2:
            self.step_count = min(2 * self.step_count, self.max_step_count)
        elif seconds > _EXECUTION_SECONDS:
            self.step_count = max(self.step_count // 2, 1)


@dataclass(frozen=True)
class _Loop:
    """Runs the steps, and calls the hooks in the order of `model.fit`."""

    context: TrainingContext
    hooks: keras.callbacks.CallbackList
    rates: LearningRateCallback
    stop: StopConditions
    training_sizer: _ExecutionSizer
    validation_sizer: _ExecutionSizer

    def run_epochs(self, training: Batches, validation: Batches) -> None:
        state = self.context.state
        state.model.stop_training = False
        self.hooks.on_train_begin()
        while not state.progress.finished and not self.stop.is_interrupted:
            self._train_epoch(training)
            logs = {} if self.stop.is_interrupted else self._validate_epoch(validation)
            if not self.stop.is_interrupted:
                self.hooks.on_epoch_end(state.progress.epoch, state.progress.training_logs | logs)
        if not self.stop.is_interrupted:
            self.context.runner.synchronize_variables()
            state.model.set_weights(state.best_weights)
            self.hooks.on_train_end({name: values[-1] for name, values in state.progress.history.items()})
            state.best_weights = state.model.get_weights()  # EarlyStopping may have restored those of another epoch.

    def _train_epoch(self, batches: Batches) -> None:
        progress = self.context.progress
        runner = self.context.runner
        self._reset_metrics()
        self.hooks.on_epoch_begin(progress.epoch)
        with runner.open_epoch(batches, progress.epoch, progress.step) as iterator:
            while not self.stop.is_epoch_complete and not self.stop.is_interrupted:
                start_seconds = progress.seconds
                step_count = min(self.training_sizer.step_count, len(batches) - progress.step)
                self.hooks.on_train_batch_begin(progress.step)
                logs = runner.run_training_steps(iterator, self.rates.get_learning_rates(step_count))
                self.hooks.on_train_batch_end(progress.step + step_count - 1, logs)
                self.training_sizer.record_duration(progress.seconds - start_seconds)

    def _validate_epoch(self, batches: Batches) -> Logs:
        progress = self.context.progress
        runner = self.context.runner
        model = runner.model
        self._reset_metrics()
        model.optimizer.finalize_variable_values(model.trainable_variables)
        model.stop_evaluating = False
        self.hooks.on_test_begin()
        logs: Logs = {}
        step = 0
        with runner.open_epoch(batches, 0, 0) as iterator:
            while step < len(batches) and not self.stop.is_interrupted and not (step and model.stop_evaluating):
                start_seconds = progress.seconds
                step_count = min(self.validation_sizer.step_count, len(batches) - step)
                self.hooks.on_test_batch_begin(step)
                logs = runner.run_validation_steps(iterator, step_count)
                step += step_count
                self.hooks.on_test_batch_end(step - 1, logs)
                self.validation_sizer.record_duration(progress.seconds - start_seconds)
        self.hooks.on_test_end(logs)
        return {f"val_{name}": value for name, value in logs.items()}

    def _reset_metrics(self) -> None:
        self.context.runner.synchronize_variables()
        self.context.runner.model.reset_metrics()


def _prepare_state(
    model: keras.Model,
    training: Batches,
    schedule: Schedule,
    initial_epoch: int,
    run: RunDirectory | None,
    devices: Devices,
) -> Checkpoint:
    """Create all variables, which a checkpoint needs and which would make TensorFlow trace twice, and resume `run`."""
    check_rate_variable(model.optimizer)
    with devices.enter_scope():
        build_loss_and_metrics(model, training[0])
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
    direction = find_monitor_direction(model, schedule)
    state = Checkpoint(Progress(epoch=initial_epoch), model)
    if run is not None:
        run.load_checkpoint(state)
        if state.progress.direction is None and state.progress.history:
            check_legacy_direction(schedule.monitor, direction, run.directory)
    state.progress.direction = direction
    return state


def _check_callbacks(callbacks: Sequence[keras.callbacks.Callback]) -> list[keras.callbacks.Callback]:
    flattened: list[keras.callbacks.Callback] = keras.tree.flatten(callbacks or [])
    for callback in flattened:
        if not isinstance(callback, keras.callbacks.Callback):
            raise InputError(f"`callbacks` must be keras.callbacks.Callback instances. Received: {callback!r}")
    return flattened


def _has_batch_hooks(callback: keras.callbacks.Callback) -> bool:
    return any(
        getattr(getattr(callback, name), "__func__", None) is not getattr(keras.callbacks.Callback, name)
        for name in _BATCH_HOOKS
    )


def _match_compilation(batches: Batches, model: keras.Model) -> Batches:
    """Return `batches` with static shapes if XLA compiles `model`, which need not be the model they were made for."""
    if not model.jit_compile or batches.static_shapes is not None:
        return batches
    static_batches = copy(batches)
    static_batches.static_shapes = True
    return static_batches
