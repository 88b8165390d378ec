import json
import os
import socket
import time
from unittest.mock import patch

import pytest

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.io.event_files import write_events
from abcnet_tf.core.settings import write_settings
from abcnet_tf.core.system.subprocesses import CrashError, run_in_subprocess
from abcnet_tf.core.tuning import search
from tests.helpers import toy
from tests.helpers.toy import PROCESSES, ToyPreset, make_toy_events

EVENTS = make_toy_events(200)


def run_in_this_process(function, preload):
    """Replaces `run_in_subprocess`, which would import TensorFlow for each trial."""
    return function()


def tune_learning_rate(directory, events=EVENTS):
    """Search over a rate that is too small, a good one and one that diverges, ranked by the mean absolute error."""
    write_settings(directory / "mae.json", "toy", {"metric": "mae", "schedule.monitor": "val_mae"})
    space = {"schedule.learning_rate": [1e-9, 0.1, 1e12]}
    with patch.object(toy.ToyTask, "count_warnings", lambda _, __, block: {"{count} of {total} are toys.": len(block)}):
        return toy.tune_toy_preset(
            events, directory / "search", preset=directory / "mae.json", space=space, method="random", epochs=2
        )


@pytest.fixture(scope="module")
def search_directory(tmp_path_factory):
    with patch.object(search, "run_in_subprocess", run_in_this_process):
        tune_learning_rate(directory := tmp_path_factory.mktemp("search"))
    return directory


@pytest.fixture(scope="module")
def search_metrics(search_directory):
    return json.loads((search_directory / "search" / "report" / "metrics.json").read_text())


def test_trials_are_ranked_by_the_minimum_of_an_error_metric(search_metrics):
    rates = [trial["changes"].get("schedule.learning_rate") for trial in search_metrics["trials"]]
    assert rates == [0.1, None, 0.01, 1e-9, 1e12]
    assert search_metrics["mse"] < search_metrics["start"]["mse"]


def test_score_is_that_of_the_best_epoch(search_directory, search_metrics):
    history = json.loads((search_directory / "search" / "start" / "run" / "history.json").read_text())
    (score,) = (trial["score"] for trial in search_metrics["trials"] if trial["trial"] == "start")
    assert score == min(history["val_mae"]) < max(history["val_mae"])


def test_diverged_trial_is_listed_as_failed(search_metrics):
    assert "diverged" in search_metrics["trials"][-1]["failure"]


def test_report_shows_the_warnings_of_the_task(search_directory):
    assert "20 of 20 are toys." in (search_directory / "search" / "report" / "report.html").read_text()


def test_report_has_a_plot_of_the_settings(search_directory):
    assert (search_directory / "search" / "report" / "settings.png").exists()


def test_written_settings_reproduce_the_best_trial(search_directory, search_metrics):
    splits = toy.load_splits(EVENTS, with_test=True)
    model = toy.train_toy_model(splits, preset=search_directory / "search" / "settings.json", verbose=False)
    assert toy.evaluate_toy_model(model, splits.test).metrics["mse"] == search_metrics["mse"]


def test_finished_search_starts_no_process(search_directory, search_metrics, monkeypatch):
    monkeypatch.setattr(search, "run_in_subprocess", None)
    assert tune_learning_rate(search_directory).metrics == search_metrics


def test_search_with_other_data_is_rejected(search_directory):
    with pytest.raises(InputError, match="`data_fingerprint`"):
        tune_learning_rate(search_directory, EVENTS[1:])


def test_hyperband_trains_each_trial_for_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "run_in_subprocess", run_in_this_process)
    toy.tune_toy_preset(EVENTS, tmp_path, method="hyperband", trials=1, epochs=3)
    histories = [json.loads(file.read_text()) for file in tmp_path.rglob("history.json")]
    assert sorted(len(history["loss"]) for history in histories) == [1, 3]


def test_data_that_changes_stops_the_search_without_failing_a_trial(tmp_path, monkeypatch):
    write_events(tmp_path / "data" / "a.h5", EVENTS, kind="toy")

    def run_after_adding_a_file(function, preload):
        write_events(tmp_path / "data" / "b.h5", EVENTS, kind="toy")
        return function()

    monkeypatch.setattr(search, "run_in_subprocess", run_after_adding_a_file)
    with pytest.raises(InputError, match="`data_fingerprint`"):
        toy.tune_toy_preset(tmp_path / "data", tmp_path / "search", trials=1, epochs=1)
    (tmp_path / "data" / "b.h5").unlink()
    monkeypatch.setattr(search, "run_in_subprocess", run_in_this_process)
    report = toy.tune_toy_preset(tmp_path / "data", tmp_path / "search", trials=1, epochs=1)
    assert [trial["failure"] for trial in report.metrics["trials"]] == [None, None]


def test_held_out_splits_are_disjoint():
    splits = toy.load_splits(EVENTS, with_test=True)
    targets = [set(events.per_event["y"].ravel()) for events in (splits.training, splits.validation, splits.test)]
    assert len(set.union(*targets)) == sum(map(len, targets)) == 200


def test_test_file_that_links_to_the_validation_file_is_rejected(tmp_path):
    write_events(tmp_path / "train.h5", EVENTS[:150], kind="toy")
    write_events(tmp_path / "val.h5", EVENTS[150:], kind="toy")
    (tmp_path / "test.h5").symlink_to("val.h5")
    with pytest.raises(InputError, match="is the same file as"):
        toy.load_splits(tmp_path, with_test=True)


def test_crash_of_a_trial_process_raises_a_crash_error():
    with pytest.raises(CrashError, match="killed"):
        run_in_subprocess(lambda: ToyPreset(width=13).build(None))


def join_search(directory, tuner_id, port):
    """Run as the chief or as a worker, and append a line to the file `tuner_id` for each trial that is started."""
    os.environ.update(KERASTUNER_ORACLE_IP="127.0.0.1", KERASTUNER_ORACLE_PORT=str(port), KERASTUNER_TUNER_ID=tuner_id)
    os.environ.update(no_grpc_proxy="127.0.0.1")

    def run_and_record(function, preload):
        with (directory / tuner_id).open("a") as file:
            print("trial", file=file)
        time.sleep(600 if tuner_id == "killed" else 0)
        return function()

    search.run_in_subprocess = run_and_record
    toy.tune_toy_preset(EVENTS, directory / "search", method="random", trials=3, epochs=1)


def test_trial_of_a_killed_worker_goes_to_another_worker(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    chief, killed, survivor = (
        PROCESSES.Process(target=join_search, args=(tmp_path, tuner_id, port), daemon=True)
        for tuner_id in ("chief", "killed", "survivor")
    )
    chief.start()
    killed.start()
    while not (tmp_path / "killed").exists():
        assert chief.is_alive() and killed.is_alive()
        time.sleep(0.1)
    survivor.start()
    killed.kill()
    for process in (survivor, chief):
        process.join(200)
        assert process.exitcode == 0
    trials = json.loads((tmp_path / "search" / "report" / "metrics.json").read_text())["trials"]
    assert sorted(trial["trial"] for trial in trials if trial["score"]) == ["0", "1", "2", "start"]
    assert len((tmp_path / "survivor").read_text().split()) == 3
