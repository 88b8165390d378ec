"""Determining the inputs of a user's own Keras model, and the meaning of its output on synthetic events."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.errors import InputError, format_names, format_suggestion, summarize_error
from abcnet_tf.core.inference.verification import make_example_batch
from abcnet_tf.core.ops.backend import disable_tensor_float_32
from abcnet_tf.core.types import Array, Columns, Tensor


class InputLayout(NamedTuple):
    """The dtype of an input, and its axes after the batch axis. The length of "width" is taken from the model."""

    dtype: str
    axes: tuple[Literal["particles", "width"] | int, ...]


_COMMON_LAYOUTS = {
    "p4": InputLayout("float32", ("particles", 4)),
    "mask": InputLayout("bool", ("particles",)),
    "pdg_id": InputLayout("int32", ("particles",)),
    "features": InputLayout("float32", ("particles", "width")),
}
_PROBE_EVENT_COUNT = 8
_PROBE_PARTICLE_COUNT = 23
_EXTRA_SLOT_COUNT = 9
#: The tolerance of a probability. It allows for a model that computes in bfloat16.
_TOLERANCE = 2e-2
_FLOAT32_TOLERANCE = 1e-3
#: The number of random weight sets that an output must stay within [0, 1] for, to count as a probability.
_WEIGHT_SAMPLE_COUNT = 4


@dataclass(frozen=True)
class OutputSpec:
    """The meaning of a model's output.

    Attributes:
        particle_axis_count: 0, 1 or 2, for an output per event, per particle or per pair of particles.
        column_count: The number of values on the class axis. One value stands for class 1 of two classes.
        has_logits: Whether the values are logits, and not probabilities.
    """

    particle_axis_count: int
    column_count: int
    has_logits: bool

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return max(self.column_count, 2)


class ModelCaller:
    """Calls a user's model with a dict of this package's inputs, whatever structure and dtypes the model declares.

    Args:
        model: A functional model, or a subclassed model that has been called on a dict.
        task_layouts: The inputs that are accepted besides `p4`, `mask`, `pdg_id` and `features`.

    Attributes:
        particle_inputs: The names of the inputs that have a particle axis.
        input: The symbolic inputs by name, in this package's dtypes.
        particle_count: The length of the particle axis if the model fixes it, and otherwise None.

    Raises:
        InputError: If an input has an unknown name or the wrong shape.
    """

    def __init__(self, model: keras.Model, task_layouts: Mapping[str, InputLayout] | None = None) -> None:
        layouts = {**_COMMON_LAYOUTS, **(task_layouts or {})}
        self.model = model
        self._declared = _get_declared_inputs(model, layouts)
        for name, tensor in self._declared.items():
            _check_input(name, tensor.shape, layouts)
        self.particle_inputs = [name for name in self._declared if "particles" in layouts[name].axes]
        if {"p4", "features"}.isdisjoint(self.particle_inputs):
            raise InputError(f"must have the input 'p4' or 'features'; its inputs are {format_names(self._declared)}")
        lengths = [self._declared[name].shape[1] for name in self.particle_inputs]
        self.particle_count = next(filter(None, lengths), None)
        self.input = {}
        for name, tensor in self._declared.items():
            shape = (self.particle_count, *tensor.shape[2:]) if name in self.particle_inputs else tensor.shape[1:]
            self.input[name] = keras.KerasTensor((None, *shape), layouts[name].dtype)

    def create_inputs(self) -> dict[str, keras.KerasTensor]:
        """Return a new `keras.Input` for each input."""
        return {
            name: keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=name)
            for name, tensor in self.input.items()
        }

    def compute_output(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the model's only output, or its output "score", in float32. The model receives zeros on padding."""
        arguments = {}
        for name, tensor in self._declared.items():
            values = ops.convert_to_tensor(inputs[name])
            if name != "mask" and "mask" in inputs and name in self.particle_inputs:
                mask = inputs["mask"][:, :, *[None] * (len(tensor.shape) - 2)]
                is_bool = self.input[name].dtype == "bool"  # ONNX Runtime has no `Where` for booleans.
                values = ops.logical_and(mask, values) if is_bool else ops.where(mask, values, ops.zeros_like(values))
            arguments[name] = ops.cast(values, tensor.dtype)
        structure = _get_input_structure(self.model)
        if structure is None or isinstance(structure, Mapping):
            output = self.model(arguments, training=False)
        else:
            output = self.model(keras.tree.pack_sequence_as(structure, list(arguments.values())), training=False)
        outputs = keras.tree.flatten(output["score"] if isinstance(output, Mapping) and "score" in output else output)
        if len(outputs) != 1:
            raise InputError(f"has {len(outputs)} outputs; it must have one, or a dict with the key 'score'")
        return ops.cast(outputs[0], "float32")


