"""The search for the trees with the highest gain among candidate nodes."""

from typing import NamedTuple

import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.ops.sets import SetRelations
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, cast_to_float, gather_flat, gather_slices


class TreeSelection(NamedTuple):
    """Trees as selections of candidate nodes.

    Attributes:
        is_selected: float32 [batch, trees, candidates], ones on each tree's nodes.
        is_valid: [batch, trees], false on the rows that remain zero because there are fewer trees.
    """

    is_selected: Tensor
    is_valid: Tensor


def find_best_trees(members: Tensor, gains: Tensor, tree_count: int, *, root_count: int = 0) -> TreeSelection:
    """Select nested or disjoint candidates with the highest total gain, by a beam search over the candidates.

    Args:
        members: [batch, candidates, leaves], distinct sets by descending probability. Rows of zeros are skipped.
        gains: [batch, candidates].
        tree_count: The number of selections to keep.
        root_count: The number of leading candidates that are roots. Each selection has one, which contains the rest.

    Returns:
        The selections, by descending total gain.
    """
    candidate_count = members.shape[1]
    relations = SetRelations(members, members)
    is_root = np.arange(candidate_count) < root_count
    conflicts = cast_to_float(ops.where(is_root, ~relations.is_subset, relations.is_crossing))
    gains = ops.where(ops.sum(members, axis=-1) > 0, gains, -LARGE_VALUE)
    # Row 0 selects nothing, and row i + 1 selects candidate i.
    one_hot_rows = np.eye(candidate_count + 1, candidate_count, -1, dtype="float32")
    batch_size = ops.shape(gains)[0]
    offsets = add_last_axis(ops.arange(batch_size, dtype="int32")) * tree_count
    shape = [batch_size, tree_count, candidate_count]

    def add_candidate(candidate: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        is_selected, totals = state
        candidate_conflicts = add_last_axis(gather_slices(conflicts, candidate, axis=1))
        conflict_count = ops.squeeze(ops.matmul(is_selected, candidate_conflicts), -1)
        new_totals = totals + add_last_axis(gather_slices(gains, candidate, axis=1)) - LARGE_VALUE * conflict_count
        totals, indices = ops.top_k(ops.concatenate([totals, new_totals], axis=1), tree_count)
        addition = gather_slices(one_hot_rows, indices // tree_count * (candidate + 1))
        is_selected = gather_flat(is_selected, indices % tree_count + offsets, [candidate_count]) + addition
        return ops.reshape(is_selected, shape), ops.reshape(totals, shape[:2])

    root_gains = gains[:, :root_count] if root_count else ops.zeros_like(gains[:, :1])
    initial_totals = ops.concatenate([root_gains, ops.zeros(shape[:2]) - LARGE_VALUE], axis=1)[:, :tree_count]
    initial_selection = ops.zeros(shape) + np.eye(tree_count, candidate_count, dtype="float32") * is_root
    is_selected, totals = ops.fori_loop(root_count, candidate_count, add_candidate, (initial_selection, initial_totals))
    is_valid = totals > -LARGE_VALUE / 2
    return TreeSelection(is_selected * add_last_axis(cast_to_float(is_valid)), is_valid)
