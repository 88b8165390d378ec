import json

import keras
import pytest

from lcag_tf import layers
from lcag_tf.layers.subset.common.row_dense import RowDense

#: The positional arguments of each layer that requires some.
ARGUMENTS = {
    **dict.fromkeys(["GAPEncoder", "NRIEncoder", "TransformerEncoder"], (3, 8)),
    **dict.fromkeys(["MLP", "NodeToEdge", "NRIBlock", "MassTable", "LeafEncoder", "ParticleEncoder"], (4,)),
    **dict.fromkeys(["SubsetScorer", "ParticleScorer", "PeerScorer", "SiblingScorer", "TreeScorer"], (4,)),
    **dict.fromkeys(["RootFinder", "SubsetNetwork"], (4,)),
    "MassPeaks": ([111, 421],),
    "NodeNamer": (4, [111, 421, -421]),
}
LAYER_NAMES = sorted(set(layers.__all__) - {"Search", "PairEncoder"})


def make_layer(name, /, **options):
    return getattr(layers, name)(*ARGUMENTS.get(name, ()), **options)


def copy_through_json(layer):
    return keras.saving.deserialize_keras_object(json.loads(json.dumps(keras.saving.serialize_keras_object(layer))))


@pytest.mark.parametrize("name", LAYER_NAMES)
def test_config_round_trip_keeps_the_keras_options(name):
    layer = make_layer(name, name="original", trainable=False, dtype="float64")
    copy = copy_through_json(layer)
    assert (copy.name, copy.trainable, copy.dtype) == ("original", False, "float64")
    assert copy.get_config() == layer.get_config()


@pytest.mark.parametrize("name", LAYER_NAMES)
def test_frozen_layer_has_no_trainable_weights(name):
    layer = make_layer(name, trainable=False)
    if not layer.built:
        layer.build((None, 4))
    assert not any(weight.trainable for weight in layer.weights)


def test_row_dense_config_round_trip():
    layer = RowDense(3, 5, "relu", gain=0.1, trainable=False)
    assert RowDense.from_config(layer.get_config()).get_config() == layer.get_config()


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: layers.NodeToEdge(0), "at least 1. Received: units=0"),
        (lambda: layers.EdgeToNode("max"), "'sum' or 'mean'. Received: aggregation='max'"),
        (lambda: layers.MLP(4, repeats=0), "Received: repeats=0"),
        (lambda: layers.NRIEncoder(1, 8), "Received: classes=1"),
        (lambda: layers.NRIBlock(8, drop_out=0.1), "drop_out"),
        (lambda: layers.TransformerEncoder(3, 10, heads=4), "multiple of `heads`. Received: width=10, heads=4"),
        (lambda: layers.GAPEncoder(3, 9), "Received: width=9, heads=2"),
        (lambda: layers.MassTable(2, (0.0,)), "positive numbers. Received: steps="),
        (lambda: layers.MassPeaks([22]), "non-zero mass. Received: pdg_ids="),
        (lambda: layers.NodeNamer(4, [421]), r"antiparticles \[-421\]. Received: names="),
        (lambda: layers.Search(beam=0), "Received: beam=0"),
    ],
)
def test_invalid_arguments_are_rejected(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()