def count_particle_axes(caller: ModelCaller) -> int:
    """Return how many axes of the model's output, after the batch axis, run over particles."""
    batch = _make_probe_batch(caller)
    batches = [batch] if caller.particle_count else [batch, _add_padding(caller, batch)]
    is_particle_axis = np.all(
        [np.equal(_run_probe(caller, one).shape[1:3], _get_particle_mask(one).shape[1]) for one in batches], axis=0
    )
    return int(np.cumprod(is_particle_axis).sum())


def probe_output(caller: ModelCaller, loss_config: Any) -> OutputSpec:
    """Determine the layout of the model's output, and whether it holds probabilities or logits.

    Args:
        caller: The model.
        loss_config: The serialized loss that the model was compiled with, or None.

    Returns:
        The meaning of the output.

    Raises:
        InputError: If the output is neither, or if it depends on the amount of padding.
    """
    batch = _make_probe_batch(caller)
    axis_count = count_particle_axes(caller)

    def compute_rows(inputs: Columns) -> Array:
        output = _run_probe(caller, inputs)
        if output.shape[:1] != (_PROBE_EVENT_COUNT,) or output.ndim > 2 + axis_count:
            raise InputError(
                f"has the output shape {output.shape} for {_PROBE_EVENT_COUNT} events; expected an event axis, "
                "any particle axes, and at most one class axis"
            )
        mask = _get_particle_mask(inputs)
        rows = output[(..., mask, mask[:, :, None] & mask[:, None, :])[axis_count]]
        return rows.reshape(len(rows), -1)

    rows = compute_rows(batch)
    if not np.isfinite(rows).all():
        raise InputError("has an output that is not finite on ordinary synthetic events with zero padding")
    tolerance = _TOLERANCE if _has_half_precision(caller.model) else _FLOAT32_TOLERANCE
    if caller.particle_count is None and not np.allclose(
        compute_rows(_add_padding(caller, batch)), rows, tolerance, tolerance
    ):
        raise InputError(
            "has an output that depends on the amount of padding, so a score would depend on the other events in "
            "its batch; apply `mask` wherever the model pools over particles, or give its inputs a fixed length"
        )
    # An untrained model's logits can lie in [0, 1], but a sigmoid or a softmax does so for all weights.
    samples = [rows]
    weights = caller.model.trainable_weights or caller.model.weights
    rng = np.random.default_rng(0)
    while len(samples) <= _WEIGHT_SAMPLE_COUNT and not _has_logit_range(np.concatenate(samples)):
        noise = [(weight, rng.normal(0, 2, weight.shape).astype(weight.dtype)) for weight in weights]
        with keras.StatelessScope(noise):
            sample = compute_rows(batch)
        samples.append(sample[np.isfinite(sample).all(axis=1)])
    return OutputSpec(axis_count, rows.shape[1], _are_logits(np.concatenate(samples), loss_config))


def _has_logit_range(rows: Array) -> bool:
    """Return whether `rows` rule out a sigmoid, a softmax, a tanh and a non-negative activation."""
    return bool(rows.min() < 0 and abs(rows).max() > 1 + _TOLERANCE)


