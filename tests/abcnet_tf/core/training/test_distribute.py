import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from dataclasses import replace
from functools import cache
from importlib.resources import files
from unittest.mock import patch

import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf

import abcnet_tf
import lcag_tf
from abcnet_tf.core.training.schedule import Schedule
from tests.helpers import toy
from tests.helpers.toy import PROCESSES, make_toy_events, make_toy_preset

JETS = files("abcnet_tf") / "samples/quark_gluon" / "quark_gluon_train.h5"


class SgdSchedule(Schedule):
    """Adam would amplify the rounding error of a zero gradient, such as that of a bias before batch normalization."""

    def make_optimizer(self):
        return keras.optimizers.SGD(self.learning_rate)


def train_toy(directory, **options):
    """Batches of 13 and 12 events, with masked batch norm, clipping, Muon and weight decay."""
    preset = make_toy_preset(dropout=0.0, epochs=2, batch_size=13, clip_norm=0.1, muon=True, weight_decay=0.1)
    toy.train_toy_model(make_toy_events(70), directory, preset=preset, verbose=False, **options)


def train_tagger(directory, **options):
    settings = {"heads": (1,), "gap_widths": (4,), "width": 8, "k": 4, "dropout": (0.0, 0.0)}
    preset = replace(
        abcnet_tf.PRESETS["paper"], schedule=SgdSchedule(epochs=1, batch_size=9, learning_rate=0.1), **settings
    )
    abcnet_tf.train(abcnet_tf.load(JETS)[:30], directory, preset=preset, verbose=False, **options)


def train_trees(directory, **options):
    rng = np.random.default_rng(0)
    mask = np.arange(4) < rng.integers(2, 5, (30, 1))
    p4 = rng.normal(size=(30, 4, 4)) + np.array([0, 0, 0, 9])
    lcag = np.broadcast_to([[0, 1, 2, 2], [1, 0, 2, 2], [2, 2, 0, 2], [2, 2, 2, 0]], (30, 4, 4))
    settings = {"width": 4, "blocks": 0, "dropout": 0.0}
    preset = replace(
        lcag_tf.PRESETS["paper"], schedule=SgdSchedule(epochs=1, batch_size=9, learning_rate=0.1), **settings
    )
    events = abcnet_tf.Events.from_padded(mask, {"p4": p4}, pairs={"lcag": lcag})
    lcag_tf.train(events, directory, preset=preset, verbose=False, **options)


def train_on_two_devices(train, directory):
    configurations = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], configurations)
    train(directory, strategy=tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))


def read_losses(directory):
    history = json.loads((directory / "history.json").read_text())
    return history["loss"] + history["val_loss"]


def load_run_model(directory):
    return keras.saving.load_model(directory / "model.keras", compile=False)


def assert_same_run(actual_directory, expected_directory):
    actual_weights = load_run_model(actual_directory).get_weights()
    for actual, expected in zip(actual_weights, load_run_model(expected_directory).get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)
    np.testing.assert_allclose(read_losses(actual_directory), read_losses(expected_directory), rtol=1e-4)


@pytest.fixture(scope="module")
def get_reference_run(tmp_path_factory):
    """Returns the run directory of one of the training functions above, on one device and in float32."""

    @cache
    def train_once(train):
        train(directory := tmp_path_factory.mktemp(train.__name__))
        return directory

    return train_once


@pytest.mark.parametrize("train", [train_toy, train_tagger, train_trees])
def test_two_devices_give_the_result_of_one(train, get_reference_run, tmp_path):
    (process := PROCESSES.Process(target=train_on_two_devices, args=(train, tmp_path / "two"))).start()
    expected = get_reference_run(train)
    process.join()
    assert process.exitcode == 0
    assert_same_run(tmp_path / "two", expected)


def train_in_multi_step_executions(directory, **options):
    """The toy training with the execution length of a GPU."""
    with patch("abcnet_tf.core.training.devices.has_gpu", return_value=True):
        train_toy(directory, **options)


def test_multi_step_executions_on_two_devices_give_the_result_of_one(get_reference_run, tmp_path):
    process = PROCESSES.Process(target=train_on_two_devices, args=(train_in_multi_step_executions, tmp_path))
    process.start()
    process.join()
    assert_same_run(tmp_path, get_reference_run(train_toy))


def train_as_worker(index, directory):
    cluster = {"worker": ["127.0.0.1:20001", "127.0.0.1:20002"]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
    train_toy(directory)


def start_two_workers(directory):
    """Runs in a network namespace of its own, since workers listen on every interface."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # Sets loopback up.
    workers = [PROCESSES.Process(target=train_as_worker, args=(index, directory)) for index in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


def test_two_workers_give_the_result_of_one(get_reference_run, tmp_path):
    if subprocess.run("unshare -rn true", shell=True).returncode:
        pytest.skip("no network namespace can be made here")
    code = f"import sys; from {__name__} import start_two_workers; start_two_workers(sys.argv[1])"
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    command = ["unshare", "-rn", sys.executable, "-c", code, tmp_path / "two"]
    subprocess.run(command, check=True, timeout=300, env=environment)
    assert_same_run(tmp_path / "two", get_reference_run(train_toy))
    assert len(list((tmp_path / "two" / "logs").iterdir())) == 1


@pytest.mark.parametrize("train", [train_tagger, train_trees])
def test_mixed_precision_gives_a_similar_loss_and_saves_a_float32_model(train, get_reference_run, tmp_path):
    train(tmp_path / "mixed", precision="mixed")
    actual = read_losses(tmp_path / "mixed")[0]
    expected = read_losses(get_reference_run(train))[0]
    assert actual != expected
    assert actual == pytest.approx(expected, rel=0.1)
    assert {layer.compute_dtype for layer in load_run_model(tmp_path / "mixed").layers} == {"float32"}


def test_strategy_with_one_device_is_used(get_reference_run, tmp_path):
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    strategies = []
    callback = keras.callbacks.LambdaCallback(
        on_train_end=lambda _: strategies.append(callback.model.distribute_strategy)
    )
    train_toy(tmp_path / "one", strategy=strategy, callbacks=[callback])
    assert strategies == [strategy]
    assert_same_run(tmp_path / "one", get_reference_run(train_toy))


def search_on_two_devices(directory, uses_strategy):
    """The two CPU devices are reported as GPUs, on which `train` would create a strategy of its own."""
    configurations = [tf.config.LogicalDeviceConfiguration()] * 2
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], configurations)
    devices = tf.config.list_logical_devices("CPU")
    strategy = tf.distribute.MirroredStrategy(devices) if uses_strategy else None
    events = make_toy_events(40)
    hypermodel = abcnet_tf.HyperModel(make_toy_preset(), events)
    tuner = keras_tuner.RandomSearch(
        hypermodel, hypermodel.objective, max_trials=1, directory=directory, distribution_strategy=strategy
    )
    with patch("tensorflow.config.list_logical_devices", return_value=devices):
        tuner.search(events, validation_data=events, epochs=1, verbose=0)
    assert np.isfinite(tuner.oracle.get_best_trials()[0].score)


@pytest.mark.parametrize("uses_strategy", [False, True])
def test_stock_tuner_trains_on_the_devices_of_its_model(uses_strategy, tmp_path):
    (process := PROCESSES.Process(target=search_on_two_devices, args=(tmp_path, uses_strategy))).start()
    process.join()
    assert process.exitcode == 0
