"""A map over threads, for work that spends most of its time in Arrow, NumPy or XLA."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rcrnn_jax.runtime import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 4  # more only wait for the interpreter's lock


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """In order. It takes only one item more than there are threads, where `Executor.map` would take all."""
    threads, running = min(core_count(), _MOST_THREADS), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
