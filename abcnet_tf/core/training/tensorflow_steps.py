"""Training and validation steps under TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from abcnet_tf.core.errors import InputError, TrainingError
from abcnet_tf.core.training.batches import Batch, Batches
from abcnet_tf.core.training.devices import Devices
from abcnet_tf.core.training.progress import Logs
from abcnet_tf.core.training.steps import OUT_OF_MEMORY_MESSAGE, StepRunner
from abcnet_tf.core.types import Array, Tensor

type _TensorLogs = dict[str, Tensor]

_CONNECTION_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


class TensorFlowStepRunner(StepRunner):
    """Traces each step once, for a signature whose batch and particle axes are dynamic.

    With `model.jit_compile`, XLA compiles that one graph for each shape that occurs.
    """

    def __init__(self, model: keras.Model, devices: Devices) -> None:
        super().__init__(model, devices)
        self._run_training = self._make_execution(model.train_step, assigns_rate=True)
        self._run_validation = self._make_execution(model.test_step, assigns_rate=False)

    @contextmanager
    def attach_to_model(self) -> Iterator[None]:
        try:
            with self.devices.synchronize_gradients(self.model):
                yield
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError(OUT_OF_MEMORY_MESSAGE) from error
        except _CONNECTION_ERRORS as error:
            if self.devices.local_replica_count == self.devices.replica_count:
                raise
            raise TrainingError("a worker has disconnected; restart all workers to resume") from error

    @contextmanager
    def open_epoch(self, batches: Batches, epoch: int, first_step: int) -> Iterator[Any]:
        replica_count = self.devices.replica_count
        local_count = self.devices.local_replica_count
        if (min_size := len(batches.events) // len(batches)) < replica_count:
            raise InputError(f"a batch has fewer events ({min_size}) than there are devices ({replica_count})")
        signature = keras.tree.map_structure(_make_tensor_spec, batches[0], batches.count_dynamic_axes())

        def iterate_shards(worker_index: int) -> Iterator[Batch]:
            for batch in batches.iterate_epoch(epoch, first_step, thread_count=self.devices.prefetch_thread_count):
                for replica in range(worker_index * local_count, (worker_index + 1) * local_count):
                    yield tf.nest.map_structure(lambda rows, first=replica: rows[first::replica_count], batch)

        def make_dataset(worker_index: int) -> tf.data.Dataset:
            dataset = tf.data.Dataset.from_generator(partial(iterate_shards, worker_index), output_signature=signature)
            return dataset.prefetch(2 * local_count)

        if (strategy := self.devices.strategy) is None:
            yield iter(make_dataset(0))
        else:
            yield iter(
                strategy.distribute_datasets_from_function(lambda worker: make_dataset(worker.input_pipeline_id))
            )

    def run_training_steps(self, iterator: Any, learning_rates: Sequence[float]) -> Logs:
        return _to_floats(self._run_training(iterator, tf.constant(learning_rates, tf.float32)))

    def run_validation_steps(self, iterator: Any, step_count: int) -> Logs:
        return _to_floats(self._run_validation(iterator, tf.zeros(step_count)))

    def _make_execution(
        self, step: Callable[[Batch], _TensorLogs], *, assigns_rate: bool
    ) -> Callable[[Any, Tensor], _TensorLogs]:
        """Return a function of an iterator and a vector of learning rates, which runs one step for each rate."""
        model = self.model
        strategy = self.devices.strategy
        step = tf.autograph.experimental.do_not_convert(step)
        if model.jit_compile and not model.run_eagerly and strategy is None:
            step = tf.function(step, autograph=False, jit_compile=True)

        def run_step(iterator: Any, rates: Tensor) -> _TensorLogs:
            if assigns_rate:
                model.optimizer.learning_rate.assign(rates[0])
            if strategy is None:
                return step(next(iterator))
            strategy.run(step, (next(iterator),))
            return dict(model.get_metrics_result())  # Outside a replica, this aggregates over all replicas.

        def run_eagerly(iterator: Any, rates: Tensor) -> _TensorLogs:
            return [run_step(iterator, rates[index:]) for index in range(len(rates))][-1]

        def run_in_graph_loop(iterator: Any, rates: Tensor) -> _TensorLogs:
            traced_step = tf.function(run_step, autograph=False).get_concrete_function(iterator, rates)
            _, logs = tf.while_loop(
                lambda index, _: index < tf.size(rates),
                lambda index, _: (index + 1, traced_step(iterator, rates[index:])),
                (0, tf.nest.map_structure(lambda log: tf.zeros(log.shape, log.dtype), traced_step.structured_outputs)),
                parallel_iterations=1,
            )
            return dict(logs)

        if model.run_eagerly:
            return run_eagerly
        function = tf.function(
            run_step if self.devices.max_steps_per_execution == 1 else run_in_graph_loop, autograph=False
        )
        traced: list[Callable[[Any, Tensor], _TensorLogs]] = []

        def run_execution(iterator: Any, rates: Tensor) -> _TensorLogs:
            if not traced:
                traced.append(function.get_concrete_function(iterator, tf.TensorSpec([None])))
            return traced[0](iterator, rates)

        return run_execution


def _make_tensor_spec(array: Array, dynamic_axis_count: int) -> tf.TensorSpec:
    return tf.TensorSpec([None] * dynamic_axis_count + list(array.shape[dynamic_axis_count:]), array.dtype)


def _to_floats(logs: _TensorLogs) -> Logs:
    return {name: float(value) for name, value in logs.items()}
