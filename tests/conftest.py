import os
from pathlib import Path

import pytest

import abcnet_tf  # noqa: F401 (it sets TensorFlow's defaults, so it comes first)

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # Compilation dominates the XLA tests.
for threads in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):  # Each core has a process.
    os.environ.setdefault(threads, "1")
pytest.register_assert_rewrite("tests.helpers.design")


#: The files that take longest, by `pytest --durations 0`. One of them at the end would leave the other cores idle.
SLOWEST_FILES = (
    "test_docs.py",
    "abcnet_tf/core/inference/test_export.py",
    "lcag_tf/models/test_presets.py",
    "abcnet_tf/test_commands.py",
    "lcag_tf/models/test_learning.py",
    "abcnet_tf/models/test_tagger.py",
    "abcnet_tf/core/training/test_distribute.py",
    "lcag_tf/models/test_particles.py",
    "abcnet_tf/test_pileup_commands.py",
    "abcnet_tf/models/test_segmenter.py",
    "lcag_tf/test_b_commands.py",
    "abcnet_tf/core/training/test_runs.py",
    "abcnet_tf/core/tuning/test_search.py",
    "abcnet_tf/simulate/test_quark_gluon.py",
    "abcnet_tf/test_shipped.py",
    "test_stored_formats.py",
)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would schedule the files with the most tests first.


def pytest_collection_modifyitems(items):
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(SLOWEST_FILES)))


@pytest.fixture(scope="session")
def samples():
    """The directory of other people's sample files, which are not part of this repository."""
    if "ABCNET_SAMPLES" not in os.environ:
        pytest.skip("ABCNET_SAMPLES is not set")
    return Path(os.environ["ABCNET_SAMPLES"])
