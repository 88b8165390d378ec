"""True decay trees from HepMC files."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.data.events import CHUNK_ROWS, Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array
from lcag_tf import species
from lcag_tf.data.hepmc_parser import HepMCEvent, parse_hepmc_file
from lcag_tf.data.records import Record, build_labelled_events, find_leaves, find_roots
from lcag_tf.lcag import MAX_LEAVES

log = logging.getLogger(__name__)

#: K_S and the hyperons that live long enough to reach a detector.
_LONG_LIVED = (310, 3122, 3112, 3222, 3312, 3322, 3334)
#: The minimum energy, in GeV, that a vertex gains when a nucleon of the detector takes part.
_MIN_INTERACTION_ENERGY = 0.5
_MIN_NUCLEUS_ID = 10**9
#: Narrow particles, whose masses reveal the momentum unit.
_REFERENCE_PARTICLES = (13, *species.CHARGED_HADRONS, *species.NODES, 130, 531, 5122)
#: The relative tolerance within which a mass matches a reference mass.
_MASS_TOLERANCE = 0.05
#: Below this fraction of the energy, an invariant mass can be a rounding error of the file's digits.
_MIN_RESOLVED_MASS = 1e-2
_COUNT_DESCRIPTIONS = {
    "without_root": "events have no such particle",
    "too_small": "were skipped, with fewer than 2 leaves",
    "too_large": f"were skipped, with more than {MAX_LEAVES} leaves",
    "undecayed": "particles in the trees count as lost, because the file does not decay them",
    "interacted": "K_S or hyperons in the file interact with the detector, and count as lost",
}


def read_hepmc(path: Path, roots: Sequence[str | int]) -> Iterator[Events]:
    """Read the trees of a file, and then log how many events and trees were skipped.

    Args:
        path: The file.
        roots: The particles whose trees are read, by EvtGen's name or PDG id. Antiparticles are included.

    Yields:
        Blocks of trees, in the file's order. Momenta are in GeV, in the rest frame of the Υ(4S) that they descend from,
        if any, and otherwise in the file's frame. `event_index` is the index of each tree's event, from 0. `weight` is
        that event's first weight; a block whose weights are all 1 has no such column.
    """
    pdg_ids = [species.parse_particle(root) for root in roots]
    names = " or ".join(map(species.get_name, pdg_ids))
    if not pdg_ids or set(np.abs(pdg_ids)) & {*species.LEAVES, *species.LOST}:
        raise InputError(f"the roots must be particles that decay within the detector, not {names or 'none'}")
    counts: Counter[str] = Counter()
    for batch in _batch_events(parse_hepmc_file(path)):
        record = _concatenate_records([event.record for event in batch])
        event_of_particle = np.repeat(np.arange(len(batch)), [len(event.record.pdg_id) for event in batch])
        _check_momentum_unit(batch, record, event_of_particle)
        _check_cycles(batch, record, event_of_particle)
        is_interacting = _find_interactions(record)
        record = record._replace(pdg_id=np.where(is_interacting, species.NEUTRON, record.pdg_id))  # Neutrons are lost.
        root_indices = find_roots(record, pdg_ids)
        event_of_tree = event_of_particle[root_indices]
        trees = find_leaves(_boost_to_upsilon_frame(record), root_indices)
        trees = trees.with_columns(event_index=counts["events"] + event_of_tree)
        if ((weights := np.array([event.weight for event in batch])[event_of_tree]) != 1).any():
            trees = trees.with_columns(weight=weights)
        is_too_small = trees.counts < 2
        is_too_large = trees.counts > MAX_LEAVES
        trees = trees[~is_too_small & ~is_too_large]
        counts.update(
            events=len(batch),
            trees=len(trees),
            without_root=len(batch) - len(set(event_of_tree)),
            too_small=int(is_too_small.sum()),
            too_large=int(is_too_large.sum()),
            undecayed=int(trees.per_event["undecayed"].sum()),
            interacted=int(is_interacting.sum()),
        )
        if len(trees):  # A record lists siblings together, so its order would leak the tree.
            yield build_labelled_events(trees, np.random.default_rng(counts["events"]))
    details = "".join(f"; {counts[key]:,} {text}" for key, text in _COUNT_DESCRIPTIONS.items() if counts[key])
    summary = f"{counts['trees']:,} trees of {names} in {counts['events']:,} events{details}"
    if not counts["trees"]:
        raise InputError(f"has no tree to read: {summary}. Choose another particle with --root")
    log.warning("%s: %s", path, summary)


def _batch_events(events: Iterator[HepMCEvent]) -> Iterator[list[HepMCEvent]]:
    batch = []
    row_count = 0
    for event in events:
        batch.append(event)
        row_count += len(event.record.pdg_id) + 1
        if row_count > CHUNK_ROWS // 4:
            yield batch
            batch = []
            row_count = 0
    if batch:
        yield batch


def _concatenate_records(records: list[Record]) -> Record:
    pdg_id, parent, p4 = map(np.concatenate, zip(*records, strict=True))
    sizes = np.array([len(record.pdg_id) for record in records])
    return Record(pdg_id, np.where(parent < 0, -1, parent + np.repeat(np.cumsum(sizes) - sizes, sizes)), p4)


def _check_cycles(batch: list[HepMCEvent], record: Record, event_of_particle: Array) -> None:
    """Raise an `InputError` if a node of a tree is its own ancestor. Some generators have cycles among partons."""
    ancestor = np.append(record.parent, -1)
    for _ in range(max(len(event.record.parent) for event in batch).bit_length()):
        ancestor = ancestor[ancestor]  # Doubles the number of generations, so that only members of cycles remain.
    members = ancestor[ancestor >= 0]
    for index in np.sort(members[np.isin(abs(record.pdg_id[members]), species.NODES)])[:1]:
        cause = f"has a {species.get_name(record.pdg_id[index].item())} that is its own ancestor"
        raise InputError(f"line {batch[event_of_particle[index]].line_number}: the event that starts here {cause}")


def _check_momentum_unit(batch: list[HepMCEvent], record: Record, event_of_particle: Array) -> None:
    """Raise an `InputError` for the first event in which more masses match the other unit than the declared one."""
    rows = np.flatnonzero(np.isin(abs(record.pdg_id), _REFERENCE_PARTICLES))
    p4 = record.p4[rows]
    invariant_mass = kinematics.compute_mass(p4)
    generated_mass = np.concatenate([event.generated_mass for event in batch])[rows]
    mass = np.where(invariant_mass > _MIN_RESOLVED_MASS * p4[:, 3], invariant_mass, generated_mass)
    mass_ratio = mass / species.get_masses(abs(record.pdg_id[rows]))

    def count_matches(factor: float) -> Array:
        is_match = abs(mass_ratio / factor - 1) < _MASS_TOLERANCE
        return np.bincount(event_of_particle[rows[is_match]], minlength=len(batch))

    factors = np.array([1e-3, 1e3])
    match_counts = np.array([count_matches(factor) for factor in factors])
    for index in np.flatnonzero(match_counts.max(axis=0) > count_matches(1))[:1]:
        event = batch[index]
        factor = factors[match_counts[:, index].argmax()]
        actual_unit = {("MeV", 1e-3): "GeV", ("GeV", 1e3): "MeV"}.get((event.unit, factor), "another unit")
        raise InputError(
            f"line {event.line_number}: the event that starts here has the momentum unit {event.unit}, but its "
            f"particles' masses show that the momenta are in {actual_unit}; correct the unit in its U line"
        )


def _boost_to_upsilon_frame(record: Record) -> Record:
    """An experiment knows this frame from its beams. In any other, a model attributes the boost to lost particles."""
    mass = kinematics.compute_mass(record.p4)
    is_upsilon = (record.pdg_id == species.UPSILON_4S) & (mass > 1)
    upsilon_index = np.where(is_upsilon, np.arange(len(mass)), -1)
    for generation in record.iterate_generations(is_upsilon):
        upsilon_index[generation] = upsilon_index[record.parent[generation]]
    is_boosted = upsilon_index >= 0
    frames = upsilon_index[is_boosted]
    p4 = record.p4.copy()
    p4[is_boosted] = kinematics.boost(p4[is_boosted], p4[frames] * [-1, -1, -1, 1], mass[frames])
    return record._replace(p4=p4)


def _find_interactions(record: Record) -> Array:
    """Return the mask of the long-lived particles that end in an interaction with a nucleus."""

    def sum_over_children(values: Array) -> Array:
        return np.bincount(record.parent + 1, values, minlength=len(record.parent) + 1)[1:]

    energy = record.p4[:, 3]
    gains_energy = sum_over_children(energy) > 1.001 * energy + _MIN_INTERACTION_ENERGY
    emits_nucleus = sum_over_children(abs(record.pdg_id) >= _MIN_NUCLEUS_ID) > 0
    return (gains_energy | emits_nucleus) & np.isin(abs(record.pdg_id), _LONG_LIVED)
