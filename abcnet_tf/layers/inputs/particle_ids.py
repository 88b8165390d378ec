"""The encoding of PDG ids as features."""

from typing import Literal

import numpy as np
from keras import ops

from abcnet_tf.core.types import Array, Tensor

IdEncoding = Literal["full", "type"]

#: For each detector-stable species: the paper's type (1 photon, 2 neutral hadron, 3 charged hadron, 4 electron,
#: 5 muon), the charge, the strangeness and the baryon number.
_SPECIES = {
    22: (1, 0, 0, 0),
    130: (2, 0, 0, 0),
    2112: (2, 0, 0, 1),
    211: (3, 1, 0, 0),
    321: (3, 1, 1, 0),
    2212: (3, 1, 0, 1),
    11: (4, -1, 0, 0),
    13: (5, -1, 0, 0),
}
_SELF_CONJUGATE_IDS = (22, 130)
#: Ids that are encoded as the most similar species: π⁰; neutral kaons; neutral hyperons; charged hyperons, by their
#: charge; and CMS's forward-calorimeter deposits.
_ID_ALIASES = {111: 22, 310: 130, 311: 130, 3122: 2112, 3212: 2112, 3322: 2112, 3222: 2212, 1: 130, 2: 22}
_ID_ALIASES |= dict.fromkeys((3112, 3312, 3334), -211)


def check_id_encoding(ids: IdEncoding | None) -> None:
    """Raise a `ValueError` unless `ids` is a valid argument of an input layer."""
    if ids not in ("full", "type", None):
        raise ValueError(f"`ids` must be 'full', 'type' or None. Received: ids={ids!r}")


def encode_ids(pdg_id: Tensor, encoding: IdEncoding) -> Tensor:
    """Encode PDG ids as features. Id 0 and unknown ids give zeros, which mean "not identified".

    Args:
        pdg_id: The ids, of any shape.
        encoding: "type" gives the paper's single feature, from 1 to 5. "full" gives a one-hot vector of 14 species,
            with antiparticles as separate species, followed by the charge, the strangeness and the baryon number.

    Returns:
        float32 [..., features].
    """
    known_ids, table = _build_encoding_table(encoding)
    # The known ids are exact in float32, and unlike an int32 comparison, this one runs on a GPU.
    one_hot = ops.cast(ops.equal(ops.expand_dims(ops.cast(pdg_id, "float32"), -1), known_ids), "float32")
    return ops.matmul(one_hot, table)


def _build_encoding_table(encoding: IdEncoding) -> tuple[Array, Array]:
    """Return the known ids, [ids], and their features, [ids, features]."""
    all_species = [*_SPECIES, *(-pdg_id for pdg_id in _SPECIES if pdg_id not in _SELF_CONJUGATE_IDS)]
    rows = {}
    for pdg_id, alias in ({pdg_id: pdg_id for pdg_id in _SPECIES} | _ID_ALIASES).items():
        for sign in (1, -1):
            species = alias if alias in _SELF_CONJUGATE_IDS else sign * alias
            particle_type, *quantum_numbers = _SPECIES[abs(species)]
            full_encoding = [*np.equal(all_species, species), *np.sign(species) * np.array(quantum_numbers)]
            rows[sign * pdg_id] = full_encoding if encoding == "full" else [particle_type]
    return np.array(list(rows), dtype=np.float32), np.array(list(rows.values()), dtype=np.float32)
