"""The kernels, and the choice between them."""

from typing import Any

import numpy as np

from monalign.kernels import host
from monalign.kernels.arrays import Array


def backend(array: Array) -> Any:
    """The module with the operations for `array`: `host` for NumPy, `ops` for torch."""
    if isinstance(array, np.ndarray):
        return host
    from monalign.kernels import ops

    return ops
