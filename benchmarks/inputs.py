"""Batches to time on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

import monalign


@dataclass
class Batch:
    """Log probabilities, [batch, frames, tokens], with their lengths."""

    scores: torch.Tensor
    frames: torch.Tensor
    tokens: torch.Tensor
    note: str = ""

    @classmethod
    def random(cls, size, frames, tokens, ragged=False, device="cpu"):
        shares = 1 - torch.rand(size) / 2 if ragged else torch.ones(size)
        shares[0] = 1
        scores = torch.randn(size, frames, tokens, device=device).log_softmax(2)
        lengths = ((shares * full).ceil().long().to(device) for full in (frames, tokens))
        return cls(scores, *lengths, "ragged" if ragged else "")

    @classmethod
    def of_speech(cls, folder, size=32):
        """Letters against 10 ms frames, by a model that has learned the corpus."""
        from monalign import corpus
        from monalign.corpus import chain, features

        utterances = corpus.read_corpus(folder)
        model, matrices = corpus.learn(utterances), []
        for each in utterances[:size]:
            heard = features.extract(each.read())
            model.voices.normalise(heard, each.speaker)
            sounds = chain.Chain.of(model.tokenizer(each.text), chain.sound_numbers(model.sounds))
            route = chain.Route.of(sounds, model.acoustics.states, sounds.marked)
            of_states = model.acoustics.scores(heard[::2], route, weight=1)
            matrices.append(torch.from_numpy(of_states[:, 1 :: model.acoustics.states]))
        frames, tokens = torch.tensor([each.shape for each in matrices]).T.contiguous()
        scores = torch.zeros(len(matrices), frames.max(), tokens.max())
        for padded, matrix in zip(scores, matrices, strict=True):
            padded[: len(matrix), : matrix.shape[1]] = matrix.log_softmax(1)
        return cls(scores.clamp_min(-80), frames, tokens, "speech")

    @property
    def shape(self):
        return f"{'x'.join(map(str, self.scores.shape))} {self.note}".strip()

    @cached_property
    def lengths(self):
        return {"frame_lengths": self.frames, "token_lengths": self.tokens}

    @cached_property
    def mask(self):
        frames, tokens = (
            torch.arange(size, device=self.scores.device) < lengths[:, None]
            for size, lengths in zip(self.scores.shape[1:], (self.frames, self.tokens), strict=True)
        )
        return (frames[:, :, None] & tokens[:, None]).float()

    @cached_property
    def durations(self):
        return monalign.search(self.scores, **self.lengths).durations

    def first(self, count):
        frames, tokens = self.frames[:count], self.tokens[:count]
        scores = self.scores[:count, : frames.max(), : tokens.max()].contiguous()
        return Batch(scores, frames, tokens, self.note)

    def embeddings(self, channels):
        """Leaves for the frames and the tokens."""
        size, *lengths = self.scores.shape
        return [
            torch.randn(size, each, channels, device=self.scores.device, requires_grad=True)
            for each in lengths
        ]


STANDARD = [
    (32, 512, 128),
    (32, 864, 192),
    (16, 2048, 512),
    (16, 4096, 1024),
    (23, 701, 157),
    (32, 864, 192, True),
]
EXTREME = [(1, 12, 3), (1, 256, 64), (4, 100, 30, True), (256, 200, 40, True), (1, 20_000, 1500)]


def fresh_shapes(count):
    """Training-sized shapes that differ in every run."""
    rng = np.random.default_rng()
    for _ in range(count):
        tokens = int(rng.integers(100, 300))
        yield (
            int(rng.integers(16, 48)),
            int(tokens * rng.uniform(3, 6)),
            tokens,
            bool(rng.integers(2)),
        )
