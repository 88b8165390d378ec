"""Printing reports to the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from abcnet_tf.core.reporting.report import Report


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_report(report: Report, directory: Path) -> None:
    """Print a report's headline figures, its notes, and the path of its page in `directory`."""
    print_table(report.summary())
    for note in report.notes:
        click.echo(note)
    click.echo(f"Report: {directory / 'report.html'}")
