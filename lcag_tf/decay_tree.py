"""Decay trees as objects: nodes with their name, leaves, four-momentum and mass."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array, Columns
from lcag_tf import species
from lcag_tf.lcag import Tree, are_strays, children, from_tree, leaves, to_tree


@dataclass(frozen=True, eq=False)
class Node:
    """A particle in a decay tree.

    Attributes:
        leaves: The indices, within the event, of the leaves that it decays into; for a leaf, its own index.
        p4: The sum of their four-momenta: px, py, pz, E.
        probability: The probability that exactly these leaves form a particle of the true tree.
        children: Its decay products; none for a leaf.
        pdg_id: Its PDG id, or 0 if that is unknown.
    """

    leaves: tuple[int, ...]
    p4: Array
    probability: float = 1.0
    children: tuple[Node, ...] = ()
    pdg_id: int = 0

    @property
    def name(self) -> str | None:
        """EvtGen's name, such as `anti-D0`, if the particle is known."""
        return species.get_name(self.pdg_id) if self.pdg_id else None

    @property
    def mass(self) -> float:
        """The invariant mass."""
        return float(kinematics.compute_mass(self.p4))

    @property
    def generation(self) -> int:
        """0 for a leaf, else one more than that of the highest child."""
        return max((child.generation + 1 for child in self.children), default=0)

    def iterate_nodes(self) -> Iterator[Node]:
        """Yield this node and its descendants, in pre-order."""
        yield self
        for child in self.children:
            yield from child.iterate_nodes()

    def __str__(self) -> str:
        if not self.children:
            return self.name or f"#{self.leaves[0]}"
        return f"({self.name or format(self.mass, '.4g')} -> {_format_nodes(self.children)})"


@dataclass(frozen=True, eq=False)
class DecayTree:
    """One event's tree. It prints as a decay, such as `B0 -> (D*- -> (anti-D0 -> K+ pi-) pi-) mu+`.

    Without names, it prints as masses and leaf indices, such as `(100 -> (25 -> #0 #2) #1)`.

    Attributes:
        root: The common ancestor of all leaves except the background particles.
        probability: The probability that the whole tree is correct.
        strays: The background particles: leaves that belong to no tree.
    """

    root: Node
    probability: float = 1.0
    strays: tuple[Node, ...] = ()

    @classmethod
    def from_lcag(
        cls,
        lcag: ArrayLike,
        p4: ArrayLike,
        probability: float = 1.0,
        node_probability: ArrayLike | None = None,
        *,
        pdg_id: ArrayLike | None = None,
        ancestor: ArrayLike | None = None,
    ) -> DecayTree:
        """Build the tree of one event.

        Args:
            lcag: [leaves, leaves], with or without padding.
            p4: [leaves, 4].
            probability: The probability that the whole tree is correct.
            node_probability: [leaves, leaves], that of each pair's lowest common ancestor. Default: 1.
            pdg_id: [leaves], the leaves' PDG ids.
            ancestor: [leaves, leaves], the PDG id of each pair's lowest common ancestor.

        Returns:
            The tree.
        """
        tree = to_tree(lcag, strays=True)
        momenta = np.asarray(p4, dtype=np.float64)
        background_indices = np.flatnonzero(are_strays(lcag)).tolist()
        leaf_count = len(leaves(tree)) + len(background_indices)
        if momenta.shape[1:] != (4,) or len(momenta) < leaf_count:
            raise InputError(f"p4 must have 4 numbers for each of {leaf_count} leaves, but has shape {momenta.shape}")
        ids = np.zeros((leaf_count,) * 2, int) if ancestor is None else np.array(ancestor)[:leaf_count, :leaf_count]
        np.fill_diagonal(ids, 0 if pdg_id is None else np.asarray(pdg_id)[:leaf_count])
        probabilities = np.ones(np.shape(lcag)) if node_probability is None else np.asarray(node_probability)
        background = tuple(_build_node(index, momenta, probabilities, ids) for index in background_indices)
        return cls(_build_node(tree, momenta, probabilities, ids), float(probability), background)

    @property
    def nodes(self) -> list[Node]:
        """The particles that decay, from the root down."""
        return [node for node in self.root.iterate_nodes() if node.children]

    @property
    def lcag(self) -> Array:
        """The tree's LCAG, in pull-down form."""
        matrix = from_tree([_to_nested_lists(node) for node in (self.root, *self.strays)])
        return np.where(matrix > self.root.generation, 0, matrix)

    def __str__(self) -> str:
        text = str(self.root)[1:-1] if self.root.name and self.root.children else str(self.root)
        return f"{text}; strays: {_format_nodes(self.strays)}" if self.strays else text


def _build_node(tree: Tree, p4: Array, probabilities: Array, ids: Array) -> Node:
    members = sorted(leaves(tree))
    child_nodes = tuple(_build_node(child, p4, probabilities, ids) for child in children(tree))
    entry = (child_nodes[0].leaves[0], child_nodes[1].leaves[0]) if child_nodes else (members[0], members[0])
    probability = probabilities[entry] if child_nodes else 1.0
    return Node(tuple(members), p4[members].sum(axis=0), float(probability), child_nodes, int(ids[entry]))


def _format_nodes(nodes: tuple[Node, ...]) -> str:
    """Sort identified particles by descending mass and charge, so that equal decays give equal text."""
    texts = {node: str(node) for node in nodes}
    ordered = list(nodes)
    if all(node.pdg_id or node.children for node in nodes) and any(node.pdg_id for node in nodes):
        ordered.sort(key=lambda node: (not node.children, *species.get_sort_key(node.pdg_id), texts[node]))
    return " ".join(texts[node] for node in ordered)


def _to_nested_lists(node: Node) -> Tree:
    return [_to_nested_lists(child) for child in node.children] or node.leaves[0]


def build_decay_trees(events: Events, outputs: Columns) -> list[DecayTree]:
    """Build the tree of each event.

    Args:
        events: The events, with `p4` and optionally `pdg_id`.
        outputs: A model's outputs, or the events' padded pair columns.

    Returns:
        One tree per event.
    """
    columns = events.padded(name for name in ("p4", "pdg_id") if name in events)
    columns |= {
        name: outputs[name] for name in ("lcag", "probability", "node_probability", "ancestor") if name in outputs
    }
    return [DecayTree.from_lcag(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
