"""JETS as in ESPnet 202304, where the loss adds the prior: [batch, frames, tokens]."""

import math

import torch
from torch import Tensor
from torch.nn import Conv1d

from monalign import _arguments
from monalign._arguments import Invalid
from monalign.dropin._ctc import ctc_loss
from monalign.kernels import ops, status
from monalign.nn.losses import binarization_loss, lengths_on_device
from monalign.scorers import distance_scores


def add_prior(log_p_attn: Tensor, text_lengths: Tensor, feats_lengths: Tensor) -> Tensor:
    """Add ESPnet's prior, which has as many trials as tokens: one more than it needs."""
    _, frames, tokens = log_p_attn.shape
    rows = lengths_on_device("feats_lengths", feats_lengths, log_p_attn, frames)
    columns = lengths_on_device("text_lengths", text_lengths, log_p_attn, tokens)
    prior: Tensor = ops.log_prior(rows, columns, frames, tokens, 1.0, 1)
    padded_frames = torch.arange(frames, device=rows.device) >= rows[:, None]
    prior.masked_fill_(padded_frames[:, :, None], -math.inf)
    return log_p_attn + prior.to(log_p_attn.dtype)


class AlignmentModule(torch.nn.Module):
    """Log probabilities of the tokens at each frame, by distance after a few convolutions."""

    def __init__(self, adim: int, odim: int) -> None:
        super().__init__()
        self.t_conv1 = Conv1d(adim, adim, 3, padding=1)
        self.t_conv2 = Conv1d(adim, adim, 1)
        self.f_conv1 = Conv1d(odim, adim, 3, padding=1)
        self.f_conv2 = Conv1d(adim, adim, 3, padding=1)
        self.f_conv3 = Conv1d(adim, adim, 1)

    def forward(self, text: Tensor, feats: Tensor, x_masks: Tensor | None = None) -> Tensor:
        """`text` and `feats` are [batch, length, channels]; `x_masks` is True on padded tokens."""
        tokens = self.t_conv2(self.t_conv1(text.mT).relu())
        frames = self.f_conv3(self.f_conv2(self.f_conv1(feats.mT).relu()).relu())
        scores: Tensor = distance_scores(frames.mT, tokens.mT)
        if x_masks is not None:
            scores = scores.masked_fill(ops.checked_padding(x_masks, "x_masks")[:, None], -math.inf)
        log_p_attn = scores.log_softmax(2)
        return (
            log_p_attn
            if torch.is_autocast_enabled(text.device.type)
            else log_p_attn.to(frames.dtype)
        )


def viterbi_decode(
    log_p_attn: Tensor, text_lengths: Tensor, feats_lengths: Tensor, *, invalid: Invalid = "raise"
) -> tuple[Tensor, Tensor]:
    """float32 durations, and the binarisation loss: the mean over the items of their own means."""
    lattice = _arguments.lattice(log_p_attn, feats_lengths, text_lengths, None)
    tolerated = max(_arguments.tolerated(invalid), status.NOT_FINITE)
    durations, _, statuses = ops.best_path(*lattice, True, tolerated)
    # An item with NaN scores gets one frame, through which NaN reaches the loss and its gradient.
    poisoned = statuses == status.NOT_FINITE
    durations[:, 0] += poisoned
    factors = torch.where(poisoned, math.nan, 1.0)
    frames = durations.sum(1)
    means = (
        binarization_loss(log_p_attn, durations, reduction="none") * factors / frames.clamp_min(1)
    )
    return durations * factors[:, None], means.sum() / frames.count_nonzero().clamp_min(1)


def average_by_duration(
    ds: Tensor, xs: Tensor, text_lengths: Tensor, feats_lengths: Tensor
) -> Tensor:
    """Each token's mean of [batch, frames], zeros included, in the type of `ds`; no gradient."""
    if xs.ndim == 3 and xs.shape[2] == 1:
        xs = xs[:, :, 0]
    if ds.ndim != 2 or xs.ndim != 2 or len(ds) != len(xs):
        raise ValueError(
            f"ds {list(ds.shape)} and xs {list(xs.shape)} must be "
            "[batch, tokens] and [batch, frames]."
        )
    lengths = _arguments.both_lengths(ds, feats_lengths, text_lengths)
    means: Tensor = ops.clipped_means(ds, xs, *lengths)
    return means


class ForwardSumLoss(torch.nn.Module):
    """The CTC loss after the prior is added, without a softmax. The gradient is the true one."""

    def __init__(self, cache_prior: bool = True) -> None:
        super().__init__()
        self.cache_prior = cache_prior  # The prior costs too little to keep.

    def forward(
        self, log_p_attn: Tensor, ilens: Tensor, olens: Tensor, blank_prob: float = 1 / math.e
    ) -> Tensor:
        scores = add_prior(log_p_attn, ilens, olens)
        return ctc_loss(scores, olens, ilens, math.log(blank_prob), normalize=False)
