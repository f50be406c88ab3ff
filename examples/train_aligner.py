"""Train `nn.Aligner` on a corpus folder, plot the alignment forming, and write TextGrids.

pip install ".[torch]" matplotlib
python examples/train_aligner.py OUT [--corpus FOLDER --tokens given --transcripts phones.csv]
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch
from matplotlib.figure import Figure
from torch.nn.utils.rnn import pad_sequence

from monalign import corpus, nn

RATE, HOP, WINDOW, BANDS, CHANNELS, BATCH = 16_000, 160, 400, 80, 128, 16


class Example(NamedTuple):
    name: str
    tokens: list
    samples: int
    mels: torch.Tensor


def log_mels(samples):
    spectra = torch.stft(samples, 512, HOP, WINDOW, torch.hann_window(WINDOW), return_complex=True)
    edges = 700 * np.expm1(np.linspace(0, np.log1p(RATE / 2 / 700), BANDS + 2))
    bins = np.linspace(0, RATE / 2, len(spectra))
    filters = np.float32(
        [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)]
    )
    return (torch.from_numpy(filters) @ spectra.abs()).clamp_min(1e-5).log().T


def load(utterance, tokenizer):
    audio = utterance.read()
    samples = torch.from_numpy(soxr.resample(audio.samples, audio.rate, RATE))
    # A space at each end takes the silence there, if the transcript has no token for it.
    tokens = tokenizer(f" {utterance.text} ").tokens
    tokens = [token for token in tokens if token.kind is not corpus.Kind.ZERO]
    return Example(utterance.id, tokens, len(samples), log_mels(samples))


class TextEncoderWithAligner(torch.nn.Module):
    """Stands in for a text-to-speech model; its text encoder is a table of embeddings."""

    def __init__(self, examples):
        super().__init__()
        symbols = sorted({token.text.lower() for each in examples for token in each.tokens})
        self.numbers = {symbol: number for number, symbol in enumerate(symbols)}
        self.embedding = torch.nn.Embedding(len(symbols), CHANNELS)
        self.aligner = nn.Aligner(CHANNELS, BANDS)

    def forward(self, batch):
        def per_token(function):
            rows = [torch.tensor([function(token) for token in each.tokens]) for each in batch]
            return pad_sequence(rows, batch_first=True)

        return self.aligner(
            self.embedding(per_token(lambda token: self.numbers[token.text.lower()])),
            pad_sequence([each.mels for each in batch], batch_first=True),
            frame_lengths=[len(each.mels) for each in batch],
            token_lengths=[len(each.tokens) for each in batch],
            optional=per_token(lambda token: token.kind is corpus.Kind.SILENT),
        )


def train(model, examples, steps):
    """Returns the first example's soft alignment at a few steps."""
    optimizer, snapshots = torch.optim.Adam(model.parameters(), 2e-3), {}
    for step in range(steps + 1):
        loss = model([examples[each] for each in torch.randperm(len(examples))[:BATCH]]).loss
        if step in (0, steps // 30, steps // 10, steps):
            snapshots[step] = model(examples[:1]).posteriors[0]
            print(f"step {step}: loss {loss.item():.3f}")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return snapshots


def plot(snapshots, path):
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    for axes, (step, posteriors) in zip(figure.subplots(1, 4), snapshots.items(), strict=False):
        axes.imshow(posteriors.T, origin="lower", aspect="auto", cmap="Blues", interpolation="none")
        axes.set(title=f"step {step}", xlabel="frame", ylabel="" if step else "token")
    figure.savefig(path, dpi=90)


def textgrid(example, durations):
    # A boundary lies halfway between two frames' centres.
    edges = ((np.cumsum([0, *durations]) - 0.5) * HOP).clip(0, example.samples) / RATE
    spans = [
        corpus.Span(token.text, start, end, 1.0, token.kind)
        for token, start, end in zip(
            example.tokens, edges.tolist(), edges[1:].tolist(), strict=False
        )
    ]
    return corpus.textgrid(corpus.Timing(spans, [], 1.0, example.samples, RATE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--corpus", default=corpus.DEMO)
    parser.add_argument("--transcripts")
    parser.add_argument("--tokens", default="letters", choices=["letters", "given"])
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    utterances = corpus.read_corpus(options.corpus, transcripts=options.transcripts)
    examples = [load(each, corpus.Tokenizer(options.tokens)) for each in utterances]
    options.out.mkdir(parents=True)
    model = TextEncoderWithAligner(examples)
    plot(train(model, examples, options.steps), options.out / "forming.png")
    for example in examples:
        path = options.out / f"{example.name.replace('/', '_')}.TextGrid"
        path.write_text(textgrid(example, model([example]).durations[0].tolist()), "utf-8")
    print(f"See {options.out / 'forming.png'}")


if __name__ == "__main__":
    main()
