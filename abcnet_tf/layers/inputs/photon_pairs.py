"""Pairs of neutral particles with the mass of a π⁰, whose two photons come from the same vertex."""

from keras import ops

from abcnet_tf.core.ops.indexing import get_index_dtype
from abcnet_tf.core.types import Tensor

PION_MASS = 0.13498  # GeV
#: The relative mass resolutions at which a pair is compared with `PION_MASS`.
RESOLUTIONS = (0.002, 0.02)
#: The number of leading particles that can be partners, which bounds the cost for very large events.
MAX_PARTNER_CANDIDATES = 512


def find_photon_pairs(momenta: Tensor, is_neutral: Tensor) -> tuple[Tensor, Tensor]:
    """Find each neutral particle's partner: the neutral particle that gives the pair mass closest to `PION_MASS`.

    Args:
        momenta: [batch, particles, 3] of massless particles, in GeV.
        is_neutral: [batch, particles, 1], 1 on neutral particles, and 0 on tracks and on padding.

    Returns:
        The partner's slot, [batch, particles], and the scores, [batch, particles, 2]. For each σ in `RESOLUTIONS`,
        the score is exp(−δ² / 2σ²), with δ = (m² / m_π² − 1) / 2. It is 0 for a particle without a partner.
    """
    energy = ops.sqrt(ops.sum(momenta * momenta, axis=-1, keepdims=True) + 1e-12)
    particles = ops.concatenate([momenta / energy, is_neutral * energy / PION_MASS], axis=-1)
    candidates = ops.transpose(particles[:, :MAX_PARTNER_CANDIDATES], [0, 2, 1])
    *direction, scaled_energy = ops.split(particles, 4, axis=-1)
    *candidate_direction, candidate_energy = ops.split(candidates, 4, axis=1)
    # Unlike E₁ E₂ − p₁·p₂, m² = E₁ E₂ |n₁ − n₂|² has no cancellation in float32.
    x, y, z = (ops.square(first - second) for first, second in zip(direction, candidate_direction, strict=True))
    negative_deviation, partner_slot = ops.top_k(-ops.abs((x + y + z) * scaled_energy * candidate_energy - 1), 1)
    exponents = ops.square(negative_deviation / ops.convert_to_tensor(RESOLUTIONS, "float32")) / 8
    scores = ops.where(exponents < 20, ops.exp(-ops.minimum(exponents, 20.0)), 0.0)
    return ops.cast(ops.squeeze(partner_slot, -1), get_index_dtype()), scores
