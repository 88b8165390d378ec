"""The decays of EvtGen's `.dec` files, in pure phase space: the files' decay models are not used."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.kinematics import boost
from abcnet_tf.core.system.output_files import PathArg, check_output_path
from lcag_tf.data.records import Record, find_leaves
from lcag_tf.simulate.b_detector import BDetector, sample_directions
from lcag_tf.simulate.chains import build_node_table, simulate_chains
from lcag_tf.simulate.decay_table import DecayTable
from lcag_tf.simulate.sampling import simulate_sample
from lcag_tf.simulate.topologies import Topology
from lcag_tf.species import B_MESONS, UPSILON_4S_MASS

#: The range of the number of chains in one batch. It must be even, because the detector takes trees in pairs.
_MIN_BATCH_SIZE = 1000
_MAX_BATCH_SIZE = 20_000
#: In GeV.
_MAX_MOMENTUM = 10_000


def simulate_dec(
    out: PathArg,
    *,
    tables: PathArg | Sequence[PathArg],
    events: int,
    seed: int = 0,
    roots: Sequence[str] = (),
    momentum: float | None = None,
    workers: int | None = None,
    **detector: Any,
) -> Events:
    """Simulate the decays of EvtGen `.dec` files, in phase space and a toy detector.

    Args:
        out: The HDF5 file to write. After an interruption, the same call resumes.
        tables: The master table, if any, and then the files that modify it.
        events: The number of trees.
        seed: The same seed and number of events give the same trees, on any number of cores.
        roots: The particles to decay, as the files name them, with equal frequency. Default: the last file's B mesons.
        momentum: The roots' momentum in GeV, in a random direction. Default: for a B, that from an Υ(4S) at rest;
            otherwise 0.
        workers: The number of processes. Default: one per core.
        **detector: The attributes of `BDetector`, such as `strays=2`.

    Returns:
        The simulated events.
    """
    b_detector = BDetector(**detector)
    if momentum is not None and not 0 <= momentum <= _MAX_MOMENTUM:
        raise InputError(f"momentum must be from 0 to {_MAX_MOMENTUM:,} GeV, not {momentum:g}")
    check_output_path(out)
    files = [tables] if isinstance(tables, str | os.PathLike) else tables
    table = DecayTable(files, [roots] if isinstance(roots, str) else roots)
    settings = {"simulator": "dec", "tables": list(map(str, files)), "roots": table.roots, "momentum": momentum}
    generator = partial(_generate_decays, table, momentum)
    return simulate_sample(generator, b_detector, out, events=events, seed=seed, settings=settings, workers=workers)


def _generate_decays(
    table: DecayTable, momentum: float | None, tree_count: int, rng: np.random.Generator
) -> Iterator[Events]:
    batch_size = int(np.clip(2 * math.ceil(0.6 * tree_count), _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
    while True:
        root_indices = rng.integers(len(table.roots), size=batch_size)
        chains = [table.draw_chain(table.roots[index], rng) for index in root_indices]
        nodes = build_node_table(chains)
        pdg_id = np.array([pdg_id for chain in chains for pdg_id in _list_pdg_ids(chain)])
        leaves = simulate_chains(nodes, rng)

        root_mass = nodes.particles["mass"][nodes.starts]
        if momentum is None:
            is_b_meson = np.isin(abs(pdg_id[nodes.starts]), B_MESONS)
            root_momentum = np.sqrt(np.maximum(UPSILON_4S_MASS**2 / 4 - root_mass**2, 0)) * is_b_meson
        else:
            root_momentum = np.full(batch_size, momentum)
        root_vectors = root_momentum[:, None] * sample_directions(batch_size, rng)
        root_p4 = np.column_stack([root_vectors, np.hypot(root_momentum, root_mass)])
        event_index = leaves.event_of_particle
        is_leaf = nodes.particles["child_count"] == 0
        p4 = np.zeros((len(pdg_id), 4))
        p4[is_leaf] = boost(leaves.particles["p4"], root_p4[event_index], root_mass[event_index])
        parent = np.arange(len(pdg_id)) - nodes.particles["parent_offset"]
        parent[nodes.starts] = -1
        yield find_leaves(Record(pdg_id, parent, p4), nodes.starts)


def _list_pdg_ids(chain: Topology) -> list[int]:
    """Return the PDG ids in depth-first order."""
    return [chain["pdg_id"], *(pdg_id for child in chain.get("children", ()) for pdg_id in _list_pdg_ids(child))]
