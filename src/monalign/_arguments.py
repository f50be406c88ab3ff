"""Checks on the types and shapes of arguments. Checks on values run beside the kernels."""

import sys
from typing import Any, Literal, TypeAlias

import numpy as np

from monalign.kernels import backend, status
from monalign.kernels.arrays import Array

# An integer for each item: an array, a tensor or a list; for a single matrix, an int.
Lengths: TypeAlias = Any
Invalid: TypeAlias = Literal["raise", "skip"]

_NUMPY_FLOATS = frozenset(map(np.dtype, (np.float16, np.float32, np.float64)))


def choice(name: str, value: str, options: dict[str, Any]) -> Any:
    if value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")
    return options[value]


_TOLERATED = {"raise": status.TOLERATE_NOTHING, "skip": status.TOLERATE_NO_PATH}


def tolerated(invalid: Invalid) -> Any:
    return choice("invalid", invalid, _TOLERATED)


def positive(name: str, value: float) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value}.")
    return float(value)


def check_array(name: str, array: Array) -> None:
    if isinstance(array, np.ndarray):
        return
    if "torch" not in sys.modules or not isinstance(array, sys.modules["torch"].Tensor):
        raise TypeError(
            f"{name} must be a NumPy array or a torch tensor, not {type(array).__name__}."
        )


def check_floats(name: str, array: Array) -> None:
    if isinstance(array, np.ndarray):
        supported = array.dtype in _NUMPY_FLOATS
    else:
        check_array(name, array)
        supported = array.is_floating_point() and array.element_size() > 1
    if not supported:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, not {array.dtype}.")


def batched_floats(name: str, array: Array, axes: str) -> Array:
    """A float array of `axes`, with a batch axis in front whether or not it came with one."""
    check_floats(name, array)
    if array.ndim not in (2, 3):
        raise ValueError(f"{name} must be [batch, {axes}] or [{axes}], not {list(array.shape)}.")
    return array if array.ndim == 3 else array[None]


def _kind(array: Array) -> str:
    if isinstance(array, np.ndarray):
        return str(array.dtype.kind)
    if array.is_floating_point() or array.is_complex():
        return "f"
    return "b" if array.dtype == sys.modules["torch"].bool else "i"


def lengths(name: str, values: Lengths, like: Array) -> Array:
    """One integer for each item of `like`, in its kind of array; None stays None."""
    if values is None:
        return None
    values = backend(like).convert(values)
    if values.ndim == 0:
        values = values[None]
    if values.shape != like.shape[:1]:
        raise ValueError(f"{name} must be [batch] = [{like.shape[0]}], not {list(values.shape)}.")
    if _kind(values) not in "iu" and like.shape[0]:
        raise TypeError(f"{name} must be integers, not {values.dtype}.")
    return values


def both_lengths(
    like: Array, frame_lengths: Lengths, token_lengths: Lengths
) -> tuple[Array, Array]:
    frames = lengths("frame_lengths", frame_lengths, like)
    return frames, lengths("token_lengths", token_lengths, like)


def lattice(
    scores: Array, frame_lengths: Lengths, token_lengths: Lengths, optional: Any
) -> tuple[Array, Array, Array, Array]:
    """The four arguments that define a lattice, batched and in the scores' kind of array."""
    batch = batched_floats("scores", scores, "frames, tokens")
    if optional is not None:
        optional = backend(scores).convert(optional)
        expected = (*scores.shape[:-2], scores.shape[-1])
        if optional.shape != expected:
            raise ValueError(
                f"optional must be {list(expected)}, a flag a token, not {list(optional.shape)}."
            )
        if _kind(optional) != "b":
            raise TypeError(f"optional must be boolean, not {optional.dtype}.")
        optional = optional if scores.ndim == 3 else optional[None]
    return batch, *both_lengths(batch, frame_lengths, token_lengths), optional
