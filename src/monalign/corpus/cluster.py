"""Dask workers as an executor; an optional extra."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from monalign.corpus.errors import CorpusError


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """The workers of the scheduler at `address`, which have monalign and see the same files."""
    try:
        from distributed import Client
    except ImportError as error:
        raise CorpusError('--scheduler needs the dask extra: pip install ".[dask]".') from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CorpusError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
