"""One pool of threads for all CPU kernels, safe under fork and concurrent calls.

A kernel's first argument is a shared counter, from which each thread takes the next item. The
calling thread works too, so a busy pool never holds a call up.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from monalign.kernels.cpu.compiling import inline
from monalign.kernels.cpu.lanes import Emitter, operation

# Waking a thread costs about as much as searching this many cells.
CELLS_PER_THREAD = 400_000
_POLL_SECONDS = 100e-6
_TAKEN, _FINISHED = 0, 1


@operation(lambda counter, index: types.int64)
def _increment(code: Emitter) -> Any:
    integer = code.context.get_value_type(types.int64)
    address = code.builder.bitcast(code.address(), integer.as_pointer())
    return code.builder.atomic_rmw("add", address, integer(1), "seq_cst")


@inline
def next_item(counter: NDArray[np.int64], finished: int) -> int:
    """Report the item just finished (-1 for none) and take another."""
    if finished >= 0:
        _increment(counter, _FINISHED)
    return int(_increment(counter, _TAKEN))


def thread_count() -> int:
    """torch's thread count where torch is loaded, else OMP_NUM_THREADS or the usable cores."""
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdecimal() and int(requested):
        return int(requested)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Job:
    """A helper's share of one call."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.running = threading.Lock()

    def run(self) -> None:
        # A kernel allocates before it takes an item, so a helper without memory loses no work.
        with self.running, contextlib.suppress(MemoryError):
            if work := self.work:
                work()


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    def submit(self, jobs: list[_Job]) -> None:
        while len(self.threads) < len(jobs):
            thread = threading.Thread(target=self._serve, name="monalign", daemon=True)
            thread.start()
            self.threads.append(thread)
        for job in jobs:
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get().run()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def run(kernel: Callable[..., None], items: int, cells: int, *arguments: Any) -> None:
    """Call `kernel(counter, *arguments)` on as many threads as `cells` of work are worth."""
    counter = np.zeros(2, np.int64)
    wanted = min(items, cells // CELLS_PER_THREAD)
    if wanted < 2:
        kernel(counter, *arguments)
        return
    helpers = min(wanted, thread_count()) - 1
    jobs = [_Job(lambda: kernel(counter, *arguments)) for _ in range(helpers)]
    _pool.submit(jobs)
    kernel(counter, *arguments)
    # Going to sleep and waking up takes longer than a short item.
    deadline = time.perf_counter() + _POLL_SECONDS
    while counter[_FINISHED] < items and time.perf_counter() < deadline:
        pass
    for job in jobs:
        job.work = None
        if counter[_FINISHED] < items:
            with job.running:
                pass
