"""Particle species: which are leaves, nodes or lost, and their names, charges and masses.

Every tuple of this module holds absolute PDG ids. Masses, widths and momenta are in GeV.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from particle import PDGID, InvalidParticle, Particle, ParticleNotFound
from particle.converters import EvtGenName2PDGIDBiMap
from particle.exceptions import MatchingIDNotFound

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array

PHOTON = 22
PION = 211
NEUTRON = 2112
UPSILON_4S = 300553
UPSILON_4S_MASS = 10.5794
#: e and μ.
CHARGED_LEPTONS = (11, 13)
#: π, K and p.
CHARGED_HADRONS = (PION, 321, 2212)
TRACKS = (*CHARGED_LEPTONS, *CHARGED_HADRONS)
LEAVES = (*TRACKS, PHOTON)
NEUTRINOS = (12, 14, 16)
#: Neutrinos, K_L and neutrons.
LOST = (*NEUTRINOS, 130, NEUTRON)
B_MESONS = (511, 521)
D_MESONS = (411, 421)
#: π⁰, K_S, D, D_s, D*, D_s*, J/ψ, τ, Λ, Λ_c and B.
NODES = (111, 310, *D_MESONS, 431, 413, 423, 433, 443, 15, 3122, 4122, *B_MESONS)
#: The momentum that a leaf must exceed.
MIN_MOMENTUM = 0.05
#: The gluon, and Pythia's codes for a spectator quark and for a random flavour.
_OTHER_PARTONS = (21, 81, 82, 83)


@cache
def get_name(pdg_id: int) -> str:
    """Return EvtGen's name of a particle, such as `anti-D0`, or the id as text if it has none."""
    try:
        return str(EvtGenName2PDGIDBiMap[PDGID(pdg_id)])
    except MatchingIDNotFound:
        return str(pdg_id)


def find_pdg_id(name: str) -> int | None:
    """Return the PDG id of one of EvtGen's particle names, or None for any other string."""
    try:
        return int(EvtGenName2PDGIDBiMap[name])
    except MatchingIDNotFound:
        return None


def parse_particle(particle: str | int) -> int:
    """Return the PDG id of a particle that is given by id or by EvtGen's name, or raise an `InputError`."""
    text = str(particle)
    if text.removeprefix("-").isdecimal() and len(text) < 12 and 0 < abs(int(text)) < 2**31:
        return int(text)
    if (pdg_id := find_pdg_id(text)) is None:
        raise InputError(f"'{text}' is neither a PDG id nor one of EvtGen's names, such as B0, B+ or D*+")
    return pdg_id


@cache
def find_particle(pdg_id: int) -> Particle | None:
    """Return the entry of the PDG's table, or None if there is none."""
    try:
        return Particle.from_pdgid(pdg_id)
    except InvalidParticle, ParticleNotFound:
        return None


def is_parton(pdg_id: int) -> bool:
    """Return whether the id is a quark, a diquark, a gluon, or one of Pythia's placeholders for a quark."""
    absolute_id = abs(pdg_id)
    is_diquark = 1000 < absolute_id < 6000 and absolute_id // 10 % 10 == 0
    return 0 < absolute_id <= 8 or absolute_id in _OTHER_PARTONS or is_diquark


@cache
def is_observable(pdg_id: int) -> bool:
    """Return whether the id is a valid PDG id of a particle that can be in a final state."""
    return abs(pdg_id) > 10 and PDGID(abs(pdg_id)).is_valid and not is_parton(pdg_id)


def get_conjugate(pdg_id: int) -> int:
    """Return the PDG id of the antiparticle."""
    particle = find_particle(pdg_id)
    return pdg_id if particle is not None and particle.is_self_conjugate else -pdg_id


def get_charges(pdg_ids: ArrayLike) -> Array:
    """Return the charges in units of e, in the shape of `pdg_ids`; 0 for an invalid id."""
    return _map_ids(lambda pdg_id: round(PDGID(pdg_id).charge or 0), pdg_ids).astype(np.int8)


def get_mass(pdg_id: int) -> float:
    """Return the PDG mass, or 0 if there is none."""
    return (getattr(find_particle(pdg_id), "mass", 0) or 0) / 1000


def get_masses(pdg_ids: ArrayLike) -> Array:
    """Return `get_mass` of each id, in the shape of `pdg_ids`."""
    return _map_ids(get_mass, pdg_ids)


def get_width(pdg_id: int) -> float:
    """Return the PDG width, or 0 if there is none."""
    return (getattr(find_particle(pdg_id), "width", 0) or 0) / 1000


@cache
def get_sort_key(pdg_id: int) -> tuple[float, int]:
    """Return a key that orders particles as decays are written: by descending mass, then by descending charge."""
    return -get_mass(pdg_id), -get_charges([pdg_id]).item()


def _map_ids(get_property: Callable[[int], float], pdg_ids: ArrayLike) -> Array:
    unique_ids, inverse = np.unique(pdg_ids, return_inverse=True)
    return np.array([get_property(pdg_id) for pdg_id in unique_ids.tolist()], dtype=np.float64)[inverse]
