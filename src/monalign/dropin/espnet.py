"""Today's ESPnet, where the module adds the prior: [batch, frames, tokens]."""

import math

import torch
from torch import Tensor

from monalign.dropin import jets
from monalign.dropin._ctc import ctc_loss
from monalign.dropin.jets import average_by_duration, viterbi_decode
from monalign.nn.losses import guided_attention_loss
from monalign.nn.upsampling import blend

__all__ = [
    "AlignmentModule",
    "ForwardSumLoss",
    "GaussianUpsampling",
    "GuidedAttentionLoss",
    "GuidedMultiHeadAttentionLoss",
    "average_by_duration",
    "viterbi_decode",
]


class AlignmentModule(jets.AlignmentModule):
    """JETS's module with the prior added, and -inf in all the padding."""

    def __init__(self, adim: int, odim: int, cache_prior: bool = True) -> None:
        super().__init__(adim, odim)
        self.cache_prior = cache_prior  # The prior costs too little to keep.

    def forward(  # type: ignore[override]
        self,
        text: Tensor,
        feats: Tensor,
        text_lengths: Tensor,
        feats_lengths: Tensor,
        x_masks: Tensor | None = None,
    ) -> Tensor:
        return jets.add_prior(super().forward(text, feats, x_masks), text_lengths, feats_lengths)


class ForwardSumLoss(torch.nn.Module):
    """The CTC loss after a softmax over a blank and each item's tokens."""

    def forward(
        self, log_p_attn: Tensor, ilens: Tensor, olens: Tensor, blank_prob: float = 1 / math.e
    ) -> Tensor:
        return ctc_loss(log_p_attn, olens, ilens, math.log(blank_prob), normalize=True)


class GaussianUpsampling(torch.nn.Module):
    """Soft expansion with frames at whole times. Both masks are True on what is real."""

    def __init__(self, delta: float = 0.1) -> None:
        super().__init__()
        self.delta = delta

    def forward(
        self, hs: Tensor, ds: Tensor, h_masks: Tensor | None = None, d_masks: Tensor | None = None
    ) -> Tensor:
        ds = ds + (ds.sum() == 0)
        if h_masks is None:
            # Theirs: as long as all the items together.
            times = torch.arange(int(ds.nan_to_num(0).sum()), device=ds.device)
        else:
            times = torch.arange(h_masks.shape[-1], device=ds.device) * h_masks
        return blend(hs, ds, times, d_masks, self.delta)


class GuidedAttentionLoss(torch.nn.Module):
    """`alpha` times the mean penalty over the real cells. Nothing is kept between calls."""

    def __init__(self, sigma: float = 0.4, alpha: float = 1.0, reset_always: bool = True) -> None:
        super().__init__()
        self.sigma, self.alpha, self.reset_always = sigma, alpha, reset_always

    def _reset_masks(self) -> None:
        """Their users call this when `reset_always` is off; there are no masks to reset."""

    def forward(self, att_ws: Tensor, ilens: Tensor, olens: Tensor) -> Tensor:
        return self.alpha * guided_attention_loss(
            att_ws, frame_lengths=olens, token_lengths=ilens, sigma=self.sigma
        )


class GuidedMultiHeadAttentionLoss(GuidedAttentionLoss):
    """The same for [batch, heads, frames, tokens]."""
