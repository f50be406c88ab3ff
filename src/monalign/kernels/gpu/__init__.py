"""Triton kernels on CUDA tensors."""

from typing import Any


def launchers_for(scores: Any, tokens: int) -> Any:
    return None
