"""The subset model's loss, on the true tree, on perturbed true nodes, and on the results of the model's own search."""

from typing import NamedTuple

import keras
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.subset.common.interface import ScoredSets
from lcag_tf.layers.subset.common.peer_scorer import NodeScores
from lcag_tf.layers.subset.identified.particle_encoder import ParticleTraits
from lcag_tf.layers.subset.subset_network import Leaves, SubsetNetwork
from lcag_tf.ops.families import compute_sibling_groups
from lcag_tf.ops.sets import SetRelations, find_duplicates, make_singletons
from lcag_tf.ops.tensors import (
    LARGE_VALUE,
    add_last_axis,
    cast_to_float,
    compute_dot_products,
    gather_per_event,
    make_pair_mask,
)
from lcag_tf.ops.tree_search import TreeSelection

type Seed = keras.random.SeedGenerator | int

#: The weights of the auxiliary terms. The cross-entropy over complete trees has weight 1.
_NODE_WEIGHT = 0.3
_SIBLING_WEIGHT = 0.1
_PROPOSAL_WEIGHT = 0.3
_PAIR_WEIGHT = 0.3
_NAME_WEIGHT = 0.15


class SearchOutputs(NamedTuple):
    """The outputs of `SubsetNetwork` that the loss needs.

    Attributes:
        candidates: [batch, roots + pool, leaves].
        trees: [batch, trees, roots + pool].
        pool_logits: [batch, pool].
    """

    candidates: Tensor
    trees: Tensor
    pool_logits: Tensor


class _Roots(NamedTuple):
    """The proposed roots [batch, roots, leaves], the true one [batch, 1, leaves], and its one-hot row among them."""

    members: Tensor
    true_root: Tensor
    is_true: Tensor


def compute_subset_loss(
    network: SubsetNetwork, leaves: Leaves, search: SearchOutputs, target: Tensor, seed: Seed
) -> tuple[Tensor, Tensor]:
    """Compute each event's loss.

    Args:
        network: The network that is trained.
        leaves: Its encoding of the events.
        search: The result of its search.
        target: The true `lcag` [batch, leaves, leaves], or `named_lcag` [batch, leaves, leaves, 2].
        seed: For the order in which siblings are grouped, and for the perturbations.

    Returns:
        The losses [batch], and float32 [batch] with 1 where the network's best tree is the true one.
    """
    has_names = len(target.shape) == 4
    all_leaves = leaves.all_leaves
    leaf_shape = ops.shape(all_leaves)
    slot_count = leaf_shape[1]
    order = ops.argsort(keras.random.uniform(leaf_shape, seed=seed), axis=1)
    groups, family = compute_sibling_groups(target[..., 0] if has_names else target, order)
    candidate_count = search.candidates.shape[1]
    root_count = candidate_count - search.pool_logits.shape[1]
    roots = _insert_true_root(search.candidates[:, :root_count], family, all_leaves)

    # The rows of `sets` are the roots, the search's pool, the true groups, their perturbations and the single leaves.
    singletons = make_singletons(all_leaves)
    perturbed_groups = _perturb_groups(groups, all_leaves, seed)
    members = ops.concatenate([search.candidates[:, root_count:], groups, perturbed_groups], axis=1)
    sets = network.subsets(leaves, ops.concatenate([roots.members, members, singletons], axis=1))
    scores = network.score_nodes(leaves, sets, root_count, search.pool_logits)
    member_rows = slice(root_count, -slot_count)
    group_rows = slice(candidate_count, candidate_count + slot_count)

    sizes = ops.sum(members, axis=-1)
    is_unique = cast_to_float(~find_duplicates(members, roots.true_root))
    is_node = cast_to_float(ops.any(SetRelations(members, family).is_equal, axis=-1)) * is_unique
    is_scored = is_unique * cast_to_float((sizes > 1) & (sizes < ops.sum(all_leaves, axis=1, keepdims=True)))
    node_losses = _compute_binary_cross_entropy(is_node, sets.logits[:, member_rows])
    node_losses += _compute_binary_cross_entropy(is_node, scores.logits[:, member_rows])

    features = network.siblings.compute_features(sets)
    features = ops.concatenate([features[:, group_rows], features[:, -slot_count:]], axis=1)
    sibling_losses = _compute_sibling_loss(network, leaves, features, groups, family, singletons)

    node_rows = slice(group_rows.stop)
    tree_losses, is_correct = _compute_tree_loss(
        network,
        leaves,
        ScoredSets(*(values[:, node_rows] for values in sets)),
        NodeScores(*(values[:, node_rows] for values in scores)),
        proposed_trees=ops.concatenate([search.trees, ops.zeros([*ops.shape(search.trees)[:2], slot_count])], axis=-1),
        true_tree=ops.concatenate([roots.is_true, is_node], axis=1)[:, None, node_rows],
    )
    losses = tree_losses + _NODE_WEIGHT * ops.sum(is_scored * node_losses, axis=1) + _SIBLING_WEIGHT * sibling_losses
    if isinstance(leaves.traits, ParticleTraits):
        losses += _PAIR_WEIGHT * _compute_pair_loss(leaves.traits.pair_logits, family, all_leaves)
    if network.roots is not None:
        losses += _PROPOSAL_WEIGHT * network.roots.compute_proposal_loss(leaves, roots.true_root)
    if network.names and has_names:
        name_logits = network.compute_name_logits(leaves, family, sets.embedding[:, group_rows])
        losses += _NAME_WEIGHT * _compute_name_loss(name_logits, family, target)
    return losses, is_correct


