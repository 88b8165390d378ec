"""The outputs that every tree model returns."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, register_serializable
from lcag_tf.layers.outputs.calibration import Calibration
from lcag_tf.lcag import MAX_LEAVES
from lcag_tf.ops.families import convert_family_to_matrices, find_lowest_ancestors
from lcag_tf.ops.tensors import cast_to_float, gather_per_event


@register_serializable
class TreeOutputs(MaskedLayer):
    """Converts a tree to its LCAG matrix, with calibrated probabilities.

    The root has probability 1, and so has the only tree of one or two leaves. An exported model cannot reject its
    input, so the probability is NaN for an event with no leaves, with more than 40, or with a NaN logit.

    Args:
        strays: Whether a tree may exclude leaves. The root's probability is then calibrated like any node's.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> family = np.array([[[1.0, 1, 0], [1, 1, 1]]])
        >>> TreeOutputs()(family, np.zeros(1), np.zeros((1, 2)), np.ones((1, 3), bool))["lcag"].numpy().tolist()
        [[[0, 1, 2], [1, 0, 2], [2, 2, 0]]]
    """

    def __init__(self, *, strays: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strays = strays
        self.tree_calibration = Calibration()
        self.node_calibration = Calibration()
        self.built = True

    def call(
        self, family: Tensor, tree_logits: Tensor, node_logits: Tensor, mask: Tensor, names: Tensor = None
    ) -> dict[str, Tensor]:
        """Compute the outputs. In every matrix, the pairs of a leaf that is in no node are 0.

        Args:
            family: [batch, nodes, leaves], ones on each node's leaves. Rows of zeros are skipped.
            tree_logits: [batch], the logit that the tree is correct.
            node_logits: [batch, nodes], the logit that each node is correct.
            mask: [batch, leaves], true on real leaves.
            names: [batch, nodes], the PDG id of each node, or None.

        Returns:
            `lcag`, int32 [batch, leaves, leaves], in pull-down form, with 0 on the diagonal and -1 on padding;
                `probability` [batch]; `node_probability` [batch, leaves, leaves], that of each pair's lowest common
                ancestor, with 1 on the diagonal and 0 on padding; and with `names`, `ancestor`, int32 [batch, leaves,
                leaves], that ancestor's PDG id, or 0 or -1 where `lcag` has that value.
        """
        leaf_count = ops.sum(cast_to_float(mask), axis=1)
        is_uncertain = leaf_count[:, None] > (2 if self.strays else ops.sum(family, axis=-1))
        node_probability = ops.where(is_uncertain, self.node_calibration(node_logits), 1.0)
        matrices = convert_family_to_matrices(family, node_probability, mask)
        lcag = matrices.lcag
        probability = ops.where(leaf_count > 2, self.tree_calibration(tree_logits), 1.0)
        is_invalid = (leaf_count < 1) | (leaf_count > MAX_LEAVES) | ops.isnan(tree_logits)
        probability = ops.where(is_invalid, float("nan"), probability)
        outputs = {"lcag": lcag, "probability": probability, "node_probability": matrices.values}
        if names is not None:
            ancestor_rows = ops.reshape(find_lowest_ancestors(family), [ops.shape(lcag)[0], -1])
            ancestor_names = ops.reshape(gather_per_event(names, ancestor_rows), ops.shape(lcag))
            outputs["ancestor"] = ops.where(lcag > 0, ancestor_names, lcag)
        return outputs

    def compute_output_spec(
        self, family: Tensor, tree_logits: Tensor, node_logits: Tensor, mask: Tensor, names: Tensor = None
    ) -> dict[str, Any]:
        matrix_shape: Shape = (*mask.shape, mask.shape[1])
        return {
            "lcag": keras.KerasTensor(matrix_shape, "int32"),
            "probability": keras.KerasTensor(matrix_shape[:1]),
            "node_probability": keras.KerasTensor(matrix_shape),
            **({} if names is None else {"ancestor": keras.KerasTensor(matrix_shape, "int32")}),
        }
