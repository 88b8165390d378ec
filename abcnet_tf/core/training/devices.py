"""The devices that a training runs on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras

from abcnet_tf.core.ops.backend import get_compute_capabilities, has_gpu, use_dtype_policy
from abcnet_tf.core.system.environment import get_parallel_batch_count
from abcnet_tf.core.training.options import Precision

#: The first compute capability with bfloat16 tensor cores.
_BFLOAT16_CAPABILITY = 8
_MAX_GPU_STEPS_PER_EXECUTION = 64
#: More threads than this mostly wait for Python's global interpreter lock.
_MAX_PREFETCH_THREADS = 3


class Devices:
    """The backend's default device, in one process. `DistributedDevices` adds `tf.distribute`.

    Args:
        max_steps_per_execution: The maximum number of steps between two synchronizations of the host with the device.
            Default: 1 on a CPU, where synchronization is free, and 64 on a GPU.

    Attributes:
        strategy: The `tf.distribute` strategy, or None for the default device.
        replica_count: The number of devices, on all workers, that each batch is split over.
        local_replica_count: The number of those devices that belong to this process.
        is_chief: Whether this process writes the run directory.
        prefetch_thread_count: The number of threads that prepare batches.
    """

    strategy: Any = None
    replica_count = 1
    local_replica_count = 1
    is_chief = True

    def __init__(self, max_steps_per_execution: int | None = None) -> None:
        self.max_steps_per_execution = max_steps_per_execution or (_MAX_GPU_STEPS_PER_EXECUTION if has_gpu() else 1)
        self.prefetch_thread_count = min(get_parallel_batch_count(), _MAX_PREFETCH_THREADS) if has_gpu() else 0

    def enter_scope(self) -> AbstractContextManager[Any]:
        """Return the context in which to create the variables of a model that is to be trained."""
        return nullcontext()

    def synchronize_gradients(self, model: keras.Model) -> AbstractContextManager[Any]:
        """Return a context in which `model.train_step` on all replicas gives the update of a single device."""
        return nullcontext()

    def all_reduce_max(self, values: Sequence[float]) -> list[float]:
        """Return each value's maximum over all workers."""
        return list(values)

    def get_training_model(
        self, model: keras.Model, build_model: Callable[[], keras.Model], precision: Precision
    ) -> keras.Model:
        """Return `model` or, for a strategy or mixed precision, a copy from `build_model` with the same weights.

        The model that is saved and returned to the user thus stays a float32 model without a strategy.
        """
        supports_bfloat16 = min(get_compute_capabilities(), default=0) >= _BFLOAT16_CAPABILITY
        is_mixed = precision == "mixed" or (precision == "auto" and supports_bfloat16)
        if self.strategy is None and not is_mixed:
            return model
        with self.enter_scope(), use_dtype_policy("mixed_bfloat16" if is_mixed else "float32"):
            copy = build_model()
        copy.set_weights(model.get_weights())
        model.optimizer.build(model.trainable_variables)  # Keras warns when it loads an optimizer that was not built.
        return copy
