from itertools import compress, product

import numpy as np
from keras import ops

from lcag_tf.ops.tree_search import find_best_trees


def is_laminar(sets):
    return all(sets) and all(a <= b or b <= a or not a & b for a in sets for b in sets)


def test_wide_search_matches_exhaustive_enumeration():
    sets = [{0, 1}, {1, 2}, {0, 1, 2}, {2, 3}, {3, 4}, set()]
    gains = np.array([1.0, 1.7, -0.45, 0.8, -0.2, 9], "float32")
    members = np.array([[leaf in candidate for leaf in range(6)] for candidate in sets], "float32")
    selections = [selection for selection in product([0, 1], repeat=6) if is_laminar(list(compress(sets, selection)))]
    expected = sorted(selections, key=lambda selection: -gains @ selection)
    trees = find_best_trees(ops.convert_to_tensor(members[None]), ops.convert_to_tensor(gains[None]), 20)
    np.testing.assert_array_equal(np.asarray(trees.is_selected)[np.asarray(trees.is_valid)], expected)


def test_each_tree_has_one_root_that_contains_its_nodes():
    members = ops.convert_to_tensor([[[1.0, 1, 1, 1], [1, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 0], [1, 1, 0, 0]]])
    trees = find_best_trees(members, ops.convert_to_tensor([[0.0, 1.0, 0.6, 0.3, -5.0]]), 20, root_count=2)
    actual = [np.flatnonzero(row).tolist() for row in np.asarray(trees.is_selected)[0, :5]]
    assert actual == [[1], [0, 2], [0, 3], [0], [1, 4]]
