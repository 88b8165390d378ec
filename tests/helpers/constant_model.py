"""A model with one effective weight, whose training has a closed form."""

import keras
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.loop import run_training_loop
from abcnet_tf.core.training.schedule import Schedule


def make_indexed_events(counts, target=1.0):
    """The particle column `x` and the column `number` hold each event's index, and `y` holds `target`."""
    counts = np.array(counts)
    x = np.repeat(np.arange(len(counts)), counts).astype("float32")[:, None]
    y = np.full((len(counts), 1), target, "float32")
    return Events(counts, {"x": x}, {"number": np.arange(len(counts)), "y": y})


def build_constant_model(**compile_options):
    """The output is a bias that starts at 0. An SGD step at the rate r multiplies (target - bias) by 1 - 2r."""
    x = keras.Input((None, 1), name="x")
    model = keras.Model({"x": x}, keras.layers.Dense(1)(0 * keras.ops.sum(x, axis=1)))
    model.compile(keras.optimizers.SGD(0.1), "mse", **compile_options)
    return model


def get_bias(model):
    return float(model.layers[-1].bias.numpy()[0])


def train_constant_model(model, schedule=None, *, steps=1, validation_target=1.0, **options):
    """Train towards 1 with `steps` steps per epoch and 2 validation steps, and return the `Progress`."""
    training = Batches(make_indexed_events([2] * steps), model, "y", batch_size=1)
    validation = Batches(make_indexed_events([2, 2], validation_target), model, "y", batch_size=1)
    schedule = Schedule(**{"epochs": 6, "batch_size": 1, "learning_rate": 0.1, **(schedule or {})})
    return run_training_loop(model, training, validation, schedule, verbose=False, **options)
