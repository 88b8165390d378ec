"""Validation of the simulators' parameters."""

from abcnet_tf.core.errors import InputError


def check_fractions(**fractions: float) -> None:
    """Raise an `InputError` that names the first keyword argument outside the range from 0 to 1."""
    for name, value in fractions.items():
        if not 0 <= value <= 1:
            raise InputError(f"{name} must be a fraction from 0 to 1, such as 0.01 for 1%, not {value:g}")
