"""What a kernel reports for each item, and the errors that users get for it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

OK = 0
NOT_FINITE = 1
FORBIDDEN = 2
TOO_FEW_FRAMES = 3
NO_TOKENS = 4
BAD_LENGTH = 5

# A call tolerates every status up to one of these.
TOLERATE_NOTHING = OK
TOLERATE_NO_PATH = NO_TOKENS


class AlignmentError(ValueError):
    """An item has no path. The message gives the item, the cause and the remedy."""


def _subject(item: int, frame_lengths: NDArray[Any], token_lengths: NDArray[Any]) -> str:
    return f"item {item} ({frame_lengths[item]} frames, {token_lengths[item]} tokens)"


def check_lengths(
    frames: int, tokens: int, frame_lengths: NDArray[Any], token_lengths: NDArray[Any]
) -> None:
    """Raise for the first item whose lengths do not fit axes of these sizes."""
    wrong = (np.minimum(frame_lengths, token_lengths) < 0) | (frame_lengths > frames)
    wrong |= token_lengths > tokens
    if not np.count_nonzero(wrong):
        return
    item = int(wrong.argmax())
    if min(frame_lengths[item], token_lengths[item]) < 0:
        remedy = "Lengths cannot be negative."
    elif frame_lengths.max() <= tokens and token_lengths.max() <= frames:
        remedy = _SWAPPED
    elif frame_lengths[item] > frames:
        remedy = "If the model has a reduction factor, divide frame_lengths by it."
    else:
        remedy = "token_lengths must count the tokens that were scored."
    raise ValueError(
        f"{_subject(item, frame_lengths, token_lengths)} does not fit in {frames} frames and "
        f"{tokens} tokens. {remedy}"
    )


def check(
    statuses: NDArray[Any],
    tolerated: int,
    shape: tuple[int, ...],
    frame_lengths: NDArray[Any],
    token_lengths: NDArray[Any],
    optional: NDArray[Any] | None,
    from_mask: bool = False,
) -> None:
    """Raise for the first item whose status is above `tolerated`."""
    failed = np.flatnonzero(statuses > tolerated)
    if not failed.size:
        return
    if from_mask and BAD_LENGTH in statuses:
        raise ValueError(f"the mask of item {statuses.argmax()} starts with padding. {_POLARITY}")
    check_lengths(shape[1], shape[2], frame_lengths, token_lengths)
    item = int(failed[0])
    frames, tokens = int(frame_lengths[item]), int(token_lengths[item])
    if statuses[item] == TOO_FEW_FRAMES:
        needed = tokens - (0 if optional is None else int(optional[item, :tokens].sum()))
        cause = f"{needed} tokens need a frame each. {_SWAPPED + ' ' if frames else ''}{_SHORT}"
    elif statuses[item] == NO_TOKENS and from_mask:
        cause = f"its mask is empty. {_POLARITY}"
    else:
        cause = _CAUSES[int(statuses[item])]
    others = f" ({failed.size} in this batch)" if failed.size > 1 else ""
    raise AlignmentError(
        f"{_subject(item, frame_lengths, token_lengths)} has no path: {cause} "
        f'Pass invalid="skip" to leave such items out{others}.'
    )


_SWAPPED = "It would fit with the axes swapped: check the order of frames and tokens."
_SHORT = "For a clip that is too short, check its transcript or use a smaller hop."
_POLARITY = "A mask is 1 or True on real cells, and 0 on the padding after them."
_CAUSES = {
    NOT_FINITE: "its scores hold NaN or +inf, or their sum overflows. Check what computes them.",
    FORBIDDEN: "every path has a score of -inf. Check the masks, and logs of zero probabilities.",
    NO_TOKENS: "it has no tokens. Check its transcript.",
}
