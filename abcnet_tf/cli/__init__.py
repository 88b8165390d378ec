"""The `abcnet` command."""

from pathlib import Path
from typing import Any

import click

from abcnet_tf.cli.data import labelled_data_options, make_reading_options
from abcnet_tf.cli.simulate import simulate_group
from abcnet_tf.core.commands import make_task_commands
from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.data import make_sample_command
from abcnet_tf.core.commands.options import PATH, combine_options, make_out_option, training_events_option
from abcnet_tf.core.commands.printing import print_report
from abcnet_tf.core.commands.program import Program
from abcnet_tf.core.system.environment import limit_intra_op_threads
from abcnet_tf.core.system.output_files import check_output_path
from abcnet_tf.samples import PATHS

_start_option = click.option(
    "--from", "start", metavar="MODEL", help="Fine-tune this run directory, .keras file or shipped model."
)

CONFIG = CommandConfig(
    package="abcnet_tf",
    data_spec="abcnet_tf.readers.specs:JET_DATA",
    presets={"residual": "the default", "kinematic": "for jets: the same, without ids", "paper": ""},
    extra_options={
        "train": combine_options(_start_option, labelled_data_options),
        "tune": labelled_data_options,
        "evaluate": labelled_data_options,
        "predict": make_reading_options(exclude=["flavours", "classes"]),
        "inspect": make_reading_options(exclude=["carry"]),
    },
)


@click.command("compare", epilog=CONFIG.model_help)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--data", multiple=True, required=True, type=PATH, help="A file or directory; may be repeated.")
@make_out_option("The directory for metrics.json, report.html and the plots.")
@training_events_option
@labelled_data_options
def run_compare(models: tuple[str, ...], data: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Evaluate several models on the same events, in one report."""
    from abcnet_tf.core.reporting.statistics import format_measurement

    CONFIG.check_models(*models)
    CONFIG.check_data(data)
    check_output_path(out, is_directory=True)
    limit_intra_op_threads()
    report = CONFIG.import_package().compare(models, data, out, **options)
    for name, metrics in report.metrics.get("models", {}).items():
        click.echo(f"AUC {format_measurement(metrics['auc'], metrics['auc_error'])}  {name}")
    print_report(report, out)


@click.group(
    cls=Program, commands=[*make_task_commands(CONFIG), run_compare, simulate_group, make_sample_command(PATHS)]
)
@click.version_option(package_name="abcnet-tf")
def main() -> None:
    """Tag jets and remove pileup with ABCNet."""
