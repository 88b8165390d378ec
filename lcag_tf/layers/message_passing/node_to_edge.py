"""Edge features from the features of their two nodes."""

from typing import Any

import keras

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, check_minimum, register_serializable
from lcag_tf.ops.graph import LeafGraph, create_leaf_graph


@register_serializable
class NodeToEdge(MaskedLayer):
    """The NRI's node-to-edge step with the dense layer that follows it: e_ij = W [h_i, h_j] + b.

    It is computed as W₁ h_i + W₂ h_j + b, which takes a matrix multiplication per leaf instead of one per pair.

    Args:
        units: The number of features of an edge.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> NodeToEdge(8)(np.ones((2, 5, 4)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 5, 8])
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_minimum(1, units=units)
        self.units = units

    def build(self, nodes_shape: Shape) -> None:
        self.first = keras.layers.Dense(self.units)
        self.second = keras.layers.Dense(self.units, use_bias=False)
        self.first.build((None, nodes_shape[-1]))
        self.second.build((None, nodes_shape[-1]))

    def call(self, nodes: Tensor, mask: Tensor) -> Tensor:
        """Compute an edge for each ordered pair of leaves.

        Args:
            nodes: [batch, leaves, features].
            mask: [batch, leaves], true on real leaves.

        Returns:
            [batch, leaves, leaves, units], zero on padding.
        """
        graph = create_leaf_graph(mask)
        return graph.unpack_edges(self.call_packed(graph.nodes.pack_rows(nodes), graph))

    def call_packed(self, nodes: Tensor, graph: LeafGraph) -> Tensor:
        """`call` on the rows of `graph`: [node rows, features] → [edge rows, units]."""
        return graph.add_endpoints(self.first(nodes), self.second(nodes))

    def compute_output_shape(self, nodes_shape: Shape) -> Shape:
        return (*nodes_shape[:2], nodes_shape[1], self.units)
