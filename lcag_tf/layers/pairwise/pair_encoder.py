"""The base class of the networks that classify each pair of leaves."""

from typing import Any

import keras
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, check_minimum
from lcag_tf.ops.graph import LeafGraph, create_leaf_graph


class PairEncoder(MaskedLayer):
    """Computes LCAG logits: a subclass's `encode_edges`, a dense layer, and the average with the transpose.

    Args:
        classes: The highest generation plus one.
        width: The number of features that `encode_edges` returns.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(self, classes: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_minimum(2, classes=classes)
        self.classes = classes
        self.width = width
        self.logits = keras.layers.Dense(classes)
        self.logits.build((None, width))

    def encode_edges(self, leaves: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        """Compute the features of each pair on the rows of `graph`: [node rows, features] → [edge rows, width]."""
        raise NotImplementedError

    def call(self, leaves: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        """Classify each pair of leaves.

        Args:
            leaves: [batch, leaves, features].
            mask: [batch, leaves], true on real leaves.
            training: Whether dropout and the batch's statistics apply.

        Returns:
            Logits [batch, leaves, leaves, classes], symmetric, and zero on padding.
        """
        graph = create_leaf_graph(mask)
        logits = graph.unpack_edges(self.logits(self.encode_edges(graph.nodes.pack_rows(leaves), graph, training)))
        return (logits + ops.transpose(logits, [0, 2, 1, 3])) / 2

    def compute_output_shape(self, leaves_shape: Shape) -> Shape:
        return (*leaves_shape[:2], leaves_shape[1], self.classes)
