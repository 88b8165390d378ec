"""A learned function of mass that can have very narrow peaks."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from abcnet_tf.core.types import Tensor
from lcag_tf.layers.base import Shape, check_minimum, register_serializable
from lcag_tf.ops.tensors import add_last_axis, gather_slices


@register_serializable
class MassTable(keras.layers.Layer):
    """f(x) = Σ_r g_r T_r[x / step_r mod rows]: lookup tables of x = ln m at several resolutions, with learned gains.

    A fine table wraps around many times. The coarser tables distinguish its peaks from their aliases.

    Args:
        units: The number of values in a row.
        steps: For each table, the distance in x between adjacent rows.
        rows: The number of rows of each table.
        interpolate: Whether to interpolate linearly between two rows. Otherwise the lower row is used, which is faster.
        pace: A factor on the gains, which raises the effective learning rate, since few examples reach each row.
        spread: The standard deviation of each table's initial output.
        **kwargs: Passed to `keras.layers.Layer`.

    Example:
        >>> MassTable(8)(np.log([[5.28, 1.86]])).shape
        TensorShape([1, 2, 8])
    """

    def __init__(
        self,
        units: int,
        steps: Sequence[float] = (0.08, 0.01, 1.25e-3, 1.6e-4, 2e-5),
        *,
        rows: int = 4096,
        interpolate: bool = True,
        pace: float = 5.0,
        spread: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_minimum(1, units=units, rows=rows)
        if not len(steps) or min(steps) <= 0:
            raise ValueError(f"`steps` must be one or more positive numbers. Received: steps={steps}")
        self.units = units
        self.steps = tuple(steps)
        self.rows = rows
        self.interpolate = interpolate
        self.pace = pace
        self.spread = spread
        initializer = keras.initializers.RandomNormal(stddev=spread / pace)
        self.tables = self.add_weight((len(steps), rows, units), initializer, name="tables")
        self.gains = self.add_weight((len(steps), 1, 1), "ones", name="gains")
        self.built = True

    def call(self, log_mass: Tensor) -> Tensor:
        """Look up f(x).

        Args:
            log_mass: x, of any shape. It receives no gradient.

        Returns:
            [..., units].
        """
        # Several tables get a leading axis. A single table needs neither that, nor offsets, nor a sum.
        has_table_axis = len(self.steps) > 1
        per_table_shape = (-1, *[1] * len(log_mass.shape)) if has_table_axis else ()
        periods = np.array(self.steps, np.float32).reshape(per_table_shape) * self.rows
        cycles = ops.stop_gradient(log_mass) * (1 / periods)
        position = (cycles - ops.floor(cycles)) * self.rows
        # Each table's first two rows are repeated at its end, for positions that round up to `rows`.
        tables = self.tables * (self.gains * self.pace)
        tables = ops.reshape(ops.concatenate([tables, tables[:, :2]], axis=1), [-1, self.units])
        indices = ops.clip(ops.cast(position, "int32"), 0, self.rows)  # A NaN must not give an index out of range.
        if has_table_axis:
            indices += np.arange(len(self.steps), dtype=np.int32).reshape(per_table_shape) * (self.rows + 2)
        values = gather_slices(tables, indices)
        if self.interpolate:
            values += (gather_slices(tables, indices + 1) - values) * add_last_axis(position - ops.floor(position))
        return ops.sum(values, axis=0) if has_table_axis else values

    def compute_output_shape(self, log_mass_shape: Shape) -> Shape:
        return (*log_mass_shape, self.units)

    def get_config(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("units", "rows", "interpolate", "pace", "spread")}
        return {**super().get_config(), **options, "steps": list(self.steps)}
