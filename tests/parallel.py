"""What the processes of the distributed test run; they must be able to import it."""

import copy
import os
import sys

import torch
from torch import distributed

import monalign
from monalign import nn
from monalign.dropin import espnet


class EveryLoss(torch.nn.Module):
    def __init__(self, aligner):
        super().__init__()
        self.aligner, self.jets = aligner, espnet.AlignmentModule(6, 20)
        self.decoder = torch.nn.Linear(6, 20)

    def forward(self, tokens, mels, frame_lengths, token_lengths):
        lengths = {"frame_lengths": frame_lengths, "token_lengths": token_lengths}
        aligned = self.aligner(tokens, mels, **lengths, invalid="skip")
        means = self.decoder(tokens)
        scores = monalign.gaussian_scores(mels, means, **lengths)
        log_probs = self.jets(tokens, mels, token_lengths, frame_lengths)
        return (
            aligned.loss
            + monalign.expand(means, aligned.durations).square().mean()
            + nn.forward_sum_loss(scores, **lengths, invalid="skip")
            + nn.guided_attention_loss(scores.softmax(2), **lengths)
            + espnet.ForwardSumLoss()(log_probs, token_lengths, frame_lengths)
            + espnet.viterbi_decode(log_probs, token_lengths, frame_lengths, invalid="skip")[1]
        )


def distributed_step(rank, model, batches, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    shared = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(model))
    for _ in range(2):  # A parameter without a gradient would fail the second step.
        shared.zero_grad()
        shared(*batches[rank]).backward()
    torch.save([each.grad for each in shared.parameters()], folder / f"{rank}.pt")
    distributed.destroy_process_group()
