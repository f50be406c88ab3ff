"""A whole training step of a small text-to-speech model, before and after the switch."""

from functools import partial

import monotonic_alignment_search
import peers
import torch
from harness import Case
from torch import nn

from monalign.dropin import espnet, glow

CHANNELS, BANDS = 192, 80


def _convolutions(inputs):
    """Stands in for a flow or a decoder, on [batch, channels, frames]."""
    hidden = (
        each for _ in range(4) for each in (nn.Conv1d(CHANNELS, CHANNELS, 5, padding=2), nn.ReLU())
    )
    return nn.Sequential(nn.Conv1d(inputs, CHANNELS, 1), *hidden, nn.Conv1d(CHANNELS, BANDS, 1))


class _Model(nn.Module):
    def __init__(self, library):
        super().__init__()
        layer = nn.TransformerEncoderLayer(CHANNELS, 2, 4 * CHANNELS, batch_first=True)
        self.encoder = nn.Sequential(nn.Embedding(100, CHANNELS), nn.TransformerEncoder(layer, 4))
        self.library = library


class GlowLike(_Model):
    """A flow over the frames, a mean for each token, and the search between them."""

    def __init__(self, library):
        super().__init__(library)
        self.means, self.flow = nn.Linear(CHANNELS, BANDS), _convolutions(BANDS)

    def forward(self, text, mels, batch):
        means, latents = self.means(self.encoder(text)), mels + self.flow(mels.mT).mT
        with torch.no_grad():
            scores = means @ latents.mT - 0.5 * means.square().sum(2, keepdim=True)
            path = self.library.maximum_path(scores, batch.mask.mT.contiguous())
        return (latents - path.mT @ means).square().mean()


class JetsLike(_Model):
    """An alignment module with its two losses, Gaussian upsampling and a decoder."""

    def __init__(self, library):
        super().__init__(library)
        self.aligner, self.decoder = (
            library.AlignmentModule(CHANNELS, BANDS),
            _convolutions(CHANNELS),
        )
        self.forward_sum, self.upsample = library.ForwardSumLoss(), library.GaussianUpsampling()

    def forward(self, text, mels, batch):
        tokens, lengths = self.encoder(text), (batch.tokens, batch.frames)
        real_frames, real_tokens = batch.mask[:, :, 0] > 0, batch.mask[:, 0] > 0
        log_probs = self.aligner(tokens, mels, *lengths, ~real_tokens)
        durations, binarization = self.library.viterbi_decode(log_probs, *lengths)
        decoded = self.decoder(self.upsample(tokens, durations, real_frames, real_tokens).mT)
        return (
            (decoded.mT - mels).abs().mean() + self.forward_sum(log_probs, *lengths) + binarization
        )


def _step(model, optimizer, *inputs):
    optimizer.zero_grad()
    model(*inputs).backward()
    optimizer.step()


def cases(batch):
    size, frames, tokens = batch.scores.shape
    inputs = torch.randint(100, (size, tokens)), torch.randn(size, frames, BANDS), batch
    for name, kind, ours, peer, theirs in (
        ("whole step, like Glow-TTS", GlowLike, glow, "Glow's Cython", monotonic_alignment_search),
        ("whole step, like JETS", JetsLike, espnet, "ESPnet's", peers.espnet()),
    ):
        after, before = (
            partial(_step, model, torch.optim.Adam(model.parameters(), 1e-4), *inputs)
            for model in (kind(ours), kind(theirs))
        )
        yield Case(name, batch.shape, after, {peer: before})
