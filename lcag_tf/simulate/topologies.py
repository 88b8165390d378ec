"""Decay topologies: trees of masses, drawn at random as in the paper, or read from a file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from abcnet_tf.core.errors import InputError, add_error_context
from abcnet_tf.core.io.event_files import read_events
from abcnet_tf.core.system.output_files import PathArg
from lcag_tf.lcag import MAX_LEAVES, canonical, leaves

#: A particle with its `mass` and, if it decays, its `children` and optionally its `width`.
Topology = dict[str, Any]

ROOT_MASS = 100.0
RESONANCE_MASSES = (90.0, 80.0, 70.0, 50.0, 25.0, 20.0, 10.0)
LEAF_MASSES = (1.0, 2.0, 3.0, 5.0, 12.0)
#: The maximum number of generations below the root in a topology file.
MAX_DEPTH = 32
#: The maximum number of children of one particle. Unweighting slows down steeply with their number.
MAX_CHILDREN = 10

_LEAF_PROBABILITY = 5 / 13
#: Squares of much larger masses would overflow float32.
_MAX_MASS = 1e15
_KEYS = ("mass", "children", "width", "name")
_DEPTH_MESSAGE = f"has more than {MAX_DEPTH} generations"
#: The maximum number of consecutive draws that yield no new topology.
_MAX_ATTEMPTS = 10_000


def random_topologies(
    count: int, *, seed: int = 0, max_leaves: int = MAX_LEAVES, exclude: Iterable[Topology] = ()
) -> list[Topology]:
    """Draw random topologies by the procedure of the paper's authors.

    Args:
        count: The number of topologies. No two are isomorphic.
        seed: The seed of the random numbers.
        max_leaves: The maximum number of leaves.
        exclude: Topologies to which none may be isomorphic.

    Returns:
        The topologies.
    """
    rng = np.random.default_rng(seed)
    seen_forms = set(map(canonical, exclude))
    topologies: list[Topology] = []
    while len(topologies) < count:
        for _ in range(_MAX_ATTEMPTS):
            topology = _sample_decay(ROOT_MASS, rng)
            if len(leaves(topology)) <= max_leaves and (form := canonical(topology)) not in seen_forms:
                break
        else:
            raise InputError(
                f"found only {len(topologies)} distinct topologies of up to {max_leaves} leaves, not {count}"
            )
        seen_forms.add(form)
        topologies.append(topology)
    return topologies


def read_topologies(path: PathArg) -> list[Topology]:
    """Read and validate topologies.

    Args:
        path: A JSON file, or an HDF5 file from `simulate_phasespace`.

    Returns:
        The topologies.
    """
    with add_error_context(path):
        if not Path(path).is_file():
            raise InputError("no such file")
        if h5py.is_hdf5(path):
            return validate_topologies(read_events(path, kind="trees").settings.get("topologies", []))
        try:
            return validate_topologies(json.loads(Path(path).read_bytes()))
        except InputError:
            raise
        except RecursionError as error:
            raise InputError(_DEPTH_MESSAGE) from error
        except ValueError as error:
            raise InputError(f"is not JSON: {error}") from error


def validate_topologies(content: object) -> list[Topology]:
    """Validate topologies.

    Args:
        content: One topology, or a list of them.

    Returns:
        The list of topologies.

    Raises:
        InputError: For the first that cannot be simulated.
    """
    topologies: list[Any] = list(content) if isinstance(content, list | tuple) else [content]
    if not topologies:
        raise InputError("has no topologies")
    for index, topology in enumerate(topologies):
        try:
            _check_particle(topology, depth=0)
            if not 2 <= (leaf_count := len(leaves(topology))) <= MAX_LEAVES:
                raise InputError(f"must have 2 to {MAX_LEAVES} leaves, but has {leaf_count}")
        except InputError as error:
            raise InputError(f"topology {index}: {error.cause}") from None
    return topologies


def _sample_decay(mass: float, rng: np.random.Generator) -> Topology:
    """The authors' depth limit of 8 is omitted, because no resonance reaches it with these masses."""
    children: list[Topology] = []
    available_mass = mass
    sibling_mass = 0.0
    for _ in range(rng.integers(2, 6)):
        # As in the authors' code, the running sum of the siblings' masses is subtracted again for each child. This
        # gives the published mean of 8.5 leaves, whereas the paper's text alone gives 15.
        available_mass -= sibling_mass
        if available_mass <= min(LEAF_MASSES):
            break
        is_leaf = available_mass <= min(RESONANCE_MASSES) or rng.random() < _LEAF_PROBABILITY
        choices = [choice for choice in (LEAF_MASSES if is_leaf else RESONANCE_MASSES) if choice < available_mass]
        child_mass = choices[rng.integers(len(choices))]
        children.append({"mass": child_mass} if is_leaf else _sample_decay(child_mass, rng))
        sibling_mass += child_mass
    return {"mass": mass, "children": children}


def _check_particle(particle: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(_DEPTH_MESSAGE)
    if not isinstance(particle, dict) or "mass" not in particle:
        raise InputError('each particle must be an object with a "mass"')
    if unknown := [key for key in particle if key not in _KEYS]:
        raise InputError(f"a particle has the unknown key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
    if not isinstance(particle.get("name", ""), str):
        raise InputError("a particle's name must be a string")
    for key in ("mass", "width"):
        value = particle.get(key, 0)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _MAX_MASS:
            raise InputError(f"a {key} must be a number from 0 to {_MAX_MASS:g}, not {value!r:.40}")
    mass = particle["mass"]
    children = particle.get("children", [])
    if not isinstance(children, list) or len(children) == 1 or len(children) > MAX_CHILDREN:
        raise InputError(f"the particle of mass {mass:g} must have a list of 2 to {MAX_CHILDREN} children, or none")
    if particle.get("width") and not children:
        raise InputError(f"the leaf of mass {mass:g} has a width, but no children")
    for child in children:
        _check_particle(child, depth + 1)
    masses = [child["mass"] for child in children]
    if children and sum(masses) >= mass:
        threshold = " + ".join(f"{child_mass:g}" for child_mass in masses)
        raise InputError(f"impossible decay: mass {mass:g} is not above {threshold}")
