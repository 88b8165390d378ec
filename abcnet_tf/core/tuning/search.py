"""A resumable search: its directory, its trials as resumable runs, and its report."""

import json
import logging
import os
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

import keras_tuner
from keras_tuner.engine.trial import Trial

from abcnet_tf.core.data.dataset import compute_fingerprint
from abcnet_tf.core.data.events import Events
from abcnet_tf.core.data.splits import Splits
from abcnet_tf.core.errors import InputError, OutputError, add_error_context
from abcnet_tf.core.io.loading import DataSource
from abcnet_tf.core.io.model_files import SEARCH_FILE
from abcnet_tf.core.preset import Preset, Space
from abcnet_tf.core.reporting.report import Report
from abcnet_tf.core.settings import ResolvedPreset, apply_overrides, resolve_preset, write_settings
from abcnet_tf.core.system.locking import LOCK_FILE, check_manifest, lock_file, lock_output_directory
from abcnet_tf.core.system.output_files import PathArg, read_json, write_json
from abcnet_tf.core.system.subprocesses import CrashError, run_in_subprocess
from abcnet_tf.core.task import Task
from abcnet_tf.core.training.monitor import check_legacy_direction
from abcnet_tf.core.training.options import TrainingOptions
from abcnet_tf.core.training.progress import Direction, get_best_score
from abcnet_tf.core.training.run_directory import HISTORY_FILE, get_library_versions
from abcnet_tf.core.tuning import Method
from abcnet_tf.core.tuning.hypermodel import HyperModel, find_model_direction, get_declared_direction
from abcnet_tf.core.tuning.ranking import START_TRIAL, TrialResult, build_search_report, rank_trials
from abcnet_tf.core.tuning.tuner import Tuner, get_process_role, make_oracle
from abcnet_tf.core.workflows.models import load_task_model
from abcnet_tf.core.workflows.training import choose_preset_name, train_model
from abcnet_tf.core.workflows.warnings import collect_warnings

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
#: Hyperband counts in epochs. A trial's full time limit stands for this many.
_EPOCHS_PER_TIME_LIMIT = 9
#: The time that a worker waits for the chief's manifest.
_CHIEF_TIMEOUT_SECONDS = 3600


def tune_preset(
    task: Task[Any],
    source: DataSource,
    output_directory: PathArg,
    options: TrainingOptions | None = None,
    *,
    preset: PathArg | None = None,
    space: Space | None = None,
    method: Method = "bayesian",
    trials: int | None = None,
) -> Report | None:
    """Search for better settings than those of `preset`.

    Args:
        task: The task.
        source: Labelled data. Without validation and test splits, some events are held out.
        output_directory: The search directory. An interrupted search with the same settings and data is resumed.
        options: Its `epochs`, `minutes` and `seed` apply to each trial.
        preset: A preset's name, or a JSON file of settings. Default: the task's choice for the data.
        space: The values to try for each setting. Default: the preset's `space()`, and the learning rate.
        method: The search algorithm.
        trials: The number of trials. Default: 20, or as many as Hyperband requests.

    Returns:
        The report, or None on a worker of a parallel search.
    """
    options = options or TrainingOptions()
    return Search(
        task=task,
        source=source,
        output_directory=Path(output_directory),
        preset=preset or choose_preset_name(task, source),
        space=space,
        method=method,
        trials=trials,
        epochs=options.epochs,
        minutes=options.minutes,
        seed=options.seed,
    ).run_trials()


