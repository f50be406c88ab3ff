"""VITS and Piper: [batch, frames, tokens]."""

from torch import Tensor

from monalign._arguments import Invalid
from monalign.dropin._paths import masked_path, path_of


def maximum_path(neg_cent: Tensor, mask: Tensor, *, invalid: Invalid = "raise") -> Tensor:
    """The best path as 0/1, in the shape and type of `neg_cent`."""
    path: Tensor = masked_path(neg_cent, mask, neg_cent.dtype, invalid, tokens_first=False)
    return path


def generate_path(duration: Tensor, mask: Tensor) -> Tensor:
    """The path for [batch, 1, tokens] durations, in the shape and type of `mask`."""
    path: Tensor = path_of(duration[:, 0], mask[:, 0], tokens_first=False)
    return path[:, None]
