"""Every registered class is found and round-trips in a fresh process that has only imported the two packages."""

import json
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import keras
import pytest

TESTS_DIRECTORY = Path(__file__).parents[3]
#: Small stored models that together contain an instance of each class that needs constructor arguments.
STORED_MODELS = {
    "0.2.0": ("segmenter", "segmenter-paper", "transformer", "gap"),
    "0.3.1": ("tagger-features", "tagger-given-paper", "subset-strays", "subset-anonymous", "nri-strays"),
}


def list_registered_names():
    for package in ("abcnet_tf.layers", "abcnet_tf.models", "lcag_tf.layers", "lcag_tf.models"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    return sorted(name for name in keras.saving.get_custom_objects() if name.startswith(("abcnet_tf>", "lcag_tf>")))


@pytest.fixture(scope="module")
def round_trips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("round_trips")
    model_paths = []
    for release, names in STORED_MODELS.items():
        shutil.unpack_archive(TESTS_DIRECTORY / f"fixtures/{release}.zip", directory / release)
        model_paths += [directory / release / f"{name}.keras" for name in names]
    subprocess.run([sys.executable, TESTS_DIRECTORY / "helpers/round_trips.py", directory, *model_paths], check=True)
    return json.loads((directory / "results.json").read_text())


@pytest.mark.parametrize("name", list_registered_names())
def test_class_round_trips_after_a_bare_import(round_trips, name):
    assert round_trips[name] == "passed"
