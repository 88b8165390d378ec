import os
import signal
import subprocess
import sys
import time

import filelock
import numpy as np
import pytest

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.errors import LockError, OutputError
from abcnet_tf.core.io.shards import simulate_in_shards

#: Two workers, each of which records its process id inside an unfinished output and then blocks.
BLOCKING_SCRIPT = """
import os, pathlib, time
from abcnet_tf.core.io.shards import simulate_in_shards
from abcnet_tf.core.system.output_files import write_atomically

def make_shard(size, seed):
    with write_atomically(f"out.h5.shards/{os.getpid()}"):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(300)

simulate_in_shards(make_shard, "out.h5", kind="toy", events=4, seed=0, shard_size=1, settings={}, workers=2)
"""


class ShardMaker:
    """Makes random shards, and raises `KeyboardInterrupt` after `max_count` of them."""

    def __init__(self, max_count=None):
        self.max_count = max_count
        self.count = 0

    def __call__(self, size, seed):
        if self.count == self.max_count:
            raise KeyboardInterrupt
        self.count += 1
        return Events(np.ones(size, dtype=int), {"x": np.random.default_rng(seed).random(size)})


def run_simulation(make_shard, out, **options):
    options = {"events": 45, "seed": 1, "workers": 1} | options
    return simulate_in_shards(make_shard, out, kind="toy", shard_size=10, settings={}, **options).particles["x"]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process_id):
    state = subprocess.run(["ps", "-o", "state=", "-p", process_id], capture_output=True, text=True).stdout.strip()
    return state not in ("", "Z")


@pytest.fixture
def interrupted_output(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_simulation(ShardMaker(max_count=3), tmp_path / "out.h5")
    assert not (tmp_path / "out.h5").exists()
    return tmp_path / "out.h5"


def test_interrupted_simulation_resumes_to_the_same_events(interrupted_output, tmp_path):
    make_shard = ShardMaker()
    actual = run_simulation(make_shard, interrupted_output)
    assert make_shard.count == 2
    assert len(set(actual)) == 45
    np.testing.assert_array_equal(actual, run_simulation(ShardMaker(), tmp_path / "whole.h5"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.h5", "whole.h5"]


def test_resuming_with_another_seed_is_rejected(interrupted_output):
    with pytest.raises(OutputError, match=r"`seed` \(stored: 1, requested: 2\)"):
        run_simulation(ShardMaker(), interrupted_output, seed=2)


def test_locked_simulation_is_rejected(interrupted_output):
    with filelock.FileLock(f"{interrupted_output}.shards/lock"), pytest.raises(LockError, match="another process"):
        run_simulation(ShardMaker(), interrupted_output)


def test_output_created_during_the_simulation_is_not_replaced(tmp_path):
    def make_shard(size, seed):
        (tmp_path / "out.h5").write_text("finished")
        return ShardMaker()(size, seed)

    with pytest.raises(OutputError, match="another writer"):
        run_simulation(make_shard, tmp_path / "out.h5")
    assert (tmp_path / "out.h5").read_text() == "finished"


@pytest.mark.parametrize("other", [{"seed": 0}, {"events": 30}])
def test_other_seeds_and_sizes_share_no_events(tmp_path, other):
    first = run_simulation(ShardMaker(), tmp_path / "a.h5")
    assert not set(first) & set(run_simulation(ShardMaker(), tmp_path / "b.h5", **other))


def test_events_do_not_depend_on_the_worker_count(tmp_path):
    def make_shard(size, seed):
        return Events(np.ones(size, dtype=int), {"x": np.random.default_rng(seed).random(size)})

    expected = run_simulation(make_shard, tmp_path / "a.h5")
    np.testing.assert_array_equal(run_simulation(make_shard, tmp_path / "b.h5", workers=2), expected)


def test_workers_see_no_gpu(tmp_path):
    def make_shard(size, seed):
        return Events(np.ones(size, dtype=int), {"x": np.full(size, os.environ.get("CUDA_VISIBLE_DEVICES") == "")})

    assert run_simulation(make_shard, tmp_path / "a.h5", workers=2).all()


def terminate_simulation(directory, signal_number):
    """Send a signal to a running simulation, and return the process ids of its workers."""
    with subprocess.Popen([sys.executable, "-c", BLOCKING_SCRIPT], cwd=directory, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: len(list(directory.glob("*.pid"))) == 2)
        process.send_signal(signal_number)
    return [path.stem for path in directory.glob("*.pid")]


def test_sigterm_leaves_no_worker_and_no_temporary_directory(tmp_path):
    assert not any(map(is_running, terminate_simulation(tmp_path, signal.SIGTERM)))
    assert list(tmp_path.rglob(".writing-*")) == []


def test_workers_exit_after_their_parent_is_killed(tmp_path):
    worker_ids = terminate_simulation(tmp_path, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, worker_ids)))
