"""The decoding of pairwise logits into a tree."""

from typing import Any, NamedTuple

import keras
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, register_serializable
from lcag_tf.layers.outputs.calibration import convert_to_logit
from lcag_tf.ops.families import convert_family_to_matrices
from lcag_tf.ops.sets import make_singletons
from lcag_tf.ops.tensors import LARGE_VALUE, cast_to_float, make_pair_mask

_MIN_PROBABILITY = 1e-7


@register_serializable
class PairDecoder(MaskedLayer):
    """Finds a likely tree under independent LCAG entries, by agglomerative clustering.

    Two clusters meet in the generation g with the highest Σ log p_ij(g) over the pairs between them. The clusters
    that meet lowest are merged first; ties go to the lowest expected generation. So an argmax that is a tree is
    unchanged, and elsewhere the other pairs between two clusters overrule an inconsistent entry.

    Args:
        strays: Whether to exclude each leaf that has a probability above 0.5 for class 0, no common ancestor, with
            every other leaf. The most likely pair is always kept.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> PairDecoder()(np.zeros((2, 5, 5, 4)), np.ones((2, 5), bool))["family"].shape
        TensorShape([2, 5, 5])
    """

    def __init__(self, *, strays: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strays = strays

    def call(self, logits: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """Decode each event's tree.

        Args:
            logits: [batch, leaves, leaves, classes], symmetric.
            mask: [batch, leaves], true on real leaves.

        Returns:
            `family`, `tree_logits` and `node_logits`, as `TreeOutputs` takes them; `raw_lcag` [batch, leaves, leaves],
                the argmax of each entry; and with `strays`, `stray_probability` [batch, leaves].
        """
        pair_mask = make_pair_mask(mask, diagonal=False)
        logits = zero_padding(cast_to_float(logits), pair_mask)
        raw_lcag = ops.where(pair_mask, ops.argmax(logits, axis=-1), ops.cast(make_pair_mask(mask), "int32") - 1)
        if not self.strays:
            return {**self._decode_tree(logits, mask, 0.0), "raw_lcag": raw_lcag}
        stray_probability = ops.min(ops.where(pair_mask, ops.softmax(logits)[..., 0], 1.0), axis=-1)
        threshold = ops.maximum(ops.min(stray_probability, axis=1, keepdims=True) + 1e-6, 0.5)
        is_kept = mask & (stray_probability <= threshold)
        stray_probability *= cast_to_float(ops.any(pair_mask, axis=-1))
        decision_probability = ops.where(is_kept | ~mask, 1 - stray_probability, stray_probability)
        root_log_probability = ops.sum(ops.log(ops.maximum(decision_probability, _MIN_PROBABILITY)), axis=1)
        tree = self._decode_tree(logits, is_kept, root_log_probability)
        return {**tree, "raw_lcag": raw_lcag, "stray_probability": stray_probability}

    def _decode_tree(self, logits: Tensor, mask: Tensor, root_log_probability: Tensor) -> dict[str, Tensor]:
        """Decode the tree of the leaves in `mask`, which are the root's leaves with `root_log_probability`."""
        pair_mask = make_pair_mask(mask, diagonal=False)
        log_probabilities = zero_padding(ops.log_softmax(logits[..., 1:]), pair_mask)
        depth = log_probabilities.shape[-1]
        family = _merge_clusters(log_probabilities, mask)
        lcag = ops.minimum(cast_to_float(convert_family_to_matrices(family, family[:, :, 0], mask).lcag), depth)
        one_hot_lcag = cast_to_float(lcag[..., None] == ops.arange(1, depth + 1, dtype="float32"))
        tree_log_probability = ops.sum(log_probabilities * one_hot_lcag, axis=[1, 2, 3]) / 2
        node_log_probability = _compute_node_log_probability(log_probabilities, family, pair_mask)
        if self.strays:
            is_root = ops.sum(family, axis=-1) >= ops.sum(cast_to_float(mask), axis=1, keepdims=True)
            node_log_probability = ops.where(is_root, root_log_probability[:, None], node_log_probability)
        return {
            "family": family,
            "tree_logits": convert_to_logit(tree_log_probability + root_log_probability),
            "node_logits": convert_to_logit(node_log_probability),
        }

    def compute_output_spec(self, logits: Tensor, mask: Tensor) -> dict[str, Any]:
        return {
            "family": keras.KerasTensor(logits.shape[:3]),
            "tree_logits": keras.KerasTensor(logits.shape[:1]),
            "node_logits": keras.KerasTensor(logits.shape[:2]),
            "raw_lcag": keras.KerasTensor(logits.shape[:3], "int32"),
            **({"stray_probability": keras.KerasTensor(logits.shape[:2])} if self.strays else {}),
        }


class _Clustering(NamedTuple):
    """The state of `_merge_clusters`. There are as many rows of clusters, and of nodes, as leaves.

    Attributes:
        log_likelihoods: [batch, clusters, clusters, generations], summed over the pairs between two clusters.
        clusters: [batch, clusters, leaves].
        cluster_generations: [batch, clusters].
        family: [batch, nodes, leaves], the nodes so far.
        node_generations: [batch, nodes].
    """

    log_likelihoods: Tensor
    clusters: Tensor
    cluster_generations: Tensor
    family: Tensor
    node_generations: Tensor


def _merge_clusters(log_probabilities: Tensor, mask: Tensor) -> Tensor:
    """Return the family for `log_probabilities` [batch, leaves, leaves, generations], of the generations from 1."""
    batch_size, slot_count = ops.shape(mask)
    depth = log_probabilities.shape[-1]
    slots = ops.arange(slot_count, dtype="int32")
    generations = ops.arange(1, depth + 1, dtype="float32")

    def merge_best_pair(_: Tensor, state: _Clustering) -> _Clustering:
        min_generation = ops.maximum(state.cluster_generations[:, :, None], state.cluster_generations[:, None, :])
        pair_generation = ops.maximum(cast_to_float(ops.argmax(state.log_likelihoods, axis=-1)) + 1, min_generation)
        cost = pair_generation + ops.sum(ops.softmax(state.log_likelihoods) * generations, axis=-1) / (depth + 1)
        is_mergeable = make_pair_mask(ops.sum(state.clusters, axis=-1) > 0, diagonal=False)
        cost = ops.reshape(ops.where(is_mergeable, cost, LARGE_VALUE), [batch_size, slot_count * slot_count])
        best_pair = ops.argmin(cost, axis=1)[:, None]
        generation = ops.floor(ops.min(cost, axis=1, keepdims=True))
        is_active = cast_to_float(generation < LARGE_VALUE)
        # The source cluster is merged into the target cluster. The source's row of `family` stores the new node.
        target = cast_to_float(slots == best_pair // slot_count) * is_active
        source = cast_to_float(slots == best_pair % slot_count) * is_active
        log_likelihoods = _merge_rows(state.log_likelihoods, target[:, :, None, None], source[:, :, None, None], 1)
        clusters = _merge_rows(state.clusters, target[:, :, None], source[:, :, None], 1)
        new_node = ops.sum(clusters * target[:, :, None], axis=1, keepdims=True)
        is_replaced = (ops.sum(state.family * new_node, axis=-1) > 0) & (state.node_generations == generation)
        new_state = _Clustering(
            log_likelihoods=_merge_rows(log_likelihoods, target[:, None, :, None], source[:, None, :, None], 2),
            clusters=clusters,
            cluster_generations=ops.where(target > 0, generation, state.cluster_generations),
            family=state.family * (1 - cast_to_float(is_replaced))[:, :, None] + source[:, :, None] * new_node,
            node_generations=ops.where(source > 0, generation, state.node_generations),
        )
        # The state of a traced loop must keep its static shapes.
        return keras.tree.map_structure(lambda new, old: ops.reshape(new, ops.shape(old)), new_state, state)

    singletons = make_singletons(cast_to_float(mask))
    zeros = ops.zeros_like(singletons[:, :, 0])
    initial_state = _Clustering(log_probabilities, singletons, zeros, ops.zeros_like(singletons), zeros)
    return ops.fori_loop(0, slot_count - 1, merge_best_pair, initial_state).family


def _merge_rows(values: Tensor, target: Tensor, source: Tensor, axis: int) -> Tensor:
    """Along `axis`, move the values at the one-hot `source` onto those at the one-hot `target`."""
    return values + (target - source) * ops.sum(values * source, axis=axis, keepdims=True)


def _compute_node_log_probability(log_probabilities: Tensor, family: Tensor, pair_mask: Tensor) -> Tensor:
    """Return max_g log P(a node's leaves meet each other by generation g, and all other leaves later)."""
    cumulative = ops.cumsum(ops.exp(log_probabilities), axis=-1)
    log_at_most = zero_padding(ops.log(ops.clip(cumulative, _MIN_PROBABILITY, 1.0)), pair_mask)
    log_above = zero_padding(ops.log(ops.clip(1 - cumulative, _MIN_PROBABILITY, 1.0)), pair_mask)
    inner_pairs = ops.sum(ops.einsum("bni,bijg->bnjg", family, log_at_most) * family[..., None], axis=2) / 2
    outer_pairs = ops.sum(ops.einsum("bni,bijg->bnjg", family, log_above) * (1 - family[..., None]), axis=2)
    return ops.max(inner_pairs + outer_pairs, axis=-1)
