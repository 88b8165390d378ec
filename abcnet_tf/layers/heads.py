"""The per-edge computation of `GAPLayer`, which takes most of its time, in two memory layouts."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from keras import ops

from abcnet_tf.core.ops.indexing import gather_rows
from abcnet_tf.core.ops.packing import DynamicPacking, reduce_extremum, reduce_max_with_gradient
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.neighbours import Graph

#: The min head width for which `SeparateHeads` is faster on a CPU.
_MIN_SEPARATE_WIDTH = 64


class PooledEdges(NamedTuple):
    """The result of `AttentionHeads.pool_edges`."""

    attention: Tensor  # [rows, heads * width]
    maximum: Tensor  # [rows, heads * width]
    coefficients: Tensor  # [rows, heads, k]


class AttentionHeads(ABC):
    """Attention heads on a graph. Edge features are a list with one tensor for each group of heads.

    Args:
        graph: The edges.
        head_count: The number of heads.
        width: The number of features per head.
    """

    #: The neighbour axis of the edge features.
    neighbour_axis: int

    def __init__(self, graph: Graph, head_count: int, width: int) -> None:
        self.graph = graph
        self.head_count = head_count
        self.width = width

    @abstractmethod
    def convert_layout(self, values: Tensor) -> Tensor:
        """Convert [k, rows, ...] to the axis order of the edge features, or back."""

    @abstractmethod
    def _split_groups(self, values: Tensor, axis: int = 1) -> list[Tensor]:
        """Split the `axis` that runs over all heads into one tensor for each group."""

    @abstractmethod
    def _gather_neighbours(self, values: Tensor) -> Tensor:
        """Gather `values` [rows, features] in the layout of the edge features."""

    @abstractmethod
    def _sum_weighted_edges(self, edges: Tensor, coefficients: Tensor) -> Tensor:
        """Sum one group's `edges` over the neighbours, with `coefficients` [k, rows, heads of the group]."""

    def compute_edges(self, centers: Tensor, neighbours: Tensor, pairs: Tensor, pair_kernel: Tensor) -> list[Tensor]:
        """Return `centers`ᵢ + `neighbours`ⱼ, each [rows, heads * width], plus any `pairs`ᵢⱼ @ `pair_kernel`."""
        edges = [
            ops.expand_dims(center, self.neighbour_axis) + self._gather_neighbours(neighbour)
            for center, neighbour in zip(self._split_groups(centers), self._split_groups(neighbours), strict=True)
        ]
        if pairs is None:
            return edges
        pairs = self.convert_layout(pairs)
        kernels = self._split_groups(pair_kernel)
        return [group + self._project_edges(pairs, kernel) for group, kernel in zip(edges, kernels, strict=True)]

    def expand_to_kernel(self, vector: Tensor) -> Tensor:
        """[heads * width, 1] → block-diagonal [heads * width, heads], which gives each head's dot product."""
        head_count = vector.shape[0] // self.width
        if head_count == 1:
            return vector
        return vector * ops.convert_to_tensor(np.repeat(np.eye(head_count), self.width, axis=0), vector.dtype)

    def pool_edges(self, edges: list[Tensor], self_logits: Tensor, vector: Tensor) -> PooledEdges:
        """Pool ReLU(`edges`). The logits are `self_logits` [rows, heads] plus the dot products with `vector`."""
        groups = zip(edges, self._split_groups(self_logits), self._split_groups(vector, axis=0), strict=True)
        results = [self._pool_group(*group) for group in groups]
        if len(results) == 1:
            return results[0]
        return PooledEdges(*(ops.concatenate(parts, axis=1) for parts in zip(*results, strict=True)))

    def _pool_group(self, edges: Tensor, self_logits: Tensor, vector: Tensor) -> PooledEdges:
        edges = ops.relu(edges)
        edge_logits = self.convert_layout(self._project_edges(edges, self.expand_to_kernel(vector)))
        logits = ops.leaky_relu(self_logits + edge_logits, 0.2)
        # A masked edge is a copy of the first edge, so it changes no maximum.
        weights = ops.exp(logits + ops.stop_gradient(-reduce_extremum(ops.max, logits, axis=0)))
        weights = weights * ops.expand_dims(ops.cast(self.graph.edge_mask, weights.dtype), -1)
        # The sum is at least 1 on a real row, and 0 on padding.
        coefficients = weights * ops.reciprocal(ops.maximum(ops.sum(weights, axis=0), 0.5))
        return PooledEdges(
            attention=self._sum_weighted_edges(edges, coefficients),
            maximum=reduce_max_with_gradient(edges, axis=self.neighbour_axis),
            coefficients=ops.transpose(coefficients, [1, 2, 0]),
        )

    def _project_edges(self, edges: Tensor, kernel: Tensor) -> Tensor:
        """Multiply per-edge values by `kernel` in one 2-D matmul, which is faster than a batched one."""
        input_count, output_count = kernel.shape
        shape = [-1, output_count]
        shape.insert(self.neighbour_axis, self.graph.k)
        return ops.reshape(ops.matmul(ops.reshape(edges, [-1, input_count]), kernel), shape)


class SeparateHeads(AttentionHeads):
    """One group per head, as [rows, k, width]. A group fits in a CPU's cache, and its weighted sum is a matmul."""

    neighbour_axis = 1

    def convert_layout(self, values: Tensor) -> Tensor:
        return ops.transpose(values, [1, 0, *range(2, len(values.shape))])

    def _split_groups(self, values: Tensor, axis: int = 1) -> list[Tensor]:
        return list(ops.split(values, self.head_count, axis)) if self.head_count > 1 else [values]

    def _gather_neighbours(self, values: Tensor) -> Tensor:
        return gather_rows(values, ops.transpose(self.graph.neighbour_rows))

    def _sum_weighted_edges(self, edges: Tensor, coefficients: Tensor) -> Tensor:
        return ops.squeeze(ops.matmul(ops.transpose(coefficients, [1, 2, 0]), edges), 1)


class StackedHeads(AttentionHeads):
    """One group for all heads, as [k, rows, heads * width]. The weighted sum is elementwise, so XLA can fuse it."""

    neighbour_axis = 0

    def convert_layout(self, values: Tensor) -> Tensor:
        return values

    def _split_groups(self, values: Tensor, axis: int = 1) -> list[Tensor]:
        return [values]

    def _gather_neighbours(self, values: Tensor) -> Tensor:
        return self.graph.gather_neighbours(values)

    def _sum_weighted_edges(self, edges: Tensor, coefficients: Tensor) -> Tensor:
        weighted = ops.reshape(coefficients, [-1, 1]) * ops.reshape(edges, [-1, self.width])
        return ops.sum(ops.reshape(weighted, [self.graph.k, -1, self.head_count * self.width]), axis=0)


def create_attention_heads(graph: Graph, head_count: int, width: int) -> AttentionHeads:
    """Select the layout. The static path always stacks the heads, because a GPU is slow at many tiny matmuls."""
    is_separate = isinstance(graph.packing, DynamicPacking) and (head_count == 1 or width >= _MIN_SEPARATE_WIDTH)
    return (SeparateHeads if is_separate else StackedHeads)(graph, head_count, width)
