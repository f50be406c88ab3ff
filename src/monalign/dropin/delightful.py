"""DelightfulTTS and RAD-TTS: NumPy arrays of probabilities. This module does not load torch."""

from monalign._arguments import Invalid, Lengths
from monalign.dropin._paths import attention_path
from monalign.kernels.arrays import Array


def mas_width1(attn_map: Array, *, invalid: Invalid = "raise") -> Array:
    """The best path through [frames, tokens], as 0/1."""
    return b_mas(attn_map[None, None], None, None, invalid=invalid)[0, 0]


def b_mas(
    b_attn_map: Array,
    in_lens: Lengths,
    out_lens: Lengths,
    width: int = 1,
    *,
    invalid: Invalid = "raise",
) -> Array:
    """The best paths through [batch, 1, frames, tokens]; `in_lens` count the tokens."""
    return attention_path(b_attn_map, in_lens, out_lens, width, invalid, probabilities=True)
