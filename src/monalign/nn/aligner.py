"""A module that learns an alignment inside a text-to-speech model."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from monalign import _arguments
from monalign._arguments import Invalid, Lengths
from monalign.alignment import search
from monalign.kernels import ops, status
from monalign.kernels.arrays import inside
from monalign.nn.losses import lengths_on_device
from monalign.scorers import gaussian_scores

_STATES, _MOST_CEPSTRA = 3, 13
# Neighbouring frames are far from independent. Counting them less also keeps the early posteriors
# wide, which is what lets a flat start converge without a prior or a schedule.
_WEIGHT = 0.25


class Aligned(NamedTuple):
    """What `Aligner` returns.

    Attributes
    ----------
    durations : int64 [batch, tokens]
        Each row sums to its frames; to 0 for an item that is skipped or holds NaN.
    loss : scalar
        Minus the log likelihood over all paths, per frame and feature. Add it to the model's loss.
    losses : [batch]
        The same for each item; a high one hints at a wrong transcript.
    posteriors : [batch, frames, tokens]
        The soft alignment, without a gradient.
    """

    durations: Tensor
    loss: Tensor
    losses: Tensor
    posteriors: Tensor


def _features(mels: Tensor, lengths: Tensor, cepstra: int) -> Tensor:
    """Cepstra and their slopes, standardised over each item's own frames."""
    _, frames, channels = mels.shape
    real = inside(lengths, frames)[:, :, None]
    bands, orders = (
        torch.arange(size, device=mels.device, dtype=mels.dtype) for size in (channels, cepstra)
    )
    levels = mels.where(real, 0) @ torch.cos((bands[:, None] + 0.5) * orders * (math.pi / channels))
    after = levels.roll(-1, 1).where(inside(lengths - 1, frames)[:, :, None], levels)
    before = torch.cat([levels[:, :1], levels[:, :-1]], 1)
    features = torch.cat([levels, after - before], 2).where(real, 0)
    count = lengths.clamp_min(1)[:, None, None]
    centred = (features - features.sum(1, keepdim=True) / count).where(real, 0)
    return centred * (centred.square().sum(1, keepdim=True) / count + 1e-6).rsqrt()


def _whole_durations(expected: Tensor, required: Tensor, frames: Tensor) -> Tensor:
    """Round each boundary's posterior mean, keeping the sum and each required token's frame."""
    spare = (frames - required.sum(1))[:, None]
    ends = (expected - required).clamp_min(0).cumsum(1)
    ends = (ends / ends[:, -1:].clamp_min(1e-6) * spare).round().long()
    return ends.diff(dim=1, prepend=torch.zeros_like(spare)) + required


