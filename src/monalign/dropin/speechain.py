"""SpeeChain's guided attention: [batch, heads, x, y]."""

import math

import torch
from torch import Tensor

from monalign.kernels import ops
from monalign.nn.losses import guided_attention_loss


def _trimmed(lengths: Tensor, size: int) -> Tensor:
    """Theirs: where the longest overshoots the tensor, every length loses the excess."""
    return lengths - (lengths.max() - size).clamp_min(0)


class AttentionGuidance(torch.nn.Module):
    """The mean penalty over the real cells of all heads."""

    def __init__(self, sigma: float = 0.2) -> None:
        super().__init__()
        self.criterion_init(sigma)

    def criterion_init(self, sigma: float = 0.2) -> None:
        self.coeff = -1 / (2 * sigma**2)

    @property
    def _sigma(self) -> float:
        return math.sqrt(-0.5 / self.coeff)

    def get_weight_matrix(self, X: int, Y: int) -> Tensor:
        lengths = torch.tensor([X]), torch.tensor([Y])
        weights: Tensor = ops.guidance_gradient(torch.ones(1), [1, 1, X, Y], *lengths, self._sigma)
        return weights[0, 0]

    def forward(self, att_tensor: Tensor, x_len: Tensor, y_len: Tensor | None = None) -> Tensor:
        return guided_attention_loss(
            att_tensor,
            frame_lengths=_trimmed(x_len, att_tensor.shape[2]),
            token_lengths=_trimmed(x_len if y_len is None else y_len, att_tensor.shape[3]),
            sigma=self._sigma,
        )
