"""The functions that people use today, and plain PyTorch baselines where none is installable.

ESPnet and NeMo pull in gigabytes of dependencies, so only their wheels are downloaded, and the
definitions that are timed are run from those.
"""

import ast
import logging
import subprocess
import sys
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import torch
from torch.nn import functional

import monalign

WHEELS = Path(tempfile.gettempdir()) / "monalign-peer-wheels"
warnings.filterwarnings("ignore", "torch.meshgrid")  # From ESPnet.


def _definitions(requirement, files, **extras):
    folder = WHEELS / requirement
    if not list(folder.glob("*.whl")):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--retries", "0"]
        subprocess.run([*pip, "--dest", folder, requirement], check=True)
    scope = {"np": np, "torch": torch, "nn": torch.nn, "F": functional, "logging": logging}
    scope |= {"jit": numba.jit, "prange": numba.prange, "__name__": __name__, **extras}
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for path, names in files.items():
            module = ast.parse(wheel.read(path))
            module.body = [
                node for node in module.body if getattr(node, "name", "") in names.split()
            ]
            exec(compile(module, path, "exec"), scope)
    return SimpleNamespace(**scope)


@cache
def espnet():
    from scipy.stats import betabinom

    alignments = "AlignmentModule _monotonic_alignment_search viterbi_decode"
    averages = "_average_by_duration average_by_duration"
    files = {
        "espnet2/gan_tts/jets/alignments.py": f"{alignments} {averages}",
        "espnet2/gan_tts/jets/loss.py": "ForwardSumLoss",
        "espnet2/gan_tts/jets/length_regulator.py": "GaussianUpsampling",
        "espnet/nets/pytorch_backend/nets_utils.py": "pad_list",
        "espnet/nets/pytorch_backend/fastspeech/length_regulator.py": "LengthRegulator",
        "espnet/nets/pytorch_backend/e2e_tts_tacotron2.py": "GuidedAttentionLoss",
        "espnet/nets/pytorch_backend/e2e_tts_transformer.py": "GuidedMultiHeadAttentionLoss",
    }

    def make_non_pad_mask(lengths):
        return torch.arange(int(lengths.max())) < lengths[:, None]

    return _definitions(
        "espnet==202511", files, betabinom=betabinom, make_non_pad_mask=make_non_pad_mask
    )


@cache
def nemo():
    folder = "nemo/collections/tts"
    files = {
        f"{folder}/parts/utils/helpers.py": (
            "mas_width1 b_mas binarize_attention_parallel regulate_len"
        ),
        f"{folder}/losses/aligner_loss.py": "ForwardSumLoss BinLoss",
        f"{folder}/modules/fastpitch.py": "average_features",
        f"{folder}/parts/utils/tts_dataset_utils.py": (
            "logbeta logcombinations logbetabinom beta_binomial_prior_distribution"
        ),
    }
    return _definitions(
        "nemo_toolkit==3.0.0",
        files,
        Loss=torch.nn.Module,
        typecheck=lambda: lambda function: function,
        gammaln=torch.special.gammaln,
        rearrange=lambda vector, pattern: (
            vector[None] if pattern.endswith("1 b") else vector[:, None]
        ),
    )


def batched_ctc(scores, frames, tokens):
    """The forward sum as people get it today: one `ctc_loss` call, given a blank column."""
    targets = torch.arange(1, scores.shape[2] + 1, device=scores.device).expand(len(scores), -1)
    log_probs = functional.pad(scores, (1, 0), value=-1.0).transpose(0, 1)
    return functional.ctc_loss(log_probs, targets, frames, tokens, zero_infinity=True)


def broadcast_norm(frames, tokens):
    return -torch.norm(frames[:, :, None] - tokens[:, None], p=2, dim=3)


