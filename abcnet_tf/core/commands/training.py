"""The commands `train` and `tune`."""

from pathlib import Path
from typing import Any, get_args

import click

from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.options import COUNT, PATH, Decorator, data_argument, make_length_options, seed_option
from abcnet_tf.core.commands.printing import print_report, print_table
from abcnet_tf.core.io.model_files import MANIFEST_FILE, SEARCH_FILE
from abcnet_tf.core.system.output_files import read_json
from abcnet_tf.core.training.options import Precision, TrainingOptions
from abcnet_tf.core.tuning import Method


def make_train_command(config: CommandConfig) -> click.Command:
    """Return the command that calls the package's `train`."""

    @click.command("train")
    @data_argument
    @click.option("--out", type=PATH, required=True, help="The run directory. An interrupted run in it is resumed.")
    @_make_preset_option(config)
    @make_length_options("Train")
    @click.option("--patience", type=COUNT, metavar="N", help="Stop after this many epochs without improvement.")
    @click.option("--batch-size", type=COUNT, metavar="N", help="Events per step. Default: the preset's.")
    @click.option(
        "--precision",
        type=click.Choice(get_args(Precision)),
        default="auto",
        help="Default: mixed on GPUs that compute in bfloat16.",
    )
    @seed_option
    @config.get_extra_options("train")
    def run_train(data: tuple[Path, ...], out: Path, **options: Any) -> None:
        """Train a model on labelled files or directories."""
        _check_arguments(config, data, out / MANIFEST_FILE, options)
        config.import_package().train(data, out, **options)
        click.echo(f"Run: {out}")

    return run_train


def make_tune_command(config: CommandConfig) -> click.Command:
    """Return the command that calls the package's `tune`."""

    @click.command("tune")
    @data_argument
    @click.option("--out", type=PATH, required=True, help="The search directory. An interrupted search is resumed.")
    @_make_preset_option(config)
    @click.option("--trials", type=COUNT, metavar="N", help="The number of trials. Default: 20, or Hyperband's own.")
    @click.option(
        "--method",
        type=click.Choice(get_args(Method)),
        default="bayesian",
        help="How the next trial is chosen. Default: bayesian.",
    )
    @click.option(
        "--space", type=PATH, metavar="FILE", help='A JSON file of the values to try, such as {"k": [8, 16]}.'
    )
    @make_length_options("Train each trial")
    @seed_option
    @config.get_extra_options("tune")
    def run_tune(data: tuple[Path, ...], out: Path, space: Path | None, **options: Any) -> None:
        """Search for better hyperparameters with KerasTuner, on labelled data."""
        values = None if space is None else read_json(space)
        _check_arguments(config, data, out / SEARCH_FILE, options)
        report = config.import_package().tune(data, out, space=values, **options)
        if report is not None:
            trials, *_ = report.sections
            print_table([trials.header, *trials.rows])
            click.echo("The best trial, on events that the search never saw:")
            print_report(report, out / "report")
            click.echo(f"To train it: train DATA --model {out / 'settings.json'}")

    return run_tune


def _make_preset_option(config: CommandConfig) -> Decorator:
    presets = ", ".join(f"{name} ({comment})" if comment else name for name, comment in config.presets.items())
    return click.option(
        "--model", "preset", metavar="PRESET", help=f"The network and its schedule: {presets}; or a .json of settings."
    )


def _check_arguments(
    config: CommandConfig, data: tuple[Path, ...], manifest_path: Path, options: dict[str, Any]
) -> None:
    from abcnet_tf.core.system.locking import check_manifest

    TrainingOptions(epochs=options["epochs"], minutes=options["minutes"])
    config.check_data(data)
    config.check_preset(options["preset"], can_fine_tune="start" in options)
    config.check_models(options.get("start"))
    check_manifest(manifest_path, {})
