"""`host`'s three operations with a recurrence, on tensors that stay on their device."""

import math
import struct
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from monalign.kernels import status
from monalign.kernels.arrays import inside
from monalign.kernels.gpu import retracing
from monalign.kernels.gpu.plans import Unusable, plan
from monalign.kernels.gpu.sweep import sweep

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_LATTICE_TYPES = torch.int64, torch.int64, torch.int8


def _launch(kernel: Any, like: Tensor, *arguments: Any, **constants: Any) -> None:
    """One program for each item, on the tensor's device and that device's current stream."""
    try:
        with torch.cuda.device_of(like):
            kernel[(len(like),)](*arguments, **constants)
    except Exception as error:
        raise Unusable(f"{type(error).__name__}: {error}") from error


class _Lattice(NamedTuple):
    frame_lengths: Tensor | None
    token_lengths: Tensor | None
    optional: Tensor | None

    @classmethod
    def on_device_of(cls, scores: Tensor, *parts: Tensor | None) -> "_Lattice":
        moved = (
            None
            if part is None
            else part.to(scores.device, dtype, non_blocking=scores.is_cuda).contiguous()
            for part, dtype in zip(parts, _LATTICE_TYPES, strict=True)
        )
        return cls(*moved)

    def arguments(self, scores: Tensor) -> list[Any]:
        """The sizes, then each part with whether it is given; a part that is not is never read."""
        arguments: list[Any] = list(scores.shape[1:])
        for part, dtype in zip(self, _LATTICE_TYPES, strict=True):
            arguments += [_placeholder(scores.device, dtype), 0] if part is None else [part, 1]
        return arguments

    def check(
        self, statuses: Tensor, tolerated: int, shape: torch.Size, from_mask: bool = False
    ) -> None:
        """Read the statuses back, unless every item without a path is to be skipped."""
        if (
            tolerated >= status.TOLERATE_NO_PATH
            or (found := statuses.numpy(force=True)).max(initial=0) <= tolerated
        ):
            return
        frames, tokens = (
            (torch.full(shape[:1], size) if part is None else part).numpy(force=True)
            for part, size in zip(self, shape[1:], strict=False)
        )
        optional = None if self.optional is None else self.optional.numpy(force=True)
        status.check(found, tolerated, shape, frames, tokens, optional, from_mask)


