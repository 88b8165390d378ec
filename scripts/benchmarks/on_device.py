"""The steps of scripts/check_gpu.py that use the device:  on_device FUNCTION [ARGUMENTS]. It prints rows as JSON."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import abcnet_tf
import lcag_tf
from abcnet_tf.core.data.events import Events
from benchmarks.cases import Row, measure_seconds


class PresetCase(NamedTuple):
    """A preset, its package, and the name of the sample to train it on."""

    package: Any
    preset: Any
    sample_name: str


PRESETS = {
    **{f"jets/{name}": PresetCase(abcnet_tf, preset, "quark-gluon") for name, preset in abcnet_tf.PRESETS.items()},
    **{
        f"pileup/{name}": PresetCase(abcnet_tf, preset, "pileup") for name, preset in abcnet_tf.PARTICLE_PRESETS.items()
    },
    **{
        f"trees/{name}": PresetCase(lcag_tf, preset, "b-decays" if "ids" in name else "phasespace")
        for name, preset in lcag_tf.PRESETS.items()
    },
}
#: The presets of the shipped models that are named after those samples.
SHIPPED = ("jets/residual", "pileup/residual", "trees/subset", "trees/subset-ids")


def load_sample(name: str, count: int) -> Events:
    package, _, source = PRESETS[name]
    events = package.load(package.sample_path(source))
    return events[np.resize(np.random.default_rng(0).permutation(len(events)), count)]


def describe_device() -> list[Row]:
    import keras

    from abcnet_tf.core.ops.backend import get_compute_capabilities

    kinds = {
        name: ["float32", *["mixed"] * preset.mixed_precision, *["shipped"] * (name in SHIPPED)]
        for name, (_, preset, _) in reversed(PRESETS.items())  # The slowest to compile come first.
    }
    return [{"backend": keras.backend.backend(), "gpus": get_compute_capabilities(), "kinds": kinds}]


def compute_probabilities(model: Any, events: Events) -> Any:
    """Return stock Keras's probabilities: of the classes, of each LCAG entry, or of the best tree."""
    import keras

    outputs = model.predict_on_batch(events.padded(model.input))
    if isinstance(outputs, dict):
        return outputs["probability"]
    outputs = outputs.astype(np.float32)
    return keras.ops.convert_to_numpy(keras.ops.softmax(outputs)) if outputs.ndim == 4 else outputs


def save_outputs(name: str, kind: Any, directory: str) -> list[Row]:
    """Save the shipped model, or one trained briefly in the precision `kind`, with its outputs in that precision."""
    from abcnet_tf.core.training.devices import Devices

    package, preset, source = PRESETS[name]
    events = load_sample(name, 40)
    rng = np.random.default_rng(0)
    if kind == "shipped":
        model = training_model = package.load_model(source)
    else:
        model = package.train(abcnet_tf.Splits(events, events), preset=preset, epochs=2, precision=kind)
        for weight in model.trainable_weights:  # A block that is still near its start of 0 would hide its errors.
            if len(weight.shape) == 2:
                weight.assign_add(rng.normal(0, 0.5 / np.sqrt(weight.shape[0]), weight.shape))
        training_model = Devices().get_training_model(model, partial(preset.build, events), kind)
    model.save(Path(directory, "model.keras"))
    np.save(Path(directory, "outputs.npy"), compute_probabilities(training_model, events))
    return []


def compare_outputs(name: str, directory: str) -> list[Row]:
    """Return the difference of the saved outputs from this device's in float32.

    It is the 95% quantile over events of the 99% quantile within each, because rounding sometimes decides between two
    neighbours or two trees.
    """
    events = load_sample(name, 40)
    model = PRESETS[name].package.load_model(Path(directory, "model.keras"))
    differences = abs(np.load(Path(directory, "outputs.npy")) - compute_probabilities(model, events))
    return [{"difference": float(np.quantile(np.quantile(differences.reshape(len(events), -1), 0.99, axis=1), 0.95))}]


def count_shapes(count: str) -> list[Row]:
    """Count the batch shapes of training and validation for each default preset."""
    rows = []
    for name in SHIPPED:
        preset = PRESETS[name].preset
        events = load_sample(name, int(count))
        model = preset.build(events)
        epochs = (preset.batches(model, events, training=training).iterate_epoch(0) for training in (True, False))
        rows.append({"preset": name, "shapes": sum(len({batch[0]["mask"].shape for batch in one}) for one in epochs)})
    return rows


def time_training_loop(count: str, batch_size: str = "512") -> list[Row]:
    """The tagger's rate in our training loop, from the disk cache, over that of bare steps on precomputed batches."""
    import keras

    from abcnet_tf.core.data.disk_cache import cache_on_disk
    from abcnet_tf.core.ops.backend import disable_tensor_float_32
    from abcnet_tf.core.settings import apply_overrides
    from abcnet_tf.core.training.backends import find_devices, make_step_runner
    from abcnet_tf.core.training.loop import run_training_loop

    preset = apply_overrides(PRESETS["jets/residual"].preset, {"schedule.batch_size": int(batch_size)})
    events = cache_on_disk([load_sample("jets/residual", int(count))])
    devices = find_devices()
    build_model = partial(preset.build, events)
    model = devices.get_training_model(build_model(), build_model, "auto")
    training = preset.batches(model, events, training=True)
    validation = preset.batches(model, events[:8], training=False)
    times: dict[str, float] = {}
    clock = keras.callbacks.LambdaCallback(  # The first epoch compiles, and the second overwrites its times.
        on_epoch_begin=lambda *_: times.update(start=time.perf_counter()),
        on_test_begin=lambda *_: times.update(end=time.perf_counter()),
    )
    run_training_loop(model, training, validation, preset.schedule, epochs=2, callbacks=[clock], verbose=False)

    precomputed = list(training.iterate_epoch(1))
    if keras.backend.backend() == "jax":
        precomputed = import_module("jax").device_put(precomputed)
    training.iterate_epoch = lambda *_, **__: (batch for batch in precomputed)
    runner = make_step_runner(model, devices)
    steps_per_call = len(training) if devices.max_steps_per_execution > 1 else 1

    def run_bare_epoch() -> None:
        with runner.open_epoch(training, 1, 0) as iterator:
            for _ in range(len(training) // steps_per_call):
                runner.run_training_steps(iterator, [1e-5] * steps_per_call)

    with disable_tensor_float_32(), runner.attach_to_model():
        bare_seconds = min(measure_seconds(run_bare_epoch) for _ in range(2))
    loop_seconds = times["end"] - times["start"]
    return [{"fraction": bare_seconds / loop_seconds, "rate": len(events) / loop_seconds}]


STEPS: dict[str, Callable[..., list[Row]]] = {
    step.__name__: step for step in (describe_device, save_outputs, compare_outputs, count_shapes, time_training_loop)
}
print(json.dumps(STEPS[sys.argv[1]](*sys.argv[2:])))
