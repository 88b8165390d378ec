"""Running the `lcag` command in the test's process."""

from contextlib import chdir

import h5py
from click.testing import CliRunner

from lcag_tf.cli import main


def run_lcag(directory, command_line, *arguments, expect_success=True):
    """Run the command in `directory`, and check its exit code. `arguments` may contain spaces."""
    with chdir(directory):
        result = CliRunner().invoke(main, [*command_line.split(), *map(str, arguments)], catch_exceptions=False)
    assert (result.exit_code == 0) == expect_success, result.output
    return result


def read_predictions(path):
    """Return the datasets of an HDF5 file by name."""
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}
