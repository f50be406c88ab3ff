"""What the conformance tests leave out: size classes, fallbacks, compiling, CUDA's rules."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import get, ragged

import monalign
from monalign import nn
from monalign.dropin import espnet, glow
from monalign.kernels import gpu
from monalign.kernels.gpu.plans import CLASSES

pytest.importorskip("triton")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SIZES = [(summed, wide, block) for (summed, wide), blocks in CLASSES.items() for block in blocks]


@pytest.mark.parametrize(("summed", "wide", "block"), SIZES)
def test_every_size_class_agrees_with_the_cpu(triton_backend, rng, summed, wide, block):
    if triton_backend.is_slow:  # A full row would take minutes.
        frames, tokens, shares = 19, min(block, 12), [0]
    else:
        frames, tokens, shares = 2 * block + 3, block - summed, [0, 0.3]
    for share in shares:
        scores = rng.normal(size=(2, frames, block - summed)).astype(float if wide else np.float32)
        lattice = ragged(rng, 2, frames, tokens, share)
        for given in scores, np.ascontiguousarray(scores.swapaxes(1, 2)).swapaxes(1, 2):
            if summed:
                for blank in None, -1.0:
                    found = triton_backend.call(monalign.posteriors, given, **lattice, blank=blank)
                    np.testing.assert_allclose(
                        get(found), monalign.posteriors(scores, **lattice, blank=blank), atol=1e-4
                    )
            else:
                found = triton_backend.call(monalign.search, given, **lattice)
                assert (get(found.durations) == monalign.search(scores, **lattice).durations).all()


def test_rows_too_long_for_a_block(triton_backend, rng):
    scores = rng.normal(size=(4200, 4097)).astype(np.float32)
    found = triton_backend.call(monalign.search, scores).durations
    assert found.device.type == triton_backend.device
    assert (get(found) == monalign.search(scores).durations).all()


def test_a_triton_that_does_not_work(triton_backend, monkeypatch):
    monkeypatch.setattr("monalign.kernels.gpu.launchers.sweep", None)
    with pytest.warns(RuntimeWarning, match="aligns on the CPU") as warnings:
        found = [triton_backend.call(monalign.search, np.zeros((6, 3))) for _ in range(2)]
    assert [each.durations.tolist() for each in found] == [[1, 1, 4]] * 2
    assert len(warnings) == 1
    gpu._failures.clear()


def test_skipping_reads_nothing_back_so_bad_lengths_have_no_path(triton_backend):
    lengths = {"frame_lengths": np.array([4, 2**32 + 4, -1])}
    found = triton_backend.call(monalign.search, np.zeros((3, 4, 2)), **lengths, invalid="skip")
    assert found.durations.tolist() == [[1, 3], [0, 0], [0, 0]]


def test_every_variant_compiles_without_spills():
    command = [sys.executable, Path(__file__).with_name("compile_gpu_kernels.py")]
    compiling = os.environ | {"TRITON_INTERPRET": "0"}
    processes = [
        subprocess.Popen([*command, each], stdout=subprocess.PIPE, env=compiling)
        for each in ("80", "90")
    ]
    for process in processes:
        variants = [json.loads(line) for line in process.communicate()[0].splitlines()]
        assert process.returncode == 0
        assert len(variants) > 100
        assert [each for each in variants if each["STACK"] or each["LOCAL"]] == []
        assert max(each["SHARED"] for each in variants) <= 99 * 1024  # What every such card has.


def training_step(aligner, frames, tokens, lengths):
    scores = monalign.distance_scores(frames, tokens, **lengths).log_softmax(2)
    in_out = lengths["token_lengths"], lengths["frame_lengths"]
    durations = monalign.search(scores, **lengths, invalid="skip").durations
    path = glow.maximum_path(scores.mT, glow.mask_from_lens(scores.mT, *in_out), invalid="skip")
    loss = (
        nn.forward_sum_loss(scores, **lengths, invalid="skip")
        + nn.binarization_loss(scores, durations)
        + espnet.ForwardSumLoss()(scores, *in_out)
        + aligner(tokens, frames, **lengths, invalid="skip").loss
        + (path.mT @ tokens + monalign.expand(tokens, durations, frames=frames.shape[1]))
        .square()
        .mean()
    )
    return loss.detach(), *torch.autograd.grad(loss, [frames, tokens])


@needs_cuda
def test_a_step_on_a_cuda_stream_never_waits_and_can_be_captured(rng):
    frames, tokens = (
        torch.randn(3, size, 8, device="cuda", requires_grad=True) for size in (90, 20)
    )
    lengths = {"frame_lengths": [90, 50, 30], "token_lengths": [20, 20, 7]}
    lengths = {name: torch.tensor(each, device="cuda") for name, each in lengths.items()}
    inputs = nn.Aligner(8, 8).cuda(), frames, tokens, lengths
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        training_step(*inputs)
        torch.cuda.set_sync_debug_mode("error")
        try:
            training_step(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph, stream=stream):
        captured = training_step(*inputs)
    lengths["frame_lengths"] -= 11
    graph.replay()
    torch.testing.assert_close(captured, training_step(*inputs), rtol=1e-4, atol=1e-5)


@needs_cuda
def test_the_last_cuda_device():
    scores = torch.zeros(6, 3, device=f"cuda:{torch.cuda.device_count() - 1}")
    durations = monalign.search(scores).durations
    assert (durations.device, durations.tolist()) == (scores.device, [1, 1, 4])


def test_offsets_past_2_to_the_31(triton_backend, rng):
    """The memory between the two items is never touched."""
    if triton_backend.device == "cuda" and torch.cuda.mem_get_info()[0] < 2**33:
        pytest.skip("needs 8 GB")
    scores = triton_backend.put(rng.normal(size=(2, 9, 4)).astype(np.float16))
    spread = scores.new_empty(2**31 + 100).as_strided(scores.shape, (2**31 + 7, 4, 1)).copy_(scores)
    assert (
        monalign.search(spread).durations.tolist()
        == monalign.search(get(scores)).durations.tolist()
    )