class Aligner(torch.nn.Module):
    """From token embeddings and mel frames to durations, and a loss that trains the alignment.

    Each token predicts the means of three Gaussian states over the frames' cepstra; all states
    share one full covariance. Only the middle state needs a frame. An item's result depends on
    neither its batch nor its padding, and training and evaluation modes are the same.

    Parameters
    ----------
    token_channels, frame_channels : int
        The sizes of the embeddings and of the frames.

    Examples
    --------
    >>> import torch
    >>> from monalign import nn
    >>> aligner = nn.Aligner(token_channels=64, frame_channels=80)
    >>> tokens, mels = torch.randn(2, 5, 64), torch.randn(2, 30, 80)
    >>> aligned = aligner(tokens, mels, frame_lengths=[30, 20], token_lengths=[5, 4])
    >>> aligned.durations
    tensor([[6, 6, 6, 6, 6],
            [5, 5, 5, 5, 0]])
    >>> aligned.loss.backward()
    """

    def __init__(self, token_channels: int, frame_channels: int) -> None:
        super().__init__()
        self.token_channels, self.frame_channels = token_channels, frame_channels
        features = 2 * min(frame_channels, _MOST_CEPSTRA)
        # For a token's centre, then for each state's offset from it. Zeros are the flat start.
        self.weight = torch.nn.Parameter(torch.zeros((1 + _STATES) * features, token_channels))
        self.bias = torch.nn.Parameter(torch.zeros((1 + _STATES) * features))
        # The upper triangle of the whitening matrix, with the log of its diagonal.
        self.whitening = torch.nn.Parameter(torch.zeros(features, features))

    def extra_repr(self) -> str:
        return f"token_channels={self.token_channels}, frame_channels={self.frame_channels}"

    def _check(self, tokens: Tensor, frames: Tensor) -> None:
        _arguments.check_floats("tokens", tokens)
        _arguments.check_floats("frames", frames)
        channels = self.token_channels, self.frame_channels
        if not (
            tokens.ndim == frames.ndim == 3
            and len(tokens) == len(frames)
            and (tokens.shape[2], frames.shape[2]) == channels
        ):
            raise ValueError(
                f"tokens {list(tokens.shape)} and frames {list(frames.shape)} must be "
                f"[batch, tokens, {channels[0]}] and [batch, frames, {channels[1]}]."
            )

    def _scores(
        self, tokens: Tensor, frames: Tensor, frame_lengths: Tensor, real: Tensor
    ) -> Tensor:
        """Log likelihoods, [batch, frames, tokens * states]."""
        dtype = torch.promote_types(self.weight.dtype, torch.float32)
        weight, bias, whitening = (
            each.to(dtype) for each in (self.weight, self.bias, self.whitening)
        )
        embeddings = torch.layer_norm(tokens.to(dtype).where(real[:, :, None], 0), tokens.shape[2:])
        parts = torch.nn.functional.linear(embeddings, weight, bias).unflatten(2, (1 + _STATES, -1))
        means = (parts[:, :, :1] + 0.5 * parts[:, :, 1:]).flatten(1, 2)
        features = _features(frames.detach().to(dtype), frame_lengths, len(whitening) // 2)
        matrix = whitening.triu(1) + whitening.diagonal().exp().diag_embed()
        scores: Tensor = gaussian_scores(features @ matrix, means @ matrix)
        return scores + whitening.diagonal().sum()

    def forward(
        self,
        tokens: Tensor,
        frames: Tensor,
        *,
        frame_lengths: Lengths = None,
        token_lengths: Lengths = None,
        optional: Tensor | None = None,
        invalid: Invalid = "raise",
    ) -> Aligned:
        """Align [batch, tokens, channels] embeddings with [batch, frames, channels] log mels.

        The other arguments are those of `monalign.search`. No gradient flows to the frames.
        """
        self._check(tokens, frames)
        shape = len(tokens), frames.shape[1], tokens.shape[1]
        rows = lengths_on_device("frame_lengths", frame_lengths, frames, shape[1])
        columns = lengths_on_device("token_lengths", token_lengths, tokens, shape[2])
        # A search of zeros reports an item without a path in tokens, rather than in states.
        zeros = frames.new_zeros(shape[2]).expand(shape)
        fits = search(
            zeros, frame_lengths=rows, token_lengths=columns, optional=optional, invalid=invalid
        ).valid
        required = real = inside(columns, shape[2])
        if optional is not None:
            required = real & ~ops.convert(optional).to(real.device)
        is_middle = torch.arange(_STATES, device=real.device) == _STATES // 2
        skippable = ~(required[:, :, None] & is_middle).flatten(1)

        with torch.autocast(frames.device.type, enabled=False):
            scores = _WEIGHT * self._scores(tokens, frames, rows, real)
        lattice = rows, _STATES * columns, skippable, None
        totals, of_states = ops.path_sum(scores, *lattice, status.TOLERATE_NO_PATH, True)
        posteriors = of_states[:, :, 0::3] + of_states[:, :, 1::3] + of_states[:, :, 2::3]
        durations = _whole_durations(posteriors.sum(1).nan_to_num(0), required.long(), rows)
        sums = totals.where(fits, 0) / (-_WEIGHT * len(self.whitening))
        loss = sums.sum() / (rows * fits).sum().clamp_min(1)
        return Aligned(
            durations * totals.isfinite()[:, None], loss, sums / rows.clamp_min(1), posteriors
        )
