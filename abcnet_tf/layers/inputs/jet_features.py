"""The input layer for jets."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import MIN_PT, compute_pt_eta_phi, wrap_angle
from abcnet_tf.layers.inputs.cloud import Cloud, ParticleOrder
from abcnet_tf.layers.inputs.named_features import NamedFeaturesInput
from abcnet_tf.layers.inputs.particle_ids import IdEncoding, check_id_encoding, encode_ids


@keras.saving.register_keras_serializable("abcnet_tf")
class JetFeatures(NamedFeaturesInput):
    """Computes the ABCNet paper's inputs from four-momenta, and standardizes them.

    Per particle, by descending pT: Δη, Δφ, log pT, log E, log(pT/pT_jet), log(E/E_jet), ΔR, and the encoded id.
    Per jet: log(1 + mass) and log pT. The jet is the sum of its particles. They are treated as massless, because a
    mass would reveal the particle type. Additional features are scaled robustly; see `Standardize`.

    Args:
        ids: "full", "type" (see `encode_ids`), or None for no `pdg_id` input.
        max_particles: The number of highest-pT particles to keep. Default: all.
        particle_features: The names of additional particle features, the input `features` [batch, particles, names].
        jet_features: The names of additional jet features, the input `globals` [batch, names].
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        {"p4": [batch, particles, 4], "mask": [batch, particles], "pdg_id": [batch, particles]} → a `Cloud`.

    Example:
        >>> p4 = np.array([[[30.0, 1.0, 5.0, 30.4], [10.0, -1.0, 2.0, 10.2]]])
        >>> JetFeatures(ids=None)({"p4": p4, "mask": np.ones((1, 2), bool)})["features"].shape
        TensorShape([1, 2, 7])
    """

    def __init__(
        self,
        *,
        ids: IdEncoding | None = "full",
        max_particles: int | None = None,
        particle_features: Sequence[str] = (),
        jet_features: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        # Without a min scale, a sample in a narrow window of jet pT would make every other pT an outlier.
        super().__init__(min_global_scale=0.5, particle_features=particle_features, jet_features=jet_features, **kwargs)
        check_id_encoding(ids)
        self.ids = ids
        self.max_particles = max_particles

    def inputs(self) -> dict[str, keras.KerasTensor]:
        inputs = {"p4": keras.Input((None, 4), name="p4"), "mask": keras.Input((None,), dtype="bool", name="mask")}
        if self.ids:
            inputs["pdg_id"] = keras.Input((None,), dtype="int32", name="pdg_id")
        return inputs | self._create_named_inputs()

    def compute_unscaled_cloud(self, inputs: Mapping[str, Tensor]) -> tuple[Cloud, list[Tensor]]:
        momenta = zero_padding(inputs["p4"][..., :3], inputs["mask"])
        order = ParticleOrder(ops.sum(ops.square(momenta[..., :2]), axis=-1), inputs["mask"])
        momenta = order.sort_values(momenta)
        is_real = ops.expand_dims(ops.cast(order.mask, "float32"), -1)
        pt, eta, phi = compute_pt_eta_phi(momenta)
        jet_pt, jet_eta, jet_phi = compute_pt_eta_phi(ops.sum(momenta, axis=1, keepdims=True))
        delta_eta = eta - jet_eta
        delta_phi = wrap_angle(phi - jet_phi)
        energy = pt * ops.cosh(eta)
        jet_energy = ops.maximum(ops.sum(is_real * energy, axis=1, keepdims=True), MIN_PT)
        points = ops.concatenate([delta_eta, delta_phi], axis=-1)
        logarithms = ops.log(ops.concatenate([pt, energy, pt / jet_pt, energy / jet_energy], axis=-1))
        features = [points, logarithms, ops.sqrt(delta_eta * delta_eta + delta_phi * delta_phi + 1e-12)]
        features += self._sort_named_features(inputs, order)
        jet_mass = _compute_jet_mass(is_real * pt, delta_eta, delta_phi)
        global_features = [ops.log1p(jet_mass), ops.log(ops.squeeze(jet_pt, 1)), *self._get_named_globals(inputs)]
        cloud = Cloud(
            mask=self._truncate_particles(order.mask),
            slot=self._truncate_particles(order.slots),
            points=self._truncate_particles(points),
            log_pt=self._truncate_particles(ops.log(pt)),
            features=self._truncate_particles(ops.concatenate(features, axis=-1)),
            globals=ops.concatenate(global_features, axis=1),
        )
        if not self.ids:
            return cloud, []
        pdg_id = order.sort_values(ops.expand_dims(ops.cast(inputs["pdg_id"], "float32"), -1))
        return cloud, [encode_ids(ops.squeeze(self._truncate_particles(pdg_id), -1), self.ids)]

    def _truncate_particles(self, values: Tensor) -> Tensor:
        return values if self.max_particles is None else values[:, : self.max_particles]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ids": self.ids, "max_particles": self.max_particles}


def _compute_jet_mass(pt: Tensor, delta_eta: Tensor, delta_phi: Tensor) -> Tensor:
    """Compute the mass in the frame where the jet is along x. There E − px has no cancellation in float32."""
    half_angles = ops.square(ops.sinh(delta_eta / 2)) + ops.square(ops.sin(delta_phi / 2))
    energy_minus_px = ops.sum(2 * pt * half_angles, axis=1)
    energy_plus_px = ops.sum(pt * (ops.cosh(delta_eta) + ops.cos(delta_phi)), axis=1)
    pz = ops.sum(pt * ops.sinh(delta_eta), axis=1)
    return ops.sqrt(ops.maximum(energy_minus_px * energy_plus_px - ops.square(pz), 1e-12))
