"""Interleaved timing and peak memory for one of ours beside its peers."""

import ctypes
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

# What checks and dispatch may cost before a call counts as slower than its peer.
ALLOWANCE = 30e-6


@dataclass
class Case:
    """`target` is the least speed-up over the fastest peer; `most_memory` is in bytes."""

    name: str
    shape: str
    ours: Callable
    peers: dict[str, Callable]
    target: float = 1.0
    most_memory: float | None = None


@dataclass
class Result:
    name: str
    shape: str
    peer: str
    seconds: float
    peer_seconds: float
    target: float
    most_memory: float | None
    peak: int | None
    peer_peak: int | None

    @property
    def speedup(self):
        return self.peer_seconds / self.seconds

    @property
    def margin(self):
        """Below 1, the target is missed."""
        allowance = ALLOWANCE if self.target == 1 else 0
        of_speed = (self.peer_seconds + allowance) / self.seconds / self.target
        return (
            min(of_speed, self.most_memory / self.peak)
            if self.most_memory and self.peak
            else of_speed
        )

    def __str__(self):
        memory = (
            "" if self.peak is None else f"{self.peak / 1e6:7.1f} / {self.peer_peak / 1e6:.1f} MB"
        )
        return (
            f"{self.name:42} {self.shape:22} {self.seconds * 1e3:9.3f} ms {self.speedup:7.2f}x "
            f"{'MISSES' * (self.margin < 1):6} {self.target:>4g}x  {self.peer:24} {memory}"
        )


def _seconds(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(function):
    """The most that one call adds, its result included: on the GPU if in use, else resident."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    if sys.platform != "linux":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    _result = function()
    return max(_status_bytes("VmHWM") - before, 0)


def measure(case, budget):
    """Medians of rounds that call each contender in turn, for `budget` seconds or 3 rounds."""
    contenders = [case.ours, *case.peers.values()]
    for function in contenders:
        _seconds(function)
    rounds, deadline = [], time.perf_counter() + budget
    while len(rounds) < 3 or (time.perf_counter() < deadline and len(rounds) < 500):
        rounds.append([_seconds(function) for function in contenders])
    ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
    fastest, peer = min(zip(theirs, case.peers, strict=True))
    peaks = [peak_memory(case.ours), peak_memory(case.peers[peer])]
    if case.most_memory and peaks[0]:  # The system may add huge pages to the heap at any time.
        peaks[0] = statistics.median([peaks[0], peak_memory(case.ours), peak_memory(case.ours)])
    return Result(case.name, case.shape, peer, ours, fastest, case.target, case.most_memory, *peaks)


def with_backward(function, *leaves):
    """`function` and its gradient, as one call."""

    def step():
        result = function()
        if result.ndim:
            # Any dense gradient will do, and making one is no part of either contender.
            return torch.autograd.grad(result, leaves, result.detach())
        return torch.autograd.grad(result, leaves)

    return step
