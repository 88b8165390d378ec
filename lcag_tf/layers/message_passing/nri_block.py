"""One round of the NRI's message passing."""

from typing import Any

import keras

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, check_minimum, register_serializable
from lcag_tf.layers.message_passing.edge_to_node import EdgeToNode
from lcag_tf.layers.message_passing.mlp import MLP
from lcag_tf.layers.message_passing.node_to_edge import NodeToEdge
from lcag_tf.ops.graph import LeafGraph, create_leaf_graph


@register_serializable
class NRIBlock(MaskedLayer):
    """Edges to nodes and back: h_i = f_v(mean_j f_e(e_ij)), then e'_ij = f([h_i, h_j, e_ij]). Each f is an `MLP`.

    Args:
        width: The number of units of every dense layer.
        extra_mlps: The number of additional perceptrons in each of the three `MLP`s.
        dropout: The fraction of units that are dropped in training.
        batch_norm: Whether each perceptron ends in batch normalization, over real leaves and pairs only.
        aggregation: "sum" or "mean", as in `EdgeToNode`.
        self_edges: Whether e_ii contributes to h_i.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> NRIBlock(16)(np.ones((2, 5, 5, 8)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 5, 16])
    """

    def __init__(
        self,
        width: int,
        *,
        extra_mlps: int = 0,
        dropout: float = 0.0,
        batch_norm: bool = True,
        aggregation: str = "mean",
        self_edges: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_minimum(0, extra_mlps=extra_mlps)
        self.width = width
        mlp_options: dict[str, Any] = {"repeats": 1 + extra_mlps, "dropout": dropout, "batch_norm": batch_norm}
        self.edge_mlp = MLP(width, **mlp_options)
        self.to_node = EdgeToNode(aggregation, self_edges=self_edges)
        self.node_mlp = MLP(width, **mlp_options)
        self.to_edge = NodeToEdge(width)
        self.skip = keras.layers.Dense(width, use_bias=False)
        self.joined_mlp = MLP(width, projected=True, **mlp_options)

    def build(self, edges_shape: Shape) -> None:
        for layer in (self.edge_mlp, self.skip):
            layer.build((None, edges_shape[-1]))
        for layer in (self.node_mlp, self.to_edge, self.joined_mlp):
            layer.build((None, self.width))

    def call(self, edges: Tensor, mask: Tensor, training: bool = False) -> Tensor:
        """Update the edges.

        Args:
            edges: [batch, leaves, leaves, features].
            mask: [batch, leaves], true on real leaves.
            training: Whether dropout and the batch's statistics apply.

        Returns:
            [batch, leaves, leaves, width], zero on padding.
        """
        graph = create_leaf_graph(mask)
        return graph.unpack_edges(self.call_packed(graph.pack_edges(edges), graph, training=training))

    def call_packed(self, edges: Tensor, graph: LeafGraph, *, training: bool = False) -> Tensor:
        """`call` on the rows of `graph`: [edge rows, features] → [edge rows, width]."""
        messages = self.edge_mlp(edges, mask=graph.edges.row_mask, training=training)
        nodes = self.node_mlp(self.to_node.call_packed(messages, graph), mask=graph.nodes.row_mask, training=training)
        joined = self.to_edge.call_packed(nodes, graph) + self.skip(edges)
        return self.joined_mlp(joined, mask=graph.edges.row_mask, training=training)

    def compute_output_shape(self, edges_shape: Shape) -> Shape:
        return (*edges_shape[:-1], self.width)
