"""Hyperparameter searches with KerasTuner, which only the modules of this package import."""

from typing import Literal

Method = Literal["bayesian", "hyperband", "random"]
