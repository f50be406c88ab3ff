import os
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from backends import Backend

from monalign.kernels import gpu

BACKENDS = [Backend("numpy", None), Backend("torch", "cpu")]
if torch.cuda.is_available():
    BACKENDS.append(Backend("cuda", "cuda"))
elif find_spec("triton"):
    os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton is imported.
    BACKENDS.append(Backend("interpreter", "cpu"))


def _use(request, monkeypatch):
    if request.param.name == "interpreter":
        monkeypatch.setattr(gpu, "_has_kernels", lambda device: True)
    monkeypatch.setattr(gpu, "_failures", [])
    with np.errstate(all="ignore" if request.param.is_slow else None):
        yield request.param
    assert not gpu._failures, "the CPU kernels stood in"


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def backend(request, monkeypatch):
    yield from _use(request, monkeypatch)


@pytest.fixture(params=BACKENDS[1:], ids=lambda backend: backend.name)
def torch_backend(request, monkeypatch):
    yield from _use(request, monkeypatch)


@pytest.fixture(params=BACKENDS[2:], ids=lambda backend: backend.name)
def triton_backend(request, monkeypatch):
    yield from _use(request, monkeypatch)


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)
