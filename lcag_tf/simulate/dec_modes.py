"""The particles that a decay table's roots can produce, and which of their modes can be simulated."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from lcag_tf import species
from lcag_tf.simulate.dec_definitions import DecayDefinitions, Mode
from lcag_tf.simulate.hadronization import PartonMode, hadronize_modes
from lcag_tf.simulate.topologies import MAX_CHILDREN, MAX_DEPTH

#: The minimum energy that a decay releases, in GeV.
MIN_ENERGY_RELEASE = 1e-6
#: Widths below this many GeV are treated as 0.
_MIN_WIDTH = 1e-3
#: A mode is open if its threshold is less than this many widths above the mass.
_TAIL_WIDTHS = 15
#: The number of hadronizations of a mode with a branching fraction of 1, and the minimum for any mode.
_DRAWS_PER_UNIT_FRACTION = 3000
_MIN_DRAWS = 10


class MassShape(NamedTuple):
    """A particle's mass distribution, in GeV. With a `width` of 0 the mass is fixed, and the limits are unused."""

    mass: float
    width: float = 0.0
    min_mass: float = 0.0
    max_mass: float = math.inf
    is_flat: bool = False

    @property
    def max_threshold(self) -> float:
        """The threshold from which a mode is kinematically closed."""
        if self.max_mass <= self.min_mass:
            return 0.0
        return self.max_mass if self.max_mass < math.inf else self.mass + _TAIL_WIDTHS * self.width


class ParticleEntry(NamedTuple):
    """A particle with the modes that can be simulated, in ascending order of `min_masses`.

    Attributes:
        pdg_id: Its PDG id.
        shape: Its mass distribution.
        min_masses: For each mode, the particle's minimum mass. A final-state particle has only its mass.
        cumulative_fractions: The running sum of the modes' branching fractions.
        children: For each mode, the names of its products.
    """

    pdg_id: int
    shape: MassShape
    min_masses: list[float]
    cumulative_fractions: list[float]
    children: list[tuple[str, ...]]


def collect_reachable_modes(definitions: DecayDefinitions, roots: Sequence[str]) -> dict[str, list[Mode]]:
    """Collect the modes of the roots and of all their descendants, with partons replaced by hadrons.

    Args:
        definitions: The parsed files.
        roots: The names to start from.

    Returns:
        The modes with a positive branching fraction, by particle name, in breadth-first order. Pythia runs only if
        one of them has partons.
    """
    hadronize_file = cache(partial(_hadronize_file, definitions))
    modes_by_name: dict[str, list[Mode]] = {}
    queue = list(roots)
    for name in queue:
        can_decay = not definitions.is_final_state(name) and definitions.get_lineshape(name).mass > 0
        modes = definitions.get_modes(name) if can_decay else []
        if any(_has_partons(definitions, mode) for mode in modes):
            modes = hadronize_file(definitions.get_file_index(name))[name]
        modes_by_name[name] = [mode for mode in modes if mode.fraction > 0]
        queue += sorted({child for mode in modes_by_name[name] for child in mode.children}.difference(queue))
    return modes_by_name


def build_entries(definitions: DecayDefinitions, modes_by_name: Mapping[str, list[Mode]]) -> dict[str, ParticleEntry]:
    """Find the particles that can be decayed down to the final state, by iterating to a fixed point.

    Args:
        definitions: The parsed files.
        modes_by_name: The result of `collect_reachable_modes`.

    Returns:
        The entry of each such particle, by name.
    """
    entries = {}
    unstable_shapes = {}
    for name in sorted(modes_by_name):
        shape = _get_mass_shape(definitions, name)
        if definitions.is_final_state(name):
            entries[name] = ParticleEntry(definitions.get_pdg_id(name), MassShape(shape.mass), [shape.mass], [], [])
        elif shape.mass > 0:
            unstable_shapes[name] = shape
    for _ in range(MAX_DEPTH):
        previous_entries = dict(entries)
        for name, shape in unstable_shapes.items():
            rows = [
                (min_mass, mode.fraction, mode.children)
                for mode in modes_by_name[name]
                if (min_mass := _compute_min_mass(shape, mode.children, entries)) < math.inf
            ]
            if rows:
                min_masses, fractions, children = map(list, zip(*sorted(rows), strict=True))
                pdg_id = definitions.get_pdg_id(name)
                entries[name] = ParticleEntry(pdg_id, shape, min_masses, list(accumulate(fractions)), children)
        if entries == previous_entries:
            break
    return entries


