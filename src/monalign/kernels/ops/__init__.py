"""Each of `host`'s operations for tensors, as a torch op."""

from typing import Any

import torch

from monalign.kernels.ops.paths import best_path, dense_path, path_sum
from monalign.kernels.ops.scoring import (
    checked_padding,
    guidance_gradient,
    guidance_penalties,
    log_prior,
    pair_scores,
)
from monalign.kernels.ops.spans import clipped_means, durations_to_path, pool_spans, repeat

__all__ = [
    "best_path",
    "checked_padding",
    "clipped_means",
    "convert",
    "dense_path",
    "durations_to_path",
    "guidance_gradient",
    "guidance_penalties",
    "log_prior",
    "pair_scores",
    "path_sum",
    "pool_spans",
    "repeat",
]


def convert(values: Any) -> torch.Tensor:
    """Lengths or flags in any form as a tensor."""
    return values if isinstance(values, torch.Tensor) else torch.tensor(values)
