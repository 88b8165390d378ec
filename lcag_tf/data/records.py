"""Conversion of a generator's record to leaves and their true tree, for Pythia, HepMC files and decay tables.

Leaves are the particles of `species.LEAVES` above `species.MIN_MOMENTUM`; their descendants are ignored. The particles
of `species.LOST` are removed with their descendants. The root and the particles of `species.NODES` are nodes, unless
only one child remains. The children of any other particle are attached to its parent.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from lcag_tf import species
from lcag_tf.lcag import pull_down

_W_BOSON = 24
#: The maximum depth below a root, counting all particles and counting only nodes.
_MAX_GENERATIONS = 1000
_MAX_NODE_DEPTH = 100


class Record(NamedTuple):
    """The particles of any number of generated events.

    Attributes:
        pdg_id: [particles].
        parent: [particles], the index of each particle's parent, or -1.
        p4: [particles, 4], in GeV. Only the leaves' are read.
    """

    pdg_id: Array
    parent: Array
    p4: Array

    def select_children(self, mask: Array) -> Array:
        """Return the mask [particles] of the children of the particles in `mask`."""
        return np.append(mask, False)[self.parent]

    def iterate_generations(self, mask: Array, *, can_decay: Array | bool = True) -> Iterator[Array]:
        """Traverse the record breadth first.

        Args:
            mask: [particles], the particles to start from. They are never yielded.
            can_decay: [particles], the particles whose children are followed.

        Yields:
            The mask [particles] of each successive generation.
        """
        generation = mask
        is_unvisited = ~mask
        for _ in range(_MAX_GENERATIONS):
            generation = self.select_children(generation & can_decay) & is_unvisited
            if not generation.any():
                return
            is_unvisited &= ~generation
            yield generation
        raise InputError(f"a decay has more than {_MAX_GENERATIONS:,} generations")


def find_roots(record: Record, pdg_ids: Sequence[int]) -> Array:
    """Find the particles whose trees are read.

    Args:
        record: The particles.
        pdg_ids: The species of the roots. Antiparticles are included.

    Returns:
        The indices of the particles of these species that do not descend from another. Of a particle that oscillates
        or is copied, it is the last copy.
    """
    is_candidate = np.isin(abs(record.pdg_id), np.abs(pdg_ids))
    is_copy = record.select_children(is_candidate) & (abs(record.pdg_id) == abs(record.pdg_id[record.parent]))
    is_candidate[record.parent[is_copy]] = False
    is_in_tree = is_candidate.copy()
    for generation in record.iterate_generations(is_candidate):
        is_in_tree |= generation
    return np.flatnonzero(is_candidate & ~record.select_children(is_in_tree))


def find_leaves(record: Record, roots: Array) -> Events:
    """Find the leaves of each root.

    Args:
        record: The particles.
        roots: The indices of the roots.

    Returns:
        One event per root, with its leaves, if any, in the record's order. A leaf has `p4`, `pdg_id` and `lineage`
        [depth, 2]: the index and the PDG id of each node above it, from the root down, padded with -1. An event has
        `semileptonic`, whether its root or a B in it decays directly to a neutrino; and `undecayed`, the number of its
        particles that are neither leaves nor lost, but have no children in the record.
    """
    absolute_id = abs(record.pdg_id)
    tree_index = np.full(len(absolute_id), -1)
    tree_index[roots] = np.arange(len(roots))
    is_root = tree_index >= 0
    depth = np.where(is_root, 0, -1)
    parent_node = np.full(len(absolute_id), -1)
    can_decay = ~np.isin(absolute_id, species.LEAVES + species.LOST)
    is_node = is_root | np.isin(absolute_id, species.NODES)
    for generation in record.iterate_generations(is_root, can_decay=can_decay):
        parent = record.parent[generation]
        tree_index[generation] = tree_index[parent]
        depth[generation] = depth[parent] + is_node[parent]
        parent_node[generation] = np.where(is_node[parent], parent, parent_node[parent])
    if depth.max(initial=0) > _MAX_NODE_DEPTH:
        raise InputError(f"a decay has more than {_MAX_NODE_DEPTH} nodes nested within each other")

    leaves = np.flatnonzero((parent_node >= 0) & np.isin(absolute_id, species.LEAVES))
    leaves = leaves[np.linalg.norm(record.p4[leaves, :3], axis=1) > species.MIN_MOMENTUM]
    leaves = leaves[np.argsort(tree_index[leaves], kind="stable")]
    lineage = np.full((len(leaves), depth[leaves].max(initial=1), 2), -1, dtype=np.int32)
    rows = np.arange(len(leaves))
    nodes = parent_node[leaves]
    while len(rows):
        lineage[rows, depth[nodes]] = np.column_stack([nodes, record.pdg_id[nodes]])
        has_parent = parent_node[nodes] >= 0
        rows = rows[has_parent]
        nodes = parent_node[nodes[has_parent]]

    def count_per_tree(mask: Array) -> Array:
        return np.bincount(tree_index[mask & (tree_index >= 0)], minlength=len(roots))

    is_source = is_root | np.isin(absolute_id, species.B_MESONS)
    is_direct_child = record.select_children(
        is_source | (record.select_children(is_source) & (absolute_id == _W_BOSON))
    )
    return Events(
        np.bincount(tree_index[leaves], minlength=len(roots)),
        {"p4": record.p4[leaves], "pdg_id": record.pdg_id[leaves], "lineage": lineage},
        {
            "semileptonic": count_per_tree(is_direct_child & np.isin(absolute_id, species.NEUTRINOS)) > 0,
            "undecayed": count_per_tree(can_decay & ~np.isin(np.arange(len(absolute_id)), record.parent)),
        },
    )


def build_labelled_events(leaves: Events, rng: np.random.Generator) -> Events:
    """Convert lineages to labels, and shuffle each event's leaves.

    Args:
        leaves: Events as `find_leaves` returns them. A leaf whose lineage is all -1 is a background particle.
        rng: The source of the leaves' order.

    Returns:
        The events with the columns of our files: `p4`, `pdg_id`, `charge`, `lcag` and `ancestor`.
    """
    order = np.lexsort([rng.random(leaves.counts.sum()), leaves.event_of_particle])
    p4 = leaves.particles["p4"][order]
    pdg_id = leaves.particles["pdg_id"][order]
    padded = Events(leaves.counts, {"lineage": leaves.particles["lineage"][order]}).padded()
    node_indices, node_ids = np.moveaxis(padded["lineage"], -1, 0)
    pair_mask = padded["mask"][:, :, None] & padded["mask"][:, None, :]
    common_node_count = np.zeros(pair_mask.shape, dtype=np.int8)
    for node in np.moveaxis(node_indices, -1, 0):
        common_node_count += (node[:, :, None] == node[:, None, :]) & (node >= 0)[:, :, None]
    common_node_count *= pair_mask & ~np.eye(pair_mask.shape[1], dtype=bool)
    lcag = pull_down(np.where(common_node_count > 0, node_indices.shape[2] + 1 - common_node_count, 0))
    ancestor = np.take_along_axis(node_ids, common_node_count - 1, axis=2) * (common_node_count > 0)
    return Events(
        leaves.counts,
        {"p4": p4.astype(np.float32), "pdg_id": pdg_id.astype(np.int32), "charge": species.get_charges(pdg_id)},
        {name: column for name, column in leaves.per_event.items() if name != "undecayed"},
        {"lcag": lcag[pair_mask], "ancestor": ancestor[pair_mask]},
    )
