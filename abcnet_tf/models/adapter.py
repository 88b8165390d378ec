"""Wrapping a user's own Keras model as a `Tagger` or a `Segmenter`, for prediction, evaluation and export."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.model_probe import InputLayout, ModelCaller, OutputSpec, count_particle_axes, probe_output
from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.inputs.cloud import CloudInput
from abcnet_tf.models.classifier import Classifier
from abcnet_tf.models.segmenter import Segmenter
from abcnet_tf.models.tagger import Tagger

_TASK_LAYOUTS = {
    "globals": InputLayout("float32", ("width",)),
    "charged": InputLayout("bool", ("particles",)),
    "puppi_weight": InputLayout("float32", ("particles",)),
    "sk_weight": InputLayout("float32", ("particles",)),
    "npu": InputLayout("float32", ()),
}


class AdaptedTagger(Tagger):
    """A user's per-jet model as a `Tagger`. It has no attention coefficients, and cannot be saved."""

    def __init__(self, caller: ModelCaller, output_spec: OutputSpec) -> None:
        _initialize_classifier(self, caller, output_spec)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("save the wrapped model instead")


class AdaptedSegmenter(Segmenter):
    """A user's per-particle model as a `Segmenter`. It cannot be saved."""

    def __init__(self, caller: ModelCaller, output_spec: OutputSpec) -> None:
        _initialize_classifier(self, caller, output_spec)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("save the wrapped model instead")


def adapt_user_model[Expected: Classifier](
    model: keras.Model, loss_config: Any, expected_type: type[Expected]
) -> Expected:
    """Wrap a Keras model whose inputs have this package's names. The wrapper shares its weights.

    Args:
        model: A functional model, or a subclassed model that has been called on a dict. Its attribute `classes`, if
            it has one, names the classes.
        loss_config: The serialized loss that `model` was compiled with, or None.
        expected_type: `Tagger` or `Segmenter`.

    Returns:
        A model whose output is the probability of each class: [batch, classes] or [batch, particles, classes].

    Raises:
        InputError: If the inputs are unknown, or if the output is not a padding-independent classification.
    """
    caller = ModelCaller(model, _TASK_LAYOUTS)
    output_spec = probe_output(caller, loss_config)
    if output_spec.particle_axis_count > 1:
        raise InputError("has one output per pair of particles; such a model is for lcag")
    adapted = (AdaptedSegmenter if output_spec.particle_axis_count else AdaptedTagger)(caller, output_spec)
    if not isinstance(adapted, expected_type):
        level = "particle" if output_spec.particle_axis_count else "jet"
        raise InputError(f"has one output per {level}, but a {expected_type.__name__} is required")
    return adapted


def is_per_particle_model(model: keras.Model) -> bool:
    """Return whether `model` labels particles. It is false for a model that `adapt_user_model` cannot call."""
    if isinstance(model, Classifier):
        return isinstance(model, Segmenter)
    with suppress(InputError):
        return count_particle_axes(ModelCaller(model, _TASK_LAYOUTS)) == 1
    return False


class _DeclaredInputs(CloudInput):
    """Declares the inputs of a user's model. It computes no features."""

    def __init__(self, caller: ModelCaller) -> None:
        super().__init__()
        self.caller = caller

    def inputs(self) -> dict[str, keras.KerasTensor]:
        return self.caller.create_inputs()


class _ClassProbabilities(keras.layers.Layer):
    """Calls a user's model, and converts its output to probabilities, with zeros on padding."""

    def __init__(self, caller: ModelCaller, output_spec: OutputSpec) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.model = caller.model  # Tracks the weights.
        self.caller = caller
        self.output_spec = output_spec
        self.built = True

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        particle_axes = [self.caller.particle_count] * self.output_spec.particle_axis_count
        return keras.KerasTensor((None, *particle_axes, self.output_spec.class_count))

    def call(self, inputs: Mapping[str, Tensor]) -> Tensor:
        spec = self.output_spec
        output = self.caller.compute_output(inputs)
        if len(output.shape) == 1 + spec.particle_axis_count:
            output = ops.expand_dims(output, -1)
        if spec.has_logits:
            output = ops.sigmoid(output) if spec.column_count == 1 else ops.softmax(output)
        if spec.column_count == 1:
            output = ops.concatenate([1 - output, output], axis=-1)
        return zero_padding(output, inputs["mask"]) if spec.particle_axis_count and "mask" in inputs else output


def _initialize_classifier(classifier: Classifier, caller: ModelCaller, output_spec: OutputSpec) -> None:
    classes = getattr(caller.model, "classes", None)
    if not isinstance(classes, list | tuple):
        classes = output_spec.class_count
    elif len(classes) != output_spec.class_count:
        raise InputError(
            f"`model.classes` has {len(classes)} names, but the output has {output_spec.class_count} classes"
        )
    network = _ClassProbabilities(caller, output_spec)
    Classifier.__init__(
        classifier,
        classes,
        _DeclaredInputs(caller),
        network,
        lambda inputs, _head: network(inputs),
        trained_range=None,
        name=caller.model.name,
        trainable=True,
    )
