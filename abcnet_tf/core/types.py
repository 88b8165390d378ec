"""Type aliases that all layers share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
#: Arrays by column name.
Columns = dict[str, Array]
#: A tensor of the Keras backend, or a symbolic `KerasTensor`.
Tensor = Any
