import keras
import pytest

from abcnet_tf.layers import JetFeatures, ParticleFeatures
from abcnet_tf.models import ResidualNetwork, ResidualParticleNetwork
from tests.helpers.design import add_pileup_inputs, make_random_particles


@pytest.mark.parametrize(
    ("input_layer_class", "options", "network_class"),
    [
        (JetFeatures, {}, ResidualNetwork),
        (ParticleFeatures, {}, ResidualParticleNetwork),
        (ParticleFeatures, {"pions": True}, ResidualParticleNetwork),
    ],
)
def test_symbolic_output_shapes_match_the_computed_ones(input_layer_class, options, network_class):
    input_layer = input_layer_class(**options)
    batch = add_pileup_inputs(make_random_particles([3, 5], 5))
    cloud = input_layer({name: batch[name] for name in input_layer.inputs()})
    network = network_class(blocks=3, width=6, gap_width=4)
    symbolic_outputs = network({name: keras.KerasTensor(one.shape, one.dtype) for name, one in cloud.items()})
    expected_shapes = [tuple(output.shape) for output in keras.tree.flatten(network(cloud))]
    assert [output.shape for output in keras.tree.flatten(symbolic_outputs)] == expected_shapes