@dataclass(frozen=True, kw_only=True)
class Search:
    """The arguments of `tune_preset`. A copy is sent to each trial's process, which loads the data again."""

    task: Task[Any]
    source: DataSource
    output_directory: Path
    preset: PathArg
    space: Space | None
    method: Method
    trials: int | None
    epochs: int | None
    minutes: float | None
    seed: int

    def run_trials(self) -> Report | None:
        """Do this process's part of the search, and return the report unless the process is a worker."""
        if self.method not in get_args(Method):
            raise InputError(f"`method` must be one of {', '.join(get_args(Method))}, not '{self.method}'")
        if os.environ.get("TF_CONFIG"):
            raise InputError("a search is distributed by KerasTuner's chief and workers; unset TF_CONFIG")
        settings = self._get_settings()
        if get_process_role() == "worker":
            _wait_for_manifest(self._manifest_path)
        check_manifest(self._manifest_path, settings)
        splits = self._load_splits()
        assert splits.test is not None
        settings["data_fingerprint"] = _fingerprint_splits(splits)
        check_manifest(self._manifest_path, settings)
        hypermodel = HyperModel(self._start_preset, splits.training, self.space)
        metadata = {**splits.get_metadata(), "direction": self._direction, "versions": get_library_versions()}
        if get_process_role() == "worker":
            self._make_tuner(hypermodel).search()
            return None
        with lock_output_directory(self._manifest_path, settings, metadata):
            self.source.log_splits()
            tuner = self._make_tuner(hypermodel)
            tuner.search()
            results = [self._run_variant(START_TRIAL, self.output_directory / START_TRIAL, {}, None)]
            for name, trial in sorted(tuner.oracle.trials.items()):
                results.append(self._run_trial(hypermodel, trial, Path(tuner.get_trial_dir(name))))
            return self._write_results(results, hypermodel, splits.test)

    @cached_property
    def _resolved(self) -> ResolvedPreset[Preset]:
        return resolve_preset(self.preset, self.task.presets, self.task.data_spec.name)

    @cached_property
    def _direction(self) -> Direction:
        """The direction of the monitored metric. Any model is built in a subprocess, to leave the GPU to the trials."""
        manifest = read_json(self._manifest_path) if self._manifest_path.exists() else {}
        direction: Direction = (
            manifest.get("direction")
            or get_declared_direction(self._start_preset)
            or run_in_subprocess(self._make_picklable()._find_direction, preload=["keras"])
        )
        if manifest and "direction" not in manifest:
            check_legacy_direction(self._start_preset.schedule.monitor, direction, self.output_directory)
        return direction

    @property
    def _manifest_path(self) -> Path:
        return self.output_directory / SEARCH_FILE

    @property
    def _start_preset(self) -> Preset:
        return self._resolved.preset

    @property
    def _max_epochs(self) -> int:
        return self.epochs or (self._start_preset.schedule.epochs if self.minutes is None else _EPOCHS_PER_TIME_LIMIT)

    def _get_settings(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "task": self.task.data_spec.name,
            "preset": self._start_preset.get_settings(),
            "space": json.dumps(self._start_preset.space() if self.space is None else self.space),
            **{name: getattr(self, name) for name in ("method", "trials", "epochs", "minutes", "seed")},
        }

    def _load_splits(self) -> Splits:
        max_held_out = self._start_preset.schedule.validation_events
        return self.source.load_splits(max_held_out=max_held_out, seed=self.seed, with_test=True)

    def _find_direction(self) -> Direction:
        return find_model_direction(self._start_preset, self._load_splits().training)

    def _make_picklable(self) -> Search:
        data = self.source.data
        return replace(self, source=replace(self.source, data=data.in_memory() if isinstance(data, Events) else data))

    def _make_tuner(self, hypermodel: HyperModel) -> Tuner:
        def score_trial(trial: Trial, directory: Path) -> float | None:
            return self._run_trial(hypermodel, trial, directory).score

        space = keras_tuner.HyperParameters()
        hypermodel.get_overrides(space)
        objective = keras_tuner.Objective(self._start_preset.schedule.monitor, self._direction)
        oracle = make_oracle(
            self.method, objective, space, max_trials=self.trials, max_epochs=self._max_epochs, seed=self.seed
        )
        return Tuner(oracle, self.output_directory / "trials", score_trial)

    def _run_trial(self, hypermodel: HyperModel, trial: Trial, directory: Path) -> TrialResult:
        hp = trial.hyperparameters
        return self._run_variant(trial.trial_id, directory, hypermodel.get_overrides(hp), hp.values.get("tuner/epochs"))

    def _run_variant(self, name: str, directory: Path, overrides: dict[str, Any], epochs: int | None) -> TrialResult:
        """Train a variant in `directory`, unless its result is stored. `epochs` is Hyperband's budget for it."""
        minutes = self.minutes and self.minutes * (epochs or self._max_epochs) / self._max_epochs
        if self.minutes is None and (epochs := epochs or self.epochs):
            overrides = {**overrides, "schedule.epochs": epochs, "schedule.most_steps": None}
        result_path = directory / "outcome.json"
        run_directory = directory / "run"
        with lock_file(directory / LOCK_FILE, timeout=-1):
            if not result_path.exists():
                train = partial(
                    self._make_picklable()._train_variant, run_directory, overrides, minutes, self._direction
                )
                try:
                    result = run_in_subprocess(train, preload=["keras"])
                except CrashError as error:
                    result = {"failure": str(error)}
                write_json(result_path, result)
                summary = result.get("failure") or f"{self._start_preset.schedule.monitor} {result['score']:.4f}"
                log.info("Trial %s: %s", name, summary)
        return TrialResult(name, run_directory, overrides, minutes, **read_json(result_path))

    def _train_variant(
        self, run_directory: Path, overrides: dict[str, Any], minutes: float | None, direction: Direction
    ) -> dict[str, Any]:
        """Return the trial's `score` or `failure`. An error of the data or of the file system is raised instead."""
        splits = self._load_splits()
        check_manifest(self._manifest_path, {"data_fingerprint": _fingerprint_splits(splits)})
        if run_directory.exists():
            with lock_file(run_directory / LOCK_FILE, timeout=60):  # A killed search's process may still be saving.
                pass
        preset = apply_overrides(self._start_preset, overrides)
        options = TrainingOptions(minutes=minutes, seed=self.seed, verbose=False)
        try:
            train_model(self.task, splits, run_directory, options, preset=preset)
        except OSError, OutputError:
            raise
        except Exception as error:
            if isinstance(error, InputError) and error.file == run_directory:
                raise
            return {"failure": " ".join(str(error).split())[:300] or type(error).__name__}
        return {"score": get_best_score(read_json(run_directory / HISTORY_FILE)[preset.schedule.monitor], direction)}

    def _write_results(self, results: list[TrialResult], hypermodel: HyperModel, test_events: Events) -> Report:
        start = results[0]
        ranking = rank_trials(results, self._direction)
        if (best := ranking[0]).score is None:
            raise InputError(f"every trial failed: {start.failure}", file=self.output_directory)
        tested = [best] if start is best or start.score is None else [best, start]
        with add_error_context("the test events"):
            test_reports = {result.name: self._evaluate_trial(result, test_events) for result in tested}
        defaults = hypermodel.get_overrides(keras_tuner.HyperParameters())
        report = build_search_report(ranking, self._start_preset.schedule.monitor, defaults, test_reports)
        if not (self.output_directory / "report").exists():
            report.write(self.output_directory / "report")
        overrides = self._resolved.overrides | best.overrides
        write_settings(self.output_directory / "settings.json", self._resolved.name, overrides)
        return report

    def _evaluate_trial(self, result: TrialResult, events: Events) -> Report:
        model = load_task_model(self.task, result.run_directory)
        return self.task.build_report(model, events, collect_warnings(self.task, model, events))


def _fingerprint_splits(splits: Splits) -> str:
    return compute_fingerprint(*filter(None, (splits.training, splits.validation, splits.test)))


def _wait_for_manifest(manifest_path: Path) -> None:
    if not manifest_path.exists():
        log.info("Waiting for the chief to start")
    deadline = time.monotonic() + _CHIEF_TIMEOUT_SECONDS
    while not manifest_path.exists():
        if time.monotonic() > deadline:
            raise InputError(
                f"no chief started within {_CHIEF_TIMEOUT_SECONDS} s; it and its workers must share this directory",
                file=manifest_path.parent,
            )
        time.sleep(0.5)
