"""The nodes of several trees per event, as packed rows."""

from keras import ops

from abcnet_tf.core.ops.packing import create_packing
from abcnet_tf.core.types import Tensor
from lcag_tf.ops.sets import SetRelations
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, cast_to_float, gather_flat, gather_slices


class TreeRows:
    """Has a row for each node of each tree, and links the rows to their candidates, parents and children.

    Args:
        members: [batch, candidates, leaves], ones on each candidate's leaves. The roots come first.
        is_selected: [batch, trees, candidates], ones on each tree's nodes, which include one root.

    Attributes:
        packing: The `Packing` of the layout [batch * trees, node slots]. There are as many node slots as leaves.
        has_parent: [rows], false on roots and on padding.
    """

    def __init__(self, members: Tensor, is_selected: Tensor) -> None:
        self.batch_size, self.tree_count, self.candidate_count = ops.shape(is_selected)
        slot_count = ops.shape(members)[-1]
        candidates, is_used = _find_selected_indices(is_selected, slot_count)
        candidates += ops.reshape(ops.arange(self.batch_size, dtype="int32") * self.candidate_count, [-1, 1, 1])
        is_used = ops.reshape(is_used, [-1, slot_count])
        family = gather_flat(members, ops.reshape(candidates, [-1, slot_count]), [slot_count])
        relations = SetRelations(family, family)
        # The root is in slot 0, which is also the argmin for the root itself.
        is_ancestor = relations.is_subset & ops.expand_dims(is_used, 1)
        parent_slots = ops.argmin(ops.where(is_ancestor, relations.second_size, LARGE_VALUE), axis=-1)

        self.packing = create_packing(is_used)
        flat_indices = self.packing.flat_indices
        parent_indices = gather_flat(parent_slots, flat_indices) + self.packing.event_indices * slot_count
        parent_rows = gather_slices(self.packing.row_indices, parent_indices)
        self.has_parent = (flat_indices % slot_count > 0) & gather_flat(is_used, flat_indices)
        self._candidates = gather_flat(candidates, flat_indices)
        self._parent_candidates = gather_slices(self._candidates, parent_rows)
        self._row_count = ops.shape(flat_indices)[0]
        # Rows without a parent point to an additional last row.
        self._parent_rows = ops.where(self.has_parent, parent_rows, self._row_count)

    def gather_nodes(self, values: Tensor) -> Tensor:
        """[batch, candidates, n] → [rows, n]: the values of each row's candidate."""
        return gather_flat(values, self._candidates, [_get_width(values)])

    def gather_parents(self, values: Tensor) -> Tensor:
        """[batch, candidates, n] → [rows, n]: the values of each row's parent. A root is its own parent."""
        return gather_flat(values, self._parent_candidates, [_get_width(values)])

    def sum_children(self, rows: Tensor) -> Tensor:
        """[rows, n] → [rows, n]: the sum over each node's children that are not leaves."""
        sums = ops.segment_sum(rows, self._parent_rows, num_segments=self._row_count + 1)[:-1]
        return ops.reshape(sums, [-1, _get_width(rows)])

    def sum_per_tree(self, rows: Tensor) -> Tensor:
        """[rows, n] → [batch, trees, n]."""
        return ops.reshape(self.packing.sum_per_event(rows), [self.batch_size, self.tree_count, rows.shape[-1]])

    def sum_candidates(self, weights: Tensor, values: Tensor) -> Tensor:
        """Return each row's sum of `values` [batch, candidates, n] with `weights` [rows, candidates], [rows, n]."""
        weights = ops.reshape(self.packing.unpack_constant_rows(weights), [self.batch_size, -1, self.candidate_count])
        return gather_flat(ops.matmul(weights, values), self.packing.flat_indices, [values.shape[-1]])


def _get_width(values: Tensor) -> Tensor:
    return values.shape[-1] or ops.shape(values)[-1]


def _find_selected_indices(is_selected: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Return the indices of the first `count` ones along the last axis, or 0, and whether each of them exists."""
    ranks = add_last_axis(cast_to_float(ops.arange(count, dtype="int32")))
    is_before = ops.expand_dims(ops.cumsum(is_selected, axis=-1), -2) <= ranks
    indices = ops.cast(ops.sum(cast_to_float(is_before), axis=-1), "int32")
    exists = indices < ops.shape(is_selected)[-1]
    return ops.where(exists, indices, 0), exists
