"""Data-parallel training with `tf.distribute`, with the same result as on one device."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import keras
import tensorflow as tf

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.ops.replicas import all_reduce_sum
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.keras_internals import replace_attributes
from abcnet_tf.core.types import Tensor


def get_default_strategy() -> tf.distribute.Strategy:
    """Return a strategy for the machines in `TF_CONFIG`, or else for the local GPUs. Call it before any operation."""
    return _create_automatic_strategy() or tf.distribute.get_strategy()


def create_devices(strategy: tf.distribute.Strategy) -> Devices:
    """Return the devices of `strategy`. A strategy with one replica is used only if it selects a local device."""
    selects_device = isinstance(strategy, tf.distribute.OneDeviceStrategy | tf.distribute.MirroredStrategy)
    return DistributedDevices(strategy) if selects_device or strategy.num_replicas_in_sync > 1 else Devices()


@cache
def _create_automatic_strategy() -> tf.distribute.Strategy | None:
    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (json.JSONDecodeError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster and this task in it ({error})") from error
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return None


class DistributedDevices(Devices):
    """The devices of a `tf.distribute` strategy. Each computes on its part of every batch."""

    def __init__(self, strategy: tf.distribute.Strategy, max_steps_per_execution: int | None = None) -> None:
        super().__init__(max_steps_per_execution)
        self.strategy = strategy
        self.replica_count = strategy.num_replicas_in_sync
        self.local_replica_count = len(strategy.extended.worker_devices)
        self.is_chief = self.local_replica_count == self.replica_count or strategy.extended.should_checkpoint

    def enter_scope(self) -> AbstractContextManager[Any]:
        return self.strategy.scope()

    @contextmanager
    def synchronize_gradients(self, model: keras.Model) -> Iterator[None]:
        with (
            replace_attributes(model, compute_loss=self._weight_by_event_count(model.compute_loss)),
            self._clip_summed_gradients(model.optimizer),
        ):
            yield

    def all_reduce_max(self, values: Sequence[float]) -> list[float]:
        if self.local_replica_count == self.replica_count:
            return list(values)
        return list(self._gather_max(tf.constant([list(map(float, values))], tf.float64)).numpy().tolist())

    @tf.function(autograph=False)
    def _gather_max(self, row: Tensor) -> Tensor:
        return tf.reduce_max(self.strategy.gather(self.strategy.run(tf.identity, (row,)), axis=0), axis=0)

    def _weight_by_event_count(self, compute_loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Keras weights all replicas equally, although their event counts can differ by one."""

        def compute_weighted_loss(x: Any, *arguments: Any, **options: Any) -> Tensor:
            loss = compute_loss(x, *arguments, **options)
            event_count = tf.cast(tf.shape(tf.nest.flatten(x)[0])[0], loss.dtype)
            weight = event_count * self.replica_count / all_reduce_sum(event_count)
            return loss * weight + tf.stop_gradient(loss * (1 - weight))  # The reported loss is unchanged.

        return compute_weighted_loss

    def _clip_summed_gradients(self, optimizer: keras.optimizers.Optimizer) -> AbstractContextManager[None]:
        """Keras clips each replica's gradient and then sums. So give each an equal part of the sum and of the limit."""
        if optimizer.global_clipnorm is None:
            return nullcontext()
        apply_gradients = optimizer.apply

        def apply_mean_gradients(gradients: Sequence[Tensor], variables: Sequence[keras.Variable]) -> None:
            means = [None if part is None else all_reduce_sum(part) / self.replica_count for part in gradients]
            apply_gradients(means, variables)

        max_norm = optimizer.global_clipnorm / self.replica_count
        return replace_attributes(optimizer, apply=apply_mean_gradients, global_clipnorm=max_norm)
