"""What the drop-ins for dense paths share. It loads torch only for tensors."""

from typing import Any

from monalign import _arguments
from monalign._arguments import Invalid, Lengths
from monalign.kernels import backend
from monalign.kernels.arrays import Array


def masked_path(
    scores: Array,
    mask: Array,
    dtype: Any,
    invalid: Invalid,
    *,
    tokens_first: bool,
    advance: bool = False,
) -> Array:
    """The best path within a 0/1 mask, in the layout of `scores`."""
    _arguments.check_floats("the scores", scores)
    if scores.ndim != 3 or (mask is not None and mask.shape != scores.shape):
        axes = "tokens, frames" if tokens_first else "frames, tokens"
        shapes = " and ".join(str(list(each.shape)) for each in (scores, mask) if each is not None)
        raise ValueError(f"the scores and the mask must both be [batch, {axes}], not {shapes}.")
    rules = advance, _arguments.tolerated(invalid), False, tokens_first, dtype
    return backend(scores).dense_path(scores, mask, None, None, *rules)


def product_type(scores: Array, mask: Array) -> Any:
    """The type of `scores * mask`."""
    if mask is None or mask.dtype == scores.dtype:
        return scores.dtype
    return (scores[:0] * mask[:0]).dtype


def attention_path(
    attention: Array,
    in_lens: Lengths,
    out_lens: Lengths,
    width: int,
    invalid: Invalid,
    *,
    probabilities: bool,
) -> Array:
    """The best path through [batch, 1, frames, tokens], by RAD-TTS's rules."""
    _arguments.check_floats("the attention", attention)
    if width != 1:
        raise ValueError(f"width must be 1, not {width}.")
    if attention.ndim != 4 or attention.shape[1] != 1:
        raise ValueError(
            f"the attention must be [batch, 1, frames, tokens], not {list(attention.shape)}."
        )
    scores = attention[:, 0]
    lengths = (
        _arguments.lengths("out_lens", out_lens, scores),
        _arguments.lengths("in_lens", in_lens, scores),
    )
    rules = True, _arguments.tolerated(invalid), probabilities, False, scores.dtype
    return backend(scores).dense_path(scores, None, *lengths, *rules)[:, None]


def spans_between(ends: Array, frames: Any) -> Array:
    """Whole durations from each token's end, cut off at `frames`."""
    ends = ends.long() if frames is None else ends.long().clamp(max=frames)
    return ends.diff(dim=1, prepend=ends.new_zeros(len(ends), 1))


def path_of(durations: Array, mask: Array, *, tokens_first: bool) -> Array:
    """The path within `mask`, for durations that may be fractional or run past its end."""
    frames = mask.shape[2 if tokens_first else 1]
    if durations.is_floating_point():
        ends = durations.detach().float().nan_to_num(0).cumsum(1).ceil()
    else:
        ends = durations.cumsum(1)
    spans = spans_between(ends, frames)
    return backend(mask).durations_to_path(spans, frames, mask.dtype, tokens_first).mul_(mask)
