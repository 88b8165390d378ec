"""The bottom-up search for candidate nodes, in time that is polynomial in the number of leaves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from keras import ops

from abcnet_tf.core.ops.packing import supports_dynamic_shapes
from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import check_minimum
from lcag_tf.layers.subset.common.interface import EncodedLeaves, SetScorer
from lcag_tf.layers.subset.common.peer_scorer import PeerScorer
from lcag_tf.layers.subset.common.sibling_scorer import SiblingScorer
from lcag_tf.ops.sets import SetRelations, find_duplicates, make_singletons
from lcag_tf.ops.tensors import add_last_axis, cast_to_float, compute_dot_products, gather_flat

#: The logit and the log prior of an unused row.
MASKED_LOGIT = -1e4
#: The number of joins in a pass, which suffices for a node with five children.
_JOINS_PER_PASS = 4
#: From this leaf count on, the beam widens in proportion to the number of pairs.
_WIDENING_LEAF_COUNT = 22
#: The max penalty from one candidate on a union that conflicts with it.
_MAX_PENALTY = 5.0


@dataclass(frozen=True, kw_only=True)
class Search:
    """The width of the subset network's search. No weight depends on it.

    Attributes:
        beam: The number of unions that are scored at each join.
        candidates: The number of candidate nodes, which bounds the number of nodes below a tree's root.
        trees: The number of trees that are scored; with strays, also the number of proposed roots.
        spare_passes: The number of additional passes for every three that the leaf count requires.
        widening: The number of beams that are added for an event with 22 leaves, and again at 32 and at 39.
    """

    beam: int = 32
    candidates: int = 40
    trees: int = 32
    spare_passes: int = 1
    widening: int = 3

    def __post_init__(self) -> None:
        check_minimum(1, beam=self.beam, candidates=self.candidates, trees=self.trees)
        check_minimum(0, spare_passes=self.spare_passes, widening=self.widening)


class Groups(NamedTuple):
    """Sets of leaves during the search.

    Attributes:
        members: [batch, sets, leaves].
        sibling_features: [batch, sets, n], from `SiblingScorer.compute_features`.
        peer_features: [batch, sets, n], from `PeerScorer.compute_features`.
        logits: [batch, sets], the logit that the set is a node.
        log_prior: [batch, sets], the log probability that it is a node or a union of siblings.
    """

    members: Tensor
    sibling_features: Tensor
    peer_features: Tensor
    logits: Tensor
    log_prior: Tensor

    def append_rows(self, other: Groups) -> Groups:
        """Return these rows, followed by those of `other`."""
        return Groups(*(ops.concatenate(pair, axis=1) for pair in zip(self, other, strict=True)))


class _SearchState(NamedTuple):
    groups: Groups
    pool: Groups


class BeamSearch[Traits]:
    """The search for the candidate nodes of one batch.

    It maintains a *pool* of the most likely nodes. A pass starts with the leaves and the pool as its groups, and four
    times joins each group with a *partner*: a leaf or a pool node. The `SiblingScorer` ranks all those unions, with a
    penalty for conflicts with the pool. Only the best are scored by the `SetScorer`; they become the next groups, and
    compete for the pool. An event's result does not depend on the other events of the batch, or on padding.

    Args:
        leaves: The encoded events.
        set_scorer: Scores the unions that are kept.
        sibling_scorer: Ranks all unions.
        peer_scorer: Rescores the pool and the new unions after each join.
        search: The width of the search.
        complements: Whether each pass ends by scoring the complement of each pool node.
    """

    def __init__(
        self,
        leaves: EncodedLeaves[Traits],
        set_scorer: SetScorer[Traits],
        sibling_scorer: SiblingScorer,
        peer_scorer: PeerScorer,
        search: Search,
        *,
        complements: bool = False,
    ) -> None:
        self.leaves = leaves
        self.set_scorer = set_scorer
        self.sibling_scorer = sibling_scorer
        self.peer_scorer = peer_scorer
        self.search = search
        self.complements = complements
        self.batch_size, slot_count = ops.shape(leaves.all_leaves)
        self.event_indices = add_last_axis(ops.arange(self.batch_size, dtype="int32"))
        self.leaf_counts = ops.sum(leaves.all_leaves, axis=1, keepdims=True)
        #: Determines the number of loop iterations.
        self.max_leaf_count = ops.cast(ops.max(self.leaf_counts, initial=0.0), "int32")
        self.has_dynamic_shapes = supports_dynamic_shapes()
        #: The leaf count that determines the shapes.
        self.capacity = self.max_leaf_count if self.has_dynamic_shapes else slot_count
        log_prior = MASKED_LOGIT * (1 - leaves.all_leaves)
        singletons = self._score_sets(make_singletons(leaves.all_leaves), log_prior)
        self.singletons = singletons._replace(logits=log_prior - MASKED_LOGIT * leaves.all_leaves)
        #: The shape of one row of each field of `Groups`.
        self.row_shapes = [(slot_count,), *(values.shape[2:] for values in singletons[1:])]

    def find_candidates(self) -> Groups:
        """Return the pool by descending logit, without a gradient. An event gets one pass per four leaves."""
        empty_pool = self._declare_shapes(self._make_unused_rows(self.search.candidates), self.search.candidates)
        pool = ops.fori_loop(0, self._count_passes(self.max_leaf_count), self._run_pass, empty_pool)
        return Groups(*map(ops.stop_gradient, pool))

    def _count_passes(self, leaf_count: Tensor) -> Tensor:
        required = (leaf_count + _JOINS_PER_PASS - 3) // _JOINS_PER_PASS
        return required + required // 3 * self.search.spare_passes

    def _run_pass(self, pass_index: Tensor, pool: Groups) -> Groups:
        is_active = pass_index < self._count_passes(ops.cast(self.leaf_counts, "int32"))
        seeds = self._select_partners(pool)
        seeds = seeds._replace(log_prior=ops.where(is_active, seeds.log_prior, MASKED_LOGIT))
        seed_count = ops.shape(seeds.logits)[1]
        beam_width = self._widen_beam(self.search.beam, self.capacity)

        def make_loop_state(groups: Groups, group_count: Tensor, pool: Groups) -> _SearchState:
            row_count = -1
            if not self.has_dynamic_shapes:
                # Seeds and beam are padded to the larger count, so that one loop body serves all joins. Unlike
                # `ops.maximum`, this formula keeps Python integers static.
                row_count = (seed_count + beam_width + abs(seed_count - beam_width)) // 2
                groups = groups.append_rows(self._make_unused_rows(row_count - group_count))
            pool = self._declare_shapes(pool, self.search.candidates)
            return _SearchState(self._declare_shapes(groups, row_count), pool)

        def run_join(_: Tensor, state: _SearchState) -> _SearchState:
            state = self._join_groups(state.groups, state.pool)
            return make_loop_state(state.groups, beam_width, state.pool)

        join_count = ops.minimum(_JOINS_PER_PASS, self.max_leaf_count - 2)
        pool = ops.fori_loop(0, join_count, run_join, make_loop_state(seeds, seed_count, pool)).pool
        if self.complements:
            pool = self._declare_shapes(self._add_complements(pool, is_active), self.search.candidates)
        return pool

    def _make_unused_rows(self, row_count: Tensor) -> Groups:
        zeros = Groups(*(ops.zeros([self.batch_size, row_count, *shape]) for shape in self.row_shapes))
        return zeros._replace(logits=zeros.logits + MASKED_LOGIT, log_prior=zeros.log_prior + MASKED_LOGIT)

    def _declare_shapes(self, groups: Groups, row_count: Tensor) -> Groups:
        """Return `groups` with the static shapes that the state of a traced loop must keep."""
        shapes = ([self.batch_size, row_count, *shape] for shape in self.row_shapes)
        return Groups(*map(ops.reshape, groups, shapes, strict=True))

    def _select_partners(self, pool: Groups) -> Groups:
        """Return the leaves, followed by the best 1.5 × leaves nodes of the pool."""
        is_allowed = 1.5 * self.leaf_counts >= np.arange(1, self.search.candidates + 1, dtype=np.float32)
        pool = pool._replace(
            logits=ops.where(is_allowed, pool.logits, MASKED_LOGIT),
            log_prior=ops.where(is_allowed, pool.log_prior, MASKED_LOGIT),
        )
        max_count = 3 * self.capacity // 2
        return self.singletons.append_rows(Groups(*(values[:, :max_count] for values in pool)))

    def _join_groups(self, groups: Groups, pool: Groups) -> _SearchState:
        """Return the best unions of a group and a partner, and the updated pool."""
        partners = self._select_partners(pool)
        siblings = self.sibling_scorer(groups.sibling_features, partners.sibling_features, self.leaves.momenta.energy)
        log_prior = add_last_axis(groups.log_prior) + ops.expand_dims(ops.log_sigmoid(partners.logits), 1)
        log_prior += ops.log_sigmoid(siblings.logits)
        penalty = _compute_conflict_penalty(groups.members, partners.members, pool)
        scores = log_prior + ops.relu(siblings.log_peak_factors) - penalty

        # Twice the beam is shortlisted, since some unions are duplicates.
        _, group_count, partner_count = ops.shape(scores)
        union_count = group_count * partner_count
        scores, union_indices = self._select_best(scores, union_count, 2 * self.search.beam)
        group_indices = union_indices // partner_count + self.event_indices * group_count
        partner_indices = union_indices % partner_count + self.event_indices * partner_count
        member_shape = self.row_shapes[0]
        unions = gather_flat(groups.members, group_indices, member_shape)
        unions += gather_flat(partners.members, partner_indices, member_shape)
        is_known = find_duplicates(unions, pool.members) | (ops.sum(unions, axis=-1) >= self.leaf_counts)

        shortlist_size = self._widen_beam(2 * self.search.beam, self.capacity)
        scores, indices = self._select_best(ops.where(is_known, MASKED_LOGIT, scores), shortlist_size, self.search.beam)
        indices += self.event_indices * shortlist_size
        log_prior = gather_flat(log_prior, gather_flat(union_indices, indices) + self.event_indices * union_count)
        return self._update_pool(pool, gather_flat(unions, indices, member_shape), scores > MASKED_LOGIT / 2, log_prior)

    def _add_complements(self, pool: Groups, is_active: Tensor) -> Groups:
        complements = ops.expand_dims(self.leaves.all_leaves, 1) - pool.members
        is_valid = is_active & (pool.logits > MASKED_LOGIT / 2) & (ops.sum(complements, axis=-1) > 1)
        is_valid &= ~find_duplicates(complements, pool.members)
        return self._update_pool(pool, complements, is_valid, pool.log_prior).pool

    def _update_pool(self, pool: Groups, members: Tensor, is_valid: Tensor, log_prior: Tensor) -> _SearchState:
        """Score the sets `members` where `is_valid`, and return them and the best of them and of `pool`."""
        members *= add_last_axis(cast_to_float(is_valid))
        new_groups = self._score_sets(members, ops.where(is_valid, log_prior, MASKED_LOGIT))
        merged = pool.append_rows(new_groups)
        peers = (pool.members, pool.peer_features, pool.logits)
        logits = self.peer_scorer(merged.members, merged.peer_features, peers).logits
        # An event without new sets is not rescored, or its result would depend on the iterations of other events.
        is_rescored = ops.any(is_valid, axis=1, keepdims=True) & (merged.logits > MASKED_LOGIT / 2)
        logits = ops.where(is_rescored, logits, merged.logits)
        merged = merged._replace(logits=logits, log_prior=ops.maximum(merged.log_prior, ops.log_sigmoid(logits)))
        _, indices = ops.top_k(logits, self.search.candidates)
        indices += self.event_indices * ops.shape(logits)[1]
        best = (gather_flat(values, indices, shape) for values, shape in zip(merged, self.row_shapes, strict=True))
        return _SearchState(new_groups._replace(log_prior=merged.log_prior[:, self.search.candidates :]), Groups(*best))

    def _select_best(self, scores: Tensor, score_count: Tensor, beam: int) -> tuple[Tensor, Tensor]:
        """Return each event's highest `scores` and their indices, masked beyond the event's widened `beam`."""
        max_width = self._widen_beam(beam, self.capacity)
        padding = ops.zeros([self.batch_size, max_width]) + MASKED_LOGIT
        scores = ops.concatenate([ops.reshape(scores, [self.batch_size, score_count]), padding], axis=1)
        scores, indices = ops.top_k(scores, max_width)
        is_allowed = ops.arange(max_width, dtype="int32") < self._widen_beam(beam, ops.cast(self.leaf_counts, "int32"))
        return ops.where(is_allowed, scores, MASKED_LOGIT), ops.minimum(indices, score_count - 1)

    def _widen_beam(self, beam: int, leaf_count: Tensor) -> Tensor:
        return beam * (1 + self.search.widening * (leaf_count * leaf_count // _WIDENING_LEAF_COUNT**2))

    def _score_sets(self, members: Tensor, log_prior: Tensor) -> Groups:
        sets = self.set_scorer(self.leaves, members)
        return Groups(
            members=members,
            sibling_features=self.sibling_scorer.compute_features(sets),
            peer_features=self.peer_scorer.compute_features(sets),
            logits=ops.where(log_prior > MASKED_LOGIT / 2, sets.logits, MASKED_LOGIT),
            log_prior=log_prior,
        )


def _compute_conflict_penalty(groups: Tensor, partners: Tensor, pool: Groups) -> Tensor:
    """Return −log P(no pool node prevents a group and a partner from being siblings), [batch, groups, partners].

    A node prevents that if it crosses either set, or contains only one of them. Intersecting sets are masked.
    """
    node_penalties = ops.minimum(ops.softplus(pool.logits), _MAX_PENALTY)

    def compute_terms(members: Tensor) -> tuple[Tensor, Tensor]:
        relations = SetRelations(members, pool.members)
        penalty = ops.matmul(cast_to_float(relations.is_splitting), add_last_axis(node_penalties))
        return cast_to_float(relations.is_subset), penalty

    # One matrix multiplication adds the two sets' penalties, and subtracts those of the nodes that contain both.
    is_group_inside, group_penalty = compute_terms(groups)
    is_partner_inside, partner_penalty = compute_terms(partners)
    correction = is_group_inside * (-2 * ops.expand_dims(node_penalties, 1))
    return compute_dot_products(
        ops.concatenate([correction, group_penalty, ops.ones_like(group_penalty), -MASKED_LOGIT * groups], axis=-1),
        ops.concatenate([is_partner_inside, ops.ones_like(partner_penalty), partner_penalty, partners], axis=-1),
    )
