"""Work is spread over utterances, each on one thread."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from monalign.kernels.cpu.pool import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# With more, threads mostly wait for the interpreter's lock.
_MOST_THREADS = 8
_TASKS_AHEAD = 256

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep matrix products on their own thread: faster here, and rounded alike on any cores."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if first := _limits.pop():
                first.restore_original_limits()


def local_executor() -> Executor:
    return ThreadPoolExecutor(min(thread_count(), _MOST_THREADS), "monalign-corpus")


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def in_order(
    executor: Executor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int = _TASKS_AHEAD,
) -> Generator[Result, None, None]:
    """Like `executor.map`, but with a bounded number of tasks under way."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
