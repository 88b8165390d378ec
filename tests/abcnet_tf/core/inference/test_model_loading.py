import io
import zipfile

import h5py
import keras
import numpy as np
import pytest

import abcnet_tf
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.inference.model_loading import read_model
from abcnet_tf.layers import JetFeatures
from abcnet_tf.models import PaperNetwork, Tagger


@pytest.fixture(scope="module")
def tagger_path(tmp_path_factory):
    """A model whose `blocks` is a nested list, for which Keras only warns of missing weights."""
    path = tmp_path_factory.mktemp("models") / "tagger.keras"
    Tagger(features=JetFeatures(ids=None), network=PaperNetwork(heads=(1, 1), gap_widths=(4, 4), width=4)).save(path)
    return path


def copy_with_edited_weights(source_path, output_path, edit):
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(output_path, "w") as output:
        for name in source.namelist():
            content = io.BytesIO(source.read(name))
            if name.endswith(".h5"):
                with h5py.File(content, "r+") as weights_file:
                    edit(weights_file)
            output.writestr(name, content.getvalue())
    return output_path


def delete_nested_list(weights_file):
    del weights_file["layers/paper_network/blocks"]


def add_unused_layer(weights_file):
    weights_file["layers/dense_7/vars/0"] = np.ones(3)


def delete_one_variable(weights_file):
    del weights_file["layers/dense/vars/1"]


@pytest.mark.filterwarnings("ignore:Skipping nested container")
@pytest.mark.parametrize("load", [abcnet_tf.load_model, keras.saving.load_model], ids=["abcnet_tf", "keras"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (delete_nested_list, "missing weights of layers/paper_network/blocks"),
        (add_unused_layer, "unused weights of layers/dense_7"),
        (delete_one_variable, "expected 2 variables, but received 1"),
    ],
)
def test_mismatched_weights_are_rejected(tagger_path, tmp_path, load, edit, expected):
    with pytest.raises(ValueError, match=expected):
        load(copy_with_edited_weights(tagger_path, tmp_path / "edited.keras", edit))


def test_unused_weights_of_a_user_model_are_rejected(tmp_path):
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)]).save(tmp_path / "own.keras")
    path = copy_with_edited_weights(tmp_path / "own.keras", tmp_path / "edited.keras", add_unused_layer)
    with pytest.raises(InputError, match=r"edited\.keras.*unused weights"):
        read_model(path)


def test_model_nested_in_another_model_loads(tagger_path, tmp_path):
    tagger = read_model(tagger_path)
    inputs = tagger.features.inputs()
    keras.Model(inputs, keras.layers.Dense(1)(tagger(inputs))).save(tmp_path / "outer.keras")
    assert len(read_model(tmp_path / "outer.keras").weights) == len(tagger.weights) + 2


def test_unregistered_class_is_named_in_the_error(tmp_path):
    class PrivateLayer(keras.layers.Dense):
        pass

    keras.Sequential([keras.Input((3,)), PrivateLayer(1)]).save(tmp_path / "own.keras")
    with pytest.raises(InputError, match="class 'PrivateLayer' is not registered"):
        read_model(tmp_path / "own.keras")
