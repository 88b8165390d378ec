"""Computing the items of an iterator ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch_results[Result](functions: Iterable[Callable[[], Result]], thread_count: int) -> Generator[Result]:
    """Yield the results of `functions` in order, while `thread_count` threads compute a few later ones."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for function in functions:
            pending.append(pool.submit(function))
            if len(pending) > 2 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
