"""The loop under the current backend. test_jax.py runs some of these tests under JAX."""

import keras
import numpy as np
import pytest

from abcnet_tf.core.errors import InputError, TrainingError
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.keras_internals import set_metric_direction
from abcnet_tf.core.training.schedule import Schedule
from tests.helpers.constant_model import build_constant_model, get_bias, train_constant_model

#: With one step per epoch the bias is 1 - 0.8^epoch, which is nearest to a validation target of 0.5 after epoch 3.
BEST_BIAS = 1 - 0.8**3
requires_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="a TensorFlow feature")


def compute_closeness(y_true, y_pred):
    return -keras.ops.abs(y_true - y_pred)


def test_step_decay_follows_the_paper():
    schedule = Schedule(epochs=50, batch_size=64, decay="steps")
    rates = [schedule.get_learning_rate(epoch, epoch / 50) for epoch in (0, 6, 7, 14, 28, 49)]
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 1e-4, 1e-5, 1e-7, 1e-7])


@pytest.mark.parametrize(
    ("make_metric", "schedule"),
    [
        (lambda: "mse", {"monitor": "val_loss"}),
        (lambda: "mae", {"monitor": "val_mae"}),
        (lambda: keras.metrics.RootMeanSquaredError("rms"), {"monitor": "val_rms"}),
        (lambda: compute_closeness, {"monitor": "val_compute_closeness", "mode": "max"}),
        (
            lambda: set_metric_direction(keras.metrics.MeanMetricWrapper(compute_closeness, "minus_loss"), "max"),
            {"monitor": "val_minus_loss"},
        ),
    ],
)
def test_best_epoch_is_kept(make_metric, schedule):
    model = build_constant_model(metrics=[make_metric()])
    progress = train_constant_model(model, schedule, validation_target=0.5)
    assert len(progress.history["val_loss"]) == 6
    assert get_bias(model) == pytest.approx(BEST_BIAS, rel=1e-5)


def test_patience_counts_from_the_best_epoch_of_a_minimized_metric():
    model = build_constant_model(metrics=["mae"])
    progress = train_constant_model(model, {"monitor": "val_mae", "patience": 2}, validation_target=0.5)
    assert progress.epoch == 5


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"monitor": "val_compute_closeness"}, "cannot determine whether 'val_compute_closeness' is best at its min"),
        ({"monitor": "val_mae", "mode": "max"}, "`schedule.mode` is 'max', but 'val_mae' is best at its min"),
        ({"monitor": "val_acc"}, "no metric 'val_acc' to monitor; choose from val_loss, val_mae"),
    ],
)
def test_invalid_monitor_is_rejected(schedule, message):
    with pytest.raises(InputError, match=message):
        train_constant_model(build_constant_model(metrics=["mae", compute_closeness]), schedule)


@pytest.mark.parametrize(
    ("max_steps_per_execution", "compile_options"),
    [(1, {}), (16, {}), (1, {"jit_compile": True}), (16, {"jit_compile": True})],
)
def test_each_step_is_taken_once_at_the_scheduled_rate(max_steps_per_execution, compile_options):
    model = build_constant_model(**compile_options)
    schedule = {"epochs": 2, "learning_rate": 0.01, "decay": "linear"}
    train_constant_model(model, schedule, steps=50, devices=Devices(max_steps_per_execution))
    fractions = np.arange(100) / 100
    rates = 0.01 * np.minimum(np.minimum(0.02 + fractions / 0.05, (1 - fractions) / 0.95), 1)
    assert get_bias(model) == pytest.approx(1 - np.prod(1 - 2 * rates), rel=1e-5)


def test_model_that_runs_eagerly_is_trained():
    model = build_constant_model(run_eagerly=True, jit_compile=False)
    train_constant_model(model, {"epochs": 1}, steps=4, devices=Devices(4))
    assert get_bias(model) == pytest.approx(1 - 0.8**4, rel=1e-5)


@requires_tensorflow
@pytest.mark.parametrize("jit_compile", [False, True])
def test_step_is_traced_once_and_compiled_as_the_model_requests(jit_compile):
    from abcnet_tf.core.ops.backend import is_compiling_with_xla

    model = build_constant_model(jit_compile=jit_compile)
    train_step = model.train_step
    traces = []
    model.train_step = lambda batch: traces.append(is_compiling_with_xla()) or train_step(batch)
    train_constant_model(model, {"epochs": 2}, steps=5, devices=Devices(4))
    assert traces == [jit_compile]


def test_time_limit_replaces_the_scheduled_epochs():
    model = build_constant_model()
    progress = train_constant_model(model, steps=4, minutes=1e-9)
    assert len(progress.history["val_loss"]) == 1
    assert model.optimizer.iterations.numpy() == 1


@pytest.mark.parametrize("max_steps_per_execution", [1, 16])
def test_diverging_loss_raises_a_training_error(max_steps_per_execution):
    model = build_constant_model()
    with pytest.raises(TrainingError, match="the loss is not finite in epoch 1: training has diverged"):
        train_constant_model(model, {"learning_rate": 1e10}, steps=100, devices=Devices(max_steps_per_execution))
    assert model.optimizer.iterations.numpy() < 8


@requires_tensorflow
def test_exhausted_device_memory_raises_a_memory_error():
    import tensorflow as tf

    def exhaust_memory(batch):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    model = build_constant_model(run_eagerly=True)
    model.train_step = exhaust_memory
    with pytest.raises(MemoryError, match="reduce the batch size"):
        train_constant_model(model)
