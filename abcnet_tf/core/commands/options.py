"""The arguments and options that several commands have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from abcnet_tf.core.errors import InputError
from abcnet_tf.core.system.output_files import check_output_path

#: Adds parameters to the function of a command.
type Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)
INDEX = click.IntRange(min=0)

model_argument = click.argument("model")
data_argument = click.argument("data", nargs=-1, required=True, type=PATH)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="The seed of all random numbers."
)
workers_option = click.option(
    "--workers", type=COUNT, metavar="N", help="The number of processes. Default: one per core."
)
training_events_option = click.option(
    "--include-training-events", is_flag=True, help="Also score the events that a run was trained on."
)


def make_out_option(description: str) -> Decorator:
    """Return the `--out` option of an output that must not exist yet."""
    return click.option("--out", type=PATH, required=True, help=f"{description} It must not exist yet.")


def make_length_options(action: str) -> Decorator:
    """Return `--epochs` and `--minutes`, whose help texts begin with `action`."""
    return combine_options(
        click.option(
            "--epochs", type=COUNT, metavar="N", help=f"{action} for this many epochs. Default: the preset's."
        ),
        click.option("--minutes", type=float, help=f"{action} for this long instead."),
    )


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies all of `decorators`, in the order in which the help lists them."""

    def apply_decorators(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def _check_simulation_path(_context: click.Context, _argument: click.Parameter, out: Path) -> Path:
    if out.suffix.lower() in (".root", ".parquet", ".npz", ".npy", ".csv", ".json", ".hepmc"):
        raise InputError("a simulation is written as HDF5, so end its name in .h5", file=out)
    check_output_path(out)
    return out


#: The file that a simulator writes.
simulation_argument = click.argument("out", type=PATH, callback=_check_simulation_path)
