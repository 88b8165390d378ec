"""Sets of leaves, as indicator rows [..., sets, leaves] of zeros and ones. A row of zeros is an unused row.

Matrix multiplications of such rows are exact in TensorFloat-32.
"""

from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.ops.tensors import add_last_axis, cast_to_float, compute_dot_products, make_off_diagonal_mask


class SetRelations:
    """The relation of each set of `first` to each set of `second`. Every property is boolean, [..., m, n].

    Args:
        first: [..., m, leaves].
        second: [..., n, leaves].

    Attributes:
        second_size: [..., 1, n], the number of leaves in each set of `second`.
    """

    def __init__(self, first: Tensor, second: Tensor) -> None:
        intersection_size = compute_dot_products(first, second)
        self.second_size = ops.expand_dims(ops.sum(second, axis=-1), -2)
        self._intersects = intersection_size > 0
        self._first_has_others = intersection_size < ops.sum(first, axis=-1, keepdims=True)
        self._second_has_others = intersection_size < self.second_size

    @property
    def is_equal(self) -> Tensor:
        """Whether the sets are equal and not empty."""
        return self._intersects & ~(self._first_has_others | self._second_has_others)

    @property
    def is_subset(self) -> Tensor:
        """Whether the first set is a non-empty, proper subset of the second."""
        return self.is_splitting & ~self._first_has_others

    @property
    def is_superset(self) -> Tensor:
        """Whether the second set is a non-empty, proper subset of the first."""
        return self._intersects & self._first_has_others & ~self._second_has_others

    @property
    def is_splitting(self) -> Tensor:
        """Whether the first set contains some, but not all, leaves of the second."""
        return self._intersects & self._second_has_others

    @property
    def is_crossing(self) -> Tensor:
        """Whether the sets intersect and neither contains the other, so that no tree has both as nodes."""
        return self.is_splitting & self._first_has_others


def find_duplicates(sets: Tensor, known_sets: Tensor) -> Tensor:
    """Return whether each row of `sets` equals an earlier row or a row of `known_sets`, [batch, sets]."""
    _, set_count, slot_count = ops.shape(sets)
    signs = 2 * sets - 1
    rows = ops.arange(set_count, dtype="int32")
    earlier_agreement = compute_dot_products(signs, signs) * cast_to_float(rows < add_last_axis(rows))
    known_agreement = compute_dot_products(signs, 2 * known_sets - 1)
    max_agreement = ops.maximum(ops.max(earlier_agreement, axis=-1), ops.max(known_agreement, axis=-1))
    return max_agreement >= cast_to_float(slot_count)


def make_singletons(all_leaves: Tensor) -> Tensor:
    """Return a set for each leaf, [batch, leaves, leaves], given `all_leaves` [batch, leaves] with 1 on real leaves."""
    return add_last_axis(all_leaves) * (1 - cast_to_float(make_off_diagonal_mask(ops.shape(all_leaves)[1])))
