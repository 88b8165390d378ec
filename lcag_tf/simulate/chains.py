"""Kinematics of whole decay chains. All nodes with the same number of children decay in one vectorized call."""

import math
from collections.abc import Sequence

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.kinematics import boost
from abcnet_tf.core.types import Array
from lcag_tf.simulate.detector import sample_breit_wigner
from lcag_tf.simulate.n_body import simulate_decays_at_rest
from lcag_tf.simulate.topologies import Topology


def build_node_table(topologies: Sequence[Topology], *, relative_width: float = 0.0) -> Events:
    """Flatten topologies into columns.

    Args:
        topologies: The trees. A particle with a `width` may also have `min_mass`, `max_mass` and `is_flat`.
        relative_width: Γ/m of each particle between the root and the leaves that has no `width` of its own.

    Returns:
        One event per topology, with one row per particle in depth-first order. `threshold` is the sum of the
        children's minimum masses, and `parent_offset` is the number of rows back to the parent.
    """
    rows: list[dict[str, float]] = []

    def append_particle(particle: Topology, parent_index: int, depth: int, sibling_index: int) -> float:
        """Append the rows of a subtree, and return the minimum mass of its root."""
        index = len(rows)
        children = particle.get("children", [])
        row = {
            "mass": float(particle["mass"]),
            "width": float(particle.get("width", relative_width * particle["mass"] if depth and children else 0)),
            "max_mass": particle.get("max_mass", math.inf),
            "is_flat": particle.get("is_flat", False),
            "parent_offset": index - parent_index,
            "depth": depth,
            "sibling_index": sibling_index,
            "child_count": len(children),
        }
        rows.append(row)
        child_masses = [append_particle(child, index, depth + 1, order) for order, child in enumerate(children)]
        row["threshold"] = float(sum(child_masses))
        row["min_mass"] = max(row["threshold"], particle.get("min_mass", 0.0))
        return row["min_mass"] if row["width"] else row["mass"]

    starts = []
    for topology in topologies:
        starts.append(len(rows))
        append_particle(topology, len(rows), 0, 0)
    return Events(np.diff([*starts, len(rows)]), {name: np.array([row[name] for row in rows]) for name in rows[0]})


def simulate_chains(nodes: Events, rng: np.random.Generator) -> Events:
    """Decay each event of a node table, with its root at rest.

    Args:
        nodes: The result of `build_node_table`.
        rng: The source of random numbers.

    Returns:
        The leaves from left to right, with the columns `p4` and `mass`.
    """
    depth = nodes.particles["depth"]
    child_count = nodes.particles["child_count"]
    parent = np.arange(len(depth)) - nodes.particles["parent_offset"]
    mass = _sample_masses(nodes, parent, rng)
    p4 = np.zeros((len(mass), 4))
    p4[:, 3] = mass
    for body_count in np.unique(child_count[child_count > 0]):
        rows = np.flatnonzero((child_count[parent] == body_count) & (depth > 0))
        siblings = rows[np.argsort(parent[rows], kind="stable")].reshape(-1, body_count)
        p4[siblings] = simulate_decays_at_rest(mass[parent[siblings[:, 0]]], mass[siblings], rng)
    for generation in range(2, depth.max() + 1):
        rows = np.flatnonzero(depth == generation)
        p4[rows] = boost(p4[rows], p4[parent[rows]], mass[parent[rows]])
    is_leaf = child_count == 0
    return Events(nodes.sum_per_event(is_leaf).astype(np.int64), {"p4": p4[is_leaf], "mass": mass[is_leaf]})


def _sample_masses(nodes: Events, parent: Array, rng: np.random.Generator) -> Array:
    """Sample the resonance masses by depth and then by sibling index, each within the mass that its parent has left."""
    columns = nodes.particles
    mass = columns["mass"].copy()
    excess_mass = mass - columns["threshold"]
    resonances = np.flatnonzero(columns["width"])
    steps = columns["depth"][resonances] * (columns["sibling_index"].max() + 1) + columns["sibling_index"][resonances]
    for step in np.unique(steps):
        rows = resonances[steps == step]
        low = columns["min_mass"][rows]
        max_mass = columns["max_mass"][rows]
        if step:
            high = np.minimum(low + excess_mass[parent[rows]], max_mass)
        else:  # No parent limits a root, so its default range is symmetric about its peak.
            high = np.where(np.isfinite(max_mass), max_mass, low + 2 * excess_mass[rows])
        mass[rows] = sample_breit_wigner(columns["mass"][rows], columns["width"][rows], low, high, rng)
        is_flat = columns["is_flat"][rows]
        mass[rows[is_flat]] = low[is_flat] + (high - low)[is_flat] * rng.random(is_flat.sum())
        excess_mass[parent[rows]] -= mass[rows] - low
        excess_mass[rows] = mass[rows] - columns["threshold"][rows]
    return mass
