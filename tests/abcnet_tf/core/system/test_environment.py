import os
import subprocess
import sys

import pytest

import abcnet_tf
import lcag_tf
from abcnet_tf.core.system.environment import set_backend_defaults

PREDICT_PROGRAM = """
import importlib, sys
importlib.import_module(f"{sys.argv[1]}.cli").main(["predict", *sys.argv[2:]], standalone_mode=False)
unneeded = {"jax", "matplotlib", "pandas", "scipy.signal", "scipy.stats", "sklearn"}
print("Imported:", *sorted(unneeded.intersection(sys.modules)))
"""


def test_gpu_memory_growth_is_on_by_default(monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    set_backend_defaults()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


def test_user_setting_is_kept(monkeypatch):
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "false")
    set_backend_defaults()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "false"


@pytest.mark.parametrize(
    ("package", "name", "kind"), [(abcnet_tf, "quark-gluon", "jets"), (lcag_tf, "phasespace", "trees")]
)
def test_predict_command_imports_no_report_libraries(tmp_path, package, name, kind):
    abcnet_tf.write_events(tmp_path / "events.h5", package.load(package.sample_path(name))[:1], kind=kind)
    arguments = [package.__name__, name, tmp_path / "events.h5", "--out", tmp_path / "outputs.h5"]
    result = subprocess.run(
        [sys.executable, "-c", PREDICT_PROGRAM, *arguments], stdout=subprocess.PIPE, text=True, check=True
    )
    assert result.stdout.splitlines()[-1] == "Imported:"