def _compute_tree_loss(
    network: SubsetNetwork,
    leaves: Leaves,
    nodes: ScoredSets,
    node_scores: NodeScores,
    *,
    proposed_trees: Tensor,
    true_tree: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the terms on complete trees and whether the best is correct. The trees are [batch, trees, nodes]."""
    is_true = cast_to_float(ops.all(proposed_trees == true_tree, axis=-1))
    is_recalled = ops.max(is_true, axis=1, keepdims=True)
    # The true tree is appended, unless the search has proposed it.
    is_proposed = ops.concatenate([ops.max(proposed_trees, axis=-1), 0 * is_recalled], axis=1) > 0
    trees = ops.concatenate([proposed_trees, true_tree * add_last_axis(1 - is_recalled)], axis=1)
    is_true = ops.concatenate([is_true, 1 - is_recalled], axis=1)
    is_recalled = ops.squeeze(is_recalled, 1)
    scores = network.score_trees(leaves, nodes, node_scores, TreeSelection(trees, is_proposed))
    is_class = is_proposed | (is_true > 0)

    def compute_cross_entropy(logits: Tensor) -> Tensor:
        return -ops.sum(is_true * ops.log_softmax(ops.where(is_class, logits, -LARGE_VALUE), axis=1), axis=1)

    # With lost particles the search often misses the true tree. Training on those events would favour unlikely trees.
    losses = (
        (is_recalled if network.ids else 1.0) * compute_cross_entropy(scores.logits)
        + _PROPOSAL_WEIGHT * compute_cross_entropy(scores.gains)
        + _PROPOSAL_WEIGHT * _compute_binary_cross_entropy(is_recalled, scores.recall_logits)
    )
    best_index = add_last_axis(ops.argmax(scores.conditional_probability, axis=1))
    return losses, ops.squeeze(gather_per_event(is_true, best_index), 1)


def _insert_true_root(roots: Tensor, family: Tensor, all_leaves: Tensor) -> _Roots:
    """Write the true root to the empty last row of `roots`, unless it has been proposed."""
    if roots.shape[1] == 1:
        return _Roots(roots, roots, ops.ones_like(roots[..., 0]))
    has_nodes = ops.sum(all_leaves, axis=1, keepdims=True) > 1
    true_root = ops.expand_dims(ops.where(has_nodes, ops.max(family, axis=1), all_leaves), 1)
    proposed_roots = roots[:, :-1]
    is_true = ops.squeeze(cast_to_float(SetRelations(proposed_roots, true_root).is_equal), -1)
    is_missing = 1 - ops.max(is_true, axis=1, keepdims=True)
    return _Roots(
        members=ops.concatenate([proposed_roots, true_root * add_last_axis(is_missing)], axis=1),
        true_root=true_root,
        is_true=ops.concatenate([is_true, is_missing], axis=1),
    )


def _perturb_groups(groups: Tensor, all_leaves: Tensor, seed: Seed) -> Tensor:
    """Return each group with a random leaf removed (20%), added (20%), or both."""
    shape = ops.shape(groups)
    priorities = keras.random.uniform(shape, 0.1, 1.0, seed=seed)
    choice = keras.random.uniform((*shape[:2], 1), seed=seed)

    def sample_leaf(members: Tensor) -> Tensor:
        return members * cast_to_float(priorities == ops.max(priorities * members, axis=-1, keepdims=True))

    removed = sample_leaf(groups) * cast_to_float(choice < 0.8)
    added = sample_leaf(ops.expand_dims(all_leaves, 1) - groups) * cast_to_float(choice > 0.2)
    return groups - removed + added


def _compute_sibling_loss(
    network: SubsetNetwork, leaves: Leaves, features: Tensor, groups: Tensor, family: Tensor, singletons: Tensor
) -> Tensor:
    """Return the `SiblingScorer`'s loss, given the `features` of the true `groups` and then of the `singletons`.

    The root needs no search, so its children are not labelled as siblings.
    """
    members = ops.concatenate([groups, singletons], axis=1)
    relations = SetRelations(members, family)
    is_subset = relations.is_subset
    ancestors = cast_to_float(is_subset)
    depth = ops.sum(ancestors, axis=-1)
    size = ops.sum(members, axis=-1)
    parent_size = ops.min(ops.where(is_subset, relations.second_size, LARGE_VALUE), axis=-1, keepdims=True)
    is_partner = ops.max(ops.concatenate([family, singletons], axis=1), axis=-1)
    is_group = ops.maximum(is_partner, cast_to_float(depth > 1))
    is_disjoint = cast_to_float(compute_dot_products(members, members) == 0)
    is_scored = add_last_axis(is_group) * ops.expand_dims(is_partner, 1) * is_disjoint

    required_depth = ops.maximum(add_last_axis(ops.maximum(depth, 2.0)), ops.expand_dims(depth, 1))
    has_same_parent = compute_dot_products(ancestors, ancestors) >= required_depth
    completes_parent = has_same_parent & (add_last_axis(size) + ops.expand_dims(size, 1) == parent_size)
    scores = network.siblings(features, features, leaves.momenta.energy)
    completion_logits = ops.stop_gradient(ops.log_sigmoid(scores.logits)) + scores.log_peak_factors
    losses = _compute_binary_cross_entropy(cast_to_float(has_same_parent), scores.logits)
    losses += _compute_binary_cross_entropy(cast_to_float(completes_parent), completion_logits)
    return ops.sum(is_scored * losses, axis=[1, 2])


def _compute_pair_loss(pair_logits: Tensor, family: Tensor, all_leaves: Tensor) -> Tensor:
    pair_nodes = family * cast_to_float(ops.sum(family, axis=-1, keepdims=True) == 2)
    losses = _compute_binary_cross_entropy(ops.matmul(ops.swapaxes(pair_nodes, 1, 2), pair_nodes), pair_logits)
    return ops.sum(ops.where(make_pair_mask(all_leaves > 0, diagonal=False), losses, 0.0), axis=[1, 2]) / 2


def _compute_name_loss(logits: Tensor, family: Tensor, target: Tensor) -> Tensor:
    # The node in row i contains leaf i, so it is the lowest common ancestor of i and of its leaf farthest from i.
    farthest_leaves = add_last_axis(ops.argmax(family * cast_to_float(target[..., 0]), axis=-1))
    name_indices = ops.take_along_axis(ops.cast(target[..., 1], "int32"), farthest_leaves, axis=-1)
    one_hot = cast_to_float(name_indices == ops.arange(logits.shape[-1], dtype="int32"))
    return -ops.sum(one_hot * ops.max(family, axis=-1, keepdims=True) * ops.log_softmax(logits), axis=[1, 2])


def _compute_binary_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return ops.softplus(logits) - labels * logits
