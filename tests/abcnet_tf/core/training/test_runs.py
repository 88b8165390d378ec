import json
import os
import resource
import shutil
import signal
import time

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from abcnet_tf.core.errors import InputError, LockError, OutputError, TrainingError
from abcnet_tf.core.io.event_files import write_events
from tests.helpers import toy
from tests.helpers.toy import PROCESSES, ToyPreset, make_toy_events, make_toy_preset

EVENTS = make_toy_events(800)
STEPS_PER_EPOCH = 45


def train_run(directory, events=EVENTS, **options):
    return toy.train_toy_model(events, directory, **{"seed": 3, "verbose": False, **options})


def start_process(target, *arguments, **options):
    process = PROCESSES.Process(target=target, args=arguments, kwargs=options)
    process.start()
    return process


def count_saved_steps(directory):
    try:
        with np.load(directory / "checkpoint.npz") as stored:
            progress = json.loads(stored["progress"].item())
    except FileNotFoundError:
        return 0
    return STEPS_PER_EPOCH * progress["epoch"] + progress["step"]


def wait_until(condition, process):
    while not condition():
        assert process.is_alive()
        time.sleep(0.0005)


def read_history(directory):
    return json.loads((directory / "history.json").read_text())


def read_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def assert_same_model(actual_directory, expected_directory):
    actual, expected = (toy.load_model(directory).get_weights() for directory in (actual_directory, expected_directory))
    np.testing.assert_equal(actual, expected)


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    train_run(directory := tmp_path_factory.mktemp("uninterrupted"))
    return directory


def test_manifest_records_settings_data_and_versions(uninterrupted_run):
    manifest = json.loads((uninterrupted_run / "run.json").read_text())
    assert (manifest["seed"], manifest["preset"]["width"], manifest["training_events"]) == (3, 4, 720)
    assert {"keras", "tensorflow", "abcnet-tf"} <= manifest["versions"].keys()


def test_tensorboard_log_equals_the_history(uninterrupted_run):
    events = EventAccumulator(str(uninterrupted_run / "logs")).Reload().Scalars("val_loss")
    assert [event.step for event in events] == [1, 2, 3]
    assert [event.value for event in events] == pytest.approx(read_history(uninterrupted_run)["val_loss"], rel=1e-6)


def test_batch_size_option_sets_the_steps_per_epoch():
    assert train_run(None, batch_size=240, epochs=1).optimizer.iterations.numpy() == 3


def test_ten_kills_do_not_change_the_result(uninterrupted_run, tmp_path):
    rng = np.random.default_rng(0)
    interrupted_write_count = 0
    for kill_index in range(10):
        target_step = count_saved_steps(tmp_path) + rng.integers(1, 12)
        process = start_process(train_run, tmp_path, checkpoint_seconds=0.0)
        wait_until(lambda target_step=target_step: count_saved_steps(tmp_path) >= target_step, process)
        if kill_index % 2:
            wait_until(lambda: any(tmp_path.glob(".writing-*")), process)
        else:
            time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        interrupted_write_count += any(tmp_path.glob(".writing-*"))
    assert interrupted_write_count
    assert count_saved_steps(tmp_path) < 3 * STEPS_PER_EPOCH
    train_run(tmp_path)
    assert_same_model(tmp_path, uninterrupted_run)
    assert read_history(tmp_path)["val_loss"] == read_history(uninterrupted_run)["val_loss"]
    assert read_history(tmp_path)["loss"] == pytest.approx(read_history(uninterrupted_run)["loss"], rel=1e-5)
    assert not any(tmp_path.glob(".writing-*"))


def train_until_signal(directory, signal_number):
    """The signal arrives at the start of the seventh step."""

    def send_signal(batch, logs):
        if batch == 6:
            os.kill(os.getpid(), signal_number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    train_run(directory, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_begin=send_signal)])


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGINT, 1)])
def test_signal_saves_a_checkpoint_before_the_process_exits(tmp_path, signal_number, exit_code):
    (process := start_process(train_until_signal, tmp_path, signal_number)).join()
    assert process.exitcode == exit_code
    assert count_saved_steps(tmp_path) == 7
    with pytest.raises(InputError, match="no model yet"):
        toy.load_model(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 4}, r"`seed` \(stored: 3, requested: 4\)"),
        ({"epochs": 5}, r"`epochs` \(stored: null, requested: 5\)"),
        ({"batch_size": 8}, r"`batch_size` \(stored: 16, requested: 8\)"),
        ({"preset": ToyPreset(width=5)}, r"`width` \(stored: 4, requested: 5\)"),
        ({"events": EVENTS.with_columns(y=EVENTS.per_event["y"][::-1])}, "`data_fingerprint`"),
    ],
)
def test_other_settings_or_data_are_rejected(uninterrupted_run, options, message):
    expected_files = read_files(uninterrupted_run)
    with pytest.raises(OutputError, match=message):
        train_run(uninterrupted_run, **options)
    assert read_files(uninterrupted_run) == expected_files


