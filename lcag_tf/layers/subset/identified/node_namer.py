"""The classification of a tree's nodes as particles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf import species
from lcag_tf.layers.base import CompositeLayer, register_serializable
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.ops.sets import SetRelations
from lcag_tf.ops.tensors import add_last_axis, cast_to_float, gather_slices

_HIDDEN_DIM = 64


@register_serializable
class NodeNamer(CompositeLayer):
    """An MLP on a node's embedding, and on the summed embeddings of its descendants and of its ancestors.

    Args:
        width: The width of the embeddings.
        names: The PDG ids of the classes, which must include the antiparticle of each.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> NodeNamer(8, [111, 421, -421])(np.ones((1, 1, 2)), np.ones((1, 1, 8))).shape
        TensorShape([1, 1, 3])
    """

    def __init__(self, width: int, names: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        conjugates = [species.get_conjugate(name) for name in names]
        if missing := sorted(set(conjugates) - set(names)):
            raise ValueError(f"`names` must include the antiparticles {missing}. Received: names={names}")
        self.conjugate_indices = np.array([list(names).index(name) for name in conjugates], dtype=np.int32)
        self.hidden = RowDense(3 * width, _HIDDEN_DIM, "relu")
        self.head = RowDense(_HIDDEN_DIM, len(names), gain=0.3)
        self.built = True

    def call(self, family: Tensor, embedding: Tensor, sign: Tensor = None) -> Tensor:
        """Classify each node.

        Args:
            family: [batch, nodes, leaves], ones on each node's leaves. Rows of zeros are skipped.
            embedding: [batch, nodes, width].
            sign: [batch, 1], -1 where `embedding` is that of the event's charge conjugate, or None.

        Returns:
            Logits [batch, nodes, names].
        """
        is_descendant = cast_to_float(SetRelations(family, family).is_subset)
        descendant_sums = ops.matmul(ops.swapaxes(is_descendant, 1, 2), embedding)
        ancestor_sums = ops.matmul(is_descendant, embedding)
        logits = self.head(self.hidden(ops.concatenate([embedding, descendant_sums, ancestor_sums], axis=-1)))
        if sign is None:
            return logits
        return ops.where(add_last_axis(sign) < 0, gather_slices(logits, self.conjugate_indices, axis=2), logits)
