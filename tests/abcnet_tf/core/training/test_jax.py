import os
import subprocess
import sys
from pathlib import Path

import pytest

#: The tests of what the backends implement separately.
SELECTION = "scheduled_rate or stock_fit or uninterrupted or batch_hook or custom_callback or options2"


def test_backend_specific_tests_pass_under_jax():
    pytest.importorskip("jax")
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("loop", "callbacks", "optimizers")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", SELECTION, *files]
    result = subprocess.run(command, env={**os.environ, "KERAS_BACKEND": "jax"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:]
