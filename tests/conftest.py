import numpy as np
import pytest
import torch
from backends import Backend

BACKENDS = [Backend("numpy", None), Backend("torch", "cpu")]


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def backend(request):
    return request.param


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


@pytest.fixture(params=BACKENDS[1:], ids=lambda backend: backend.name)
def torch_backend(request):
    return request.param
