"""Small samples of our own simulation, to try the package on."""

from pathlib import Path

from abcnet_tf.core.io.samples import get_sample_path

_HERE = Path(__file__).parent
PATHS = {"phasespace": _HERE / "phasespace" / "decays.h5", "b-decays": _HERE / "b_decays.h5"}


def sample_path(name: str) -> Path:
    """Find a sample that is installed with the package.

    Args:
        name: "b-decays", a file of 1,000 B decays; or "phasespace", a file of 500 toy decays, as from
            `lcag simulate phasespace decays.h5 --events 10 --seed 11 --topologies 50 --topology-seed 1`.

    Returns:
        The sample's path.
    """
    return get_sample_path(PATHS, name)
