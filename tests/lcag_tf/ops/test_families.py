import numpy as np
from keras import ops

from lcag_tf.lcag import from_tree, to_tree
from lcag_tf.ops.families import compute_sibling_groups, convert_family_to_matrices, convert_lcag_to_family
from lcag_tf.ops.sets import find_duplicates
from tests.helpers.random_trees import list_node_sets, make_random_lcags

MASK = np.arange(12) < np.array([1, 2, 3, 5, 8, 12, 12, 12])[:, None]
LCAGS = make_random_lcags(MASK)


def convert_to_sets(rows):
    return [frozenset(np.flatnonzero(row).tolist()) for row in np.asarray(rows) if row.any()]


def test_family_contains_each_node_once():
    for rows, lcag in zip(convert_lcag_to_family(ops.convert_to_tensor(LCAGS)), LCAGS, strict=True):
        assert sorted(convert_to_sets(rows), key=sorted) == sorted(list_node_sets(to_tree(lcag)), key=sorted)


def test_family_converts_back_to_the_lcag():
    family = convert_lcag_to_family(ops.convert_to_tensor(LCAGS))
    np.testing.assert_array_equal(convert_family_to_matrices(family, family[..., 0], MASK).lcag, LCAGS)


def test_siblings_are_grouped_in_the_given_order():
    lcag = ops.convert_to_tensor(from_tree([[0, [1, 2], 3], 4])[None])
    groups = compute_sibling_groups(lcag, ops.convert_to_tensor([[4, 1, 3, 0, 2]])).groups
    assert set(convert_to_sets(groups[0])) == set(map(frozenset, [{1, 2}, {1, 2, 3}, {0, 1, 2, 3}, range(5)]))


def test_duplicates_are_repeated_or_known_rows():
    sets = ops.convert_to_tensor([[[1.0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 1, 1]]])
    assert np.asarray(find_duplicates(sets, sets[:, 3:])).tolist() == [[False, False, True, True]]
