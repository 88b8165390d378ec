"""The model that is exported: a predictor with the input and output conventions of a deployment."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.inference.batching import get_fixed_particle_count
from abcnet_tf.core.types import Tensor


def make_serving_model(
    predictor: keras.Model, particle_count: int | None = None, finite_outputs: Collection[str] = ()
) -> keras.Model:
    """Wrap a predictor so that an event without particles has NaN in its float outputs.

    Args:
        predictor: A functional model with dicts of inputs and outputs.
        particle_count: The length to fix the particle axis to. If it is free, both it and the event axis may be 0.
        finite_outputs: The outputs that keep their padding value for an event without particles.

    Returns:
        A functional model with the same weights, and the same names of inputs and outputs.
    """
    inputs = {
        name: keras.Input(batch_shape=_fix_particle_axes(tensor.shape, particle_count), dtype=tensor.dtype, name=name)
        for name, tensor in predictor.input.items()
    }
    return keras.Model(inputs, _ServingLayer(predictor, particle_count, finite_outputs)(inputs))


def get_axis_names(shape: Sequence[int | None]) -> list[str | int]:
    """Return `shape` with "events" or "particles" in place of each free axis."""
    return [("particles" if axis else "events") if length is None else length for axis, length in enumerate(shape)]


class _ServingLayer(keras.layers.Layer):
    def __init__(self, predictor: keras.Model, particle_count: int | None, finite_outputs: Collection[str]) -> None:
        super().__init__(autocast=False)
        self.predictor = predictor
        self.particle_count = particle_count
        self.finite_outputs = frozenset(finite_outputs)
        self.built = True

    def compute_output_spec(self, inputs: Any) -> dict[str, keras.KerasTensor]:
        return {
            name: keras.KerasTensor(_fix_particle_axes(tensor.shape, self.particle_count), tensor.dtype)
            for name, tensor in self.predictor.output.items()
        }

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if "mask" not in inputs:
            return self.predictor(inputs)
        if self.particle_count is None and get_fixed_particle_count(self.predictor) is None:
            outputs = self._predict_with_nonempty_axes(inputs)
        else:
            outputs = dict(self.predictor(inputs))
        has_particles = ops.any(inputs["mask"], axis=1)
        for name, output in outputs.items():
            if keras.backend.is_float_dtype(output.dtype) and name not in self.finite_outputs:
                condition = has_particles[:, *[None] * (len(self.predictor.output[name].shape) - 1)]
                outputs[name] = ops.where(condition, output, float("nan"))
        return outputs

    def _predict_with_nonempty_axes(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Pad an empty event or particle axis to length 1, since many operations reject empty tensors."""
        event_count, slot_count = ops.shape(inputs["mask"])
        padded = {name: _pad_empty_axes(inputs[name], tensor.shape) for name, tensor in self.predictor.input.items()}
        outputs = {}
        for name, output in self.predictor(padded).items():
            slices = [slice(length or slot_count) for length in self.predictor.output[name].shape[1:]]
            outputs[name] = output[:event_count, *slices]
        return outputs


def _pad_empty_axes(tensor: Tensor, declared_shape: Sequence[int | None]) -> Tensor:
    for axis, length in enumerate(declared_shape):
        if length is None:
            shape = list(ops.shape(tensor))
            shape[axis] = ops.maximum(1 - shape[axis], 0)
            tensor = ops.concatenate([tensor, ops.zeros(shape, tensor.dtype)], axis)
    return tensor


def _fix_particle_axes(shape: Sequence[int | None], particle_count: int | None) -> tuple[int | None, ...]:
    return (None, *(particle_count if length is None else length for length in shape[1:]))
