"""torch losses and modules for learning an alignment."""

from monalign.nn.aligner import Aligned, Aligner
from monalign.nn.losses import binarization_loss, forward_sum_loss, guided_attention_loss
from monalign.nn.upsampling import gaussian_upsample

__all__ = [
    "Aligned",
    "Aligner",
    "binarization_loss",
    "forward_sum_loss",
    "gaussian_upsample",
    "guided_attention_loss",
]
