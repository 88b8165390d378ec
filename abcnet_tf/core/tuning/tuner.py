"""KerasTuner's oracles and its chief-worker loop, made resumable after a kill at any moment."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import keras_tuner
from keras_tuner import oracles
from keras_tuner.engine.base_tuner import BaseTuner
from keras_tuner.engine.trial import Trial, TrialStatus
from sklearn.exceptions import ConvergenceWarning

from abcnet_tf.core.errors import InputError, LockError
from abcnet_tf.core.system.locking import lock_file
from abcnet_tf.core.system.output_files import write_json
from abcnet_tf.core.tuning import Method


def get_process_role() -> Literal["standalone", "chief", "worker"]:
    """Return this process's role in the search, from KerasTuner's environment variables."""
    names = [f"KERASTUNER_{name}" for name in ("ORACLE_IP", "ORACLE_PORT", "TUNER_ID")]
    if "KERASTUNER_ORACLE_IP" not in os.environ:
        return "standalone"
    if not all(name in os.environ for name in names):
        raise InputError(f"a parallel search needs all of {', '.join(names)}")
    return "chief" if "chief" in os.environ["KERASTUNER_TUNER_ID"] else "worker"


class _ResumableOracle(keras_tuner.Oracle):
    """Writes its state atomically, and requeues the trials that no live process is running."""

    tuner_ids: set[str]
    ongoing_trials: dict[str, Trial]

    def save(self) -> None:
        write_json(self._get_oracle_fname(), self.get_state())

    def _save_trial(self, trial: Trial) -> None:
        write_json(Path(self._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state())

    @keras_tuner.synchronized
    def requeue_trials(self, is_alive: Callable[[str], bool]) -> None:
        self.tuner_ids = set(filter(is_alive, self.tuner_ids))
        self.ongoing_trials = {name: trial for name, trial in self.ongoing_trials.items() if name in self.tuner_ids}
        running = {trial.trial_id for trial in self.ongoing_trials.values()}
        unfinished = {name for name, trial in self.trials.items() if trial.status == TrialStatus.RUNNING}
        self._retry_queue = sorted(unfinished - running, reverse=True)


class _BayesianOracle(_ResumableOracle, oracles.BayesianOptimizationOracle):
    def populate_space(self, trial_id: str) -> Any:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Raised when there are few trials.
            choice = super().populate_space(trial_id)
        # Trials are seeded, so duplicate values would repeat a result.
        return self._random_populate_space() if choice["values"] and self._duplicate(choice["values"]) else choice


class _HyperbandOracle(_ResumableOracle, oracles.HyperbandOracle):
    pass


class _RandomOracle(_ResumableOracle, oracles.RandomSearchOracle):
    pass


def make_oracle(
    method: Method,
    objective: keras_tuner.Objective,
    space: keras_tuner.HyperParameters,
    *,
    max_trials: int | None,
    max_epochs: int,
    seed: int,
) -> keras_tuner.Oracle:
    """Return an oracle that tolerates any number of failed trials. `max_epochs` applies to Hyperband only."""
    shared: dict[str, Any] = {"hyperparameters": space, "seed": seed + 1, "max_consecutive_failed_trials": sys.maxsize}
    if method == "hyperband":
        oracle = _HyperbandOracle(objective, max_epochs=max_epochs, **shared)
        oracle.max_trials = max_trials
        return oracle
    max_trials = max_trials or 20
    if method == "random":
        return _RandomOracle(objective, max_trials, **shared)
    # KerasTuner's default is three random trials for each hyperparameter, which would be all of a small search.
    random_trial_count = max(3, min(max_trials // 3, 3 * len(space.space)))
    return _BayesianOracle(objective, max_trials, num_initial_points=random_trial_count, **shared)


class Tuner(BaseTuner):
    """Runs an oracle's trials in this process or on workers. The chief detects a worker's exit by its lock file.

    Args:
        oracle: The result of `make_oracle`.
        directory: The directory of the oracle's state and of the trials.
        score_trial: Runs a trial in its directory, and returns its score, or None if it fails.
    """

    def __init__(
        self, oracle: keras_tuner.Oracle, directory: Path, score_trial: Callable[[Trial, Path], float | None]
    ) -> None:
        super().__init__(oracle, directory=str(directory.parent), project_name=directory.name)
        self._score_trial = score_trial
        if get_process_role() != "worker":
            oracle.verbose = 0
            if (directory / "oracle.json").exists():
                oracle.reload()
                oracle.requeue_trials(lambda _: False)

    def search(self) -> None:
        if (done_path := Path(self.project_dir, "done")).exists():
            return
        if get_process_role() == "worker":
            with lock_file(self._get_lock_path(self.tuner_id), timeout=5):
                super().search()
            return
        if get_process_role() == "chief" and not self._has_assigned_all_trials():
            self._serve_workers()
        # On a chief, this runs the trials of workers that exited after the last trial was assigned.
        while (trial := self.oracle.create_trial(self.tuner_id)).status == TrialStatus.RUNNING:
            self._try_run_and_update_trial(trial)
            self.on_trial_end(trial)
        done_path.touch()

    def _try_run_and_update_trial(self, trial: Trial) -> None:
        """KerasTuner's implementation would record any error, such as a full disk, as a failure of the trial."""
        score = self._score_trial(trial, Path(self.get_trial_dir(trial.trial_id)))
        if score is not None:
            self.oracle.update_trial(trial.trial_id, {self.oracle.objective.name: score})
        trial.status = TrialStatus.FAILED if score is None else TrialStatus.COMPLETED

    def pre_create_trial(self) -> None:
        time.sleep(0.2)  # An idle worker polls the chief.

    def save(self) -> None:
        if get_process_role() != "worker":
            self.oracle.save()

    def _has_assigned_all_trials(self) -> bool:
        return self.oracle.remaining_trials() == 0 and not self.oracle._retry_queue

    def _serve_workers(self) -> None:
        stop_event = threading.Event()

        def monitor_workers() -> None:
            while not stop_event.wait(1):
                self.oracle.requeue_trials(self._is_worker_alive)

        monitor_thread = threading.Thread(target=monitor_workers, daemon=True)
        monitor_thread.start()
        try:
            super().search()
        finally:
            stop_event.set()
            monitor_thread.join()

    def _is_worker_alive(self, worker_id: str) -> bool:
        try:
            with lock_file(self._get_lock_path(worker_id)):
                return False
        except LockError:
            return True

    def _get_lock_path(self, worker_id: str) -> Path:
        return Path(self.project_dir, "workers", quote(worker_id, safe=""), "lock")
