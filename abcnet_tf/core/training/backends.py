"""Selects the devices and the step runner for the Keras backend. Only that backend's library is imported."""

from typing import Any

import keras

from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.steps import StepRunner


def find_devices(strategy: Any = None) -> Devices:
    """Return the devices of a `tf.distribute` strategy. Default: the machines in `TF_CONFIG`, or all local GPUs."""
    if keras.backend.backend() != "tensorflow":
        return Devices()
    from abcnet_tf.core.training.distribute import create_devices, get_default_strategy

    return create_devices(strategy or get_default_strategy())


def make_step_runner(model: keras.Model, devices: Devices) -> StepRunner:
    """Return the backend's runner for a compiled model whose optimizer and metrics are built."""
    if keras.backend.backend() == "jax":
        from abcnet_tf.core.training.jax_steps import JaxStepRunner

        return JaxStepRunner(model, devices)
    from abcnet_tf.core.training.tensorflow_steps import TensorFlowStepRunner

    return TensorFlowStepRunner(model, devices)
