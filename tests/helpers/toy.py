"""A task whose model traces in a second, for tests of the shared workflows, and a fork server that has imported it."""

import multiprocessing
import os
from dataclasses import dataclass, replace
from typing import ClassVar

import keras
import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.inference.batching import run_model
from abcnet_tf.core.io.data_spec import DataSpec
from abcnet_tf.core.io.event_files import read_blocks
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.preset import Preset
from abcnet_tf.core.reporting.report import Report
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.batches import Batches
from abcnet_tf.core.training.options import TrainingOptions
from abcnet_tf.core.training.schedule import Schedule
from abcnet_tf.core.workflows.evaluation import evaluate_model
from abcnet_tf.core.workflows.models import load_task_model
from abcnet_tf.core.workflows.prediction import predict_events
from abcnet_tf.core.workflows.training import train_model
from abcnet_tf.layers import DenseBlock

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["tests.helpers.toy", "abcnet_tf.core.training.tensorflow_steps", "tensorboard.compat.proto.event_pb2"]
)


def make_toy_events(count, seed=0):
    """The target is the sum of the first feature over an event's particles."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 6, count)
    events = Events(counts, {"x": rng.normal(size=(counts.sum(), 3)).astype("float32")})
    return events.with_columns(y=events.sum_per_event(events.particles["x"][:, :1]).astype("float32"))


def add_noise(batch, rng):
    return {**batch, "x": batch["x"] + rng.normal(0, 0.01, batch["x"].shape).astype("float32")}


@dataclass(frozen=True, kw_only=True)
class ToyPreset(Preset):
    """A width of 13 crashes the process."""

    schedule: Schedule = Schedule(epochs=3, batch_size=16, learning_rate=0.01, decay="linear")
    width: int = 4
    dropout: float = 0.1
    metric: str | None = None

    def space(self):
        return {"width": (2, 8)}

    def build(self, events):
        if self.width == 13:
            os._exit(1)
        inputs = {"x": keras.Input((None, 3), name="x"), "mask": keras.Input((None,), dtype="bool", name="mask")}
        hidden = zero_padding(DenseBlock(self.width)(inputs["x"], mask=inputs["mask"]), inputs["mask"])
        pooled = keras.layers.Dropout(self.dropout)(keras.ops.sum(hidden, axis=1))
        model = keras.Model(inputs, keras.layers.Dense(1)(pooled))
        model.compile(self.schedule.make_optimizer(), "mse", metrics=self.metric and [self.metric])
        return model

    def batches(self, model, events, *, training, seed=0):
        options = {"shuffle": training, "augment": add_noise if training else None, "seed": seed}
        return Batches(events, model, "y", batch_size=self.schedule.batch_size, **options)


def make_toy_preset(dropout=0.1, metric=None, **schedule):
    return ToyPreset(dropout=dropout, metric=metric, schedule=replace(ToyPreset().schedule, **schedule))


class ToyDataSpec(DataSpec[None]):
    name = "toy"
    patterns = ("*.h5", "*.npz")
    target = "y"

    def read_file(self, path, options):
        return read_blocks(path, kind="toy")

    def validate_events(self, events):
        events.require_finite()
        return events


class ToyTask(Task[None]):
    data_spec = ToyDataSpec()
    model_type = keras.Model
    presets: ClassVar = {"toy": ToyPreset()}
    default_preset = "toy"

    def check_inputs(self, model, events):
        pass

    def compute_outputs(self, predictor, events):
        return run_model(predictor, events)

    def build_report(self, model, events, notes):
        predicted = run_model(keras.Model(model.input, {"y": model.output}), events)["y"]
        error = float(np.mean((predicted - events.per_event["y"]) ** 2))
        return Report("Toy", {"events": len(events), "mse": error}, {"mse": "Mean squared error"}, notes=notes)


TASK = ToyTask()


def load_splits(data, **options):
    return DataSource(TASK.data_spec, data).load_splits(**options)


def load_model(model):
    return load_task_model(TASK, model)


def train_toy_model(data, output_directory=None, *, preset=None, **options):
    source = data if isinstance(data, Splits) else DataSource(TASK.data_spec, data)
    return train_model(TASK, source, output_directory, TrainingOptions(**options), preset=preset)


def tune_toy_preset(data, output_directory, *, epochs=None, minutes=None, seed=0, **search_options):
    from abcnet_tf.core.tuning.search import tune_preset

    options = TrainingOptions(epochs=epochs, minutes=minutes, seed=seed)
    return tune_preset(TASK, DataSource(TASK.data_spec, data), output_directory, options, **search_options)


def evaluate_toy_model(model, data, output_directory=None, **options):
    return evaluate_model(TASK, model, DataSource(TASK.data_spec, data), output_directory, **options)


def predict_toy_events(model, data, output_path=None):
    return predict_events(TASK, model, DataSource(TASK.data_spec, data), output_path)
