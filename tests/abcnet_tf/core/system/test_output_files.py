import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from abcnet_tf.core.errors import OutputError
from abcnet_tf.core.system.output_files import check_output_path, write_atomically, write_json

#: Writes 8 MB through each writer, in a process whose files are limited to 100 kB, and prints the errors.
FULL_DISK_SCRIPT = """
import resource
import numpy as np
import pyarrow.parquet, uproot
from abcnet_tf import Events, write_events
from abcnet_tf.core.data.dataset import Block
from abcnet_tf.core.errors import OutputError
from abcnet_tf.core.io.prediction_files import Predicted, write_predictions

values = np.random.default_rng(0).random((1000, 1000))
events = Events(np.ones(1000, int), {"x": values})
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for name in ("events.h5", "out.h5", "out.root", "out.parquet"):
    try:
        if name == "events.h5":
            write_events(name, events, kind="toy")
        else:
            list(write_predictions([Predicted(Block("a", 0, events), {"score": values})] * 3, name, {}))
    except OutputError as error:
        print(error)
"""
SIGTERM_SCRIPT = """
import os, signal, time
from abcnet_tf.core.system.output_files import write_atomically

with write_atomically("out") as path:
    path.write_text("half")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""


def run_script(script, directory):
    return subprocess.run([sys.executable, "-B", "-c", script], cwd=directory, capture_output=True, text=True)


def test_empty_directory_is_a_valid_output_directory_but_no_valid_file(tmp_path):
    check_output_path(tmp_path, is_directory=True)
    with pytest.raises(OutputError, match="already exists"):
        check_output_path(tmp_path)


def test_output_below_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="is not a writable directory"):
        check_output_path(tmp_path / "file" / "run", is_directory=True)


def test_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out") as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_slower_writer_does_not_replace_a_finished_directory(tmp_path):
    with pytest.raises(OutputError, match="another writer"), write_atomically(tmp_path / "out") as path:
        write_json(path / "metrics.json", "slow")
        write_json(tmp_path / "out" / "metrics.json", "fast")
    assert json.loads((tmp_path / "out" / "metrics.json").read_text()) == "fast"


def test_full_disk_names_the_output_and_leaves_nothing(tmp_path):
    result = run_script(FULL_DISK_SCRIPT, tmp_path)
    names = ("events.h5", "out.h5", "out.root", "out.parquet")
    assert result.stdout.splitlines() == [f"{name}: cannot be written (File too large)" for name in names]
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_sigterm_leaves_no_temporary_directory(tmp_path):
    assert run_script(SIGTERM_SCRIPT, tmp_path).returncode == 128 + signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "x.json", {"a": np.float32(0.5), "b": [np.nan, np.inf], "c": np.arange(2)})
    assert json.loads((tmp_path / "x.json").read_text()) == {"a": 0.5, "b": [None, None], "c": [0, 1]}
