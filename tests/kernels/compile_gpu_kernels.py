"""Compile every variant of the GPU kernels for one architecture, without a GPU.

The launchers are called as usual, but each launch only compiles. Prints a JSON line a variant.

    python tests/kernels/compile_gpu_kernels.py 90 [FOLDER_FOR_PTX]
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from monalign.kernels import status
from monalign.kernels.gpu import launchers, plans

CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
SKIP = status.TOLERATE_NO_PATH
compiled = {}


def only_compile(kernel, like, *arguments, **constants):
    binary = kernel.warmup(*arguments, grid=(1,), **constants)
    name = " ".join(
        [
            kernel.__name__,
            str(arguments[0].dtype),
            *(f"{key}={value}" for key, value in constants.items()),
        ]
    )
    compiled.setdefault(binary.hash, (name, binary))


def launch_everything(batch, frames, fewer_tokens, given):
    for dtype, summed in itertools.product(
        [torch.float32, torch.bfloat16, torch.float64], [False, True]
    ):
        for block, transposed in itertools.product(
            plans.CLASSES[summed, dtype.itemsize == 8], [False, True]
        ):
            tokens = block - fewer_tokens
            scores = torch.empty(batch + 1, frames, tokens, dtype=dtype)[1:]
            scores = scores.mT.contiguous().mT if transposed else scores
            lattice = (
                [torch.ones(batch).int()] * 2 + [torch.ones(batch, tokens).bool()]
                if given
                else [None] * 3
            )
            if summed:
                for blank in None, -1.0 * given:
                    launchers.path_sum(scores, *lattice, blank, SKIP, True, False)
            else:
                for optional in None, torch.ones(batch, tokens).bool():
                    launchers.best_path(scores, *lattice[:2], optional, given, SKIP)
    for dtype in torch.bool, torch.float16, torch.float32, torch.float64:
        scores = torch.empty(batch, frames, 128 - fewer_tokens)
        launchers.dense_path(scores, scores.to(dtype), None, None, given, SKIP, given, False, dtype)


def describe(name, binary):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output([CUOBJDUMP, "-res-usage", file.name], text=True)
    counts = {key: int(value) for key, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    return {"name": name, **counts, "SHARED": binary.metadata.shared}


def main(architecture, folder=None):
    target = GPUTarget("cuda", int(architecture), 32)
    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    launchers._launch = only_compile
    launch_everything(16, 32, 0, given=False)
    variants = len(compiled)
    launch_everything(1, 7, 31, given=True)
    assert len(compiled) == variants, "other sizes or options were compiled anew"
    for name, binary in compiled.values():
        print(json.dumps(describe(name, binary)))
        if folder:
            for stage in "ttgir", "ptx":
                Path(folder, f"{name.replace(' ', '_')}.{stage}").write_text(binary.asm[stage])


if __name__ == "__main__":
    main(*sys.argv[1:])
