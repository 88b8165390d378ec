"""A toy detector for B decays: resolution, lost leaves, misidentification and background particles."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array, Columns
from lcag_tf import species
from lcag_tf.data.records import build_labelled_events
from lcag_tf.lcag import MAX_LEAVES
from lcag_tf.simulate.parameters import check_fractions


class Resolution(NamedTuple):
    """The standard deviations of a momentum's magnitude and of each component, as fractions of |p|."""

    magnitude: float
    component: float


TRACK_RESOLUTION = Resolution(magnitude=0.004, component=0.002)
PHOTON_RESOLUTION = Resolution(magnitude=0.03, component=0.008)
#: The mean energy of a fake photon above `species.MIN_MOMENTUM`, in GeV.
_MEAN_FAKE_ENERGY = 0.1


@dataclass(frozen=True, kw_only=True)
class BDetector:
    """The measurement and selection of decays. With the defaults, the measurement only smears the momenta.

    Attributes:
        min_leaves: Trees with fewer leaves are rejected. Background particles do not count.
        max_leaves: Trees with more leaves are rejected.
        loss: The probability of losing each leaf.
        misid: The probability that a track gets the id and the mass of another of e, μ, π, K and p.
        strays: The number of background particles in each event, which belong to no tree.
        poisson: Whether that number follows a Poisson distribution with the mean `strays`.
        fake_share: The probability that a background particle is a fake photon, rather than a track of the other B.
            It is also a fake photon if the other B has no track left.
    """

    min_leaves: int = 3
    max_leaves: int = 16
    loss: float = 0.0
    misid: float = 0.0
    strays: float = 0.0
    poisson: bool = False
    fake_share: float = 0.5

    def __post_init__(self) -> None:
        check_fractions(loss=self.loss, misid=self.misid, fake_share=self.fake_share)
        if not 2 <= self.min_leaves <= self.max_leaves <= MAX_LEAVES:
            actual = f"{self.min_leaves} to {self.max_leaves}"
            raise InputError(f"min_leaves to max_leaves must be a range within 2 to {MAX_LEAVES}, not {actual}")
        if not 0 <= self.strays <= MAX_LEAVES - self.min_leaves:
            raise InputError(f"strays must be from 0 to {MAX_LEAVES - self.min_leaves}, not {self.strays:g}")
        if self.strays % 1 and not self.poisson:
            raise InputError(f"strays must be an integer unless it is a Poisson mean, not {self.strays:g}")

    def measure_decays(self, leaves: Events, rng: np.random.Generator) -> Events:
        """Measure and select decays.

        Args:
            leaves: The result of `find_leaves`. Events 2i and 2i + 1 are the two B mesons of one collision.
            rng: The source of random numbers.

        Returns:
            The labelled events that pass the selection.
        """
        is_detected = rng.random(leaves.counts.sum()) >= self.loss
        measured = self._measure_leaves({name: column[is_detected] for name, column in leaves.particles.items()}, rng)
        trees = replace(leaves, counts=leaves.sum_per_event(is_detected).astype(np.int64), particles=measured)
        events = self._add_background(trees, rng)
        is_in_range = (trees.counts >= self.min_leaves) & (trees.counts <= self.max_leaves)
        return build_labelled_events(events[is_in_range & (events.counts <= MAX_LEAVES)], rng)

    def _measure_leaves(self, leaves: Columns, rng: np.random.Generator) -> Columns:
        pdg_id = leaves["pdg_id"].copy()
        momentum = leaves["p4"][:, :3]
        is_photon = pdg_id == species.PHOTON
        magnitude_error, component_error = np.where(is_photon[:, None], PHOTON_RESOLUTION, TRACK_RESOLUTION).T
        noise = (component_error * np.linalg.norm(momentum, axis=1))[:, None] * rng.normal(size=momentum.shape)
        momentum = momentum * rng.normal(1, magnitude_error)[:, None] + noise
        is_misidentified = ~is_photon & (rng.random(len(pdg_id)) < self.misid)
        true_ids = pdg_id[is_misidentified]
        track_ids = np.array(species.TRACKS)
        indices = np.searchsorted(track_ids, abs(true_ids)) + rng.integers(1, len(track_ids), len(true_ids))
        new_ids = track_ids[indices % len(track_ids)]
        pdg_id[is_misidentified] = new_ids * species.get_charges(new_ids) * species.get_charges(true_ids)
        energy = np.hypot(np.linalg.norm(momentum, axis=1), species.get_masses(pdg_id))
        return {**leaves, "pdg_id": pdg_id, "p4": np.column_stack([momentum, energy])}

    def _add_background(self, trees: Events, rng: np.random.Generator) -> Events:
        if not self.strays:
            return trees
        counts = rng.poisson(self.strays, len(trees)) if self.poisson else np.full(len(trees), int(self.strays))
        columns = trees.particles
        event_index = trees.event_of_particle
        # Each event receives the first tracks, in a random order, of the other event of its pair.
        tracks = rng.permutation(np.flatnonzero(columns["pdg_id"] != species.PHOTON))
        tracks = tracks[np.argsort(event_index[tracks], kind="stable")]
        rank_in_event = np.arange(len(tracks)) - np.searchsorted(event_index[tracks], event_index[tracks])
        target_event = event_index[tracks] ^ 1
        is_copied = rank_in_event < np.append(rng.binomial(counts, 1 - self.fake_share), 0)[target_event]
        tracks = tracks[is_copied]
        target_event = target_event[is_copied]
        fake_event = np.repeat(np.arange(len(trees)), counts - np.bincount(target_event, minlength=len(trees)))
        lineage = columns["lineage"]
        parts = {
            "p4": [columns["p4"], columns["p4"][tracks], _sample_fake_photons(len(fake_event), rng)],
            "pdg_id": [columns["pdg_id"], columns["pdg_id"][tracks], np.full(len(fake_event), species.PHOTON)],
            "lineage": [lineage, np.full((counts.sum(), *lineage.shape[1:]), -1, dtype=lineage.dtype)],
        }
        order = np.argsort(np.concatenate([event_index, target_event, fake_event]), kind="stable")
        particles = {name: np.concatenate(arrays)[order] for name, arrays in parts.items()}
        return replace(trees, counts=trees.counts + counts, particles=particles)


def sample_directions(count: int, rng: np.random.Generator) -> Array:
    """Return isotropic unit vectors, [count, 3]."""
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _sample_fake_photons(count: int, rng: np.random.Generator) -> Array:
    energy = species.MIN_MOMENTUM + rng.exponential(_MEAN_FAKE_ENERGY, (count, 1))
    return energy * np.column_stack([sample_directions(count, rng), np.ones(count)])
