"""Random transformations of padded training batches."""

import numpy as np

from abcnet_tf.core import kinematics
from abcnet_tf.core.types import Columns

_HIDDEN_ID_FRACTION = 0.01
_SMEARED_EVENT_FRACTION = 1 / 6
_SINGLE_JET_FRACTION = 1 / 8


def augment_jets(batch: Columns, rng: np.random.Generator) -> Columns:
    """Reflect each jet in η and in φ at random, and set 1% of the PDG ids to 0, which trains the unidentified type.

    Jets with a user's features are not reflected, because it is unknown which features would change sign.

    Args:
        batch: Padded jets.
        rng: The random generator.

    Returns:
        The transformed batch.
    """
    changes = {}
    if "features" not in batch and "globals" not in batch:
        signs = np.ones((len(batch["p4"]), 1, 4), dtype=np.float32)
        signs[..., 1:3] = rng.choice([-1, 1], size=(len(signs), 1, 2))
        changes["p4"] = batch["p4"] * signs
    if "pdg_id" in batch:
        changes["pdg_id"] = batch["pdg_id"] * (rng.random(batch["pdg_id"].shape) > _HIDDEN_ID_FRACTION)
    return batch | changes


def augment_pileup(batch: Columns, rng: np.random.Generator) -> Columns:
    """Add what simulated dijets lack: a detector resolution, and events with a single jet.

    In one event of six, the energies of neutral particles are smeared by 1% to 20%, which removes the π⁰ peak. In one
    of eight, only the particles within ΔR 1 of a random particle are kept.

    Args:
        batch: Padded pileup events.
        rng: The random generator.

    Returns:
        The transformed batch.
    """
    p4 = batch["p4"]
    mask = batch["mask"]
    event_shape = (len(p4), 1)
    resolution = (rng.random(event_shape) < _SMEARED_EVENT_FRACTION) * 0.01 * 20 ** rng.random(event_shape)
    factors = np.exp(resolution * ~batch["charged"] * rng.standard_normal(mask.shape)).astype(np.float32)
    center = np.take_along_axis(p4, np.argmax(mask * rng.random(mask.shape), axis=1)[:, None, None], axis=1)
    is_kept = (rng.random(event_shape) >= _SINGLE_JET_FRACTION) | (kinematics.compute_delta_r(p4, center) < 1)
    return batch | {"p4": p4 * factors[..., None], "mask": mask & is_kept}
