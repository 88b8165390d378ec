import numpy as np
import pytest

from abcnet_tf.layers.inputs.particle_ids import encode_ids

SPECIES_COUNT = 14


@pytest.mark.parametrize(
    ("pdg_id", "alias", "particle_type", "quantum_numbers"),
    [
        (-22, 22, 1, [0, 0, 0]),
        (310, 130, 2, [0, 0, 0]),
        (-3122, -2112, 2, [0, 0, -1]),
        (-321, -321, 3, [-1, -1, 0]),
        (3112, -211, 3, [-1, 0, 0]),
        (-11, -11, 4, [1, 0, 0]),
        (13, 13, 5, [-1, 0, 0]),
        (1000022, 0, 0, [0, 0, 0]),
    ],
)
def test_id_is_encoded_as_the_most_similar_species(pdg_id, alias, particle_type, quantum_numbers):
    actual, expected = encode_ids(np.int32([pdg_id, alias]), "full").numpy()
    assert actual.tolist() == expected.tolist()
    assert actual[:SPECIES_COUNT].sum() == (particle_type > 0)
    assert actual[SPECIES_COUNT:].tolist() == quantum_numbers
    assert encode_ids(np.int32([pdg_id]), "type").numpy().item() == particle_type


def test_each_species_has_its_own_one_hot_column():
    species = np.int32([22, 130, *np.outer([1, -1], [211, 321, 2212, 2112, 11, 13]).ravel()])
    assert encode_ids(species, "full").numpy()[:, :SPECIES_COUNT].sum(axis=0).tolist() == [1] * SPECIES_COUNT
