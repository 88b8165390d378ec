"""The subset network, from four-momenta to a tree."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import MaskedLayer, check_minimum, register_serializable
from lcag_tf.layers.outputs.calibration import convert_to_logit
from lcag_tf.layers.subset.common.beam_search import BeamSearch, Search
from lcag_tf.layers.subset.common.interface import EncodedLeaves, ScoredSets, SetScorer
from lcag_tf.layers.subset.common.peer_scorer import NodeScores, PeerScorer
from lcag_tf.layers.subset.common.root_finder import RootFinder
from lcag_tf.layers.subset.common.row_dense import RowDense
from lcag_tf.layers.subset.common.sibling_scorer import SiblingScorer
from lcag_tf.layers.subset.common.tree_scorer import TreeScorer
from lcag_tf.layers.subset.identified.node_namer import NodeNamer
from lcag_tf.layers.subset.identified.particle_encoder import ParticleEncoder, ParticleTraits
from lcag_tf.layers.subset.identified.particle_scorer import ParticleScorer
from lcag_tf.layers.subset.identified.rest_frame import RestFrame
from lcag_tf.layers.subset.kinematic.leaf_encoder import Fingerprints, LeafEncoder
from lcag_tf.layers.subset.kinematic.momentum_fit import MomentumFit
from lcag_tf.layers.subset.kinematic.subset_scorer import SubsetScorer
from lcag_tf.ops.tensors import LARGE_VALUE, add_last_axis, gather_per_event, gather_slices
from lcag_tf.ops.tree_search import TreeSelection, find_best_trees

#: The encoded events of either variant.
type Leaves = EncodedLeaves[Fingerprints | ParticleTraits]

#: The narrower search that supplies the negative examples in training.
TRAINING_SEARCH = Search(beam=12, candidates=16, trees=8, spare_passes=0)


class Proposals(NamedTuple):
    """The result of the search.

    Attributes:
        nodes: The candidate nodes, [batch, roots + pool]. With strays, the last root is left empty for the true one.
        node_scores: Their scores from `SubsetNetwork.score_nodes`.
        pool_logits: [batch, pool], the logits at the end of the beam search.
        trees: The best trees of those candidates.
    """

    nodes: ScoredSets
    node_scores: NodeScores
    pool_logits: Tensor
    trees: TreeSelection


class TreeScores(NamedTuple):
    """The scores of trees.

    Attributes:
        gains: [batch, trees], the sum of the nodes' gains, by which the search ranks the trees.
        logits: [batch, trees], the logits, up to a constant for each event.
        conditional_probability: [batch, trees], the probability of each proposed tree, given that one is correct.
        recall_logits: [batch], the logit that one of the proposed trees is correct.
    """

    gains: Tensor
    logits: Tensor
    conditional_probability: Tensor
    recall_logits: Tensor


@register_serializable
class SubsetNetwork(MaskedLayer):
    """Encodes the leaves, searches for candidate nodes and their best trees, and selects the most likely tree.

    Args:
        width: The width of the embeddings of leaves and sets.
        tree_width: The number of units of the `TreeScorer`.
        edge_width: The width of the encoder's message passing.
        blocks: The number of the encoder's message-passing rounds.
        features: The number of additional features of each leaf.
        ids: Whether the leaves have PDG ids. `RestFrame`, `ParticleEncoder` and `ParticleScorer` then replace
            `MomentumFit`, `LeafEncoder` and `SubsetScorer`.
        strays: Whether some leaves may belong to no tree. A `RootFinder` then proposes the roots.
        names: The PDG ids of a `NodeNamer`'s classes. If there are none, nodes are not named.
        complements: Whether the search also scores each candidate's complement, for roots with two large children,
            such as the Υ(4S).
        search: The `Search` for inference, or a dict of its fields.
        training_search: The same for training.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> SubsetNetwork()(np.random.rand(2, 5, 4), np.ones((2, 5), bool))["family"].shape
        TensorShape([2, 41, 5])
    """

    def __init__(
        self,
        width: int = 64,
        *,
        tree_width: int = 64,
        edge_width: int = 16,
        blocks: int = 1,
        features: int = 0,
        ids: bool = False,
        strays: bool = False,
        names: Sequence[int] = (),
        complements: bool = False,
        search: Search | dict[str, int] | None = None,
        training_search: Search | dict[str, int] = TRAINING_SEARCH,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_minimum(1, width=width, tree_width=tree_width, edge_width=edge_width)
        self.width = width
        self.tree_width = tree_width
        self.edge_width = edge_width
        self.blocks = blocks
        self.features = features
        self.ids = ids
        self.strays = strays
        self.names = tuple(names)
        self.complements = complements
        self.search = _convert_to_search(search)
        self.training_search = _convert_to_search(training_search)
        self.momentum_fit = None if ids else MomentumFit()
        self.rest_frame = RestFrame() if ids else None
        encoder_type = ParticleEncoder if ids else LeafEncoder
        self.encoder = encoder_type(width, edge_width=edge_width, blocks=blocks, features=features)
        self.subsets: SetScorer[Any] = ParticleScorer(width) if ids else SubsetScorer(width)
        self.siblings = SiblingScorer(width)
        self.peers = PeerScorer(width)
        self.trees = TreeScorer(width, tree_width, freed_table=ids)
        self.roots = RootFinder(width) if strays else None
        self.namer = NodeNamer(width, names) if names else None
        #: The MLP of `TreeScores.recall_logits`.
        self.found = [RowDense(tree_width + 3, 32, "relu"), RowDense(32, 1)]
        self.built = True

    def call(
        self, p4: Tensor, mask: Tensor, features: Tensor = None, pdg_id: Tensor = None, training: bool = False
    ) -> dict[str, Tensor]:
        """Find each event's most likely tree.

        Args:
            p4: [batch, leaves, 4].
            mask: [batch, leaves], true on real leaves.
            features: [batch, leaves, features], or None if there are none.
            pdg_id: [batch, leaves], or None without `ids`.
            training: Whether to use `training_search`.

        Returns:
            `family`, `tree_logits`, `node_logits` and any `names`, as `TreeOutputs` takes them; with strays,
                `stray_probability` [batch, leaves]; and for the loss, `candidates` [batch, roots + pool, leaves],
                `trees` [batch, trees, roots + pool] and `pool_logits` [batch, pool], as in `Proposals`.
        """
        leaves = self.encode_leaves(p4, mask, features, pdg_id)
        proposals = self.propose_trees(leaves, training=training)
        candidates = proposals.nodes.members
        is_selected = proposals.trees.is_selected
        scores = self.score_trees(leaves, proposals.nodes, proposals.node_scores, proposals.trees)
        best_index = add_last_axis(ops.argmax(scores.conditional_probability, axis=1))
        family = candidates * add_last_axis(ops.squeeze(gather_per_event(is_selected, best_index), 1))

        recall = add_last_axis(ops.sigmoid(scores.recall_logits))
        marginal_probability = ops.sum(add_last_axis(scores.conditional_probability) * is_selected, axis=1)
        node_probability = recall * marginal_probability + (1 - recall) * ops.sigmoid(proposals.node_scores.logits)
        best_probability = ops.max(scores.conditional_probability, axis=1)
        tree_logits = convert_to_logit(ops.log_sigmoid(scores.recall_logits) + ops.log(best_probability))
        is_finite = ops.isfinite(ops.sum(zero_padding(p4, mask), axis=[1, 2]))
        outputs = {
            "family": family,
            "tree_logits": ops.where(is_finite, tree_logits, float("nan")),
            "node_logits": convert_to_logit(ops.log(ops.maximum(node_probability, 1e-7))),
            "candidates": candidates,
            "trees": is_selected,
            "pool_logits": proposals.pool_logits,
        }
        if self.strays:
            root_count = candidates.shape[1] - proposals.pool_logits.shape[1]
            roots = candidates[:, :root_count]
            root_probability = node_probability[:, :root_count, None] * ops.max(roots, axis=-1, keepdims=True)
            strays = ops.expand_dims(leaves.all_leaves, 1) - roots
            outputs["stray_probability"] = ops.sum(root_probability * strays, axis=1)
        if self.names:
            name_indices = ops.argmax(self.compute_name_logits(leaves, family, proposals.nodes.embedding), axis=-1)
            outputs["names"] = gather_slices(np.array(self.names, dtype=np.int32), name_indices)
        return outputs

    def encode_leaves(self, p4: Tensor, mask: Tensor, features: Tensor = None, pdg_id: Tensor = None) -> Leaves:
        """Apply the variant's kinematic preprocessing and its encoder. The arguments are those of `call`."""
        if self.momentum_fit is not None:
            return self.encoder(self.momentum_fit(p4, mask), mask, features)
        assert self.rest_frame is not None
        return self.encoder(self.rest_frame(zero_padding(p4, mask)), mask, pdg_id, features)

    def propose_trees(self, leaves: Leaves, *, training: bool) -> Proposals:
        """Search for candidate nodes and their best trees, with `training_search` if `training`."""
        search = self.training_search if training else self.search
        beam_search = BeamSearch(leaves, self.subsets, self.siblings, self.peers, search, complements=self.complements)
        pool = beam_search.find_candidates()
        roots = ops.expand_dims(leaves.all_leaves, 1)
        if self.roots is not None:
            roots = ops.concatenate([self.roots(leaves, count=search.trees), 0 * roots], axis=1)
        root_count = roots.shape[1]
        candidates = ops.concatenate([roots, pool.members], axis=1)
        nodes = self.subsets(leaves, candidates)
        scores = self.score_nodes(leaves, nodes, root_count, pool.logits)
        trees = find_best_trees(candidates, ops.stop_gradient(scores.gains), search.trees, root_count=root_count)
        return Proposals(nodes, scores, pool.logits, trees._replace(is_selected=ops.stop_gradient(trees.is_selected)))

    def score_nodes(self, leaves: Leaves, sets: ScoredSets, root_count: int, pool_logits: Tensor) -> NodeScores:
        """Score sets in the context of the search's pool.

        Args:
            leaves: The encoded events.
            sets: [batch, sets]: `root_count` roots, then the pool, then any other sets.
            root_count: The number of roots.
            pool_logits: [batch, pool].

        Returns:
            The logits and the gains, [batch, sets].
        """
        features = self.peers.compute_features(sets)
        pool_rows = slice(root_count, root_count + pool_logits.shape[1])
        peers = (sets.members[:, pool_rows], features[:, pool_rows], pool_logits)
        scores = self.peers(sets.members[:, root_count:], features[:, root_count:], peers)
        if self.roots is None:
            root_gains = ops.zeros_like(sets.logits[:, :1])
            root_logits = root_gains + LARGE_VALUE
        else:
            root_gains = self.roots.compute_gains(leaves, sets.members[:, :root_count], sets.embedding[:, :root_count])
            root_logits = ops.stop_gradient(convert_to_logit(ops.maximum(ops.log_softmax(root_gains, axis=1), -30.0)))
        return NodeScores(
            logits=ops.concatenate([root_logits, scores.logits], axis=1),
            gains=ops.concatenate([root_gains, scores.gains], axis=1),
        )

    def score_trees(
        self, leaves: Leaves, nodes: ScoredSets, node_scores: NodeScores, trees: TreeSelection
    ) -> TreeScores:
        """Score complete trees.

        Args:
            leaves: The encoded events.
            nodes: The candidate nodes, [batch, candidates].
            node_scores: Their scores from `score_nodes`.
            trees: The trees. Only the valid ones count as proposed, but all get logits.

        Returns:
            The scores, [batch, trees].
        """
        is_selected = trees.is_selected
        corrections, embedding = self.trees(leaves, nodes, is_selected)
        gains = ops.sum(is_selected * ops.expand_dims(node_scores.gains, 1), axis=-1)
        logits = gains + corrections
        probability = ops.softmax(ops.where(trees.is_valid, logits, -LARGE_VALUE), axis=1)
        node_cross_entropy = ops.sum(is_selected * ops.softplus(-ops.expand_dims(node_scores.logits, 1)), axis=-1)
        statistics = ops.stack([ops.log1p(node_cross_entropy), probability, ops.sum(is_selected, axis=-1) / 4], axis=-1)
        tree_features = ops.concatenate([embedding, statistics], axis=-1)
        hidden = ops.stop_gradient(ops.sum(add_last_axis(probability) * tree_features, axis=1))
        for layer in self.found:
            hidden = layer(hidden)
        return TreeScores(gains, logits, probability, ops.squeeze(hidden, -1))

    def compute_name_logits(self, leaves: Leaves, family: Tensor, embedding: Tensor) -> Tensor:
        """Return the logits [batch, nodes, names] of `family` [batch, nodes, leaves], given the nodes' `embedding`."""
        if self.namer is None:
            raise ValueError("nodes can only be named by a `SubsetNetwork` with `names`. Received: names=()")
        return self.namer(family, embedding, leaves.traits.sign if isinstance(leaves.traits, ParticleTraits) else None)

    def compute_output_spec(
        self, p4: Tensor, mask: Tensor, features: Tensor = None, pdg_id: Tensor = None, training: bool = False
    ) -> dict[str, Any]:
        batch_size, slot_count = mask.shape
        shapes = {
            "family": (None, slot_count),
            "tree_logits": (),
            "node_logits": (None,),
            "candidates": (None, slot_count),
            "trees": (None, None),
            "pool_logits": (None,),
            **({"stray_probability": (slot_count,)} if self.strays else {}),
        }
        outputs = {name: keras.KerasTensor((batch_size, *shape)) for name, shape in shapes.items()}
        return outputs | ({"names": keras.KerasTensor((batch_size, None), "int32")} if self.names else {})

    def get_config(self) -> dict[str, Any]:
        names = ("width", "tree_width", "edge_width", "blocks", "features", "ids", "strays", "complements")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in names},
            "names": list(self.names),
            "search": asdict(self.search),
            "training_search": asdict(self.training_search),
        }


def _convert_to_search(value: Search | dict[str, int] | None) -> Search:
    return value if isinstance(value, Search) else Search(**value or {})
