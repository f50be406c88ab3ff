"""Glow-TTS, Matcha, Coqui, StyleTTS2 and `monotonic_alignment_search`: [batch, tokens, frames]."""

from torch import Tensor

from monalign import _arguments
from monalign._arguments import Invalid
from monalign.dropin._paths import masked_path, path_of, product_type
from monalign.kernels.arrays import inside


def maximum_path(
    value: Tensor,
    mask: Tensor | None = None,
    implementation: str = "cython",
    *,
    max_neg_val: float | None = None,
    invalid: Invalid = "raise",
) -> Tensor:
    """The best path as 0/1. `implementation` and `max_neg_val` change nothing."""
    if isinstance(implementation, str):  # Glow-TTS's pure NumPy version has max_neg_val here.
        _arguments.choice("implementation", implementation, {"cython": None, "numpy": None})
    path: Tensor = masked_path(value, mask, product_type(value, mask), invalid, tokens_first=True)
    return path


def generate_path(duration: Tensor, mask: Tensor) -> Tensor:
    """The path for [batch, tokens] durations, in the shape and type of `mask`."""
    path: Tensor = path_of(duration, mask, tokens_first=True)
    return path


def mask_from_lens(similarity: Tensor, symbol_lens: Tensor, mel_lens: Tensor) -> Tensor:
    """The 0/1 mask of real cells, in the shape and type of `similarity`."""
    tokens: Tensor = inside(symbol_lens, similarity.shape[1]).to(similarity)
    frames: Tensor = inside(mel_lens, similarity.shape[2]).to(similarity)
    return tokens[:, :, None] * frames[:, None, :]
