"""Unweighted n-body decays at rest, from the `phasespace` library.

The library maps uniform numbers to a weighted decay, by the method of Raubold and Lynch. Most trials are rejected, and
the weight is much cheaper than the momenta. This module therefore does the rejection sampling on the uniform numbers,
and passes only the accepted ones to the library.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.types import Array

#: The range of the number of trials in one vectorized call.
_MIN_TRIALS = 2**12
_MAX_TRIALS = 2**15


def simulate_decays_at_rest(parent_masses: Array, child_masses: Array, rng: np.random.Generator) -> Array:
    """Simulate one decay per row, uniform in phase space.

    Args:
        parent_masses: [decays].
        child_masses: [decays, bodies].
        rng: The source of random numbers.

    Returns:
        [decays, bodies, 4], the children's four-momenta in their parent's rest frame.
    """
    if not np.all(parent_masses > 0):
        raise InputError("a sampled resonance mass is 0, so it cannot decay; use smaller widths")
    # In units of the parent's mass all rows have the same parent, so one library call handles them all.
    order = np.argsort(-child_masses, axis=1, kind="stable")
    masses = np.take_along_axis(child_masses, order, axis=1) / parent_masses[:, None]
    # A decay at its threshold has no phase space, and rounding could put it below the threshold.
    masses = masses * np.minimum(1, (1 - 1e-9) / np.maximum(masses.sum(axis=1, keepdims=True), 0.5))
    p4 = np.empty((*masses.shape, 4))
    uniforms = _sample_accepted_uniforms(masses, rng)
    for rows in np.array_split(np.arange(len(masses)), -(-len(masses) // _MAX_TRIALS)):
        p4[rows[:, None], order[rows]] = _compute_momenta(masses[rows], uniforms[rows])
    return p4 * parent_masses[:, None, None]


def compute_weights(masses: Array, cuts: Array) -> Array:
    """Compute the phase-space weights of trials.

    Args:
        masses: [trials, bodies], in units of the parent's mass.
        cuts: [trials, bodies − 2], numbers from 0 to 1 that partition the released energy.

    Returns:
        [trials].
    """
    fractions = np.pad(np.sort(cuts, axis=1), [(0, 0), (1, 1)], constant_values=(0, 1))
    system_masses = fractions * (1 - masses.sum(axis=1, keepdims=True)) + masses.cumsum(axis=1)
    return _multiply_breakup_momenta(system_masses[:, 1:], system_masses[:, :-1], masses[:, 1:])


def compute_weight_bound(masses: Array) -> Array:
    """Compute the lower of two upper bounds on `compute_weights`.

    The first gives every step all the energy, as the library does. The second is much tighter for four bodies or more.
    The weight is a product of momenta, one for each child after the first. A child of mass m that is split off with the
    kinetic energy T has p² ≤ T (T + 2m), and the energies T sum to the released energy. The logarithm of the product
    of these bounds is concave, so it lies below its tangent plane at equal energies.

    Args:
        masses: [decays, bodies], in units of the parent's mass.

    Returns:
        [decays].
    """
    later_masses = masses[:, 1:]
    mass_sums = masses.cumsum(axis=1)
    released_energy = 1 - mass_sums[:, -1:]
    energy = released_energy / later_masses.shape[1]
    slopes = (energy + later_masses) / (energy + 2 * later_masses)
    tangent = np.sqrt(energy * (energy + 2 * later_masses)) * np.exp(slopes.max(axis=1, keepdims=True) - slopes)
    library_bound = _multiply_breakup_momenta(mass_sums[:, 1:] + released_energy, mass_sums[:, :-1], later_masses)
    return np.minimum(library_bound, np.prod(tangent, axis=1))


def _multiply_breakup_momenta(parent: Array, first: Array, second: Array) -> Array:
    """Return the product, over each row, of the momenta of the two-body decays with these masses."""
    kallen = (parent - first - second) * (parent + first + second) * (parent - first + second)
    kallen *= parent + first - second
    return np.prod(np.sqrt(np.maximum(kallen, 0)) / (2 * parent), axis=1)


def _sample_accepted_uniforms(masses: Array, rng: np.random.Generator) -> Array:
    """Return, for each row, the bodies − 2 cuts of an accepted trial, then two angles per child after the first."""
    body_count = masses.shape[1]
    bound = compute_weight_bound(masses)
    column_counts = [body_count - 2, *[1] * (2 * body_count - 2)]
    uniforms = np.empty((len(masses), sum(column_counts)))
    pending = np.arange(len(masses))
    while len(pending):
        rows = np.tile(pending[:_MAX_TRIALS], max(1, _MIN_TRIALS // len(pending)))
        generator = tf.random.Generator.from_seed(int(rng.integers(2**63)))
        cuts, *angles = (generator.uniform((len(rows), count), dtype=tf.float64).numpy() for count in column_counts)
        accepted = np.flatnonzero(rng.random(len(rows)) < compute_weights(masses[rows], cuts) / bound[rows])
        finished, first_indices = np.unique(rows[accepted], return_index=True)
        uniforms[finished] = np.hstack([columns[accepted[first_indices]] for columns in (cuts, *angles)])
        pending = np.concatenate([np.setdiff1d(pending[:_MAX_TRIALS], finished), pending[_MAX_TRIALS:]])
    return uniforms


def _compute_momenta(masses: Array, uniforms: Array) -> Array:
    """Return the library's decays of a particle of mass 1 into each row of `masses`, from the given `uniforms`."""
    with _import_eager_phasespace() as phasespace:
        decay = phasespace.nbody_decay(1.0, list(masses.T[:, :, None]))
        weights, _, p4 = decay.generate(len(masses), normalize_weights=False, seed=_ReplayGenerator(uniforms))
    expected_weights = compute_weights(masses, uniforms[:, : masses.shape[1] - 2])
    if not np.all(abs(weights.numpy() - expected_weights) <= 0.01 * compute_weight_bound(masses)):
        raise RuntimeError(f"phasespace {phasespace.__version__} consumes random numbers in another order than 1.10")
    return np.stack([p4[child.name] for child in decay.children], axis=1)


class _ReplayGenerator(tf.random.Generator):
    """Returns successive columns of an array in place of uniform random numbers."""

    def __init__(self, uniforms: Array) -> None:
        self.remaining = uniforms

    def uniform(self, shape: tuple[Any, int], **_: Any) -> tf.Tensor:
        _row_count, column_count = shape
        columns, self.remaining = np.hsplit(self.remaining, [column_count])
        return tf.constant(columns)


@contextmanager
def _import_eager_phasespace() -> Iterator[Any]:
    """Yield the library in eager mode, because each of its graphs takes seconds to trace."""
    was_eager = tf.config.functions_run_eagerly()
    try:
        import phasespace  # The import resets the eager mode of the whole process.

        tf.config.run_functions_eagerly(True)
        yield phasespace
    finally:
        tf.config.run_functions_eagerly(was_eager)
