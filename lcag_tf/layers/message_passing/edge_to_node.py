"""The aggregation of edge features into node features."""

from typing import Any

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, Shape, register_serializable
from lcag_tf.ops.graph import LeafGraph, create_leaf_graph


@register_serializable
class EdgeToNode(MaskedLayer):
    """The NRI's edge-to-node step: h_i = Σ_j e_ij over the real leaves j, or the mean of those terms.

    Args:
        aggregation: "sum", as in the paper, or "mean", as in its authors' code.
        self_edges: Whether e_ii is one of the terms.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> EdgeToNode()(np.ones((2, 5, 5, 8)), np.ones((2, 5), bool)).shape
        TensorShape([2, 5, 8])
    """

    def __init__(self, aggregation: str = "mean", *, self_edges: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if aggregation not in ("sum", "mean"):
            raise ValueError(f"`aggregation` must be 'sum' or 'mean'. Received: aggregation={aggregation!r}")
        self.aggregation = aggregation
        self.self_edges = self_edges

    def call(self, edges: Tensor, mask: Tensor) -> Tensor:
        """Aggregate the edges of each leaf.

        Args:
            edges: [batch, leaves, leaves, features].
            mask: [batch, leaves], true on real leaves.

        Returns:
            [batch, leaves, features], zero on padding.
        """
        graph = create_leaf_graph(mask)
        return graph.nodes.unpack_rows(self.call_packed(graph.pack_edges(edges), graph))

    def call_packed(self, edges: Tensor, graph: LeafGraph) -> Tensor:
        """`call` on the rows of `graph`: [edge rows, features] → [node rows, features]."""
        sums = graph.sum_edges_per_node(edges, self_edges=self.self_edges)
        if self.aggregation == "sum":
            return sums
        term_count = graph.nodes.broadcast_to_rows(graph.nodes.count_per_event()) - float(not self.self_edges)
        return sums / ops.cast(ops.maximum(term_count, 1.0), sums.dtype)

    def compute_output_shape(self, edges_shape: Shape) -> Shape:
        return (*edges_shape[:2], edges_shape[-1])
