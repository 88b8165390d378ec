"""Queries and settings of the Keras backend and its devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import keras


def get_compute_capabilities() -> list[float]:
    """Return the compute capability of each visible GPU, such as 9.0, or 0 if the backend does not report it."""
    if keras.backend.backend() == "jax":
        gpus = [device for device in import_module("jax").local_devices() if device.platform == "gpu"]
        versions = [str(getattr(gpu, "compute_capability", "")) for gpu in gpus]
        return [float(text) if text[:1].isdigit() else 0.0 for text in versions]
    config = import_module("tensorflow").config
    details = map(config.experimental.get_device_details, config.get_visible_devices("GPU"))
    return [major + minor / 10 for major, minor in (gpu.get("compute_capability", (0, 0)) for gpu in details)]


def has_gpu() -> bool:
    """Return whether a GPU is visible to the backend. This does not initialize TensorFlow's devices."""
    if keras.backend.backend() == "jax":
        return bool(import_module("jax").default_backend() == "gpu")
    return bool(import_module("tensorflow").config.get_visible_devices("GPU"))


def is_compiling_with_xla() -> bool:
    """Return whether XLA compiles the caller: under JAX, or at any depth inside a `jit_compile=True` function."""
    if keras.backend.backend() != "tensorflow":
        return keras.backend.backend() == "jax"
    tensorflow = import_module("tensorflow")
    return not tensorflow.executing_eagerly() and tensorflow.__internal__.get_enclosing_xla_context() is not None


@contextmanager
def use_dtype_policy(policy: str | keras.DTypePolicy) -> Iterator[None]:
    """Make `policy` the default of all layers that are created in the block."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


@contextmanager
def disable_tensor_float_32() -> Iterator[None]:
    """Run all float32 matrix multiplications in the block at full precision.

    By default, GPUs from Ampere on round their factors to 10 mantissa bits.
    """
    if keras.backend.backend() == "jax":
        with import_module("jax").default_matmul_precision("highest"):
            yield
        return
    config = import_module("tensorflow").config.experimental
    was_enabled = config.tensor_float_32_execution_enabled()
    config.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        config.enable_tensor_float_32_execution(was_enabled)
