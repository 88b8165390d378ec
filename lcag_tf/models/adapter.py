"""Wrapping a user's own Keras model as a `PairModel`, for prediction, evaluation and export."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.model_probe import ModelCaller, OutputSpec, probe_output
from abcnet_tf.core.types import Tensor
from lcag_tf.layers import TreeOutputs
from lcag_tf.models.losses import LCAGLoss
from lcag_tf.models.pair_model import PairModel

#: Keeps the logarithm of a probability that has underflowed finite.
_MIN_PROBABILITY = 1e-30


class AdaptedPairModel(PairModel):
    """A user's classifier of leaf pairs as a `PairModel` with the same weights. It cannot be saved.

    Args:
        model: A functional model, or a subclassed model that has been called on a dict. Its output holds logits or
            a softmax, [batch, leaves, leaves, classes]. If its attribute `strays` is true, class 0 marks leaves that
            belong to no tree.
        loss_config: The serialized loss that `model` was compiled with, or None.

    Raises:
        InputError: If the inputs are unknown, or if the output is not a padding-independent classification of pairs.
    """

    def __init__(self, model: keras.Model, loss_config: Any) -> None:
        caller = ModelCaller(model)
        if "mask" not in caller.input or caller.particle_count is not None:
            raise InputError("must have the input 'mask', and a leaf axis of any length")
        is_lcag_loss = isinstance(loss_config, Mapping) and loss_config.get("class_name") == LCAGLoss.__name__
        output_spec = probe_output(caller, None if is_lcag_loss else loss_config)
        if output_spec.particle_axis_count != 2 or output_spec.column_count < 2:
            raise InputError("is not a model for trees: its output must be [events, leaves, leaves, classes]")
        inputs = caller.create_inputs()
        logits = _PairLogits(caller, output_spec)(inputs)
        super(PairModel, self).__init__(inputs=inputs, outputs=logits, name=model.name)  # Skips the encoder's set-up.
        self.strays = bool(getattr(model, "strays", False))
        self.tree_outputs = TreeOutputs(strays=self.strays)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("save the wrapped model instead")


class _PairLogits(keras.layers.Layer):
    """Calls a user's model, and converts its output to symmetric logits with zeros on padding."""

    def __init__(self, caller: ModelCaller, output_spec: OutputSpec) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.model = caller.model  # Tracks the weights.
        self.caller = caller
        self.output_spec = output_spec
        self.built = True

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, None, None, self.output_spec.class_count))

    def call(self, inputs: Mapping[str, Tensor]) -> Tensor:
        output = self.caller.compute_output(inputs)
        logits = output if self.output_spec.has_logits else ops.log(ops.maximum(output, _MIN_PROBABILITY))
        pair_mask = ops.logical_and(inputs["mask"][:, :, None, None], inputs["mask"][:, None, :, None])
        return ops.where(pair_mask, (logits + ops.transpose(logits, [0, 2, 1, 3])) / 2, 0.0)
