"""Padded batches of ragged events, for `model.fit` and for the training loop."""

from collections.abc import Callable, Generator, Sequence
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np

from abcnet_tf.core.data.events import PAIR_PADDING, Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.ops.backend import has_gpu
from abcnet_tf.core.training.buckets import choose_bucket_widths
from abcnet_tf.core.training.prefetch import prefetch_results
from abcnet_tf.core.types import Array, Columns

#: Transforms a padded batch, inputs and target together, with the given random generator.
Augment = Callable[[Columns, np.random.Generator], Columns]
#: The inputs by name, the target, and optionally the sample weights.
type Batch = tuple[Any, ...]


def get_input_names(model: keras.Model) -> list[str]:
    """Return the names of the columns that a model with named inputs takes."""
    return list(model.input)


class Batches(keras.utils.PyDataset):
    """Yields every event once per epoch, in padded batches of `(inputs, target)` or `(inputs, target, weight)`.

    Particle columns have the shape [batch, width, ...], pair columns [batch, width, width, ...] and per-event columns
    [batch, ...]. The width is the particle count of the batch's largest event or, with static shapes, the next of a
    few bucket widths. The events of a batch and their augmentation do not depend on the width or on the device.

    Args:
        events: The events.
        inputs: The names of the input columns, or a model with named inputs.
        target: The name of the target column, such as `label` or `lcag`.
        batch_size: The maximum number of events in a batch. The batches of an epoch differ by at most one event.
        shuffle: Whether to shuffle the events in each epoch. Without this or `by_size`, they keep their order.
        by_size: Whether to group events of similar particle count, which saves padding. Do not train a model with
            batch normalization on such batches, because their class fractions differ.
        weight: The name of a per-event column of sample weights, which may be negative. They are divided by their
            mean absolute value, and their sum must be positive.
        augment: A function that is applied to each padded batch.
        seed: The seed of shuffling and augmentation.
        static_shapes: Whether to pad to bucket widths, so that XLA compiles at most ten shapes. Default: true under
            JAX; under TensorFlow, the `jit_compile` of the model in `inputs` or, given names, whether there is a GPU.

    Example:
        >>> held_out = Batches(validation, ["p4", "mask"], "label", shuffle=False)
        >>> model.fit(Batches(training, model, "label"), validation_data=held_out)  # doctest: +SKIP
    """

    def __init__(
        self,
        events: Events,
        inputs: Sequence[str] | keras.Model,
        target: str,
        *,
        batch_size: int = 64,
        shuffle: bool = True,
        by_size: bool = False,
        weight: str | None = None,
        augment: Augment | None = None,
        seed: int = 0,
        static_shapes: bool | None = None,
    ) -> None:
        # With one worker Keras leaves prefetching to tf.data, whose autotuner can stall an epoch's end for a minute.
        super().__init__(workers=2)
        if not len(events):
            raise InputError("at least 1 event is required to create batches; found 0")
        if batch_size < 1:
            raise InputError(f"`batch_size` must be at least 1. Received: {batch_size}")
        self.events = events if weight is None else _normalize_weights(events, weight)
        self.inputs = get_input_names(inputs) if isinstance(inputs, keras.Model) else list(inputs)
        self.target = target
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.by_size = by_size
        self.weight = weight
        self.augment = augment
        self.seed = seed
        self.static_shapes = static_shapes
        self._model = inputs if isinstance(inputs, keras.Model) else None
        self._epoch = 0
        self._is_within_epoch = False
        self._groups = self._group_events(0)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, index: int) -> Batch:
        width = self._get_padded_width(self._groups[index])
        if index == 1 and not self._is_within_epoch and self._would_keras_fix_width():
            width += 1
        return self._make_batch(self._groups[index], self._epoch, index, width)

    def on_epoch_begin(self) -> None:
        """Keras's hook: the batches that are requested from now on are trained on."""
        self._is_within_epoch = True

    def on_epoch_end(self) -> None:
        """Keras's hook: advance to the batches of the next epoch."""
        self._is_within_epoch = False
        self._epoch += 1
        self._groups = self._group_events(self._epoch)

    def iterate_epoch(self, epoch: int, first_step: int = 0, *, thread_count: int = 0) -> Generator[Batch]:
        """Iterate over the batches of any epoch. Each depends only on the seed, the epoch and its step.

        Args:
            epoch: The index of the epoch, from 0.
            first_step: The index of the first batch to yield.
            thread_count: The number of threads that prepare batches ahead of the caller. 0 disables prefetching.

        Returns:
            A generator of batches.
        """
        functions = (
            partial(self._make_batch, group, epoch, step, self._get_padded_width(group))
            for step, group in enumerate(self._group_events(epoch)[first_step:], start=first_step)
        )
        return prefetch_results(functions, thread_count) if thread_count else (function() for function in functions)

    def count_dynamic_axes(self) -> Batch:
        """Count the leading axes of each array whose length varies between batches.

        Returns:
            The counts, in the structure of a batch.
        """
        return self._to_batch({name: 1 + self._count_particle_axes(name) for name in self._column_names})

    @property
    def _column_names(self) -> list[str]:
        return [*self.inputs, self.target, *([] if self.weight is None else [self.weight])]

    @property
    def _uses_buckets(self) -> bool:
        if self.static_shapes is not None:
            return self.static_shapes
        if keras.backend.backend() != "tensorflow":
            return True
        return has_gpu() if self._model is None else bool(self._model.jit_compile)

    @cached_property
    def _bucket_widths(self) -> dict[int, list[int]]:
        groups = self._group_events(0)
        has_fixed_widths = self.by_size or not self.shuffle
        return choose_bucket_widths(
            np.array([len(group) for group in groups]),
            np.array([self._get_max_count(group) for group in groups]),
            min_largest_width=1 if has_fixed_widths else int(self.events.counts.max()),
            cost_exponent=2 if self.events.pairs else 1,
        )

    def _would_keras_fix_width(self) -> bool:
        """Before the first epoch, Keras infers a tf.data signature from batches 0 and 1, and fixes any equal axis."""
        if keras.backend.backend() != "tensorflow":
            return False
        if self._uses_buckets and len(set().union(*self._bucket_widths.values())) == 1:
            return False
        return self._get_padded_width(self._groups[0]) == self._get_padded_width(self._groups[1])

    def _count_particle_axes(self, name: str) -> int:
        return 0 if name in self.events.per_event else 2 if name in self.events.pairs else 1

    def _get_max_count(self, group: Array) -> int:
        return int(self.events.counts[group].max(initial=1))

    def _get_padded_width(self, group: Array) -> int:
        max_count = self._get_max_count(group)
        if not self._uses_buckets:
            return max_count
        return next(width for width in self._bucket_widths[len(group)] if width >= max_count)

    def _make_batch(self, group: Array, epoch: int, step: int, width: int) -> Batch:
        if self.augment is None:
            return self._to_batch(self.events[group].padded(self._column_names, width=width))
        # The number of random values that are drawn depends on the width, so bucket padding comes after augmentation.
        rng = np.random.default_rng([self.seed, epoch, step + 1])
        columns = self.augment(self.events[group].padded(self._column_names), rng)
        return self._to_batch({name: self._pad_column(name, columns[name], width) for name in self._column_names})

    def _pad_column(self, name: str, column: Array, width: int) -> Array:
        axis_count = self._count_particle_axes(name)
        if not axis_count or column.shape[1] >= width:
            return column
        shape = (len(column), *[width] * axis_count, *column.shape[1 + axis_count :])
        padded = np.full(shape, PAIR_PADDING if name in self.events.pairs else 0, column.dtype)
        padded[tuple(map(slice, column.shape))] = column
        return padded

    def _to_batch(self, columns: dict[str, Any]) -> Batch:
        other_names = self._column_names[len(self.inputs) :]
        return {name: columns[name] for name in self.inputs}, *(columns[name] for name in other_names)

    def _group_events(self, epoch: int) -> list[Array]:
        """Return the event indices of each batch. Stored runs resume in the middle of these lists."""
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.events)) if self.shuffle else np.arange(len(self.events))
        if self.by_size:
            order = order[np.argsort(self.events.counts[order], kind="stable")]
        groups = np.array_split(order, -(-len(order) // self.batch_size))
        return [groups[index] for index in rng.permutation(len(groups))] if self.shuffle else groups


def _normalize_weights(events: Events, name: str) -> Events:
    """Weights of the size of cross-sections would vanish beside Adam's epsilon. A signed mean can be near 0."""
    if name not in events.per_event:
        raise InputError(f"the events have no per-event column '{name}' to use as `weight`")
    weights = events.per_event[name]
    if not (total := weights.sum(dtype=np.float64)) > 0:
        raise InputError(f"the sum of '{name}' over the {len(events):,} events must be positive. Received: {total:g}")
    return events.with_columns(**{name: weights / np.abs(weights).mean()})