def compute_missing_fractions(
    definitions: DecayDefinitions, modes_by_name: Mapping[str, list[Mode]], entries: Mapping[str, ParticleEntry]
) -> dict[str, float]:
    """Compute the fraction of each particle's decay chains that EvtGen would generate, but that cannot be simulated.

    Args:
        definitions: The parsed files.
        modes_by_name: The result of `collect_reachable_modes`.
        entries: The result of `build_entries`.

    Returns:
        The fraction by name. Kinematically closed modes do not count, because EvtGen does not generate them either.
    """

    @cache
    def get_lower_mass_bound(name: str) -> float:
        if name in entries:
            return min(entries[name].min_masses)
        shape = _get_mass_shape(definitions, name)
        return max(shape.mass - _TAIL_WIDTHS * shape.width, shape.min_mass)

    def is_open(mode: Mode, shape: MassShape) -> bool:
        return len(mode.children) == 1 or sum(map(get_lower_mass_bound, mode.children)) < shape.max_threshold

    open_modes = {
        name: [mode for mode in modes_by_name[name] if is_open(mode, entry.shape)]
        for name, entry in entries.items()
        if entry.children
    }
    complete = {name: float(name in entries) for name in modes_by_name}
    for _ in range(MAX_DEPTH):
        previous = dict(complete)
        for name, modes in open_modes.items():
            complete[name] = sum(
                mode.fraction * math.prod(complete[child] for child in mode.children)
                for mode in modes
                if 0 < len(mode.children) <= MAX_CHILDREN
            ) / sum(mode.fraction for mode in modes)
        if complete == previous:
            break
    return {name: 1 - fraction for name, fraction in complete.items()}


def _get_mass_shape(definitions: DecayDefinitions, name: str) -> MassShape:
    lineshape = definitions.get_lineshape(name)
    half_range = lineshape.width if lineshape.is_flat else math.inf  # EvtGen's default range of LSFLAT is m ± Γ.
    min_mass = max(lineshape.mass - half_range, 0.0) if lineshape.min_mass is None else lineshape.min_mass
    max_mass = lineshape.mass + half_range if lineshape.max_mass is None else lineshape.max_mass
    width = max(lineshape.width, max_mass - min_mass) if lineshape.is_flat else lineshape.width
    if width < _MIN_WIDTH:
        return MassShape(lineshape.mass)
    return MassShape(lineshape.mass, width, min_mass, max_mass, lineshape.is_flat)


def _compute_min_mass(shape: MassShape, children: tuple[str, ...], entries: Mapping[str, ParticleEntry]) -> float:
    """Return the minimum mass of a particle that decays into `children`, or infinity if it cannot."""
    if not 0 < len(children) <= MAX_CHILDREN or not all(child in entries for child in children):
        return math.inf
    threshold = sum(entries[child].min_masses[0] for child in children)
    if len(children) == 1:
        return threshold
    threshold += 2 * MIN_ENERGY_RELEASE
    if threshold >= shape.max_threshold:
        return math.inf
    return max(threshold, shape.min_mass + MIN_ENERGY_RELEASE) if shape.width else shape.mass


def _has_partons(definitions: DecayDefinitions, mode: Mode) -> bool:
    pdg_ids = map(definitions.get_pdg_id, mode.children)
    return mode.pythia_code is not None and mode.fraction > 0 and any(map(species.is_parton, pdg_ids))


def _hadronize_file(definitions: DecayDefinitions, file_index: int) -> dict[str, list[Mode]]:
    """Return the modes of one file, each parton mode replaced by a sample of its hadronic final states."""
    decays = definitions.decays_by_file[file_index]
    parton_modes = [
        PartonMode(
            parent=definitions.get_pdg_id(name),
            children=list(map(definitions.get_pdg_id, mode.children)),
            code=mode.pythia_code or 0,
            draw_count=max(round(min(mode.fraction, 1) * _DRAWS_PER_UNIT_FRACTION), _MIN_DRAWS),
        )
        for name, modes in decays.items()
        for mode in modes
        if _has_partons(definitions, mode)
    ]
    samples = iter(hadronize_modes(parton_modes))
    result: dict[str, list[Mode]] = {name: [] for name in decays}
    for name, modes in decays.items():
        for mode in modes:
            if _has_partons(definitions, mode) and (counts := next(samples)):
                result[name] += [
                    Mode(mode.fraction * count / counts.total(), tuple(map(species.get_name, hadrons)))
                    for hadrons, count in counts.items()
                ]
            else:
                result[name].append(mode)
    return result
