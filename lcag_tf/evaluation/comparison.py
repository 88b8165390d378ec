"""Comparison of predicted with true trees, by event and by node."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import PAIR_PADDING
from abcnet_tf.core.types import Array, Columns
from lcag_tf.lcag import MAX_LEAVES, are_strays, are_valid


class TreeScores(NamedTuple):
    """The scores of predicted matrices.

    Attributes:
        is_perfect: [events], whether the matrix equals the true one.
        is_valid: [events], whether it describes a tree.
        correct_pair_count: [events], the number of correct entries off the diagonal.
    """

    is_perfect: Array
    is_valid: Array
    correct_pair_count: Array


class Candidates(NamedTuple):
    """Predicted trees or nodes.

    Attributes:
        probability: [candidates], the probability that the model assigned.
        right: [candidates], whether the candidate matches the truth.
        weight: [candidates], the weight of its event.
    """

    probability: Array
    right: Array
    weight: Array


class MatchedNodes(NamedTuple):
    """The true or the predicted nodes, roots included, matched to the nodes of the other tree.

    Attributes:
        pdg_id: [nodes], or 0 for a node without a name.
        mass: [nodes], the invariant mass of the node's leaves.
        is_matched: [nodes], whether the other tree has a node with the same leaves.
        has_same_id: [nodes], whether that node also has the same PDG id.
        weight: [nodes], the weight of its event.
    """

    pdg_id: Array
    mass: Array
    is_matched: Array
    has_same_id: Array
    weight: Array


class BackgroundCounts(NamedTuple):
    """The number of background particles: leaves that belong to no tree.

    Attributes:
        true: [events], in the truth.
        predicted: [events], in the prediction.
        matched: [events], in both.
    """

    true: Array
    predicted: Array
    matched: Array


@dataclass(frozen=True)
class Comparison:
    """The input of the metrics and the report.

    Attributes:
        leaf_count: [events].
        depth: [events], the generation of the true root.
        decoded: The scores of the model's most probable valid trees.
        raw: The scores of the entry-wise argmax, for models that classify pairs.
        trees: One candidate per event.
        nodes: One candidate per predicted node between the root and the leaves.
        true_nodes: All nodes of the true trees.
        predicted_nodes: All nodes of the predicted trees.
        is_in_correct_tree: For each of `predicted_nodes`, whether its whole tree is correct.
        background: The numbers of background particles.
        is_perfect_decay: [events], whether the tree and all its PDG ids are correct, if model and truth have ids.
        is_semileptonic: [events], if the decay type is known.
    """

    leaf_count: Array
    depth: Array
    decoded: TreeScores
    raw: TreeScores | None
    trees: Candidates
    nodes: Candidates
    true_nodes: MatchedNodes
    predicted_nodes: MatchedNodes
    is_in_correct_tree: Array
    background: BackgroundCounts
    is_perfect_decay: Array | None
    is_semileptonic: Array | None

    @property
    def weight(self) -> Array:
        """The weight of each event, [events]."""
        return self.trees.weight

    @classmethod
    def from_parts(cls, parts: Iterable[Comparison]) -> Comparison:
        """Concatenate the comparisons of consecutive chunks of events.

        Args:
            parts: At least one comparison.

        Returns:
            The comparison of all their events.
        """
        return cls(*map(_concatenate_field, *(vars(part).values() for part in parts), strict=True))


def compare_trees(truth: Array, outputs: Columns, columns: Columns | None = None) -> Comparison:
    """Compare a model's outputs with the true trees.

    Args:
        truth: [events, leaves, leaves], the padded true LCAGs in pull-down form.
        outputs: The outputs of the model's predictor.
        columns: The events' padded columns. `p4`, `ancestor`, `semileptonic` and `weight` are used if present.

    Returns:
        The comparison.
    """
    columns = columns or {}
    weight = columns.get("weight", np.ones(len(truth)))
    predicted = outputs["lcag"]
    allow_background = "stray_probability" in outputs
    decoded = _score_trees(truth, predicted, allow_background)
    true_index = _NodeIndex(truth, columns.get("ancestor"))
    predicted_index = _NodeIndex(predicted, outputs.get("ancestor"))
    predicted_nodes = predicted_index.match_nodes(true_index, columns.get("p4"), weight)
    is_inner = ~predicted_index.is_root
    is_true_background = are_strays(truth)
    is_predicted_background = are_strays(predicted)
    is_perfect_decay = None
    if "ancestor" in columns and "ancestor" in outputs:
        is_perfect_decay = decoded.is_perfect & (columns["ancestor"] == outputs["ancestor"]).all(axis=(1, 2))
    return Comparison(
        leaf_count=(truth[:, 0] != PAIR_PADDING).sum(axis=1),
        depth=truth.max(axis=(1, 2)),
        decoded=decoded,
        raw=_score_trees(truth, outputs["raw_lcag"], allow_background) if "raw_lcag" in outputs else None,
        trees=Candidates(outputs["probability"], decoded.is_perfect, weight),
        nodes=Candidates(
            outputs["node_probability"][predicted_index.entry][is_inner],
            predicted_nodes.is_matched[is_inner],
            predicted_nodes.weight[is_inner],
        ),
        true_nodes=true_index.match_nodes(predicted_index, columns.get("p4"), weight),
        predicted_nodes=predicted_nodes,
        is_in_correct_tree=decoded.is_perfect[predicted_index.event],
        background=BackgroundCounts(
            true=is_true_background.sum(axis=1),
            predicted=is_predicted_background.sum(axis=1),
            matched=(is_true_background & is_predicted_background).sum(axis=1),
        ),
        is_perfect_decay=is_perfect_decay,
        is_semileptonic=columns.get("semileptonic"),
    )


def _concatenate_field(first: Any, *others: Any) -> Any:
    if isinstance(first, tuple):
        return type(first)(*map(_concatenate_field, first, *others, strict=True))
    return None if first is None else np.concatenate([first, *others])


def _score_trees(truth: Array, predicted: Array, allow_background: bool) -> TreeScores:
    """Score only the pairs of distinct, unpadded leaves, as the paper does."""
    is_scored = (truth >= 0) & ~np.eye(truth.shape[1], dtype=bool)
    predicted = np.where(is_scored, predicted, truth)
    is_correct = predicted == truth
    return TreeScores(
        is_perfect=is_correct.all(axis=(1, 2)),
        is_valid=are_valid(predicted, strays=allow_background),
        correct_pair_count=(is_correct & is_scored).sum(axis=(1, 2)),
    )


class _NodeIndex:
    """The nodes of valid LCAG matrices.

    Attributes:
        key: [nodes], the event index in the high bits, and the bit mask of the node's leaves in the low bits.
        entry: The event, row and column index of one entry whose lowest common ancestor is the node.
    """

    def __init__(self, matrices: Array, ancestors: Array | None) -> None:
        self.leaf_bits = 1 << np.arange(matrices.shape[1], dtype=np.uint64)
        keys = [np.empty(0, np.uint64)]
        entries = [np.empty((3, 0), np.int64)]
        for generation in range(1, matrices.max() + 1):
            is_at_generation = matrices == generation
            event, leaf = np.nonzero(is_at_generation.any(axis=2))
            rows = matrices[event, leaf]
            leaf_masks = ((rows > 0) & (rows <= generation)) @ self.leaf_bits + self.leaf_bits[leaf]
            unique_keys, first = np.unique((event.astype(np.uint64) << MAX_LEAVES) | leaf_masks, return_index=True)
            keys.append(unique_keys)
            entries.append(np.stack([event, leaf, is_at_generation[event, leaf].argmax(axis=1)])[:, first])
        self.key = np.concatenate(keys)
        self.entry = tuple(np.concatenate(entries, axis=1))
        self.event, _, _ = self.entry
        self.is_root = matrices[self.entry] == matrices.max(axis=(1, 2))[self.event]
        self.pdg_id = np.zeros(len(self.key), np.int32) if ancestors is None else ancestors[self.entry]

    def match_nodes(self, other: _NodeIndex, p4: Array | None, event_weight: Array) -> MatchedNodes:
        """Match each node to the node of `other` that has the same leaves."""
        _, indices, other_indices = np.intersect1d(self.key, other.key, assume_unique=True, return_indices=True)
        is_matched = np.zeros(len(self.key), dtype=bool)
        is_matched[indices] = True
        has_same_id = np.zeros(len(self.key), dtype=bool)
        has_same_id[indices] = self.pdg_id[indices] == other.pdg_id[other_indices]
        masses = np.zeros(len(self.key))
        if p4 is not None:
            is_member = self.key[:, None] & self.leaf_bits > 0
            masses = kinematics.compute_mass(np.sum(p4[self.event], axis=1, where=is_member[..., None]))
        return MatchedNodes(self.pdg_id, masses.astype(np.float32), is_matched, has_same_id, event_weight[self.event])