def expanded_gaussian(frames, means, log_stds):
    """The log density by two float32 matrix products, as Glow-TTS and VITS compute it."""
    precisions = (torch if torch.is_tensor(frames) else np).exp(-2 * log_stds)
    constants = (-0.9189385 - log_stds - 0.5 * means**2 * precisions).sum(2)[:, None]
    return (-0.5 * frames**2) @ precisions.mT + frames @ (means * precisions).mT + constants


def scipy_prior(frames, tokens):
    from scipy.stats import betabinom

    prior = np.full((len(frames), max(frames), max(tokens)), -np.inf, np.float32)
    for matrix, rows, columns in zip(prior, frames.tolist(), tokens.tolist(), strict=True):
        times = np.arange(1, rows + 1)[:, None]
        matrix[:rows, :columns] = betabinom.logpmf(
            np.arange(columns), columns - 1, times, rows + 1 - times
        )
    return prior


def compared_path(durations, frames):
    """The path from a comparison with each token's end, as Glow-TTS and VITS build it."""
    times = torch.arange(frames, device=durations.device)[:, None]
    ended = (times < durations.cumsum(1)[:, None]).float()
    return ended - functional.pad(ended, (1, 0))[:, :, :-1]


def repeated(values, durations):
    out = np.zeros((len(values), durations.sum(1).max(), values.shape[2]), values.dtype)
    for padded, rows, counts in zip(out, values, durations, strict=True):
        padded[: counts.sum()] = rows.repeat(counts, 0)
    return out


def compared_mask(like, rows, columns):
    first, second = (
        torch.arange(size) < lengths[:, None]
        for size, lengths in zip(like.shape[1:], (rows, columns), strict=True)
    )
    return (first[:, :, None] * second[:, None]).to(like)


def jets_step(module, loss, library, frames, tokens, batch):
    """JETS's alignment step: scores, durations, averaged pitch and both losses."""
    lengths = batch.tokens, batch.frames
    padding = torch.arange(tokens.shape[1], device=tokens.device) >= batch.tokens[:, None]
    log_probs = module(tokens, frames, *lengths, padding)
    durations, binarization = library.viterbi_decode(log_probs, *lengths)
    library.average_by_duration(durations, frames[:, :, 0].detach(), *lengths)
    return loss(log_probs, *lengths) + binarization


def without_convolutions(module):
    """The module from its convolutions' output on."""
    for name, _ in list(module.named_children()):
        setattr(module, name, torch.nn.Identity())
    return module


class PlainJets:
    """JETS's steps in plain PyTorch, an item at a time, with our CPU search and prior."""

    class AlignmentModule(torch.nn.Module):
        def __init__(self, *channels):
            super().__init__()
            self.prior = cache(monalign.beta_binomial_prior)

        def forward(self, tokens, frames, token_lengths, frame_lengths, padding):
            scores = broadcast_norm(frames, tokens).masked_fill(padding[:, None], -np.inf)
            prior = self.prior(frames=frames.shape[1], tokens=tokens.shape[1])
            return scores.log_softmax(2) + torch.from_numpy(prior).to(scores)

    class ForwardSumLoss(torch.nn.Module):
        def forward(self, scores, tokens, frames):
            items = (slice(item, item + 1) for item in range(len(scores)))
            return sum(batched_ctc(scores[each], frames[each], tokens[each]) for each in items)

    @staticmethod
    def viterbi_decode(scores, tokens, frames):
        found = [monalign.search(matrix.numpy(force=True)) for matrix in scores]
        paths = (torch.from_numpy(each.frame_tokens()).to(scores.device) for each in found)
        loss = sum(
            -matrix.gather(1, path[:, None]).mean()
            for matrix, path in zip(scores, paths, strict=True)
        )
        return scores.new_tensor(np.array([each.durations for each in found])), loss

    @staticmethod
    def average_by_duration(durations, values, tokens, frames):
        return values.new_tensor(
            monalign.average(values.numpy(force=True), durations.numpy(force=True))
        )
