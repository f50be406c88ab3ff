"""Run the GPU tests, then time the GPU kernels beside their peers.

Needs only torch, Triton, NumPy, numba, array-api-compat and pytest; monalign may be uninstalled.
Super-MAS is timed if `super_monotonic_align` can be imported. JETS is timed against ESPnet's code
if its wheel can be downloaded, and against the same steps in plain PyTorch if not.
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "src"))

import peers  # noqa: E402
import torch  # noqa: E402
from harness import Case, measure, with_backward  # noqa: E402
from inputs import Batch  # noqa: E402
from training_cases import CHANNELS, jets_step  # noqa: E402

from monalign import nn  # noqa: E402
from monalign.dropin import espnet, super_mas  # noqa: E402


def search_case(batch):
    """Without Super-MAS, a copy of the scores shows how far the memory limit is."""
    scores, mask = batch.scores.mT.contiguous(), batch.mask.mT.contiguous()
    ours = partial(super_mas.maximum_path, scores, mask)
    if not find_spec("super_monotonic_align"):
        return Case("super_mas.maximum_path", batch.shape, ours, {"a copy": scores.clone}, 0.1)
    from super_monotonic_align import maximum_path

    theirs = {"Super-MAS": partial(maximum_path, scores.clone(), mask)}  # It overwrites its input.
    return Case(
        "super_mas.maximum_path", batch.shape, ours, theirs, 20 if scores.shape[1] >= 512 else 3
    )


def loss_cases(batch):
    scores = batch.scores.clone().requires_grad_()
    theirs = with_backward(partial(peers.batched_ctc, scores, batch.frames, batch.tokens), scores)
    for name, blank in ("nn.forward_sum_loss", None), ("nn.forward_sum_loss, blank", -1.0):
        ours = with_backward(
            partial(nn.forward_sum_loss, scores, **batch.lengths, blank=blank), scores
        )
        yield Case(name, batch.shape, ours, {"ctc_loss": theirs}, 5)


def jets_case(batch, peer, library):
    leaves = batch.embeddings(CHANNELS)
    ours, theirs = (
        with_backward(jets_step(each, peers.without_convolutions, leaves, batch), *leaves)
        for each in (espnet, library)
    )
    return Case("JETS step, after the convolutions", batch.shape, ours, {peer: theirs}, 20)


def cases(device, token_counts):
    try:
        jets = "ESPnet's", peers.espnet()
    except (ImportError, subprocess.SubprocessError):
        jets = "plain PyTorch", peers.PlainJets
    for size in 16, 32:
        for tokens in token_counts:
            batch = Batch.random(size, 4 * tokens, tokens, device=device)
            yield search_case(batch)
            if tokens <= 1024:
                yield from loss_cases(batch)
            if tokens <= 192:  # The peer holds several floats for each cell and channel.
                yield jets_case(batch, *jets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script")
    parser.add_argument("--tokens", type=int, nargs="+", default=[128, 192, 256, 512, 1024, 2048])
    options = parser.parse_args()
    if options.device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit("torch sees no CUDA device.")
        print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    # These need the command's dependencies.
    ignored = (f"--ignore=tests/{each}" for each in ("corpus", "test_docs.py", "tones.py"))
    command = [sys.executable, "-m", "pytest", "-q", "tests", *ignored, "-k", options.device]
    subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT / "src")}, check=True
    )
    for case in cases(options.device, options.tokens):
        print(measure(case, budget=1), flush=True)


if __name__ == "__main__":
    main()
