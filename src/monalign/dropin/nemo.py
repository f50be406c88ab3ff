"""NeMo and FastPitch: [batch, 1, frames, tokens]; `in_lens` count tokens, `out_lens` frames."""

import numpy as np
import torch
from torch import Tensor

from monalign._arguments import Invalid, Lengths
from monalign.dropin._ctc import ctc_loss
from monalign.dropin._paths import attention_path, spans_between
from monalign.durations import average, expand
from monalign.kernels.arrays import Array
from monalign.priors import beta_binomial_prior


def mas_width1(log_attn_map: Array, *, invalid: Invalid = "raise") -> Array:
    """The best path through [frames, tokens] log probabilities, as 0/1."""
    return b_mas(log_attn_map[None, None], None, None, invalid=invalid)[0, 0]


def b_mas(
    b_log_attn_map: Array,
    in_lens: Lengths,
    out_lens: Lengths,
    width: int = 1,
    *,
    invalid: Invalid = "raise",
) -> Array:
    """The best paths through log probabilities, as 0/1."""
    return attention_path(b_log_attn_map, in_lens, out_lens, width, invalid, probabilities=False)


def binarize_attention_parallel(
    attn: Tensor, in_lens: Tensor, out_lens: Tensor, *, invalid: Invalid = "raise"
) -> Array:
    """The best paths through probabilities, as 0/1."""
    return attention_path(attn, in_lens, out_lens, 1, invalid, probabilities=True)


class ForwardSumLoss(torch.nn.Module):
    """The CTC loss after a softmax over a blank and each item's tokens."""

    def __init__(self, blank_logprob: float = -1, loss_scale: float = 1.0) -> None:
        super().__init__()
        self.blank_logprob, self.loss_scale = blank_logprob, loss_scale

    def forward(self, attn_logprob: Tensor, in_lens: Tensor, out_lens: Tensor) -> Tensor:
        scores = attn_logprob.squeeze(1)
        return self.loss_scale * ctc_loss(
            scores, out_lens, in_lens, self.blank_logprob, normalize=True
        )


class BinLoss(torch.nn.Module):
    """Minus the mean log of the soft attention along the hard one's path."""

    def __init__(self, loss_scale: float = 1.0) -> None:
        super().__init__()
        self.loss_scale = loss_scale

    def forward(self, hard_attention: Tensor, soft_attention: Tensor) -> Tensor:
        marks, tokens = hard_attention.max(-1, keepdim=True)
        on_path = soft_attention.gather(-1, tokens)
        on_path = on_path.to(torch.promote_types(on_path.dtype, torch.float32)).where(marks != 0, 1)
        frames = marks.sum(dtype=on_path.dtype).clamp_min(1)
        return on_path.clamp_min(1e-12).log().sum() * (-self.loss_scale / frames)


def beta_binomial_prior_distribution(
    phoneme_count: int, mel_count: int, scaling_factor: float = 1.0
) -> Array:
    """The prior as float32 probabilities, [frames, tokens]."""
    prior = beta_binomial_prior(
        frames=int(mel_count), tokens=int(phoneme_count), scale=scaling_factor
    )
    return np.exp(prior, out=prior)


def average_features(pitch: Tensor, durs: Tensor) -> Tensor:
    """Each token's mean of the non-zero frames of [batch, channels, frames]."""
    is_whole = not durs.is_floating_point()
    durations = durs if is_whole else spans_between(durs.float().nan_to_num(0).cumsum(1), None)
    means: Tensor = average(pitch.mT, durations, skip_zeros=True).mT.float()
    return means if is_whole else means.masked_fill(durs.isnan()[:, None], np.nan)


def regulate_len(
    durations: Tensor,
    enc_out: Tensor,
    pace: float = 1.0,
    mel_max_len: int | None = None,
    group_size: int = 1,
    dur_lens: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """[batch, tokens, channels] repeated by the rounded durations, and each item's frames."""
    repeats = (durations.detach().float().nan_to_num(0) / pace + 0.5).floor().long()
    if group_size > 1:
        if dur_lens is None:
            raise TypeError("a group_size above 1 needs dur_lens.")
        totals = repeats.sum(1, keepdim=True)
        last_tokens = dur_lens.to(repeats)[:, None] - 1
        repeats = repeats.scatter_add(
            1, last_tokens, (totals + 1) // group_size * group_size - totals
        )
    if mel_max_len is not None:
        repeats = spans_between(repeats.cumsum(1), mel_max_len)
    return expand(enc_out, repeats), repeats.sum(1)
