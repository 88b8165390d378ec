import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abcnet_tf.core.errors import InputError
from lcag_tf import lcag


def enumerate_partitions(items):
    if not items:
        yield []
        return
    for rest in enumerate_partitions(items[1:]):
        yield [[items[0]], *rest]
        for index, group in enumerate(rest):
            yield [*rest[:index], [items[0], *group], *rest[index + 1 :]]


def enumerate_trees(items, max_generation):
    """Every tree on `items` with generations up to `max_generation`: its generation, and that of each pair."""
    if len(items) == 1:
        yield 0, {}
        return
    for groups in enumerate_partitions(items):
        for level in range(1, max_generation + 1) if len(groups) > 1 else ():
            for subtrees in itertools.product(*(enumerate_trees(group, level - 1) for group in groups)):
                pairs = dict.fromkeys(itertools.combinations(sorted(items), 2), level)
                for _, inner in subtrees:
                    pairs.update(inner)
                yield level, pairs


def build_matrices(entries, size):
    result = np.zeros((len(entries), size, size), dtype=np.int8)
    result[:, *np.triu_indices(size, 1)] = entries
    return result + result.swapaxes(1, 2)


@pytest.mark.parametrize(("size", "shape_count"), [(4, 26), (5, 236)])
def test_validity_and_pull_down_of_every_small_matrix(size, shape_count):
    trees = {tuple(pairs.values()) for _, pairs in enumerate_trees(list(range(size)), size - 1)}
    entries = (
        np.indices((size - 1,) * (size * (size - 1) // 2), dtype=np.int8).reshape(size * (size - 1) // 2, -1).T + 1
    )
    all_matrices = build_matrices(entries, size)
    is_valid = lcag.are_valid(all_matrices)
    assert set(map(tuple, entries[is_valid].tolist())) == trees
    assert size != 4 or len(trees) == 60
    indices = np.union1d(np.flatnonzero(is_valid), np.random.default_rng(0).permutation(len(is_valid))[:2000])
    assert [lcag.is_valid(matrix) for matrix in all_matrices[indices]] == is_valid[indices].tolist()
    pulled_down = lcag.pull_down(all_matrices[is_valid])
    assert len(np.unique(pulled_down, axis=0)) == shape_count  # Schröder's fourth problem
    np.testing.assert_array_equal(
        pulled_down, [lcag.from_tree(lcag.to_tree(matrix)) for matrix in all_matrices[is_valid]]
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 2, 1], [2, 0, 1], [1, 1, 0]], "leaves 0 and 1 meet at generation 2, but both meet leaf 2 sooner"),
        ([[0, 1, 1], [1, 0, 0], [1, 0, 0]], "leaves 1 and 2 have 0"),
        ([[0, 1], [2, 0]], "leaves 0 and 1 have asymmetric entries 1 and 2"),
        ([[0, 1], [1, 1]], "leaf 1 has 1 on the diagonal"),
        ([[0, 1.5], [1.5, 0]], "1.5"),
        ([[0, np.nan], [np.nan, 0]], "nan"),
        ([[0, np.inf], [np.inf, 0]], "inf"),
        ([[0, -1], [-1, 0]], "leaves 0 and 1 have -1"),
        ([[0, -1], [1, -1]], "diagonal"),
        ([[-1, -1], [-1, 0]], "diagonal"),
        ([[-1]], "no leaves"),
    ],
)
def test_error_names_the_invalid_leaves(matrix, message):
    assert lcag.is_valid(matrix) is False
    assert not lcag.are_valid([matrix])[0]
    with pytest.raises(InputError, match=message):
        lcag.to_tree(matrix)


@pytest.mark.parametrize("value", [None, "tree", 3, [], [[0, 1], [1]], [[0, 1]], [["0"]], np.zeros((0, 0))])
def test_is_valid_never_raises(value):
    assert lcag.is_valid(value) is False


def test_conversions_of_a_worked_example():
    matrix = [[0, 2, 1], [2, 0, 2], [1, 2, 0]]
    assert lcag.from_tree([1, [2, 0]]).tolist() == matrix
    assert lcag.from_tree([[[1]], [[2, 0]]]).tolist() == matrix
    assert lcag.to_lca(matrix).tolist() == [[2, 0, 1], [0, 3, 0], [1, 0, 4]]
    assert np.argwhere(np.triu(lcag.to_adjacency(matrix))).tolist() == [[0, 1], [0, 3], [1, 2], [1, 4]]


def test_conversions_of_a_single_leaf():
    assert lcag.to_tree([[0]]) == 0
    assert lcag.from_adjacency(lcag.to_adjacency([[0]])).tolist() == [[0]]


def test_repeated_leaf_index_is_rejected():
    with pytest.raises(InputError, match="numbered 0 to 2"):
        lcag.from_tree([[0, 1], 1])


def test_graph_with_a_cycle_is_rejected():
    with pytest.raises(InputError, match="cycle"):
        lcag.from_adjacency(1 - np.eye(3))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.recursive(st.just({}), lambda trees: st.fixed_dictionaries({"children": st.lists(trees, min_size=2)})))
def test_round_trips_in_any_leaf_order(tree):
    order = np.random.default_rng(0).permutation(len(lcag.leaves(tree)))
    matrix = lcag.from_tree(tree)[np.ix_(order, order)]
    rescaled = np.pad(matrix**2 * 3, (0, 2), constant_values=-1)
    assert lcag.is_valid(rescaled) is True
    assert lcag.are_valid([rescaled])[0]
    assert lcag.is_isomorphic(lcag.to_tree(rescaled), tree)
    np.testing.assert_array_equal(lcag.from_tree(lcag.to_tree(rescaled)), matrix)
    np.testing.assert_array_equal(lcag.pull_down([rescaled])[0], np.pad(matrix, (0, 2), constant_values=-1))
    np.testing.assert_array_equal(lcag.from_adjacency(lcag.to_adjacency(matrix)), matrix)


def test_cases_of_the_reference_implementation(samples):
    cases = json.loads((samples / "trees/peer_cases.json").read_text())["cases"]
    checked_count = 0
    for case in cases:
        inputs = case["input"]
        expected = case["expected"]
        match case["kind"], expected.get("valid"):
            case "lcag_to_tree", True:
                assert lcag.to_tree(inputs["lcag"]) == case["derived"]["tree"]
                actual = lcag.to_adjacency(inputs["lcag"])
                reference = expected["adjacency"]
                assert actual.shape == np.shape(reference)
                assert lcag.is_isomorphic(*(lcag.to_tree(lcag.from_adjacency(graph)) for graph in (actual, reference)))
                assert lcag.from_adjacency(actual).tolist() == case["derived"]["pull_down_lcag"]
            case "lcag_to_tree", False:
                assert not lcag.is_valid(inputs["lcag"])
            case "adjacency_to_lcag", True:
                assert lcag.from_adjacency(inputs["adjacency"]).tolist() == expected["lcag"]
            case "adjacency_to_lcag", False:
                with pytest.raises(InputError):
                    lcag.from_adjacency(inputs["adjacency"])
            case "tree_to_lcag", _:
                assert lcag.from_tree(inputs["decay"]).tolist() == expected["lcag"]
            case "isomorphism", _:
                assert lcag.is_isomorphic(inputs["first"], inputs["second"]) == expected["isomorphic"]
            case _:
                continue
        checked_count += 1
    assert checked_count == 44


def test_import_needs_no_tensorflow():
    code = "import sys, lcag_tf.lcag; sys.exit('tensorflow' in sys.modules or 'keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
