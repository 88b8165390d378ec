"""The base class of the encoders that apply attention to the leaves, and then form pairs."""

from typing import Any

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import Shape, check_minimum
from lcag_tf.layers.message_passing.mlp import MLP
from lcag_tf.layers.message_passing.node_to_edge import NodeToEdge
from lcag_tf.layers.pairwise.pair_encoder import PairEncoder
from lcag_tf.ops.graph import LeafGraph


class AttentionEncoder(PairEncoder):
    """Leaves → MLP → a subclass's `apply_blocks` → node-to-edge → MLP → logits.

    A subclass's constructor creates its blocks and then calls `create_pair_layers`. Stored optimizer states depend on
    that order.
    """

    trainable: bool

    def __init__(self, classes: int, width: int, heads: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(classes, width, **kwargs)
        check_minimum(1, heads=heads)
        if width % heads:
            raise ValueError(f"`width` must be a multiple of `heads`. Received: width={width}, heads={heads}")
        self.leaf_mlp = MLP(width, dropout=dropout)

    def create_pair_layers(self, final_mlps: int) -> None:
        """Create the layers that follow the blocks, with `final_mlps` perceptrons."""
        self.to_edge = NodeToEdge(self.width)
        self.final_mlp = MLP(self.width, repeats=final_mlps, dropout=self.leaf_mlp.dropout, projected=True)

    def build_blocks(self) -> None:
        """Build the layers that `apply_blocks` uses."""
        raise NotImplementedError

    def apply_blocks(self, nodes: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        """Apply attention to the rows of `graph`: [node rows, width] → [node rows, width]."""
        raise NotImplementedError

    def build(self, leaves_shape: Shape) -> None:
        self.leaf_mlp.build(leaves_shape)
        self.build_blocks()
        if not self.trainable:
            # Freezes the sublayers that the attention layers have just created. Only a changed value propagates.
            self.trainable = True
            self.trainable = False
        for layer in (self.to_edge, self.final_mlp):
            layer.build((None, self.width))

    def encode_edges(self, leaves: Tensor, graph: LeafGraph, training: bool) -> Tensor:
        nodes = self.leaf_mlp(leaves, mask=graph.nodes.row_mask, training=training)
        edges = self.to_edge.call_packed(self.apply_blocks(nodes, graph, training), graph)
        return self.final_mlp(edges, mask=graph.edges.row_mask, training=training)
