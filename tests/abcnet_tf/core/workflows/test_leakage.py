"""Evaluation must leave out the events that a model was trained on."""

import shutil

import numpy as np
import pytest

from abcnet_tf.core.data.event_hashes import hash_events
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from tests.helpers import toy

EVENTS = toy.make_toy_events(100)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("leakage")
    write_events(directory / "data.h5", EVENTS, kind="toy")
    toy.train_toy_model(directory / "data.h5", directory / "run", epochs=1, verbose=False)
    return directory / "run"


@pytest.fixture(scope="module")
def model(run_directory):
    return toy.load_model(run_directory)


def test_own_training_file_is_evaluated_on_the_held_out_events(run_directory, model):
    report = toy.evaluate_toy_model(run_directory, run_directory.with_name("data.h5"))
    held_out = toy.load_splits(EVENTS).validation
    predicted = model.predict_on_batch(held_out.padded(["x", "mask"]))
    assert report.metrics == {"events": 10, "mse": pytest.approx(np.mean((predicted - held_out.per_event["y"]) ** 2))}
    assert "90 of the 100 events were used in training and are left out" in report.notes[0]


def test_training_events_are_recognized_among_others_in_any_order(model):
    mixed = Events.concatenate([toy.make_toy_events(30, seed=1), EVENTS[::-1]])
    assert toy.evaluate_toy_model(model, mixed).metrics["events"] == 40


def test_model_returned_by_train_knows_its_training_events():
    assert toy.evaluate_toy_model(toy.train_toy_model(EVENTS, epochs=1, verbose=False), EVENTS).metrics["events"] == 10


def test_only_training_events_is_an_error(model):
    with pytest.raises(InputError, match="90 of the 90 events were used in training"):
        toy.evaluate_toy_model(model, toy.load_splits(EVENTS).training)


def test_training_events_can_be_included_explicitly(model):
    report = toy.evaluate_toy_model(model, EVENTS, include_training_events=True)
    assert report.metrics["events"] == 100
    assert "too optimistic" in report.notes[0]


def test_run_without_stored_hashes_repeats_its_split(run_directory, tmp_path):
    old_run = shutil.copytree(run_directory, tmp_path / "run", ignore=shutil.ignore_patterns("*.npy"))
    data = run_directory.with_name("data.h5")
    assert toy.evaluate_toy_model(old_run, data).metrics == toy.evaluate_toy_model(run_directory, data).metrics


def write_files(directory, event_counts):
    for seed, (name, event_count) in enumerate(event_counts.items()):
        write_events(directory / name, toy.make_toy_events(event_count, seed=seed), kind="toy")
    return directory


def train_without_hashes(data, run_directory):
    toy.train_toy_model(data, run_directory, epochs=1, verbose=False)
    (run_directory / "training_events.npy").unlink()
    return toy.load_model(run_directory)


def test_run_without_stored_hashes_recognizes_any_selection_of_its_files(tmp_path):
    data = write_files(tmp_path / "data", {"a.h5": 60, "b.h5": 40, "other.h5": 30})
    model = train_without_hashes([data / "a.h5", data / "b.h5"], tmp_path / "run")
    renamed = shutil.copy(data / "a.h5", tmp_path / "renamed.h5")
    held_out_counts = [toy.evaluate_toy_model(model, path).metrics["events"] for path in (renamed, data / "b.h5")]
    assert sum(held_out_counts) == 10
    assert toy.evaluate_toy_model(model, data).metrics["events"] == 40


def test_run_without_stored_hashes_distinguishes_splits_with_equal_file_names(tmp_path):
    data = write_files(tmp_path / "data", {"train/a.h5": 90, "val/a.h5": 10, "test/a.h5": 100})
    model = train_without_hashes(data, tmp_path / "run")
    assert toy.evaluate_toy_model(model, data).metrics["events"] == 100
    assert toy.evaluate_toy_model(model, [data / "train", data / "val"]).metrics["events"] == 10
    moved = data.rename(tmp_path / "moved")
    assert toy.evaluate_toy_model(model, moved).metrics["events"] == 100
    assert toy.evaluate_toy_model(model, moved / "val").metrics["events"] == 10
    with pytest.raises(InputError, match="90 of the 90 events were used in training"):
        toy.evaluate_toy_model(model, moved / "train")


def test_run_without_stored_hashes_accepts_another_file_of_the_same_name(tmp_path):
    model = train_without_hashes(write_files(tmp_path / "data", {"a.h5": 50}), tmp_path / "run")
    assert toy.evaluate_toy_model(model, write_files(tmp_path / "data", {"a.h5": 70})).metrics["events"] == 70


def test_hash_ignores_particle_order_but_not_values():
    values = np.float32([[1, 2], [3, 4], [3, 4], [1, 2], [2, 1], [3, 4], [1, 2], [3, 4.000001]])
    hashes = hash_events(Events(np.full(4, 2), {"p4": values}))
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3
