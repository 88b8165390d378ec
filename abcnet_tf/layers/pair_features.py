"""The splitting variables of particle pairs."""

from keras import ops

from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import wrap_angle
from abcnet_tf.layers.neighbours import Graph

#: Added to ΔR² and to m² / (pTᵢ pTⱼ), so that the features of a particle paired with itself are finite.
_EPSILON = 1e-6


def pair_features(graph: Graph, points: Tensor, log_pt: Tensor) -> Tensor:
    """Compute ln ΔR, ln kT, ln z and ln m² of each edge, for massless particles.

    kT = min(pT) ΔR, z = min(pT) / Σ pT and m² = 2 pTᵢ pTⱼ (cosh Δη − cos Δφ). ΔR is at least 0.001.

    Args:
        graph: The edges.
        points: [rows, 2], η and φ.
        log_pt: [rows, 1].

    Returns:
        [k, rows, 4].
    """
    eta = points[:, 0]
    phi = points[:, 1]
    log_pt = log_pt[:, 0]
    neighbour_log_pt = graph.gather_neighbours(log_pt)
    delta_eta = ops.clip(eta - graph.gather_neighbours(eta), -20, 20)
    delta_phi = wrap_angle(phi - graph.gather_neighbours(phi))
    log_delta_r = 0.5 * ops.log(delta_eta * delta_eta + delta_phi * delta_phi + _EPSILON)
    # This is 4 sinh²(Δη/2), from exp and tanh, which unlike sinh are vectorized on a CPU.
    exp_delta_eta = ops.exp(delta_eta)
    eta_term = ops.square(ops.tanh(delta_eta / 2)) * (exp_delta_eta + 1 / exp_delta_eta + 2)
    phi_term = 4 * ops.square(ops.sin(delta_phi / 2))
    log_kt = ops.minimum(log_pt, neighbour_log_pt) + log_delta_r
    log_z = -ops.softplus(ops.abs(log_pt - neighbour_log_pt))
    log_mass_squared = log_pt + neighbour_log_pt + ops.log(eta_term + phi_term + _EPSILON)
    return ops.transpose(ops.stack([log_delta_r, log_kt, log_z, log_mass_squared]), [1, 2, 0])
