import pytest

from abcnet_tf.core.ops.packing import force_shape_mode


@pytest.fixture(params=["dynamic", "static"])
def shape_mode(request):
    """Runs a test on both packing paths."""
    with force_shape_mode(request.param):
        yield request.param
