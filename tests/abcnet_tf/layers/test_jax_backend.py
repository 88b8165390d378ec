import os
import subprocess
import sys

import numpy as np
import pytest

from tests.helpers.jax_cases import JAX_CASES


@pytest.fixture(scope="module")
def jax_results(tmp_path_factory, pytestconfig):
    """Run the cases in a subprocess, because Keras selects its backend once per process."""
    path = tmp_path_factory.mktemp("jax") / "results.npz"
    subprocess.run(
        [sys.executable, "-m", "tests.helpers.jax_cases", path],
        env={**os.environ, "KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"},
        cwd=pytestconfig.rootpath,
        check=True,
        timeout=600,
    )
    with np.load(path) as results:
        assert results["backend"] == "jax"
        return dict(results)


@pytest.mark.parametrize("case", JAX_CASES)
def test_jax_matches_tensorflow(case, jax_results):
    np.testing.assert_allclose(jax_results[case.__name__], case(), atol=1e-4, equal_nan=False)
