"""Distance-weighted sums over the particles around each particle."""

from keras import ops

from abcnet_tf.core.ops.indexing import get_axis_length
from abcnet_tf.core.ops.precision import matmul_full_precision
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import compute_pt_eta_phi, wrap_angle

#: The cone radii, in ΔR.
RADII = (0.02, 0.05, 0.12, 0.3)
#: The radius of a particle's local jet, in ΔR. It covers an anti-kT R = 0.4 jet from any point of its boundary.
LOCAL_JET_RADIUS = 0.8


def compute_cone_sums(points: Tensor, sources: Tensor, momenta: Tensor) -> Tensor:
    """Compute isolation features that are invariant under rotations about the beam axis and reflections.

    For each r in `RADII` and each source channel s, a feature is log(0.01 + Σⱼ sⱼ / (1 + ΔR²/r²)²), over the other
    particles j. The same sums over the particle's local jet follow, with the weight exp(−(ΔR / `LOCAL_JET_RADIUS`)⁴).
    The last four features are the local jet's log(1 + pT), and the particle's ΔR, log ΔR and outward Δη from its axis.

    Args:
        points: [batch, particles, 2], η and φ.
        sources: [batch, source particles, channels], 0 on padding. The sums run over these leading particles only.
        momenta: [batch, source particles, 3], weighted by their contribution to a jet, and 0 on padding.

    Returns:
        [batch, particles, 5 * channels + 4].
    """
    source_count = get_axis_length(sources, 1)
    eta, phi = ops.split(points, 2, axis=-1)
    source_eta, source_phi = ops.split(ops.transpose(points[:, :source_count], [0, 2, 1]), 2, axis=1)
    squared_distances = ops.square(eta - source_eta) + ops.square(wrap_angle(phi - source_phi))
    jet_weights = ops.exp(-ops.minimum(ops.square(squared_distances / LOCAL_JET_RADIUS**2), 30.0))
    jet_sums = matmul_full_precision(jet_weights, ops.concatenate([momenta, sources], axis=-1))

    slots = ops.arange(get_axis_length(points, 1), dtype="float32")
    is_self = ops.equal(ops.expand_dims(slots, -1), slots[:source_count])
    squared_distances = squared_distances + 1e6 * ops.cast(is_self, "float32")
    cone_sums = [ops.matmul(ops.square(radius**2 / (radius**2 + squared_distances)), sources) for radius in RADII]
    log_sums = ops.log(0.01 + ops.concatenate([*cone_sums, jet_sums[..., 3:]], axis=-1))

    jet_pt, jet_eta, jet_phi = compute_pt_eta_phi(jet_sums[..., :3])
    delta_eta = ops.clip(eta - jet_eta, -1, 1)
    delta_r = ops.minimum(ops.sqrt(ops.square(delta_eta) + ops.square(wrap_angle(phi - jet_phi)) + 1e-5), 1.0)
    jet_features = [ops.log(1 + jet_pt), delta_r, ops.log(delta_r), delta_eta * ops.tanh(jet_eta)]
    return ops.concatenate([log_sums, *jet_features], axis=-1)
