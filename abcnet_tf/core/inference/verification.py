"""Comparing an exported model with its Keras model on synthetic events."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.errors import ExportError
from abcnet_tf.core.inference.batching import get_fixed_particle_count
from abcnet_tf.core.inference.predictor import PredictFunction
from abcnet_tf.core.types import Array, Columns

#: A loaded export, which maps named inputs to named outputs.
type ExportedFunction = Callable[[Columns], Mapping[str, Any]]

#: The maximum absolute difference of an output that is accepted without a test of its conditioning.
TOLERANCE = 1e-4
#: How often Keras is run on perturbed inputs before a larger difference is rejected.
_MAX_PERTURBATIONS = 100
#: The relative size of a perturbation: a few float32 rounding errors.
_PERTURBATION_SCALE = 1e-6


class Verification(NamedTuple):
    """The result of `verify_export`.

    Attributes:
        max_difference: The maximum absolute difference over all outputs, without the tied events.
        tie_count: The number of events in which rounding changed an integer output.
    """

    max_difference: float
    tie_count: int


def make_example_batch(model: keras.Model, event_count: int, particle_count: int, seed: int = 0) -> Columns:
    """Generate synthetic inputs for a model. The padding holds NaN, or 0 if the model takes no `mask`.

    Args:
        model: A model whose `input` is a dict.
        event_count: The number of events.
        particle_count: The particle count of the first event, and the maximum of the others. It is limited to the
            model's particle axis if that is fixed.
        seed: The random seed.

    Returns:
        The inputs by name, each [event_count, ...].
    """
    rng = np.random.default_rng([seed, event_count, particle_count])
    slot_count = get_fixed_particle_count(model) or particle_count
    particle_count = min(particle_count, slot_count)
    shape = (event_count, slot_count)
    counts = np.r_[particle_count, rng.integers(1, particle_count + 1, event_count - 1)]
    p4 = kinematics.make_massless_p4(
        0.2 + rng.exponential(5, shape), rng.normal(0.5, 0.4, shape), rng.normal(1, 0.4, shape)
    )
    p4[..., 3] = np.hypot(p4[..., 3], rng.uniform(0.5, 2, shape))
    mask = np.arange(slot_count) < counts[:, None]
    physical = {"p4": p4, "mask": mask, "pdg_id": rng.choice([22, 211, -211, 321, 13], shape) * mask}
    batch = {}
    for name, tensor in model.input.items():
        input_shape = [shape[axis] if length is None else length for axis, length in enumerate(tensor.shape)]
        is_per_particle = len(tensor.shape) > 2 or tensor.shape[1:] == (get_fixed_particle_count(model),)
        values = physical[name] if name in physical else rng.random(input_shape)
        if tensor.dtype == "float32" and is_per_particle and name != "globals":
            values[~mask] = np.nan if "mask" in model.input else 0
        batch[name] = (values > 0.5 if tensor.dtype == "bool" else values).astype(tensor.dtype)
    return batch


def verify_export(exported: ExportedFunction, reference: PredictFunction, batches: Sequence[Columns]) -> Verification:
    """Compare an export with the Keras model.

    Args:
        exported: The loaded export.
        reference: The prediction function of the Keras model.
        batches: The inputs to compare on.

    Returns:
        The maximum difference and the number of ties.

    Raises:
        ExportError: If an output differs by more than rounding explains.
    """
    max_difference = 0.0
    tie_count = 0
    for batch in batches:
        expected = reference(batch)
        differences = _compute_differences(exported(batch), expected)
        _check_within_rounding(differences, reference, batch, expected)
        is_tied = sum(values for name, values in differences.items() if expected[name].dtype.kind != "f") > 0
        untied_maxima = [float(np.where(is_tied, 0, values).max()) for values in differences.values()]
        max_difference = max(max_difference, *untied_maxima)
        tie_count += int(np.sum(is_tied))
    return Verification(max_difference, tie_count)


def _check_within_rounding(differences: Columns, reference: PredictFunction, batch: Columns, expected: Columns) -> None:
    """Raise unless each difference is within `TOLERANCE` plus twice the effect of perturbing the inputs in Keras.

    A narrow mass peak or a tie amplifies rounding errors until the output is effectively random. A correct export is
    then one more sample of it, and only a margin over many samples prevents a false rejection.
    """
    rng = np.random.default_rng(0)
    for _ in range(_MAX_PERTURBATIONS):
        if all((values <= TOLERANCE).all() for values in differences.values()):
            return
        rounding = _compute_differences(reference(_perturb_inputs(batch, rng)), expected)
        differences = {
            name: np.where(values > TOLERANCE + 2 * rounding[name], values, 0) for name, values in differences.items()
        }
    for name, values in differences.items():
        if values.any():
            raise ExportError(
                f"is not written, because the exported '{name}' differs from Keras's by {values.max():.2g} "
                f"(tolerance: {TOLERANCE:g})"
            )


def _compute_differences(actual: Mapping[str, Any], expected: Columns) -> Columns:
    return {name: _compute_max_difference(np.asarray(actual[name], float), expected[name]) for name in expected}


def _compute_max_difference(actual: Array, expected: Array) -> Array:
    """Return each event's maximum difference. It is infinite for another shape, or for a NaN on one side only."""
    if actual.shape != expected.shape:
        return np.full(len(expected), np.inf)
    differences = np.nan_to_num(abs(actual - expected), nan=np.inf, posinf=np.inf)
    differences[np.isnan(actual) & np.isnan(expected)] = 0
    return np.asarray(differences.reshape(len(differences), -1).max(axis=1))


def _perturb_inputs(batch: Columns, rng: np.random.Generator) -> Columns:
    return batch | {
        name: (values * rng.normal(1, _PERTURBATION_SCALE, values.shape)).astype(values.dtype)
        for name, values in batch.items()
        if values.dtype.kind == "f"
    }
