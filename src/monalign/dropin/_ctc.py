"""The forward-sum loss as others build it from `ctc_loss`."""

import math

from torch import Tensor

from monalign import _arguments
from monalign.kernels import ops, status


def ctc_loss(
    scores: Tensor, frame_lengths: Tensor, token_lengths: Tensor, blank: float, *, normalize: bool
) -> Tensor:
    """The mean over the batch of each item's loss per token; 0 for an item without a path."""
    scores, frames, tokens, _ = _arguments.lattice(scores, frame_lengths, token_lengths, None)
    rules = float(blank), status.TOLERATE_NO_PATH, False, normalize
    totals: Tensor = ops.path_sum(scores, frames, tokens, None, *rules)[0]
    losses: Tensor = totals.where(totals != -math.inf, 0) / -tokens.to(totals.device).clamp_min(1)
    return losses.mean()
