from importlib.resources import files

import pytest

from abcnet_tf.core.io.event_files import read_events
from abcnet_tf.core.ops.packing import force_shape_mode


@pytest.fixture(scope="session")
def jets():
    """The jets that ship with the package."""
    return read_events(files("abcnet_tf") / "samples/quark_gluon" / "quark_gluon_train.h5", kind="jets")


@pytest.fixture(params=["dynamic", "static"])
def shape_mode(request):
    """Run the test once with dynamic and once with static shapes."""
    with force_shape_mode(request.param):
        yield request.param
