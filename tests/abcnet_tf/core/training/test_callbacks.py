"""Users' callbacks under the current backend. test_jax.py runs some of these tests under JAX."""

import csv
import json
import signal

import keras
import numpy as np
import pytest
from keras.callbacks import LambdaCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.devices import Devices
from tests.helpers import toy
from tests.helpers.constant_model import build_constant_model, get_bias, make_indexed_events, train_constant_model

HOOK_NAMES = [
    f"on_{phase}_{event}"
    for phase in ("train", "epoch", "train_batch", "test", "test_batch")
    for event in ("begin", "end")
]
#: 72 training events, which give 5 steps per epoch.
EVENTS = toy.make_toy_events(80)


class HookRecorder(keras.callbacks.Callback):
    """Records the name and the index of each hook in `calls`, and its logs in `logs`."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.logs = []
        for name in HOOK_NAMES:
            setattr(self, name, lambda *arguments, name=name, logs=None: self.record_call(name, *arguments, logs))

    def record_call(self, name, *arguments):
        self.calls.append((name, *(index for index in arguments if isinstance(index, int))))
        self.logs.append(next((dict(logs) for logs in arguments if isinstance(logs, dict)), {}))


class Interrupter(keras.callbacks.Callback):
    """Raises SIGINT at the start of the third step of the second epoch."""

    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_begin(self, batch, logs=None):
        if (self.epoch, batch) == (1, 2):
            signal.raise_signal(signal.SIGINT)


def make_halving_scheduler():
    return keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)


def train_with_interruption(directory, make_callbacks):
    """Interrupt a run, resume it, and return the model and the callbacks of the second call."""
    with pytest.raises(KeyboardInterrupt):
        toy.train_toy_model(EVENTS, directory, callbacks=[*make_callbacks(), Interrupter()], verbose=False)
    callbacks = make_callbacks()
    return toy.train_toy_model(EVENTS, directory, callbacks=callbacks, checkpoint_seconds=0, verbose=False), callbacks


def test_hooks_logs_and_params_equal_those_of_stock_fit():
    actual = HookRecorder()
    model = build_constant_model(metrics=["mae"])
    train_constant_model(model, {"epochs": 2}, steps=3, callbacks=[actual], devices=Devices(16))
    expected = HookRecorder()
    model = build_constant_model(metrics=["mae"])
    training, validation = (Batches(make_indexed_events([2] * count), model, "y", batch_size=1) for count in (3, 2))
    model.fit(training, validation_data=validation, epochs=2, callbacks=[expected], verbose=0)
    assert actual.calls == expected.calls
    assert actual.logs == [pytest.approx(logs, rel=1e-5) for logs in expected.logs]
    assert actual.params == expected.params


def test_resumed_run_continues_the_epoch_and_batch_numbers(tmp_path):
    _, (recorder,) = train_with_interruption(tmp_path, lambda: [HookRecorder()])
    begin_calls = [call for call in recorder.calls if call[0].endswith("begin") and "test" not in call[0]]
    assert begin_calls == [
        ("on_train_begin",),
        ("on_epoch_begin", 1),
        *(("on_train_batch_begin", step) for step in (3, 4)),
        ("on_epoch_begin", 2),
        *(("on_train_batch_begin", step) for step in range(5)),
    ]
    assert recorder.calls.count(("on_train_end",)) == 1


@pytest.mark.parametrize("make_callbacks", [list, lambda: [make_halving_scheduler()]])
def test_resumed_run_has_the_weights_of_an_uninterrupted_run(tmp_path, make_callbacks):
    actual, _ = train_with_interruption(tmp_path, make_callbacks)
    expected = toy.train_toy_model(EVENTS, callbacks=make_callbacks(), verbose=False)
    np.testing.assert_equal(actual.get_weights(), expected.get_weights())


def test_run_with_a_rate_callback_does_not_resume_without_callbacks(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        toy.train_toy_model(EVENTS, tmp_path, callbacks=[make_halving_scheduler(), Interrupter()], verbose=False)
    with pytest.raises(InputError, match="cannot resume without `callbacks`"):
        toy.train_toy_model(EVENTS, tmp_path, verbose=False)


def test_stop_training_in_a_batch_hook_ends_training_after_validation():
    model = build_constant_model()
    callback = LambdaCallback(
        on_train_batch_end=lambda batch, logs: setattr(callback.model, "stop_training", batch == 2)
    )
    progress = train_constant_model(model, steps=10, callbacks=[callback], devices=Devices(16))
    assert progress.history["val_loss"] == pytest.approx([0.8**6], rel=1e-5)


def test_batch_hook_reads_the_current_weights():
    biases = []
    callback = LambdaCallback(on_train_batch_end=lambda batch, logs: biases.append(get_bias(callback.model)))
    train_constant_model(build_constant_model(), {"epochs": 1}, steps=3, callbacks=[callback])
    assert biases == pytest.approx([1 - 0.8, 1 - 0.8**2, 1 - 0.8**3])


def test_early_stopping_stops_and_restores_its_own_best_epoch():
    model = build_constant_model(metrics=["mae"])
    callback = keras.callbacks.EarlyStopping("val_mae", patience=1, restore_best_weights=True)
    progress = train_constant_model(model, {"monitor": "loss"}, validation_target=0.5, callbacks=[callback])
    assert progress.epoch == 4
    assert get_bias(model) == pytest.approx(1 - 0.8**3, rel=1e-5)


def test_learning_rate_scheduler_replaces_the_decay():
    model = build_constant_model()
    callback = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (epoch + 1))
    train_constant_model(model, {"epochs": 2, "decay": "linear"}, steps=4, callbacks=[callback], devices=Devices(4))
    assert get_bias(model) == pytest.approx(1 - 0.8**4 * 0.9**4, rel=1e-5)


def test_reduce_lr_on_plateau_replaces_the_decay():
    callback = keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1)
    schedule = {"epochs": 5, "decay": "linear"}
    progress = train_constant_model(build_constant_model(), schedule, validation_target=0.5, callbacks=[callback])
    assert progress.history["val_loss"][-1] == pytest.approx((0.5 - 0.8**4 * 0.9) ** 2, rel=1e-4)


def test_rate_that_a_custom_callback_sets_is_kept():
    model = build_constant_model()
    callback = LambdaCallback(on_train_begin=lambda _: setattr(callback.model.optimizer, "learning_rate", 0.1))
    train_constant_model(model, {"epochs": 2, "decay": "linear"}, steps=2, callbacks=[callback])
    assert get_bias(model) == pytest.approx(1 - 0.8**4, rel=1e-5)


def test_learning_rate_schedule_object_is_rejected():
    decay = keras.optimizers.schedules.CosineDecay(0.1, 10)
    callback = LambdaCallback(on_train_begin=lambda _: setattr(callback.model.optimizer, "learning_rate", decay))
    with pytest.raises(InputError, match="must be a number, not a LearningRateSchedule"):
        train_constant_model(build_constant_model(), callbacks=[callback])


def test_object_that_is_no_callback_is_rejected():
    with pytest.raises(InputError, match=r"must be keras\.callbacks\.Callback instances"):
        train_constant_model(build_constant_model(), callbacks=[keras.callbacks.EarlyStopping])


@pytest.fixture(scope="module")
def logged_run(tmp_path_factory):
    """The directory of a run with Keras's logging callbacks, and its validation losses."""
    directory = tmp_path_factory.mktemp("logged")
    callbacks = [
        keras.callbacks.CSVLogger(directory / "log.csv"),
        keras.callbacks.ModelCheckpoint(directory / "epoch-{epoch}.keras"),
        keras.callbacks.TensorBoard(directory / "tensorboard", histogram_freq=1),
    ]
    toy.train_toy_model(EVENTS, directory / "run", callbacks=callbacks, checkpoint_seconds=0, verbose=False)
    return directory, json.loads((directory / "run" / "history.json").read_text())["val_loss"]


def test_csv_logger_writes_each_epoch(logged_run):
    directory, losses = logged_run
    rows = list(csv.DictReader((directory / "log.csv").read_text().splitlines()))
    assert [(int(row["epoch"]), float(row["val_loss"])) for row in rows] == list(enumerate(losses))


def test_model_checkpoint_saves_the_weights_of_each_epoch(logged_run):
    directory, losses = logged_run
    model = keras.saving.load_model(directory / "epoch-2.keras")
    validation = toy.ToyPreset().batches(model, toy.load_splits(EVENTS).validation, training=False)
    assert model.evaluate(validation, verbose=0) == pytest.approx(losses[1], rel=1e-4)


def test_tensorboard_logs_each_epoch(logged_run):
    directory, losses = logged_run
    events = EventAccumulator(str(directory / "tensorboard" / "validation")).Reload().Tensors("epoch_loss")
    actual = [np.frombuffer(event.tensor_proto.tensor_content, np.float32).item() for event in events]
    assert actual == pytest.approx(losses, rel=1e-6)
