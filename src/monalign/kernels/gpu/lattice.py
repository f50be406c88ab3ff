"""One item's lengths, optional tokens and tiles of frames."""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from triton.language import tensor


def kernel(function: Callable[..., None]) -> Any:
    """A kernel that is compiled once for its constants, whatever the sizes and addresses."""
    parameters = inspect.signature(function).parameters.items()
    varying = [name for name, each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=varying, do_not_specialize_on_alignment=varying)


@triton.jit
def length_of(lengths: tensor, is_given: tensor, item: tensor, most: tensor) -> tensor:
    """A length that does not fit stays one that does not, in 32 bits."""
    length = tl.load(lengths + item, mask=is_given != 0, other=most)
    return tl.minimum(tl.maximum(length, -1), most + 1).to(tl.int32)


@triton.jit
def _greater(first: tensor, second: tensor) -> tensor:
    return tl.maximum(first, second)


@triton.jit
def optional_tokens(
    optional: tensor, is_given: tensor, tokens: tensor, BLOCK: tl.constexpr
) -> tuple[tensor, tensor]:
    """Which tokens are optional, and the longest run of them."""
    token = tl.arange(0, BLOCK)
    skippable = tl.load(optional + token, mask=(token < tokens) & (is_given != 0), other=0) != 0
    last_required = tl.associative_scan(tl.where(skippable, -1, token), 0, _greater)
    return skippable, tl.max(token - last_required)


@triton.jit
def column(tile: tensor, index: tensor) -> tensor:
    """One frame of [tokens, frames].

    Splitting makes Triton give each thread all the frames of its tokens, once for a tile, however
    the tile was loaded.
    """
    for level in tl.static_range(4):  # A tile has at most 16 frames.
        if tile.shape[1] > 1:
            even, odd = tl.split(tl.reshape(tile, [tile.shape[0], tile.shape[1] // 2, 2]))
            tile = tl.where((index >> level) & 1 != 0, odd, even)
    return tl.reshape(tile, [tile.shape[0]])
