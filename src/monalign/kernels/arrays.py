"""What lets one piece of code serve NumPy and torch, without loading torch for NumPy's users."""

from typing import Any, TypeAlias

import numpy as np

# A NumPy array or a torch tensor. Results are of the same kind as the input.
Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    """The array API for `array`. Imported on demand, as a search needs neither."""
    if isinstance(array, np.ndarray):
        import array_api_compat.numpy as numpy_api

        return numpy_api
    import array_api_compat.torch as torch_api

    return torch_api


def device_of(array: Array) -> Any:
    return "cpu" if isinstance(array, np.ndarray) else array.device


def inside(lengths: Array, size: int) -> Array:
    """[batch, size], true up to each length."""
    return namespace(lengths).arange(size, device=device_of(lengths)) < lengths[:, None]


def _fill(array: Array, where: Array, value: float) -> None:
    if isinstance(array, np.ndarray):
        np.copyto(array, value, where=where)
    else:
        array.masked_fill_(where, value)


def mark_padding(
    scores: Array,
    real_frames: Array | None,
    real_tokens: Array | None,
    padded_token: float = -np.inf,
) -> None:
    """Give padded tokens -inf and the rest of padded frames 0, as a softmax over tokens needs."""
    if real_frames is not None:
        _fill(scores, ~real_frames[:, :, None], 0)
    if real_tokens is not None:
        _fill(scores, ~real_tokens[:, None, :], padded_token)
