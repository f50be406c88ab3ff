"""Tensors through the NumPy operations and back, without a copy on the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from monalign.kernels.cpu.floats import BFLOAT16


def to_numpy(value: Any) -> Any:
    """A tensor or dtype as NumPy's; bfloat16 as the integers that stand for it."""
    if isinstance(value, Tensor):
        coded = value.view(torch.uint16) if value.dtype is torch.bfloat16 else value
        return coded.numpy(force=True)
    if isinstance(value, torch.dtype):
        return BFLOAT16 if value is torch.bfloat16 else np.dtype(str(value).removeprefix("torch."))
    return value


def _to_torch(array: Any, like: Tensor) -> Tensor:
    tensor = torch.from_numpy(array)
    if tensor.dtype is torch.uint16:
        tensor = tensor.view(torch.bfloat16)
    return tensor if like.is_cpu else tensor.to(like.device)


def on_host(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of `host`'s functions; its results go to the first argument's device."""
    result = function(*map(to_numpy, arguments))
    if isinstance(result, tuple):
        return tuple([_to_torch(each, arguments[0]) for each in result])
    return _to_torch(result, arguments[0])


def new_empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """On the CPU from NumPy, whose huge pages are several times cheaper to touch than torch's."""
    if like.is_cpu:
        return _to_torch(np.empty(shape, to_numpy(dtype)), like)
    return like.new_empty(shape, dtype=dtype)
