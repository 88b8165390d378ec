"""Running the commands in the test process."""

from click.testing import CliRunner

from abcnet_tf.cli import main


def run_abcnet(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
