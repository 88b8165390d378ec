"""Makes stock `fit` and `evaluate` trace a model once under TensorFlow."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import keras

from abcnet_tf.core.training.keras_internals import build_loss_and_metrics

type _IteratorFunction = Callable[[Any], Any]


class SingleTraceMixin:
    """A mixin for `keras.Model` that traces each step for the signature of the dataset.

    Keras traces for the shape of the first batch, again because that trace creates the variables of the optimizer and
    the metrics, and again when the batch axis and the particle axis first change.
    """

    train_function: _IteratorFunction | None
    test_function: _IteratorFunction | None

    def make_train_function(self: Any, force: bool = False) -> None:
        """Keras's hook, which sets `train_function`."""
        if self.train_function is None or force:
            super().make_train_function(force)  # type: ignore[misc]
            self.train_function = _wrap_function(self, self.train_function, is_training=True)

    def make_test_function(self: Any, force: bool = False) -> None:
        """Keras's hook, which sets `test_function`."""
        if self.test_function is None or force:
            super().make_test_function(force)  # type: ignore[misc]
            self.test_function = _wrap_function(self, self.test_function, is_training=False)


def _wrap_function(model: keras.Model, stock_function: _IteratorFunction, *, is_training: bool) -> _IteratorFunction:
    """Return a replacement for `stock_function`, which still serves all but dense tf.data batches on one device."""
    if keras.backend.backend() != "tensorflow" or model.run_eagerly or model.steps_per_execution != 1:
        return stock_function
    tensorflow = import_module("tensorflow")
    if model.distribute_strategy is not tensorflow.distribute.get_strategy() or tensorflow.distribute.has_strategy():
        return stock_function
    step = tensorflow.autograph.experimental.do_not_convert(model.train_step if is_training else model.test_step)
    function = tensorflow.function(step, autograph=False, jit_compile=model.jit_compile)
    traces: list[tuple[Any, Any]] = []

    def get_trace(signature: Any) -> Any:
        if trace := next((trace for known, trace in traces if known == signature), None):
            return trace
        if not all(type(spec) is tensorflow.TensorSpec and spec.shape.rank for spec in keras.tree.flatten(signature)):
            return None
        build_loss_and_metrics(model, signature)
        if is_training and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        traces.append((signature, trace := function.get_concrete_function(signature)))
        return trace

    def run_step(iterator: Any) -> Any:
        trace = get_trace(iterator.element_spec) if isinstance(iterator, tensorflow.data.Iterator) else None
        return stock_function(iterator) if trace is None else trace(next(iterator))

    return run_step
