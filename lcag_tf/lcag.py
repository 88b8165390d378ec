"""Trees and their lowest-common-ancestor-generation (LCAG) matrices, in NumPy.

Entry i, j of an LCAG is the generation of the lowest common ancestor of leaves i and j. In pull-down form, leaves are
generation 0, and each node is one above its highest child. Rows and columns of -1 at the end are padding.
A background particle (a *stray*), which belongs to no tree, has 0 with every other leaf.

A tree is given in one of two ways:

- Nested lists of leaf indices, such as `[[0, 2], 1]`.
- Nested dicts with `children`, and optionally `mass`. Their leaves are numbered from left to right.

Example:
    >>> from_tree([[0, 2], 1]).tolist()
    [[0, 2, 1], [2, 0, 2], [1, 2, 0]]
    >>> to_tree([[0, 5, 2], [5, 0, 5], [2, 5, 0]])
    [[0, 2], 1]
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core.data.events import PAIR_PADDING
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array

#: The maximum number of leaves in an event that is simulated, read or reconstructed.
#: The functions of this module take any number.
MAX_LEAVES = 40

type Tree = int | Sequence[Any] | Mapping[str, Any]


def children(tree: Tree) -> Sequence[Tree]:
    """Return the subtrees below the root.

    Args:
        tree: Nested lists or nested dicts.

    Returns:
        The subtrees, from left to right; none for a leaf.
    """
    if isinstance(tree, Mapping):
        return tree.get("children") or ()
    return tree if isinstance(tree, list | tuple) else ()


def leaves(tree: Tree) -> list[Any]:
    """Return the leaves of a tree.

    Args:
        tree: Nested lists or nested dicts.

    Returns:
        The leaves, from left to right.
    """
    return [leaf for child in children(tree) for leaf in leaves(child)] or [tree]


def from_tree(tree: Tree) -> Array:
    """Convert a tree to its LCAG.

    Args:
        tree: Nested lists or nested dicts. A node with one child counts as that child.

    Returns:
        [leaves, leaves], in pull-down form.
    """
    labels = leaves(tree)
    matrix = np.zeros((len(labels), len(labels)), dtype=np.int64)
    _fill_block(matrix, tree, 0)
    if not any(isinstance(label, Integral) for label in labels):
        return matrix
    if {label for label in labels if isinstance(label, Integral)} != set(range(len(labels))):
        raise InputError(f"the leaves must be numbered 0 to {len(labels) - 1}, each once, but are {labels}")
    order = np.argsort(labels)
    return matrix[np.ix_(order, order)]


def to_tree(matrix: ArrayLike, *, strays: bool = False) -> Tree:
    """Convert an LCAG to its tree.

    Args:
        matrix: [leaves, leaves], with or without padding.
        strays: Whether to allow background particles, which the tree omits.

    Returns:
        Nested lists of leaf indices, with siblings in the order of their first leaves.

    Raises:
        InputError: If the matrix does not describe a tree.
    """
    if (reason := fault(matrix, strays=strays)) is not None:
        raise InputError(f"the matrix is not a tree: {reason}")
    levels = _remove_padding(np.asarray(matrix))
    return _build_subtree(levels, np.flatnonzero(~are_strays(levels)))


def is_valid(matrix: ArrayLike, *, strays: bool = False) -> bool:
    """Test whether a matrix describes a tree. Skipped generations are allowed.

    Args:
        matrix: [leaves, leaves], with or without padding. Any other value is invalid.
        strays: Whether to allow background particles.

    Returns:
        Whether the matrix is valid.
    """
    return fault(matrix, strays=strays) is None


def are_strays(matrices: ArrayLike) -> Array:
    """Find the background particles.

    Args:
        matrices: [..., leaves, leaves].

    Returns:
        [..., leaves], true for each leaf that has no common ancestor with any other, in a matrix that has a node.
    """
    values = np.asarray(matrices)
    is_empty = (values == 0) | (values == PAIR_PADDING)
    is_isolated = (np.diagonal(values, axis1=-2, axis2=-1) == 0) & is_empty.all(axis=-1) & is_empty.all(axis=-2)
    return is_isolated & ~is_empty.all(axis=(-2, -1))[..., None]


def fault(matrix: ArrayLike, *, strays: bool = False) -> str | None:
    """Describe why a matrix is not a tree.

    Args:
        matrix: [leaves, leaves], with or without padding.
        strays: Whether to allow background particles.

    Returns:
        The first violated rule, with the indices of the leaves involved; None if the matrix is valid.
    """
    try:
        values = np.asarray(matrix)
    except ValueError, TypeError:
        return "it is not a square array of numbers"
    if values.ndim != 2 or values.shape[0] != values.shape[1] or values.dtype.kind not in "biuf":
        return f"it is not a square array of numbers, but {values.dtype} of shape {values.shape}"
    values = _remove_padding(values)
    if not len(values):
        return "it has no leaves"
    values = _attach_background_to_root(values) if strays else values
    for is_invalid, message in _find_invalid_entries(values, np.ones(len(values), dtype=bool)):
        for i, j in np.argwhere(is_invalid)[:1]:
            return message.format(i=i, j=j, entry=values[i, j], transposed=values[j, i])
    for k in range(len(values)):
        for i, j in np.argwhere(_find_ultrametric_violations(values, k))[:1]:
            return (
                f"leaves {i} and {j} meet at generation {values[i, j]:g}, "
                f"but both meet leaf {k} sooner, at {values[i, k]:g} and {values[j, k]:g}"
            )
    return None


def are_valid(matrices: ArrayLike, *, strays: bool = False) -> Array:
    """Apply `is_valid` to each matrix of a batch.

    Args:
        matrices: [events, leaves, leaves], padded with -1.
        strays: Whether to allow background particles.

    Returns:
        [events], boolean.
    """
    values = _move_events_last(_attach_background_to_root(np.asarray(matrices)) if strays else matrices)
    mask = np.logical_or.accumulate((values != PAIR_PADDING).any(axis=0)[::-1], axis=0)[::-1]
    pair_mask = mask[:, None] & mask[None, :]
    is_invalid = ~pair_mask & (values != PAIR_PADDING)
    for entries, _ in _find_invalid_entries(values, mask):
        is_invalid |= entries
    for k in range(len(values)):
        is_invalid |= _find_ultrametric_violations(values, k) & mask[k]
    return mask.any(axis=0) & ~is_invalid.any(axis=(0, 1))


def pull_down(matrices: ArrayLike) -> Array:
    """Convert valid matrices to pull-down form.

    Args:
        matrices: [events, leaves, leaves], padded with -1.

    Returns:
        An array of the same shape and type.
    """
    values = _move_events_last(matrices)
    result = values.copy()
    # The generation of the highest node found so far above each leaf.
    generation = np.zeros(values.shape[1:], dtype=values.dtype)
    pending = values > 0
    mask = values >= 0
    max_level = values.max(initial=0)
    while pending.any():
        level = np.where(pending, values, max_level).min(axis=(0, 1))
        is_at_level = pending & (values == level)
        parent_generation = (generation[None] * (mask & (values <= level))).max(axis=1) + 1
        generation = np.where(is_at_level.any(axis=1), parent_generation, generation)
        np.copyto(result, generation[:, None], where=is_at_level)
        pending &= ~is_at_level
    return np.ascontiguousarray(np.moveaxis(result, -1, 0))


def to_adjacency(matrix: ArrayLike) -> Array:
    """Convert an LCAG to the adjacency matrix of its tree.

    Args:
        matrix: [leaves, leaves].

    Returns:
        [nodes, nodes]: first the inner nodes, breadth first from the root, and then the leaves.
    """
    nodes = _list_nodes(to_tree(matrix))
    adjacency = np.zeros((len(nodes), len(nodes)), dtype=np.int64)
    for parent, node in enumerate(nodes):
        adjacency[parent, [nodes.index(child) for child in children(node)]] = 1
    return adjacency + adjacency.T


def from_adjacency(adjacency: ArrayLike) -> Array:
    """Convert the adjacency matrix of a tree to its LCAG.

    Args:
        adjacency: [nodes, nodes], with the root at index 0.

    Returns:
        [leaves, leaves], with the leaves in the order of their indices in `adjacency`.

    Raises:
        InputError: If the graph is not a tree.
    """
    graph = np.asarray(adjacency)
    is_symmetric = graph.ndim == 2 and graph.size and np.array_equal(graph, graph.T)
    if not is_symmetric or not np.isin(graph, (0, 1)).all() or graph.trace():
        raise InputError("an adjacency matrix must be square and symmetric, of 0 and 1, with 0 on the diagonal")
    child_indices: dict[int, list[int]] = {}
    queue = [0]
    for node in queue:
        child_indices[node] = [int(other) for other in np.flatnonzero(graph[node]) if other not in child_indices]
        if revisited := [other for other in child_indices[node] if other in queue]:
            raise InputError(f"the graph is not a tree: nodes {node} and {revisited[0]} are on a cycle")
        queue += child_indices[node]
    if unreachable := set(range(len(graph))) - set(child_indices):
        raise InputError(f"the graph is not a tree: node {min(unreachable)} is not connected to the root")
    leaf_nodes = sorted(node for node in child_indices if not child_indices[node])

    def build_subtree(node: int) -> Tree:
        return [build_subtree(child) for child in child_indices[node]] or leaf_nodes.index(node)

    return from_tree(build_subtree(0))


def to_lca(matrix: ArrayLike) -> Array:
    """Convert an LCAG to a matrix of lowest common ancestors.

    Args:
        matrix: [leaves, leaves].

    Returns:
        [leaves, leaves], the index in `to_adjacency(matrix)` of each pair's lowest common ancestor.
    """
    tree = to_tree(matrix)
    ancestors = np.zeros((len(leaves(tree)),) * 2, dtype=np.int64)
    for index, node in enumerate(_list_nodes(tree)):
        ancestors[np.ix_(leaves(node), leaves(node))] = index
    return ancestors


def canonical(tree: Tree) -> tuple[Any, ...]:
    """Return the canonical form of a tree.

    Args:
        tree: Nested lists or nested dicts.

    Returns:
        A hashable value that is equal for two trees exactly if they are isomorphic.
    """
    mass = (tree["mass"],) if isinstance(tree, Mapping) and "mass" in tree else ()
    return mass, tuple(sorted(map(canonical, children(tree))))


def is_isomorphic(first: Tree, second: Tree) -> bool:
    """Test whether two trees are isomorphic.

    Args:
        first: Nested lists or nested dicts.
        second: The other tree.

    Returns:
        Whether they differ only in names, leaf indices and the order of siblings. Masses must be equal.
    """
    return canonical(first) == canonical(second)


def _fill_block(matrix: Array, tree: Tree, start: int) -> tuple[int, int]:
    """Write the block of a subtree whose first leaf is `start`. Returns the block's end and the root's generation."""
    subtrees = children(tree)
    if not subtrees:
        return start + 1, 0
    offsets = [start]
    generation = 0
    for subtree in subtrees:
        end, child_generation = _fill_block(matrix, subtree, offsets[-1])
        offsets.append(end)
        generation = max(generation, child_generation + (len(subtrees) > 1))
    for first, end in pairwise(offsets[1:]):
        matrix[start:first, first:end] = generation
        matrix[first:end, start:first] = generation
    return offsets[-1], generation


def _build_subtree(matrix: Array, members: Array) -> Tree:
    if len(members) == 1:
        return int(members[0])
    block = matrix[np.ix_(members, members)]
    first_sibling = (block < block.max()).argmax(axis=1)
    return [_build_subtree(matrix, members[first_sibling == index]) for index in np.unique(first_sibling)]


def _list_nodes(tree: Tree) -> list[Tree]:
    inner = [tree] if children(tree) else []
    for node in inner:
        inner += filter(children, children(node))
    return [*inner, *sorted(leaves(tree))]


def _attach_background_to_root(values: Array) -> Array:
    """Make the background particles children of the root. The result is a tree exactly if the other leaves form one."""
    if not (is_background := are_strays(values)).any():
        return values
    has_background = is_background[..., :, None] | is_background[..., None, :]
    is_attached = has_background & (values == 0) & ~np.eye(values.shape[-1], dtype=bool)
    is_integer = np.isfinite(values) & (values % 1 == 0)
    return np.where(is_attached, np.max(values, axis=(-2, -1), keepdims=True, where=is_integer, initial=1), values)


def _remove_padding(matrix: Array) -> Array:
    is_used = (matrix != PAIR_PADDING).any(axis=0) | (matrix != PAIR_PADDING).any(axis=1)
    size = np.flatnonzero(is_used).max(initial=-1) + 1
    return matrix[:size, :size]


def _move_events_last(matrices: ArrayLike) -> Array:
    """Transpose to [leaves, leaves, events], so that NumPy's inner loops run over the long axis."""
    values = np.asarray(matrices)
    if values.ndim != 3 or values.shape[1] != values.shape[2]:
        raise InputError(f"the matrices must have the shape [events, leaves, leaves], not {values.shape}")
    return np.ascontiguousarray(np.moveaxis(values, 0, -1))


def _find_invalid_entries(values: Array, mask: Array) -> list[tuple[Array, str]]:
    """Return, for each rule on single entries, the mask [leaves, leaves, ...] of its violations and its message."""
    pair_mask = mask[:, None] & mask[None, :]
    diagonal = np.eye(len(values), dtype=bool).reshape(values.shape[:2] + (1,) * (values.ndim - 2))
    is_generation = (values >= 1) & np.isfinite(values) & (values == np.floor(values))
    return [
        (pair_mask & diagonal & (values != 0), "leaf {i} has {entry:g} on the diagonal, not 0"),
        (pair_mask & ~diagonal & ~is_generation, "leaves {i} and {j} have {entry:g}, not an integer of 1 or more"),
        (values != values.swapaxes(0, 1), "leaves {i} and {j} have asymmetric entries {entry:g} and {transposed:g}"),
    ]


def _find_ultrametric_violations(values: Array, k: int) -> Array:
    """Return the mask of the pairs i, j whose entry exceeds both entry i, k and entry j, k. A tree has none."""
    return values > np.maximum(values[k, :, None], values[k, None, :])
