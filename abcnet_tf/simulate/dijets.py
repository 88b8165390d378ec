"""Clustering of the two truth jets of an event, and of the reco jets that match them under pileup."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import awkward as ak
import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.types import Array

RADIUS = 0.4
MIN_JET_PT = 100.0
MAX_JET_ETA = 2.5
MATCH_RADIUS = 0.2
#: Particles farther than this from a hard anti-kT jet do not change its constituents.
_MAX_DELTA_R = 1.2
#: The min pT of a reco jet, in GeV.
_MIN_RECO_PT = 20.0


class Jets(NamedTuple):
    """The jets of one event.

    Attributes:
        p4: The four-momenta, [jets, 4].
        jet_index: The index of each particle's jet, or -1, [particles].
    """

    p4: Array
    jet_index: Array


def find_truth_jets(events: Sequence[Array]) -> Iterator[Jets | None]:
    """Cluster the truth jets.

    Args:
        events: The four-momenta of each hard collision, [particles, 4].

    Yields:
        For each event, the two hardest jets that pass the cuts, or None if there are fewer.
    """
    for jets in cluster_anti_kt(events, MIN_JET_PT):
        central = np.flatnonzero(np.abs(kinematics.compute_eta(jets.p4)) < MAX_JET_ETA)
        yield _select_dijet(jets, central[:2]) if len(central) >= 2 else None


def find_reco_jets(
    events: Sequence[Array], truths: Sequence[Jets], *, max_delta_r: float = _MAX_DELTA_R
) -> Iterator[Jets | None]:
    """Cluster the reco jets, and match them to the truth jets.

    Args:
        events: The four-momenta of each full event, [particles, 4].
        truths: The two truth jets of each event.
        max_delta_r: Only the particles within this ΔR of a truth jet are clustered, which is several times faster.

    Yields:
        For each event, the nearest jet to each truth jet, or None unless both are within `MATCH_RADIUS`.
    """
    truth_axes = [truth.p4[:, None] for truth in truths]
    masks = [
        kinematics.compute_delta_r(p4, axes).min(axis=0) < max_delta_r
        for p4, axes in zip(events, truth_axes, strict=True)
    ]
    clustered = cluster_anti_kt([p4[mask] for p4, mask in zip(events, masks, strict=True)], _MIN_RECO_PT)
    for jets, mask, axes in zip(clustered, masks, truth_axes, strict=True):
        jet_index = np.full(len(mask), -1)
        jet_index[mask] = jets.jet_index
        distances = kinematics.compute_delta_r(jets.p4, axes)
        is_matched = len(jets.p4) >= 2 and (distances.min(axis=1) <= MATCH_RADIUS).all()
        yield _select_dijet(Jets(jets.p4, jet_index), distances.argmin(axis=1)) if is_matched else None


def cluster_anti_kt(events: Sequence[Array], min_pt: float) -> Iterator[Jets]:
    """Cluster anti-kT jets of radius `RADIUS`.

    Args:
        events: The four-momenta of each event, [particles, 4].
        min_pt: The min jet pT, in GeV.

    Yields:
        The jets of each event, by descending pT.
    """
    import fastjet  # An optional dependency

    columns = dict(zip(("px", "py", "pz", "E"), np.concatenate(events).T.copy(), strict=True))
    particles = ak.unflatten(ak.zip(columns), [len(p4) for p4 in events])
    sequence = fastjet.ClusterSequence(particles, fastjet.JetDefinition(fastjet.antikt_algorithm, RADIUS))
    for p4, constituents in zip(events, sequence.constituent_index(min_pt).to_list(), strict=True):
        jet_p4 = np.reshape([p4[indices].sum(axis=0) for indices in constituents], (-1, 4))
        order = np.argsort(-kinematics.compute_pt(jet_p4))
        jet_index = np.full(len(p4), -1)
        for rank, index in enumerate(order):
            jet_index[constituents[index]] = rank
        yield Jets(jet_p4[order], jet_index)


def _select_dijet(jets: Jets, indices: Array) -> Jets:
    jet_index = np.select([jets.jet_index == index for index in indices], [0, 1], -1)
    return Jets(jets.p4[indices], jet_index.astype(np.int8))
