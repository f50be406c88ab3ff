"""Super-MAS and its TorchScript versions: [batch, tokens, frames], on any device."""

import torch
from torch import Tensor

from monalign._arguments import Invalid
from monalign.dropin import glow
from monalign.dropin._paths import masked_path, product_type


def maximum_path(
    value: Tensor, mask: Tensor, dtype: torch.dtype = torch.float32, *, invalid: Invalid = "raise"
) -> Tensor:
    """The best path as 0/1 in `dtype`. Unlike theirs, this leaves `value` as it was."""
    path: Tensor = masked_path(value, mask, dtype, invalid, tokens_first=True)
    return path


def maximum_path1(logp: Tensor, attn_mask: Tensor, *, invalid: Invalid = "raise") -> Tensor:
    """The best path as 0/1; ties advance."""
    dtype = product_type(logp, attn_mask)
    path: Tensor = masked_path(logp, attn_mask, dtype, invalid, tokens_first=True, advance=True)
    return path


def maximum_path2(logp: Tensor, attn_mask: Tensor, *, invalid: Invalid = "raise") -> Tensor:
    """The best path as 0/1; ties stay."""
    return glow.maximum_path(logp, attn_mask, invalid=invalid)
