"""The paper's sample: decay trees that are uniform in phase space, measured by a toy detector."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np
from tqdm import tqdm

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.core.io.shards import require_event_count
from abcnet_tf.core.system.output_files import PathArg, check_output_path
from abcnet_tf.core.types import Array
from lcag_tf.lcag import MAX_LEAVES, canonical, from_tree, leaves, pull_down
from lcag_tf.simulate.chains import build_node_table, simulate_chains
from lcag_tf.simulate.detector import Detector
from lcag_tf.simulate.parameters import check_fractions
from lcag_tf.simulate.topologies import Topology, random_topologies, read_topologies, validate_topologies

#: The number of events in one vectorized call.
_CHUNK_SIZE = 50_000
_MAX_TOPOLOGIES = 1_000_000


def simulate_phasespace(
    out: PathArg | None = None,
    *,
    events: int,
    seed: int = 0,
    topologies: int | PathArg | Sequence[Topology] = 200,
    topology_seed: int = 0,
    max_leaves: int = MAX_LEAVES,
    exclude: Iterable[PathArg] = (),
    width: float = 0.0,
    smear: float = 0.0,
    loss: float = 0.0,
) -> Events:
    """Simulate phase-space decays. The events cycle through the topologies, and their leaves are in random order.

    Args:
        out: The HDF5 file to write, if any.
        events: The number of decays of each topology.
        seed: The seed of the decays and the detector. It does not change the topologies.
        topologies: The number of random topologies, a file of topologies, or the topologies themselves.
        topology_seed: The seed of the random topologies.
        max_leaves: Exclude topologies with more leaves.
        exclude: JSON or simulated files. Topologies that are isomorphic to theirs are excluded.
        width: The relative width Γ/m of each particle between the root and the leaves that has none of its own.
        smear: The relative momentum resolution.
        loss: The probability of losing each leaf.

    Returns:
        The simulated events.
    """
    detector = Detector(smear=smear, loss=loss)
    check_fractions(width=width)
    require_event_count(events * max(topologies, 1) if isinstance(topologies, int) else events)
    if out is not None:
        check_output_path(out)
    selected = _select_topologies(topologies, topology_seed, min(max_leaves, MAX_LEAVES), exclude)
    require_event_count(events * len(selected))
    nodes = build_node_table(selected, relative_width=width)
    labels = _build_labels(selected)
    topology_index = np.tile(np.arange(len(selected), dtype=np.int32), events)
    # With `events` in the seed, samples of different sizes share no decays.
    decay_rng, detector_rng = np.random.default_rng([seed, events]).spawn(2)
    parts = []
    with tqdm(total=len(topology_index), unit=" decays", leave=False, disable=None) as progress_bar:
        for start in range(0, len(topology_index), _CHUNK_SIZE):
            indices = topology_index[start : start + _CHUNK_SIZE]
            decays = simulate_chains(nodes[indices], decay_rng)
            parts.append(_measure_decays(decays, labels[indices], detector, detector_rng))
            progress_bar.update(len(indices))
    settings = {"simulator": "phasespace", "events": events, "seed": seed, "width": width, **asdict(detector)}
    sample = replace(
        Events.concatenate(parts), per_event={"topology": topology_index}, settings={**settings, "topologies": selected}
    )
    if out is not None:
        write_events(out, sample, kind="trees", overwrite=False)
    return sample


def _select_topologies(
    source: int | PathArg | Sequence[Topology], seed: int, max_leaves: int, exclude: Iterable[PathArg]
) -> list[Topology]:
    excluded = [topology for file in exclude for topology in read_topologies(file)]
    if isinstance(source, int):
        if not 1 <= source <= _MAX_TOPOLOGIES:
            raise InputError(
                f"the number of topologies must be at least 1 and at most {_MAX_TOPOLOGIES:,}, not {source}"
            )
        return random_topologies(source, seed=seed, max_leaves=max_leaves, exclude=excluded)
    file = source if isinstance(source, str | os.PathLike) else None
    candidates = validate_topologies(source) if file is None else read_topologies(file)
    excluded_forms = set(map(canonical, excluded))
    selected = [
        topology
        for topology in candidates
        if len(leaves(topology)) <= max_leaves and canonical(topology) not in excluded_forms
    ]
    if not selected:
        raise InputError(f"every topology is excluded, or has more than {max_leaves} leaves", file=file)
    return selected


def _build_labels(topologies: Sequence[Topology]) -> Events:
    matrices = [from_tree(topology).astype(np.int8) for topology in topologies]
    counts = np.array([len(matrix) for matrix in matrices])
    return Events(counts, {}, pairs={"lcag": np.concatenate([matrix.ravel() for matrix in matrices])})


def _measure_decays(decays: Events, labels: Events, detector: Detector, rng: np.random.Generator) -> Events:
    """Return the detected leaves in random order, with the tree that they form."""
    truth = labels.padded()
    order: Array = np.argsort(np.where(truth["mask"], rng.random(truth["mask"].shape), np.inf), axis=1)
    is_detected = np.arange(order.shape[1]) < detector.sample_detected_counts(decays.counts, rng)[:, None]
    rows = (decays.starts[:, None] + order)[is_detected]
    p4 = detector.smear_momenta(decays.particles["p4"][rows], decays.particles["mass"][rows], rng)
    lcag = truth["lcag"][np.arange(len(order))[:, None, None], order[:, :, None], order[:, None, :]]
    pair_mask = is_detected[:, :, None] & is_detected[:, None, :]
    if detector.loss:
        lcag = pull_down(np.where(pair_mask, lcag, -1))
    return Events(is_detected.sum(axis=1), {"p4": p4.astype(np.float32)}, pairs={"lcag": lcag[pair_mask]})
