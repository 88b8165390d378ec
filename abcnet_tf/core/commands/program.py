"""The click group of both commands: logging, and errors in one line."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import click

from abcnet_tf.core.errors import InputError, summarize_error
from abcnet_tf.core.system.environment import import_minimal_keras, suppress_tensorflow_logs
from abcnet_tf.core.system.output_streams import STDERR, suppress_output


def suppress_stderr() -> AbstractContextManager[None]:
    """Return a context in which to import TensorFlow, which prints notices before it reads its log level."""
    return suppress_output(STDERR)


def import_keras() -> None:
    """Import Keras and its backend without their start-up notices."""
    with suppress_stderr():
        import_minimal_keras()


class Program(click.Group):
    """A command group that suppresses TensorFlow's logs, and reports a user's error in one line with status 1."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        super().__init__(*arguments, **options, context_settings=settings)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _translate_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        _configure_logging()
        with _translate_errors():
            return super().invoke(ctx)


def _configure_logging() -> None:
    suppress_tensorflow_logs()
    for library in ("tensorflow", "absl", "tf2onnx"):
        logging.getLogger(library).addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", module=r"(keras|tensorflow|tf_keras)")
    for package in ("abcnet_tf", "lcag_tf"):
        logger = logging.getLogger(package)
        logger.handlers = [logging.StreamHandler()]
        logger.propagate = False
        logger.setLevel(logging.INFO)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError, BrokenPipeError:
        raise
    except click.MissingParameter as error:
        usage = " ".join(error.ctx.get_usage().split()) if error.ctx else ""
        raise click.ClickException(f"{error.format_message()} {usage}") from error
    except click.UsageError as error:
        raise click.ClickException(str(InputError(error.format_message()))) from error
    except InputError as error:
        raise click.ClickException(str(error)) from error
    except OSError as error:
        raise click.ClickException(str(InputError(error.strerror or str(error), file=error.filename))) from error
    except MemoryError as error:
        raise click.ClickException(f"there is not enough memory ({summarize_error(error)})") from error
