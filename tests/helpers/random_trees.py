"""Random trees, for tests that need labels of any size."""

import numpy as np

from abcnet_tf.core.data.events import Events
from lcag_tf.lcag import from_tree, pull_down


def make_random_tree(leaf_count, rng):
    """Return nested lists of the integers below `leaf_count`, with two to four children per node."""
    roots = list(range(leaf_count))
    while len(roots) > 1:
        roots = [roots[index] for index in rng.permutation(len(roots))]
        child_count = rng.integers(2, 5)
        roots = [roots[:child_count], *roots[child_count:]]
    return roots[0]


def make_random_lcags(mask, seed=0):
    """Return a random LCAG matrix on the real leaves of each event, with -1 on padding."""
    rng = np.random.default_rng(seed)
    matrices = np.full((*mask.shape, mask.shape[1]), -1, "int32")
    for matrix, is_real in zip(matrices, mask, strict=True):
        matrix[np.ix_(is_real, is_real)] = from_tree(make_random_tree(is_real.sum(), rng))
    return matrices


def make_lcags_with_strays(mask):
    """Return random LCAG matrices, in which the first leaf of each event with three or more leaves is a stray."""
    lcags = make_random_lcags(mask)
    is_stray = (np.cumsum(mask, axis=1) == 1) & mask & (mask.sum(axis=1, keepdims=True) > 2)
    return pull_down(np.where((is_stray[:, None] | is_stray[:, :, None]) & (lcags > 0), 0, lcags))


def label_anonymous_leaves(batch, **particle_columns):
    """Return the `p4` of a padded `batch` and `particle_columns` as events with random trees."""
    mask = batch["mask"]
    return Events.from_padded(mask, {"p4": batch["p4"], **particle_columns}, pairs={"lcag": make_random_lcags(mask)})


def label_identified_leaves(batch):
    """Return the `p4` and `pdg_id` of a padded `batch` as events with random trees, strays and named nodes."""
    lcags = make_lcags_with_strays(batch["mask"])
    pairs = {"lcag": lcags, "ancestor": np.array([0, 111, 421, 511])[lcags.clip(0, 3)]}
    return Events.from_padded(batch["mask"], {"p4": batch["p4"], "pdg_id": batch["pdg_id"]}, pairs=pairs)


def list_node_sets(tree):
    """Return the inner nodes of nested lists, as sets of leaves."""
    if not isinstance(tree, list):
        return set()
    descendants = set().union(*map(list_node_sets, tree))
    return descendants | {frozenset(child for child in tree if not isinstance(child, list)).union(*descendants)}
