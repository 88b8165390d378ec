"""The commands `inspect` and `sample`."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from abcnet_tf.core.commands.config import CommandConfig
from abcnet_tf.core.commands.options import data_argument
from abcnet_tf.core.errors import InputError


def make_inspect_command(config: CommandConfig) -> click.Command:
    """Return the command that prints the package's `inspect` of each file."""

    @click.command("inspect")
    @data_argument
    @config.get_extra_options("inspect")
    def run_inspect(data: tuple[Path, ...], **options: Any) -> None:
        """Summarize data files, and report what is suspect in them."""
        files = config.find_files(data)
        errors = []
        for path in files.get_paths(None):
            try:
                click.echo(import_module(config.package).inspect(path, **options))
            except InputError as error:
                errors.append(error)
        for later_error in errors[1:]:
            click.echo(f"Error: {later_error}", err=True)
        if errors:
            raise errors[0]
        click.echo(files.describe_splits(), err=True)

    return run_inspect


def make_sample_command(paths: Mapping[str, Path]) -> click.Command:
    """Return the command that prints one of `paths`."""

    @click.command("sample")
    @click.argument("name", type=click.Choice(list(paths)))
    def print_sample_path(name: str) -> None:
        """Print the path of a small sample, to give as DATA.

        Each is our own simulation, and is named after the shipped model that suits it.
        """
        click.echo(paths[name])

    return print_sample_path