@cache
def _placeholder(device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.empty(0, device=device, dtype=dtype)


@cache
def _bits_of(value: float, dtype: torch.dtype) -> int:
    return int(torch.tensor(value, device="cpu").to(dtype).view(_BITS[dtype.itemsize]))


def _result_type(scores: Tensor) -> torch.dtype:
    return torch.promote_types(scores.dtype, torch.float32)


def _sweep(
    scores: Tensor,
    lattice: list[Any],
    records: Tensor,
    constants: dict[str, Any],
    *,
    logs: bool = False,
    advance: bool = False,
    blank: float = 0.0,
) -> tuple[Tensor, Tensor]:
    # Offsets within a tile have 32 bits; those of items and of tiles have 64.
    if 1 not in scores.stride()[1:] or max(scores.stride()[1:]) * constants["BLOCK"] >= 2**31:
        scores = scores.clone(memory_format=torch.contiguous_format)
    by_frame = scores.stride(2) == 1
    totals = scores.new_empty(len(scores), dtype=_result_type(scores))
    statuses = scores.new_empty(len(scores), dtype=torch.int8)
    coded = scores.view(torch.int16) if scores.itemsize == 2 else scores
    layout = coded, scores.stride(0), scores.stride(1 if by_frame else 2)
    rules = (
        int(scores.dtype is torch.bfloat16),
        int(logs),
        int(advance),
        *struct.unpack("q", struct.pack("d", blank)),
    )
    outputs = records, int(records.numel() > 0), totals, statuses
    _launch(sweep, scores, *layout, *lattice, *rules, *outputs, BY_FRAME=by_frame, **constants)
    return totals, statuses


def _search(
    scores: Tensor, lattice: _Lattice, advance: bool, logs: bool, out: Tensor
) -> tuple[Tensor, Tensor]:
    """Fill `out`, which holds zeros: durations, or a [batch, frames, tokens] view of a path."""
    batch, frames, tokens = scores.shape
    constants, arguments = plan(tokens, scores.itemsize, summed=False), lattice.arguments(scores)
    constants |= {"SUM": False, "BLANK": False, "PLAIN": lattice.optional is None}
    moves = scores.new_empty(batch, frames // constants["TILE"] + 1, tokens, dtype=torch.int16)
    totals, statuses = _sweep(scores, arguments, moves, constants, logs=logs, advance=advance)
    values = _bits_of(1, out.dtype), _bits_of(math.nan if out.is_floating_point() else 0, out.dtype)
    target = out.view(_BITS[out.itemsize]), *out.stride()[-2:], *values
    tile_bits = constants["TILE"].bit_length() - 1
    _launch(
        retracing.walk_back,
        scores,
        moves,
        statuses,
        *arguments,
        tile_bits,
        *target,
        DENSE=out.ndim == 3,
        num_warps=1,
    )
    return totals, statuses


def best_path(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    optional: Tensor | None,
    advance: bool,
    tolerated: int,
) -> tuple[Tensor, Tensor, Tensor]:
    lattice = _Lattice.on_device_of(scores, frame_lengths, token_lengths, optional)
    durations = scores.new_zeros(len(scores), scores.shape[2], dtype=torch.int64)
    totals, statuses = _search(scores, lattice, advance, False, durations)
    lattice.check(statuses, tolerated, scores.shape)
    return durations, totals, statuses


def _mask_lengths(mask: Tensor) -> tuple[Tensor, Tensor]:
    lengths = (
        mask.new_empty(len(mask), dtype=torch.int64),
        mask.new_empty(len(mask), dtype=torch.int64),
    )
    magnitude = 2 ** (8 * mask.itemsize - 1) - 1 if mask.is_floating_point() else -1
    layout = mask.view(_BITS[mask.itemsize]), *mask.stride(), *mask.shape[1:]
    _launch(retracing.mask_lengths, mask, *layout, magnitude, *lengths, BLOCK=1024)
    return lengths


def dense_path(
    scores: Tensor,
    mask: Tensor | None,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    advance: bool,
    tolerated: int,
    probabilities: bool,
    tokens_first: bool,
    dtype: torch.dtype,
) -> Tensor:
    path = out = scores.new_zeros(scores.shape, dtype=dtype)
    if tokens_first:
        scores, out, mask = scores.mT, out.mT, None if mask is None else mask.mT
    if mask is not None:
        frame_lengths, token_lengths = _mask_lengths(mask.to(scores.device))
    lattice = _Lattice.on_device_of(scores, frame_lengths, token_lengths, None)
    _, statuses = _search(scores, lattice, advance, probabilities, out)
    tolerated = max(tolerated, status.NOT_FINITE) if dtype.is_floating_point else tolerated
    lattice.check(statuses, tolerated, scores.shape, from_mask=mask is not None)
    return path


def _normalize(
    scores: Tensor, lattice: _Lattice, blank: float, totals: Tensor, gradient: Tensor
) -> None:
    """Change `totals` and `gradient` to those for a softmax over each frame's blank and tokens."""
    _, frames, tokens = scores.shape
    counted = (totals > -math.inf)[:, None]
    if lattice.frame_lengths is not None:
        counted = counted & inside(lattice.frame_lengths, frames)
    real = counted[:, :, None]
    if lattice.token_lengths is not None:
        real = real & inside(lattice.token_lengths, tokens)[:, None]
    scores = scores.to(totals.dtype).where(real, -math.inf)
    masses = scores.logsumexp(2).logaddexp(totals.new_full((), blank))
    masses = masses.where(masses < math.inf, math.nan).where(counted, 0)
    totals -= masses.sum(1)
    if gradient.numel():
        gradient -= scores.sub_(masses[:, :, None]).exp_()


def path_sum(
    scores: Tensor,
    frame_lengths: Tensor | None,
    token_lengths: Tensor | None,
    optional: Tensor | None,
    blank: float | None,
    tolerated: int,
    with_posteriors: bool,
    normalize: bool,
) -> tuple[Tensor, Tensor]:
    batch, frames, tokens = scores.shape
    lattice = _Lattice.on_device_of(scores, frame_lengths, token_lengths, optional)
    arguments, has_blank = lattice.arguments(scores), blank is not None
    constants = plan(tokens, scores.itemsize, summed=True) | {"BLANK": has_blank}
    dtype = _result_type(scores)
    shares = scores.new_empty(
        batch * with_posteriors, frames + 1, 1 + has_blank, tokens, dtype=dtype
    )
    totals, statuses = _sweep(
        scores, arguments, shares, constants | {"SUM": True, "PLAIN": False}, blank=blank or 0.0
    )
    gradient = scores.new_zeros(scores.shape if with_posteriors else (batch, 0, 0), dtype=dtype)
    if with_posteriors:
        _launch(retracing.flow_back, scores, shares, statuses, *arguments, gradient, **constants)
    if normalize and blank is not None:
        _normalize(scores, lattice, blank, totals, gradient)
    lattice.check(statuses, max(tolerated, status.NOT_FINITE), scores.shape)
    return totals, gradient
