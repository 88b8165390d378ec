"""The state that EvtGen's `.dec` files build up: aliases, conjugates, lineshapes and decay modes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from lcag_tf import species

#: Names in LHCb's master table that the `particle` library lacks.
_EXTRA_PDG_IDS = {"B_c*(2S)+": 100543, "B_c*(2S)-": -100543}
#: The main modes of the light hadrons, which signal files leave to a master table or to the detector simulation.
_BUILT_IN_MODES: Mapping[str, Mapping[str, float]] = {
    "pi0": {"gamma gamma": 0.988, "e+ e- gamma": 0.012},
    "K0": {"K_S0": 0.5, "K_L0": 0.5},
    "K_S0": {"pi+ pi-": 0.69, "pi0 pi0": 0.31},
    "eta": {"gamma gamma": 0.39, "pi0 pi0 pi0": 0.33, "pi+ pi- pi0": 0.23, "pi+ pi- gamma": 0.04},
    "rho0": {"pi+ pi-": 1},
    "rho+": {"pi+ pi0": 1},
    "omega": {"pi+ pi- pi0": 0.89, "pi0 gamma": 0.08, "pi+ pi-": 0.02},
    "phi": {"K+ K-": 0.49, "K_L0 K_S0": 0.34, "pi+ pi- pi0": 0.15, "eta gamma": 0.01},
    "K*0": {"K+ pi-": 2 / 3, "K0 pi0": 1 / 3},
    "K*+": {"K0 pi+": 2 / 3, "K+ pi0": 1 / 3},
    "Lambda0": {"p+ pi-": 0.64, "n0 pi0": 0.36},
}


class Mode(NamedTuple):
    """A decay mode.

    Attributes:
        fraction: The branching fraction, not normalized.
        children: The names of the decay products.
        pythia_code: Pythia's `meMode` if the model is `PYTHIA`, and otherwise None.
    """

    fraction: float
    children: tuple[str, ...]
    pythia_code: int | None = None


@dataclass
class Lineshape:
    """The mass distribution of a particle, in GeV. A limit that no file sets is None."""

    mass: float
    width: float
    min_mass: float | None = None
    max_mass: float | None = None
    is_flat: bool = False


@dataclass
class DecayDefinitions:
    """The result of reading `.dec` files in order.

    Attributes:
        aliases: The particle that each alias stands for.
        conjugates: The pairs of `ChargeConj`, in both directions.
        lineshapes: The lineshapes by PDG id. As in EvtGen, a particle and its aliases share one.
        decays_by_file: For each file, the modes of the particles that it defines, as they are at the file's end.
    """

    aliases: dict[str, str] = field(default_factory=dict)
    conjugates: dict[str, str] = field(default_factory=dict)
    lineshapes: dict[int, Lineshape] = field(default_factory=dict)
    decays_by_file: list[dict[str, list[Mode]]] = field(default_factory=list)

    def get_base_name(self, name: str) -> str:
        """Return the particle that `name` stands for, which is `name` itself unless it is an alias."""
        return self.aliases.get(name, name)

    def get_pdg_id(self, name: str) -> int:
        """Return the PDG id of a particle or an alias, or 0 for any other name."""
        return _get_pdg_id(self.get_base_name(name))

    def is_final_state(self, name: str) -> bool:
        """Return whether the particle is a leaf or is lost, so that its decays are never simulated."""
        return abs(self.get_pdg_id(name)) in species.LEAVES + species.LOST

    def get_lineshape(self, name: str) -> Lineshape:
        """Return the mutable lineshape of a particle or an alias. It starts with the PDG's mass and width."""
        pdg_id = self.get_pdg_id(name)
        return self.lineshapes.setdefault(pdg_id, Lineshape(species.get_mass(pdg_id), species.get_width(pdg_id)))

    def find_conjugate(self, name: str) -> str | None:
        """Return the antiparticle's name, or None for an alias that needs a `ChargeConj` statement and has none."""
        if name in self.conjugates:
            return self.conjugates[name]
        base_name = self.get_base_name(name)
        conjugate = get_conjugate_name(base_name)
        if conjugate == base_name:
            return name
        return None if name in self.aliases else conjugate

    def get_file_index(self, name: str) -> int:
        """Return the index of the last file that defines the particle's decays, or -1."""
        return max((index for index, decays in enumerate(self.decays_by_file) if name in decays), default=-1)

    def get_modes(self, name: str) -> list[Mode]:
        """Return the particle's current modes.

        As in EvtGen, an alias does not inherit modes. The light hadrons, and their aliases, decay by the built-in
        modes if the files give them none.
        """
        file_index = self.get_file_index(name)
        if file_index >= 0 and (modes := self.decays_by_file[file_index][name]):
            return modes
        return _get_built_in_modes().get(self.get_base_name(name), [])


@cache
def get_conjugate_name(name: str) -> str:
    """Return the antiparticle of one of EvtGen's particles. It is the particle itself if the negated id has no name."""
    pdg_id = -_get_pdg_id(name)
    conjugate = {value: key for key, value in _EXTRA_PDG_IDS.items()}.get(pdg_id) or species.get_name(pdg_id)
    return conjugate if _get_pdg_id(conjugate) else name


def _get_pdg_id(name: str) -> int:
    return _EXTRA_PDG_IDS.get(name) or species.find_pdg_id(name) or 0


@cache
def _get_built_in_modes() -> dict[str, list[Mode]]:
    decays = {}
    for name, fractions in _BUILT_IN_MODES.items():
        for map_name in (get_conjugate_name, str):
            decays[map_name(name)] = [
                Mode(fraction, tuple(map(map_name, children.split()))) for children, fraction in fractions.items()
            ]
    return decays
