"""Conversions between LCAG matrices and families.

A *family* is a tree as the sets of its nodes' leaves, [batch, nodes, leaves]. It is a laminar family: the sets are
distinct, and nested or disjoint. Rows of zeros are unused.
"""

from typing import NamedTuple

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.ops.sets import SetRelations
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, cast_to_float, make_off_diagonal_mask, make_pair_mask


class SiblingGroups(NamedTuple):
    """The sets that form when each node of a tree adds its children one at a time.

    Attributes:
        groups: [batch, leaves, leaves], each a node or a union of siblings. Row i, if used, contains leaf i.
        family: `groups`, with zeros in the rows that are not nodes.
    """

    groups: Tensor
    family: Tensor


class AncestorMatrices(NamedTuple):
    """Properties of each pair's lowest common ancestor, [batch, leaves, leaves]. Both are 0 where it has none.

    Attributes:
        lcag: int32, its generation; 0 on the diagonal and -1 on padding.
        values: Its value; 1 on the diagonal and 0 on padding.
    """

    lcag: Tensor
    values: Tensor


def compute_sibling_groups(lcag: Tensor, order: Tensor) -> SiblingGroups:
    """Build each node of a tree from its children, which are added in the order of their first leaves.

    Args:
        lcag: [batch, leaves, leaves], negative on padding. A stray, whose row is zero, joins no group.
        order: [batch, leaves], distinct sort keys of the leaves.

    Returns:
        The intermediate sets, and the nodes among them.
    """
    lcag = cast_to_float(lcag)
    generation = ops.where(lcag > 0, lcag, LARGE_VALUE) * cast_to_float(make_off_diagonal_mask(ops.shape(lcag)[1]))
    own_order = add_last_axis(order)
    other_order = ops.expand_dims(order, 1)
    # The generation in which each leaf first meets an earlier leaf, or -1.
    join_generation = ops.min(ops.where(other_order < own_order, generation, LARGE_VALUE), axis=-1, keepdims=True)
    join_generation = ops.where(join_generation < LARGE_VALUE, join_generation, -1.0)
    is_in_node = generation <= join_generation
    is_added = ops.expand_dims(other_order <= own_order, 2)
    min_added_generation = ops.min(ops.where(is_added, ops.expand_dims(generation, 1), LARGE_VALUE), axis=-1)
    groups = cast_to_float(is_in_node & (min_added_generation < join_generation))
    is_complete = ops.all(groups == cast_to_float(is_in_node), axis=-1, keepdims=True)
    return SiblingGroups(groups, groups * cast_to_float(is_complete))


def convert_lcag_to_family(lcag: Tensor) -> Tensor:
    """Return the nodes of valid LCAG matrices [batch, leaves, leaves], as a family of the same shape."""
    order = ops.cumsum(ops.ones_like(lcag[:, :, 0], dtype="float32"), axis=1)
    return compute_sibling_groups(lcag, order).family


def convert_family_to_matrices(family: Tensor, values: Tensor, mask: Tensor) -> AncestorMatrices:
    """Look up the lowest common ancestor of each pair of leaves.

    Args:
        family: [batch, nodes, leaves].
        values: [batch, nodes], a value for each node.
        mask: [batch, leaves], true on real leaves.

    Returns:
        The ancestors' generations in pull-down form, and their values.
    """
    generation = ops.where(_find_common_ancestors(family), _add_pair_axes(_compute_generations(family)), LARGE_VALUE)
    min_generation = ops.min(generation, axis=1)
    is_lowest = generation == ops.expand_dims(min_generation, 1)
    ancestor_values = ops.sum(ops.where(is_lowest, _add_pair_axes(values), 0.0), axis=1)
    has_ancestor = cast_to_float(min_generation < LARGE_VALUE)
    is_pair = make_pair_mask(mask, diagonal=False)
    is_real = cast_to_float(make_pair_mask(mask))
    return AncestorMatrices(
        lcag=ops.cast(ops.where(is_pair, min_generation * has_ancestor, is_real - 1), "int32"),
        values=ops.where(is_pair, ancestor_values * has_ancestor, is_real),
    )


def find_lowest_ancestors(family: Tensor) -> Tensor:
    """Return the row of the smallest node that contains each pair of leaves, or 0, [batch, leaves, leaves]."""
    sizes = _add_pair_axes(ops.sum(family, axis=-1))
    return ops.argmin(ops.where(_find_common_ancestors(family), sizes, LARGE_VALUE), axis=1)


def _compute_generations(family: Tensor) -> Tensor:
    """Return the pull-down generation of each node, [batch, nodes]."""
    is_descendant = cast_to_float(SetRelations(family, family).is_subset)

    def update_generations(_: Tensor, generations: Tensor) -> Tensor:
        return 1 + ops.max(is_descendant * add_last_axis(generations), axis=1)

    return ops.fori_loop(0, ops.shape(family)[-1], update_generations, ops.ones_like(family[:, :, 0]))


def _find_common_ancestors(family: Tensor) -> Tensor:
    """Return whether each node contains both leaves of each pair, [batch, nodes, leaves, leaves]."""
    return add_last_axis(family) * ops.expand_dims(family, -2) > 0


def _add_pair_axes(values: Tensor) -> Tensor:
    return ops.expand_dims(values, (2, 3))
