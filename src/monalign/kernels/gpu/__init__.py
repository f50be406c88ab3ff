"""Triton kernels on CUDA tensors. Where they cannot run, the caller uses the CPU's."""

import warnings
from functools import cache
from importlib import import_module
from typing import Any

import torch

from monalign.kernels.gpu.plans import Unusable, most_tokens

_failures: list[str] = []


@cache
def _has_kernels(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and not torch.version.hip
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def attempt(name: str, scores: torch.Tensor, tokens: int, *arguments: Any) -> Any:
    """The result of the launcher with this name, or None if it cannot give one."""
    if not _has_kernels(scores.device) or _failures or not scores.numel():
        return None
    if tokens > most_tokens(scores.itemsize, summed=name == "path_sum"):
        return None
    try:
        return getattr(import_module("monalign.kernels.gpu.launchers"), name)(scores, *arguments)
    except (ImportError, Unusable) as error:
        _failures.append(str(error))
        warnings.warn(
            f"Triton does not work here, so monalign aligns on the CPU ({error})",
            RuntimeWarning,
            stacklevel=1,
        )
        return None
