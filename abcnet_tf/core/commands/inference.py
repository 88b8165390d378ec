"""The commands `evaluate`, `predict` and `export`."""

from pathlib import Path
from typing import Any

import click

from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.options import data_argument, make_out_option, model_argument, training_events_option
from abcnet_tf.core.commands.printing import print_report
from abcnet_tf.core.system.environment import limit_intra_op_threads
from abcnet_tf.core.system.output_files import check_output_path


def make_evaluate_command(config: CommandConfig) -> click.Command:
    """Return the command that calls the package's `evaluate`."""

    @click.command("evaluate", epilog=config.model_help)
    @model_argument
    @data_argument
    @make_out_option("The directory for metrics.json, report.html and the plots.")
    @training_events_option
    @config.get_extra_options("evaluate")
    def run_evaluate(model: str, data: tuple[Path, ...], out: Path, **options: Any) -> None:
        """Evaluate a model on labelled data."""
        config.check_models(model)
        config.check_data(data)
        check_output_path(out, is_directory=True)
        limit_intra_op_threads()
        print_report(config.import_package().evaluate(model, data, out, **options), out)

    return run_evaluate


def make_predict_command(config: CommandConfig) -> click.Command:
    """Return the command that calls the package's `predict_blocks`."""

    @click.command("predict", epilog=config.model_help)
    @model_argument
    @data_argument
    @make_out_option("The file to write: .h5, .root or .parquet.")
    @config.get_extra_options("predict")
    def run_predict(model: str, data: tuple[Path, ...], out: Path, **options: Any) -> None:
        """Write a model's outputs, one row per event, in input order."""
        from abcnet_tf.core.io.prediction_files import check_prediction_path

        config.check_models(model)
        config.check_data(data)
        check_prediction_path(out)
        limit_intra_op_threads()
        row_count = 0
        names = []
        for predicted in config.import_package().predict_blocks(model, data, out, **options):
            row_count += len(predicted.block.events)
            names = list(predicted.outputs)
        click.echo(f"Wrote {row_count:,} rows of {', '.join(names)}: {out}")

    return run_predict


def make_export_command(config: CommandConfig) -> click.Command:
    """Return the command that calls the package's `export`."""

    @click.command("export", epilog=config.model_help)
    @model_argument
    @make_out_option("The directory to write.")
    @click.option(
        "--format",
        type=click.Choice(["savedmodel", "onnx"]),
        default="savedmodel",
        help="TensorFlow's SavedModel, the default, or ONNX, which needs the extra 'onnx'.",
    )
    @click.option(
        "--particles",
        type=click.IntRange(min=1),
        metavar="N",
        help="Fix the particle axis to N slots, so that no shape depends on the input values.",
    )
    def run_export(model: str, out: Path, format: str, particles: int | None) -> None:
        """Write a model for use without this package."""
        from abcnet_tf.core.system.extras import require_extra

        config.check_models(model)
        check_output_path(out, is_directory=True)
        if format == "onnx":
            require_extra("onnx")
        difference = config.import_package().export(model, out, format=format, particles=particles)
        click.echo(f"Exported, within {difference:.1g} of the Keras model: {out}")

    return run_export
