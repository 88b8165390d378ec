"""Small samples of our own simulation, to try the package on."""

from pathlib import Path

from abcnet_tf.core.io.samples import get_sample_path

_HERE = Path(__file__).parent
PATHS = {"quark-gluon": _HERE / "quark_gluon", "pileup": _HERE / "pileup" / "dijets.h5"}


def sample_path(name: str) -> Path:
    """Find a sample that is installed with the package.

    Args:
        name: "quark-gluon", a directory with 1,500 training jets and 500 test jets; or "pileup", a file of 60 events.

    Returns:
        The sample's path.
    """
    return get_sample_path(PATHS, name)
