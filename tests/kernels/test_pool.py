import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from monalign import search


@pytest.fixture
def scores(rng):
    return rng.normal(size=(16, 600, 200)).astype(np.float32)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_every_thread_count_agrees_and_is_left_alone(scores, set_threads):
    expected = [search(matrix).durations for matrix in scores]
    for threads in (1, 2, 4):
        set_threads(threads)
        assert (search(scores).durations == expected).all()
        assert torch.get_num_threads() == threads
    assert sum(thread.name == "monalign" for thread in threading.enumerate()) >= 3


def test_concurrent_calls(scores):
    batches = [np.roll(scores, shift, axis=0) for shift in range(8)]
    expected = search(scores).durations
    with ThreadPoolExecutor(4) as callers:
        for shift, found in enumerate(callers.map(search, batches * 5)):
            assert (found.durations == np.roll(expected, shift % 8, axis=0)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_loader_workers_after_a_call_in_the_parent(scores):
    expected = search(scores).durations

    def collate(_):
        torch.set_num_threads(2)
        return search(scores).durations.tolist()

    loader = torch.utils.data.DataLoader(
        range(4), num_workers=2, collate_fn=collate, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [expected.tolist()] * 4


def test_a_numpy_search_loads_nothing_heavy():
    program = (
        "import sys, numpy, monalign.dropin.delightful; monalign.search(numpy.zeros((3, 2)));"
        "print({'torch', 'soundfile', 'matplotlib', 'triton'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