def _are_logits(rows: Array, loss_config: Any) -> bool:
    advice = "end it with a softmax, with one sigmoid, or with logits and a loss that has from_logits=True"
    if rows.min() >= 0 and rows.max() <= 1 + _TOLERANCE:
        if rows.shape[1] > 1 and not np.allclose(rows.sum(axis=1), 1, atol=_TOLERANCE):
            raise InputError(f"has {rows.shape[1]} outputs in [0, 1] that do not sum to 1; {advice}")
        return False
    if loss_config is None:
        if not _has_logit_range(rows):
            raise InputError(f"has an output that is neither a probability nor a logit; {advice}")
    elif '"from_logits": true' not in json.dumps(loss_config):
        raise InputError(f"has an output that is not a probability, and its loss does not take logits; {advice}")
    return True


def _has_half_precision(model: keras.Model) -> bool:
    return any(layer.compute_dtype in ("float16", "bfloat16") for layer in (model, *model.layers))


def _get_input_structure(model: keras.Model) -> Any:
    """Return the symbolic inputs of a functional or sequential model, or None for a subclassed one."""
    if isinstance(model, keras.Sequential):
        return model.inputs[0] if model.built else None
    return model.input if isinstance(model, keras.Function) else None


def _get_declared_inputs(model: keras.Model, layouts: Mapping[str, InputLayout]) -> dict[str, keras.KerasTensor]:
    structure = _get_input_structure(model)
    if isinstance(structure, Mapping):
        return dict(structure)
    if structure is not None:
        return {tensor.name: tensor for tensor in keras.tree.flatten(structure)}
    shapes = (model.get_build_config() or {}).get("input_shape")
    if not isinstance(shapes, Mapping):
        raise InputError(
            "has no named inputs; a subclassed model must take one dict with keys such as 'p4' and 'mask', "
            "and must have been called once"
        )
    # The recorded shapes are those of the first batch, so their batch and particle axes are not binding.
    declared = {}
    for name, shape in shapes.items():
        dtype, axes = layouts.get(name, InputLayout("float32", ()))
        free_count = 1 + ("particles" in axes)
        declared[name] = keras.KerasTensor(
            [None if axis < free_count else size for axis, size in enumerate(shape)], dtype
        )
    return declared


def _check_input(name: str, shape: tuple[int | None, ...], layouts: Mapping[str, InputLayout]) -> None:
    if name not in layouts:
        hint = format_suggestion(name, layouts)
        raise InputError(f"has the input '{name}', which is none of {format_names(layouts)}{hint}")
    axes = layouts[name].axes
    if len(shape) != 1 + len(axes) or any(
        length is None if axis == "width" else axis not in ("particles", length)
        for axis, length in zip(axes, shape[1:], strict=True)
    ):
        raise InputError(f"its input '{name}' has shape {shape}; expected [{', '.join(map(str, ('events', *axes)))}]")


def _make_probe_batch(caller: ModelCaller) -> Columns:
    batch = make_example_batch(caller, _PROBE_EVENT_COUNT, _PROBE_PARTICLE_COUNT)
    return {name: np.nan_to_num(values) for name, values in batch.items()}


def _get_particle_mask(batch: Columns) -> Array:
    return np.asarray(batch.get("p4", batch.get("features")) != 0).any(axis=-1)


def _add_padding(caller: ModelCaller, batch: Columns) -> Columns:
    return batch | {
        name: np.pad(values, [(0, _EXTRA_SLOT_COUNT * (axis == 1)) for axis in range(values.ndim)])
        for name, values in batch.items()
        if name in caller.particle_inputs
    }


def _run_probe(caller: ModelCaller, batch: Columns) -> Array:
    try:
        with disable_tensor_float_32():
            return np.asarray(ops.convert_to_numpy(caller.compute_output(batch)))
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        shapes = ", ".join(f"{name} {values.shape}" for name, values in batch.items())
        lines = [
            line
            for line in str(error).replace("\x1b[1m", "").splitlines()
            if line and "Exception encountered" not in line
        ]
        cause = summarize_error(ValueError("\n".join(lines)))
        raise InputError(f"cannot be called on inputs of shape {shapes} ({cause})") from error
