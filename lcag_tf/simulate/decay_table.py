"""A table of decay modes from EvtGen's `.dec` files, from which decay chains are drawn one at a time."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from abcnet_tf.core.errors import InputError, add_error_context, format_names
from abcnet_tf.core.system.output_files import PathArg
from lcag_tf import species
from lcag_tf.simulate.dec_definitions import DecayDefinitions, Mode
from lcag_tf.simulate.dec_modes import (
    MIN_ENERGY_RELEASE,
    build_entries,
    collect_reachable_modes,
    compute_missing_fractions,
)
from lcag_tf.simulate.dec_parser import parse_dec_files
from lcag_tf.simulate.topologies import MAX_CHILDREN, MAX_DEPTH, Topology

log = logging.getLogger(__name__)

_MAX_CHAIN_PARTICLES = 1000
#: The maximum fraction of a root's decays that may be omitted. Master tables have a few inclusive modes, such as
#: B -> Xu l nu, whose hadronic system has no mass outside its decay model.
_MAX_MISSING_FRACTION = 0.05
_MAX_LISTED_NAMES = 6


class _Chain(NamedTuple):
    """A drawn decay chain, and the minimum mass of its first particle."""

    topology: Topology
    min_mass: float


class DecayTable:
    """The decays of a sequence of `.dec` files, read as EvtGen reads them.

    A `PYTHIA` mode with quarks or gluons is replaced by a sample of its hadronic final states. A mode is omitted if it
    is kinematically closed, has no children or more than ten, or has a child without a mass or a usable mode. The
    particle's other branching fractions are then renormalized.

    Args:
        files: The master table, if any, and then the files that modify it.
        roots: The particles to decay, as the files name them. Each comes with its antiparticle if the same file or a
            later one decays that. Default: among the particles that the last file decays, the aliases of B⁰ and B⁺;
            else B⁰ and B⁺; else those that none of its modes produces.

    Raises:
        InputError: If a file is invalid, or more than 5% of a root's open decay chains would be omitted.
    """

    def __init__(self, files: Sequence[PathArg], roots: Sequence[str] = ()) -> None:
        if not files:
            raise InputError("at least one .dec file is required")
        definitions = parse_dec_files(files)
        with add_error_context(files[-1]):
            names = _add_antiparticles(definitions, roots or _find_default_roots(definitions))
            modes_by_name = collect_reachable_modes(definitions, names)
            self._entries = build_entries(definitions, modes_by_name)
            self.roots = [name for name in names if name in self._entries]
            self._check_omitted_modes(definitions, names, modes_by_name)

    def draw_chain(self, root: str, rng: np.random.Generator) -> Topology:
        """Draw one decay chain by the branching fractions.

        Args:
            root: One of `roots`.
            rng: The source of random numbers.

        Returns:
            The chain, with each particle's `pdg_id` and the fields of its `MassShape`.
        """
        entry = self._entries[root]
        max_mass = max(entry.shape.mass, min(entry.min_masses)) + MIN_ENERGY_RELEASE
        return self._draw_subchain(root, max_mass, 0, rng, count(1)).topology

    def _draw_subchain(
        self, name: str, max_mass: float, depth: int, rng: np.random.Generator, particle_counter: Iterator[int]
    ) -> _Chain:
        """Draw a chain whose minimum mass is below `max_mass`."""
        if next(particle_counter) > _MAX_CHAIN_PARTICLES:
            raise InputError(f"a decay chain through {name} has more than {_MAX_CHAIN_PARTICLES:,} particles")
        entry = self._entries[name]
        shape = entry.shape
        particle: Topology = {"pdg_id": entry.pdg_id, **shape._asdict()}
        if not entry.children:
            return _Chain(particle, shape.mass)
        if depth > MAX_DEPTH:
            raise InputError(f"a decay chain through {name} has more than {MAX_DEPTH} generations")
        last_open_index = max(bisect_left(entry.min_masses, max_mass), 1) - 1
        quantile = rng.random() * entry.cumulative_fractions[last_open_index]
        child_names = entry.children[bisect_left(entry.cumulative_fractions, quantile, hi=last_open_index)]
        if len(child_names) == 1:
            return self._draw_subchain(child_names[0], max_mass, depth + 1, rng, particle_counter)
        available_mass = (min(max_mass, shape.max_mass) if shape.width else shape.mass) - MIN_ENERGY_RELEASE
        min_masses = [self._entries[child].min_masses[0] for child in child_names]
        particle["children"] = []
        for index, child in enumerate(child_names):
            child_max_mass = available_mass - sum(min_masses) + min_masses[index]
            chain = self._draw_subchain(child, child_max_mass, depth + 1, rng, particle_counter)
            particle["children"].append(chain.topology)
            min_masses[index] = chain.min_mass
        min_mass = max(sum(min_masses), shape.min_mass) + MIN_ENERGY_RELEASE
        return _Chain(particle, min_mass if shape.width else shape.mass)

    def _check_omitted_modes(
        self, definitions: DecayDefinitions, requested_roots: Sequence[str], modes_by_name: Mapping[str, list[Mode]]
    ) -> None:
        """Raise an `InputError` if the omitted modes would distort the sample, and otherwise log them."""
        causes = self._describe_causes(definitions, modes_by_name)
        missing_fractions = compute_missing_fractions(definitions, modes_by_name, self._entries)
        for name in requested_roots:
            is_b_meson = abs(definitions.get_pdg_id(name)) in species.B_MESONS  # A B sample needs both flavours.
            if name not in self.roots and (is_b_meson or definitions.find_conjugate(name) not in self.roots):
                raise InputError(f"has no usable decay of {name}. {causes}")
            if name in self.roots and missing_fractions[name] > _MAX_MISSING_FRACTION:
                raise InputError(f"cannot simulate {missing_fractions[name]:.1%} of the decays of {name}. {causes}")
        descriptions = []
        omitted_count = 0
        for name, modes in modes_by_name.items():
            usable = set(self._entries[name].children if name in self._entries else ())
            if omitted := [mode.fraction for mode in modes if mode.children not in usable]:
                descriptions.append(f"{sum(omitted) / sum(mode.fraction for mode in modes):.1%} of {name}")
                omitted_count += len(omitted)
        if descriptions:
            log.warning("Omitted %d decay modes: %s. %s", omitted_count, _format_names(descriptions), causes)

    def _describe_causes(self, definitions: DecayDefinitions, modes_by_name: Mapping[str, list[Mode]]) -> str:
        """Describe why particles are unusable, those nearest to the roots first."""
        unusable = [name for name in modes_by_name if name not in self._entries]
        partons = [name for name in unusable if species.is_parton(definitions.get_pdg_id(name))]
        massless = [name for name in unusable if name not in partons and not definitions.get_lineshape(name).mass]
        undecayed = [name for name in unusable if name not in partons + massless and not modes_by_name[name]]
        sentences = {
            "No Decay block defines {}: add one, or give a master table as the first file.": undecayed,
            "The PDG has no mass for {}: set one with a Particle statement.": massless,
            "Pythia could not hadronize a mode with {}.": partons,
        }
        causes = [sentence.format(_format_names(names)) for sentence, names in sentences.items() if names]
        return " ".join([*causes, f"A mode must be kinematically open, and have 1 to {MAX_CHILDREN} children."])


def _find_default_roots(definitions: DecayDefinitions) -> list[str]:
    """Search the last file that defines any decays."""
    for file_decays in reversed(definitions.decays_by_file):
        if decays := {name: modes for name, modes in file_decays.items() if modes}:
            mesons = [name for name in decays if abs(definitions.get_pdg_id(name)) in species.B_MESONS]
            produced = {child for modes in decays.values() for mode in modes for child in mode.children}
            aliases = [name for name in mesons if name in definitions.aliases]
            if roots := aliases or mesons or sorted(set(decays) - produced):
                return roots
            raise InputError("has no default root, because each decaying particle is also a product; give --root")
    raise InputError("has no Decay block with a mode")


def _add_antiparticles(definitions: DecayDefinitions, roots: Sequence[str]) -> list[str]:
    """Add each root's antiparticle, unless only an earlier file, such as a master table, decays it."""
    names = set(roots)
    for name in roots:
        if not definitions.get_modes(name) or definitions.is_final_state(name):
            raise InputError(f"has no decays of '{name}' that could form a tree")
        conjugate = definitions.find_conjugate(name) or name
        if definitions.get_modes(conjugate) and definitions.get_file_index(conjugate) >= definitions.get_file_index(
            name
        ):
            names.add(conjugate)
    return sorted(names)


def _format_names(names: Sequence[str]) -> str:
    return format_names(names, _MAX_LISTED_NAMES)
