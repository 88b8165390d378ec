import numpy as np
import pytest
from scipy.special import softmax

from lcag_tf.layers import PairDecoder, TreeOutputs
from lcag_tf.lcag import MAX_LEAVES, are_valid, from_tree, pull_down
from tests.helpers.random_trees import make_random_lcags

MASK = np.arange(12) < np.array([1, 2, 3, 5, 8, 12, 12, 12])[:, None]


def decode_logits(logits, mask, strays=False):
    tree = PairDecoder(strays=strays)(logits.astype("float32"), mask)
    outputs = TreeOutputs(strays=strays)(tree["family"], tree["tree_logits"], tree["node_logits"], mask)
    return {name: np.asarray(value) for name, value in {**outputs, **tree}.items()}


def make_symmetric_noise(shape):
    noise = np.random.default_rng(0).uniform(size=shape)
    return noise + noise.swapaxes(1, 2)


def test_each_pair_gets_the_probability_of_its_lowest_common_ancestor():
    family = np.array([[[1.0, 1, 1, 1, 0], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 0, 0]]])
    outputs = TreeOutputs()(family, np.zeros(1), np.log([[1.0, 4, 1, 3]]), np.arange(5)[None] < 4)
    np.testing.assert_allclose(outputs["node_probability"][0, 0], [1, 0.8, 0.75, 1, 0], atol=1e-6)


def test_probability_is_one_for_a_unique_tree_and_nan_for_an_invalid_leaf_count():
    mask = np.arange(MAX_LEAVES + 1) < np.array([0, 1, 2, 3, MAX_LEAVES, MAX_LEAVES + 1])[:, None]
    outputs = TreeOutputs()(mask[:, None].astype("float32"), np.zeros(6), np.zeros((6, 1)), mask)
    np.testing.assert_allclose(outputs["probability"], [np.nan, 1, 1, 0.5, 0.5, np.nan])


@pytest.mark.parametrize("generation_factor", [1, 2])
def test_argmax_that_is_a_tree_is_unchanged(generation_factor):
    lcags = make_random_lcags(MASK)
    logits = 2.01 * (generation_factor * lcags[..., None] == np.arange(16)) + make_symmetric_noise((8, 12, 12, 16))
    outputs = decode_logits(logits, MASK)
    np.testing.assert_array_equal(outputs["lcag"], lcags)
    np.testing.assert_array_equal(outputs["raw_lcag"], np.where(lcags < 0, -1, generation_factor * lcags))


def test_random_logits_give_a_valid_tree():
    outputs = decode_logits(5 * make_symmetric_noise((8, 12, 12, 4)), MASK)
    assert not are_valid(outputs["raw_lcag"]).all()
    assert are_valid(outputs["lcag"]).all()
    np.testing.assert_array_equal(pull_down(outputs["lcag"]), outputs["lcag"])


def test_inconsistent_entry_is_corrected():
    lcag = from_tree([[0, 1], [2, 3], 4])
    logits = 4.0 * (lcag[None, ..., None] == np.arange(3))
    logits[0, [0, 2], [2, 0]] = [0, 1.1, 1]
    outputs = decode_logits(logits, np.ones((1, 5), bool))
    assert outputs["raw_lcag"][0, 0, 2] == 1
    np.testing.assert_array_equal(outputs["lcag"][0], lcag)
    np.testing.assert_allclose(outputs["probability"], softmax([4, 0])[0] ** 9 * softmax([1, 1.1])[0], rtol=1e-4)


def test_decoder_excludes_strays():
    lcag = np.array([[[0, 0, 2, 1], [0, 0, 0, 0], [2, 0, 0, 2], [1, 0, 2, 0]]])
    outputs = decode_logits(3 * np.eye(3)[lcag], np.ones((1, 4), bool), strays=True)
    np.testing.assert_array_equal(outputs["lcag"], lcag)
    np.testing.assert_allclose(outputs["stray_probability"][0], softmax([3, 0, 0])[[1, 0, 1, 1]], rtol=1e-5)
