"""The commands that `abcnet` and `lcag` share. Nothing heavy is imported until one of them runs."""

import click

from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.data import make_inspect_command
from abcnet_tf.core.commands.inference import make_evaluate_command, make_export_command, make_predict_command
from abcnet_tf.core.commands.training import make_train_command, make_tune_command


def make_task_commands(config: CommandConfig) -> list[click.Command]:
    """Return train, tune, evaluate, predict, export and inspect, which call the package's functions of those names."""
    factories = (
        make_train_command,
        make_tune_command,
        make_evaluate_command,
        make_predict_command,
        make_export_command,
        make_inspect_command,
    )
    return [make_command(config) for make_command in factories]
