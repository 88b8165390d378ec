"""The fully connected graph over each event's leaves, as packed rows."""

from abc import ABC, abstractmethod

from keras import ops

from abcnet_tf.core.ops.packing import create_packing, supports_dynamic_shapes, zero_padding
from abcnet_tf.core.types import Tensor
from lcag_tf.ops.tensors import gather_slices, make_off_diagonal_mask, make_pair_mask


class LeafGraph(ABC):
    """Has a node row for each leaf, and an edge row for each ordered pair (i, j) of leaves of the same event.

    Use `create_leaf_graph`, which selects the subclass. Both give the same results.

    Args:
        mask: [batch, leaves], true on real leaves.

    Attributes:
        nodes: The `Packing` of the leaves.
        edges: The `Packing` of the pairs, as [batch, leaves * leaves].
    """

    def __init__(self, mask: Tensor) -> None:
        self.nodes = create_packing(mask)
        self.batch_size = self.nodes.batch_size
        self.slot_count = self.nodes.slot_count
        pair_count = self.slot_count * self.slot_count
        self.edges = create_packing(ops.reshape(make_pair_mask(mask), [self.batch_size, pair_count]))

    def pack_edges(self, edges: Tensor) -> Tensor:
        """[batch, leaves, leaves, features] → [edge rows, features]."""
        return self.edges.pack_rows(ops.reshape(edges, [self.batch_size, self.edges.slot_count, edges.shape[-1]]))

    def unpack_edges(self, rows: Tensor) -> Tensor:
        """[edge rows, features] → [batch, leaves, leaves, features], with zeros on padding."""
        shape = [self.batch_size, self.slot_count, self.slot_count, rows.shape[-1]]
        return ops.reshape(self.edges.unpack_rows(rows), shape)

    @abstractmethod
    def add_endpoints(self, first: Tensor, second: Tensor) -> Tensor:
        """Return `first[i] + second[j]` for each edge (i, j): [node rows, features] → [edge rows, features]."""

    @abstractmethod
    def sum_edges_per_node(self, edges: Tensor, *, self_edges: bool) -> Tensor:
        """Return Σ_j e_ij over real leaves j, with j = i if `self_edges`: [edge rows, n] → [node rows, n]."""


class DynamicLeafGraph(LeafGraph):
    """Has rows for real leaves only, which it connects by index."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask)
        first_slots = self.edges.flat_indices // self.slot_count
        second_slots = self.edges.event_indices * self.slot_count + self.edges.flat_indices % self.slot_count
        self.first_rows = gather_slices(self.nodes.row_indices, first_slots)
        self.second_rows = gather_slices(self.nodes.row_indices, second_slots)

    def add_endpoints(self, first: Tensor, second: Tensor) -> Tensor:
        return gather_slices(first, self.first_rows) + gather_slices(second, self.second_rows)

    def sum_edges_per_node(self, edges: Tensor, *, self_edges: bool) -> Tensor:
        if not self_edges:
            edges = zero_padding(edges, ops.not_equal(self.first_rows, self.second_rows))
        sums = ops.segment_sum(edges, self.first_rows, num_segments=ops.shape(self.nodes.flat_indices)[0])
        return ops.reshape(sums, [-1, edges.shape[-1]])


class StaticLeafGraph(LeafGraph):
    """Has rows for padding too, so that broadcasts and reductions replace gathers and scatters."""

    def add_endpoints(self, first: Tensor, second: Tensor) -> Tensor:
        width = first.shape[-1]
        first = ops.reshape(first, [self.batch_size, self.slot_count, 1, width])
        second = ops.reshape(second, [self.batch_size, 1, self.slot_count, width])
        return ops.reshape(first + second, [-1, width])

    def sum_edges_per_node(self, edges: Tensor, *, self_edges: bool) -> Tensor:
        padded = self.unpack_edges(edges)
        if not self_edges:
            padded = zero_padding(padded, make_off_diagonal_mask(self.slot_count))
        return ops.reshape(ops.sum(padded, axis=2), [-1, edges.shape[-1]])


def create_leaf_graph(mask: Tensor) -> LeafGraph:
    """Return the `LeafGraph` of `mask` [batch, leaves] for the calling context; see `supports_dynamic_shapes`."""
    return DynamicLeafGraph(mask) if supports_dynamic_shapes() else StaticLeafGraph(mask)
