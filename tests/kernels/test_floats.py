import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch

from monalign.kernels.cpu import floats
from monalign.kernels.cpu.lanes import LANES, load, store


def applied(function, values, dtype):
    @numba.njit
    def apply(values, out):
        for start in range(0, len(values), LANES):
            store(out, start, function(load(values, start)))

    out = np.empty(len(values), dtype)
    apply(values, out)
    return out


@pytest.mark.parametrize(
    ("code", "dtype"), [(floats.FLOAT16, torch.float16), (floats.BFLOAT16, torch.bfloat16)]
)
def test_decodes_every_16_bit_pattern(code, dtype):
    patterns = np.arange(2**16).astype(code)
    expected = torch.from_numpy(patterns).view(dtype).float().numpy()
    np.testing.assert_array_equal(applied(floats.decode, patterns, np.float32), expected)


def test_the_same_on_a_cpu_without_extensions():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "decodes or roundings"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_within_a_few_roundings(rng, dtype):
    tolerance = 3 * np.finfo(dtype).eps
    exponents = rng.uniform(-40, 0, 1600).astype(dtype)
    np.testing.assert_allclose(
        applied(floats.exp2, exponents, dtype), np.exp2(exponents.astype(float)), tolerance
    )
    values = np.exp(rng.uniform(np.log(np.finfo(dtype).smallest_subnormal), 9, 1600)).astype(dtype)
    values[:16] = [0, -1, np.inf, np.nan, *rng.uniform(0.9, 1.1, 12)]
    with np.errstate(all="ignore"):
        expected = np.log(values.astype(float))
    np.testing.assert_allclose(applied(floats.log, values, dtype), expected, tolerance)