def test_second_process_is_rejected(tmp_path):
    process = start_process(train_run, tmp_path, checkpoint_seconds=0.0, epochs=1000)
    try:
        wait_until(lambda: count_saved_steps(tmp_path), process)
        with pytest.raises(LockError, match="another process"):
            train_run(tmp_path, epochs=1000)
    finally:
        process.kill()


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(OutputError, match="already exists"):
        train_run(tmp_path)


def test_divergence_keeps_the_best_model(tmp_path):
    callback = keras.callbacks.LearningRateScheduler(lambda epoch: 1e30 if epoch else 0.01)
    with pytest.raises(TrainingError, match="epoch 2: training has diverged"):
        train_run(tmp_path, callbacks=[callback])
    error = toy.evaluate_toy_model(tmp_path, toy.load_splits(EVENTS, seed=3).validation).metrics["mse"]
    assert [error] == pytest.approx(read_history(tmp_path)["val_loss"], rel=1e-4)


def train_until_disk_is_full(directory, messages):
    def limit_file_size(epoch, _logs):
        if epoch:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    try:
        train_run(directory, callbacks=[keras.callbacks.LambdaCallback(on_epoch_begin=limit_file_size)])
    except OutputError as error:
        messages.put(str(error))


def test_run_resumes_after_a_full_disk(uninterrupted_run, tmp_path):
    messages = PROCESSES.SimpleQueue()
    (process := start_process(train_until_disk_is_full, tmp_path, messages)).join()
    assert process.exitcode == 0
    assert "cannot be written" in messages.get()
    assert count_saved_steps(tmp_path) == STEPS_PER_EPOCH
    assert toy.load_model(tmp_path)
    train_run(tmp_path)
    assert_same_model(tmp_path, uninterrupted_run)


def test_unknown_monitor_leaves_no_run_directory(tmp_path):
    with pytest.raises(InputError, match="no metric 'val_acc' to monitor; choose from val_loss"):
        train_run(tmp_path / "run", preset=make_toy_preset(monitor="val_acc"))
    assert not (tmp_path / "run").exists()


def test_run_inside_the_data_directory_is_not_read_as_data(uninterrupted_run, tmp_path):
    write_events(tmp_path / "train" / "a.h5", EVENTS[:50], kind="toy")
    shutil.copytree(uninterrupted_run, tmp_path / "run")
    assert toy.TASK.data_spec.find_files(tmp_path).get_paths("train") == [tmp_path / "train" / "a.h5"]


def test_patience_option_stops_training_early(tmp_path):
    gradient_ascent = keras.callbacks.LearningRateScheduler(lambda epoch: -0.05 if epoch else 0.02)
    train_run(tmp_path, preset=make_toy_preset(epochs=9), patience=2, callbacks=[gradient_ascent])
    assert len(read_history(tmp_path)["loss"]) == 3


def test_run_that_an_earlier_release_ranked_backwards_is_rejected(tmp_path):
    preset = make_toy_preset(metric="mae", monitor="val_mae", epochs=1)
    train_run(tmp_path, preset=preset)
    with np.load(tmp_path / "checkpoint.npz") as stored:
        arrays = dict(stored)
    progress = json.loads(arrays["progress"].item())
    del progress["direction"]
    np.savez(tmp_path / "checkpoint.npz", **{**arrays, "progress": json.dumps(progress)})
    with pytest.raises(InputError, match="an earlier release kept the worst value of 'val_mae'"):
        train_run(tmp_path, preset=preset)


@pytest.fixture
def version_1_run(uninterrupted_run, tmp_path):
    shutil.copy(uninterrupted_run / "model.keras", tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    return tmp_path


def test_run_of_format_version_1_loads_as_a_model(version_1_run, uninterrupted_run):
    assert_same_model(version_1_run, uninterrupted_run)


def test_run_of_format_version_1_does_not_resume(version_1_run):
    with pytest.raises(OutputError, match=r"`format_version` \(stored: 1"):
        train_run(version_1_run)


def test_run_of_a_newer_format_version_is_rejected(version_1_run):
    (version_1_run / "run.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="upgrade"):
        toy.load_model(version_1_run)
