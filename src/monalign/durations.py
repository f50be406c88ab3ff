"""Moving between tokens and frames by durations.

Durations are [batch, tokens], or [tokens] for a single item: whole numbers, in any type.
"""

import math
from typing import Any

import numpy as np

from monalign import _arguments
from monalign.kernels import backend
from monalign.kernels.arrays import Array, device_of, namespace
from monalign.kernels.cpu.spans import MEAN, NONZERO_MEAN


def _batched(durations: Any, like: Array) -> Array:
    durations = backend(like).convert(durations)
    if durations.ndim not in (1, 2):
        raise ValueError(
            f"durations must be [batch, tokens] or [tokens], not {list(durations.shape)}."
        )
    return durations if durations.ndim == 2 else durations[None]


def _rows(
    name: str, values: Array, durations: Any
) -> tuple[Array, Array, tuple[int, ...], tuple[int, ...]]:
    """Values as [batch, length, channels], batched durations, and the axes around the length."""
    _arguments.check_array(name, values)
    durations = backend(values).convert(durations)
    axis, batch = durations.ndim - 1, _batched(durations, values)
    if values.ndim <= axis or values.shape[:axis] != durations.shape[:axis]:
        raise ValueError(
            f"{name} {list(values.shape)} and durations {list(durations.shape)} must share a batch."
        )
    before, after = tuple(values.shape[:axis]), tuple(values.shape[axis + 1 :])
    return (
        values.reshape(batch.shape[0], values.shape[axis], math.prod(after)),
        batch,
        before,
        after,
    )


def durations_to_path(durations: Array, *, frames: int | None = None, dtype: Any = None) -> Array:
    """The 0/1 path, [batch, frames, tokens], in float32 unless `dtype` is given.

    `frames` is the padded size, and defaults to the longest item's.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> monalign.durations_to_path(np.array([2, 0, 1]))
    array([[1., 0., 0.],
           [1., 0., 0.],
           [0., 0., 1.]], dtype=float32)
    """
    _arguments.check_array("durations", durations)
    if dtype is None:
        dtype = np.float32 if isinstance(durations, np.ndarray) else namespace(durations).float32
    path = backend(durations).durations_to_path(
        _batched(durations, durations), frames, dtype, False
    )
    return path if durations.ndim == 2 else path[0]


def expand(token_values: Array, durations: Array, *, frames: int | None = None) -> Array:
    """Repeat each token's value for its frames: [batch, tokens, ...] to [batch, frames, ...].

    The padding holds 0. `frames` is the padded size, and defaults to the longest item's.
    Differentiable in the values, whose type it keeps.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> monalign.expand(np.array([7, 8, 9]), np.array([2, 0, 1]))
    array([7, 7, 9])
    """
    rows, durations, before, after = _rows("token_values", token_values, durations)
    if rows.shape[1] != durations.shape[1]:
        raise ValueError(
            f"token_values has {rows.shape[1]} tokens, but durations has {durations.shape[1]}. "
            "Channels come last."
        )
    repeated = backend(rows).repeat(rows, durations, frames)
    return repeated.reshape(*before, repeated.shape[1], *after)


def average(frame_values: Array, durations: Array, *, skip_zeros: bool = False) -> Array:
    """The mean over each token's frames: [batch, frames, ...] to [batch, tokens, ...].

    A token without frames gets 0. `skip_zeros` leaves zeros out of the mean, as for the unvoiced
    frames of a pitch track. Differentiable in the values; float32, or float64 for float64.

    Examples
    --------
    >>> import numpy as np, monalign
    >>> pitch = np.array([100.0, 0.0, 110.0, 90.0, 80.0])
    >>> monalign.average(pitch, np.array([3, 0, 2]), skip_zeros=True)
    array([105.,   0.,  85.])
    """
    rows, durations, before, after = _rows("frame_values", frame_values, durations)
    xp = namespace(rows)
    rows = rows if rows.dtype == xp.float64 else xp.astype(rows, xp.float32, copy=False)
    means = backend(rows).pool_spans(rows, durations, NONZERO_MEAN if skip_zeros else MEAN)[0]
    return means.reshape(*before, durations.shape[1], *after)


def frame_tokens(durations: Array, frames: int) -> Array:
    """Each frame's token, and -1 in the padding."""
    xp = namespace(durations)
    numbers = xp.arange(1, durations.shape[-1] + 1, device=device_of(durations))
    return expand(xp.broadcast_to(numbers, durations.shape), durations, frames=frames) - 1
