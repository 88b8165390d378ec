"""Augmentations that preserve a batch's trees."""

import numpy as np

from abcnet_tf.core.types import Columns


def rotate(batch: Columns, rng: np.random.Generator) -> Columns:
    """Rotate each event's momenta by its own uniformly random rotation. Pass it to `Batches` as `augment`.

    Args:
        batch: Padded columns, with `p4` [batch, leaves, 4].
        rng: The source of the rotations.

    Returns:
        The same columns, with a rotated copy of `p4`.
    """
    from scipy.spatial.transform import Rotation  # Imported late, since it would delay every prediction.

    p4 = batch["p4"].copy()
    p4[..., :3] = p4[..., :3] @ Rotation.from_quat(rng.normal(size=(len(p4), 4))).as_matrix()
    return {**batch, "p4": p4}
