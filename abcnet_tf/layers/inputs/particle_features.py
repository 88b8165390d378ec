"""The input layer for per-particle networks."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from abcnet_tf.core.ops.indexing import compute_flat_indices, gather_slots
from abcnet_tf.core.ops.packing import zero_padding
from abcnet_tf.core.types import Tensor
from abcnet_tf.layers.coordinates import compute_pt_eta_phi
from abcnet_tf.layers.inputs.cloud import Cloud, ParticleOrder
from abcnet_tf.layers.inputs.cone_sums import compute_cone_sums
from abcnet_tf.layers.inputs.named_features import NamedFeaturesInput
from abcnet_tf.layers.inputs.particle_ids import IdEncoding, check_id_encoding, encode_ids
from abcnet_tf.layers.inputs.photon_pairs import find_photon_pairs

#: The per-particle inputs of a pileup model, besides `p4`. Its per-event input is `npu`.
PILEUP_COLUMNS = ("charged", "puppi_weight", "sk_weight")
#: The log priority of a track from the leading vertex, minus its log pT.
_LEADING_TRACK_OFFSET = 1.5
#: The log priority of any other track, minus its log pT.
_PILEUP_TRACK_OFFSET = -1.0


@keras.saving.register_keras_serializable("abcnet_tf")
class ParticleFeatures(NamedFeaturesInput):
    """Computes the inputs of the ABCNet paper's pileup network from four-momenta, and standardizes them.

    Per particle: η, φ, log pT, log(pT/Σ pT) and log(E/Σ E), for massless particles and with sums over the event; with
    `pileup`, also the charged flag and the PUPPI and SoftKiller weights. Per event: the number of particles and NPU.
    A track's PUPPI weight, 1 or 0, identifies its vertex. No input identifies the vertex of a neutral particle.
    Additional features are scaled robustly; see `Standardize`.

    Args:
        pileup: Whether the layer has the inputs `charged`, `puppi_weight`, `sk_weight` and `npu`.
        ids: "full", "type" (see `encode_ids`), or None for no `pdg_id` input.
        sources: If given, add cone sums over this number of each event's highest-priority particles. The priority is
            pT; with `pileup`, it is raised for tracks from the leading vertex and lowered for other tracks, and |η|
            replaces η and φ, because pileup has no preferred direction.
        pions: Whether to add each neutral particle's π⁰ scores from `find_photon_pairs`, and their products with the
            log pT of its partner and of the pair. The cloud then has `partner_slot` and `partner_score`. Requires
            `pileup`.
        particle_features: The names of additional particle features, the input `features` [batch, particles, names].
        jet_features: The names of additional event features, the input `globals` [batch, names].
        **kwargs: Passed to `keras.layers.Layer`.

    Shapes:
        {"p4": [batch, particles, 4], "mask", "charged", "puppi_weight", "sk_weight", "pdg_id": [batch, particles],
        "npu": [batch]} → a `Cloud`.

    Example:
        >>> p4 = np.array([[[30.0, 1.0, 5.0, 30.4], [10.0, -1.0, 2.0, 10.2]]])
        >>> ParticleFeatures(pileup=False)({"p4": p4, "mask": np.ones((1, 2), bool)})["features"].shape
        TensorShape([1, 2, 5])
    """

    def __init__(
        self,
        *,
        pileup: bool = True,
        ids: IdEncoding | None = None,
        sources: int | None = None,
        pions: bool = False,
        particle_features: Sequence[str] = (),
        jet_features: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        # Without a min scale, a sample at one NPU would make every other NPU an outlier.
        super().__init__(min_global_scale=0.5, particle_features=particle_features, jet_features=jet_features, **kwargs)
        check_id_encoding(ids)
        if sources is not None and sources < 1:
            raise ValueError(f"`sources` must be None or at least 1. Received: sources={sources}")
        if pions and not pileup:
            raise ValueError(f"`pions` requires `pileup`, for the `charged` input. Received: {pions=}, {pileup=}")
        self.pileup = pileup
        self.ids = ids
        self.sources = sources
        self.pions = pions

    def inputs(self) -> dict[str, keras.KerasTensor]:
        dtypes = {"mask": "bool"}
        if self.ids:
            dtypes["pdg_id"] = "int32"
        if self.pileup:
            dtypes |= dict(zip(PILEUP_COLUMNS, ("bool", "float32", "float32"), strict=True))
        inputs = {"p4": keras.Input((None, 4), name="p4")}
        inputs |= {name: keras.Input((None,), dtype=dtype, name=name) for name, dtype in dtypes.items()}
        return inputs | ({"npu": keras.Input((), name="npu")} if self.pileup else {}) | self._create_named_inputs()

    def compute_unscaled_cloud(self, inputs: Mapping[str, Tensor]) -> tuple[Cloud, list[Tensor]]:
        momenta = zero_padding(inputs["p4"][..., :3], inputs["mask"])
        pt, eta, phi = compute_pt_eta_phi(momenta)
        log_priority = ops.log(pt)
        pileup_values: Tensor = None
        if self.pileup:
            pileup_values = ops.stack([ops.cast(inputs[name], "float32") for name in PILEUP_COLUMNS], axis=-1)
            pileup_values = zero_padding(pileup_values, inputs["mask"])
            charged, puppi, _ = ops.split(pileup_values, 3, axis=-1)
            log_priority += charged * (puppi * _LEADING_TRACK_OFFSET + (1 - puppi) * _PILEUP_TRACK_OFFSET)
        order = ParticleOrder(ops.squeeze(log_priority, -1), inputs["mask"])
        momenta = order.sort_values(momenta)
        pt, eta, phi, log_priority = map(order.sort_values, (pt, eta, phi, log_priority))
        if self.pileup:
            pileup_values = order.sort_values(pileup_values)

        is_real = ops.expand_dims(ops.cast(order.mask, "float32"), -1)
        log_pt = ops.log(pt)
        pt_and_energy = ops.concatenate([pt, pt * ops.cosh(eta)], axis=-1)
        fractions = pt_and_energy / (ops.sum(is_real * pt_and_energy, axis=1, keepdims=True) + 1e-3)
        points = ops.concatenate([eta, phi], axis=-1)
        features = [ops.abs(eta) if self.pileup and self.sources else points, log_pt, ops.log(fractions)]
        if self.sources:
            features.append(self._compute_cone_features(points, momenta, pt * is_real, is_real, pileup_values))
        global_features = [ops.log(1 + ops.sum(is_real, axis=1))]
        if self.pileup:
            global_features.append(ops.log(10 + ops.reshape(ops.cast(inputs["npu"], "float32"), [-1, 1])))
        cloud = Cloud(
            mask=order.mask,
            slot=order.slots,
            points=points,
            log_pt=log_pt,
            log_priority=log_priority,
            features=ops.concatenate([*features, *self._sort_named_features(inputs, order)], axis=-1),
            globals=ops.concatenate([*global_features, *self._get_named_globals(inputs)], axis=-1),
        )

        appended_features = []
        if self.ids:
            pdg_id = order.sort_values(ops.expand_dims(ops.cast(inputs["pdg_id"], "float32"), -1))
            appended_features.append(encode_ids(ops.squeeze(pdg_id, -1), self.ids))
        if self.pileup:
            charged, puppi, _ = ops.split(pileup_values, 3, axis=-1)
            appended_features += [pileup_values, charged * puppi]
            if self.pions:
                appended_features += _add_photon_pairs(cloud, momenta, pt, is_real - charged)
        return cloud, appended_features

    def _compute_cone_features(
        self, points: Tensor, momenta: Tensor, pt: Tensor, is_real: Tensor, pileup_values: Tensor
    ) -> Tensor:
        """Compute cone sums of counts and pT: of all particles, or of leading tracks, pileup tracks and neutrals."""
        if pileup_values is None:
            channels = [is_real, pt]
        else:
            charged, puppi, _ = ops.split(pileup_values, 3, axis=-1)
            leading = charged * puppi
            neutral = is_real - charged
            channels = [leading, leading * pt, (charged - leading) * pt]
            channels += [neutral * pt, neutral * puppi, neutral * puppi * pt]
            momenta = puppi * momenta
        sources = ops.concatenate(channels, axis=-1)
        return compute_cone_sums(points, sources[:, : self.sources], momenta[:, : self.sources])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "pileup": self.pileup,
            "ids": self.ids,
            "sources": self.sources,
            "pions": self.pions,
        }


def _add_photon_pairs(cloud: Cloud, momenta: Tensor, pt: Tensor, is_neutral: Tensor) -> list[Tensor]:
    """Set `partner_slot` and `partner_score` in `cloud`, and return the features of each particle's pair."""
    cloud["partner_slot"], scores = find_photon_pairs(momenta, is_neutral)
    narrow_score, wide_score = ops.split(scores, 2, axis=-1)
    cloud["partner_score"] = narrow_score
    partner_pt = gather_slots(pt, compute_flat_indices(cloud["partner_slot"]))
    pair_values = ops.concatenate([ops.ones_like(pt), ops.log(partner_pt), ops.log(pt + partner_pt)], axis=-1)
    return [narrow_score * pair_values, wide_score * pair_values]
