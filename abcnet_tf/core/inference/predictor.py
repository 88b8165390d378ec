"""Tracing or compiling a model's prediction function once, for use from several threads.

`predict_on_batch` traces again whenever another axis varies, and is not thread-safe.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras

from abcnet_tf.core.ops.backend import disable_tensor_float_32
from abcnet_tf.core.ops.packing import supports_dynamic_shapes
from abcnet_tf.core.types import Columns

#: Maps a padded batch of named inputs to named outputs.
type PredictFunction = Callable[[Columns], Columns]


@dataclass(frozen=True)
class _CacheEntry:
    """A value cached on a model. Keras does not search this class for layers to track or to save."""

    key: Any
    value: Any


def get_predictor(model: keras.Model) -> keras.Model:
    """Return `model.predictor()`, cached with its trace until the model's config changes. They share their weights."""
    try:
        config = keras.saving.serialize_keras_object(model.get_config())
    except NotImplementedError, TypeError:  # A user's layer has no config.
        return model.predictor()
    return _get_cached(model, "_predictor_cache", config, model.predictor)


def trace_model(model: keras.Model) -> PredictFunction:
    """Return the cached prediction function of a model with named inputs and outputs.

    If `model.jit_compile` is true, which is the default on a GPU and under JAX, XLA compiles the function for each
    input shape. Otherwise one trace serves all shapes. Unless `model.run_eagerly` is true, threads may share it.

    Args:
        model: A functional model with dicts of inputs and outputs.

    Returns:
        The function. It raises `MemoryError` if TensorFlow cannot allocate a tensor.
    """
    if model.run_eagerly:
        return model.predict_on_batch
    make_function = _make_jax_function if keras.backend.backend() == "jax" else _make_tensorflow_function
    key = (model.jit_compile, supports_dynamic_shapes())
    return _get_cached(model, "_function_cache", key, lambda: make_function(model))


def _get_cached[Value](model: keras.Model, attribute: str, key: Any, make_value: Callable[[], Value]) -> Value:
    entry = vars(model).get(attribute)
    if entry is None or entry.key != key:
        entry = _CacheEntry(key, make_value())
        vars(model)[attribute] = entry
    return entry.value


def _make_tensorflow_function(model: keras.Model) -> PredictFunction:
    import tensorflow as tf

    specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in model.input.items()}
    function = tf.function(lambda batch: model(batch), autograph=False, jit_compile=model.jit_compile)
    executor = ""
    if not model.jit_compile:
        function = function.get_concrete_function(specs)
        # On a CPU, a batch that stays on one thread stays in that core's cache. But the single-threaded executor
        # deadlocks on control flow and on other nested functions.
        if len(tf.config.list_logical_devices()) == 1 and not function.graph.as_graph_def().library.function:
            executor = "SINGLE_THREADED_EXECUTOR"

    def predict_batch(batch: Columns) -> Columns:
        try:
            tensors = {name: tf.constant(array) for name, array in _cast_inputs(model, batch).items()}
            with tf.experimental.function_executor_type(executor):
                return {name: output.numpy() for name, output in function(tensors).items()}
        except tf.errors.ResourceExhaustedError as error:
            shape = next(iter(batch.values())).shape[:2]
            raise MemoryError(f"TensorFlow cannot allocate the tensors of a batch of shape {shape}") from error

    return predict_batch


def _make_jax_function(model: keras.Model) -> PredictFunction:
    import jax

    variables = model.variables
    tracing_lock = threading.Lock()

    @jax.jit
    def compute_outputs(values: list[Any], batch: Columns) -> Any:
        # JAX's matmul precision is thread-local, so it is set here and not by the caller.
        with tracing_lock, disable_tensor_float_32(), keras.StatelessScope(list(zip(variables, values, strict=True))):
            return model(batch)

    def predict_batch(batch: Columns) -> Columns:
        return jax.device_get(compute_outputs([variable.value for variable in variables], _cast_inputs(model, batch)))

    return predict_batch


def _cast_inputs(model: keras.Model, batch: Columns) -> Columns:
    return {name: batch[name].astype(tensor.dtype, copy=False) for name, tensor in model.input.items()}
