"""The `lcag` command."""

from pathlib import Path
from typing import Any

import click

import lcag_tf
from abcnet_tf.core.commands import make_task_commands
from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.data import make_sample_command
from abcnet_tf.core.commands.options import INDEX, PATH, make_out_option, model_argument
from abcnet_tf.core.commands.program import Program
from lcag_tf.cli.simulate import simulate_group
from lcag_tf.samples import PATHS


def _parse_reading(_context: click.Context, _option: click.Parameter, roots: tuple[str, ...]) -> Any:
    return lcag_tf.Reading(roots=roots) if roots else None


_reading_option = click.option(
    "--root",
    "reading",
    multiple=True,
    callback=_parse_reading,
    metavar="PARTICLE",
    help="The particle whose trees are read from HepMC files, by name or PDG id. Default: B0 and B+.",
)

CONFIG = CommandConfig(
    package="lcag_tf",
    data_spec="lcag_tf.data.spec:TREE_DATA",
    presets={
        "subset": "the default",
        "subset-ids": "the default for leaves with ids",
        **dict.fromkeys(["paper", "nri-small", "no-blocks", "transformer", "gap"], ""),
    },
    extra_options=dict.fromkeys(["train", "tune", "evaluate", "predict", "inspect"], _reading_option),
)


@click.command("draw", epilog=CONFIG.model_help)
@model_argument
@click.argument("data", type=PATH)
@click.option("--event", type=INDEX, default=0, metavar="N", help="The index of the event. Default: 0, the first.")
@make_out_option("The drawing to write: .svg, .pdf or .png.")
@_reading_option
def run_draw(model: str, data: Path, out: Path, **options: Any) -> None:
    """Draw one event's predicted tree, beside any true one."""
    from lcag_tf.evaluation.drawing import check_drawing_path

    CONFIG.check_models(model)
    CONFIG.check_data([data])
    check_drawing_path(out)
    CONFIG.import_package().draw(model, data, out, **options)
    click.echo(f"Drawing: {out}")


@click.group(cls=Program, commands=[*make_task_commands(CONFIG), run_draw, simulate_group, make_sample_command(PATHS)])
@click.version_option(package_name="abcnet-tf")
def main() -> None:
    """Reconstruct decay trees from the four-momenta of their leaves."""
