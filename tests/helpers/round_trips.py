"""A program for test_registry.py: `round_trips.py OUTPUT_DIRECTORY MODEL.keras...` writes results.json.

It has an entry for each class that Keras knows after a bare import: "passed", or the traceback of the failure.
"""

import inspect
import json
import sys
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np


def serialize_config(instance):
    return json.loads(json.dumps(keras.saving.serialize_keras_object(instance.get_config())))


def check_config_round_trip(instance):
    if isinstance(instance, keras.Layer):
        instance.trainable = False
    restored = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(instance))
    assert type(restored) is type(instance)
    assert serialize_config(restored) == serialize_config(instance)
    assert not getattr(restored, "trainable", False)


@cache
def check_save_round_trip(container, path):
    keras.saving.save_model(container, path)
    loaded = keras.saving.load_model(path)
    assert serialize_config(loaded) == serialize_config(container)
    np.testing.assert_equal(loaded.get_weights(), container.get_weights())
    if isinstance(container, keras.Model):
        assert json.dumps(loaded.get_compile_config()) == json.dumps(container.get_compile_config())


def make_instance(name):
    """Return an instance with 3 for each required argument, and the object to save it in."""
    cls = keras.saving.get_registered_object(name)
    parameters = inspect.signature(cls).parameters.values()
    instance = cls(**{one.name: 3 for one in parameters if one.default is one.empty and one.kind != one.VAR_KEYWORD})
    if isinstance(instance, keras.Layer):
        return instance, instance
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    optimizer = instance if isinstance(instance, keras.Optimizer) else "sgd"
    loss = instance if isinstance(instance, keras.Loss) else None
    model.compile(optimizer, loss, metrics=[instance] if isinstance(instance, keras.Metric) else None)
    model.optimizer.build(model.trainable_variables)
    return instance, model


if __name__ == "__main__":
    for package in ("abcnet_tf", "lcag_tf"):
        import_module(package)
    assert {"keras", "tensorflow"}.isdisjoint(sys.modules)
    import keras

    directory, *model_paths = map(Path, sys.argv[1:])
    names = list(keras.saving.get_custom_objects())
    stored_instances = {}
    for model_path in model_paths:
        stored_model = keras.saving.load_model(model_path, compile=False)
        for layer in stored_model._flatten_layers():
            stored_instances.setdefault(keras.saving.get_registered_name(type(layer)), (layer, stored_model))
    subjects = {name: stored_instances.get(name) or make_instance(name) for name in names}
    results = dict.fromkeys(names, "passed")
    # The config check freezes layers, so all save checks come first.
    for stage in ("save", "config"):
        for name, (instance, container) in subjects.items():
            try:
                if stage == "save":
                    check_save_round_trip(container, directory / "saved.keras")
                else:
                    check_config_round_trip(instance)
            except Exception:
                results[name] = traceback.format_exc()
    (directory / "results.json").write_text(json.dumps(results))
