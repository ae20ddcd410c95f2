"""Work shared among cores or any executor, with the same numbers on each."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, closing
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bayespca._utils.arrays import Array
from bayespca._utils.progress import current_task

_MAX_THREADS = 8

_CACHED_CELLS = 150_000


@cache
def _controller() -> ThreadpoolController:
    # Loaded first, so that its own copy of BLAS is found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Threads change the order of sums, and so the draws. On small matrices they also just slow the chains."""
    return _controller().limit(limits=1, user_api="blas")


def map_on_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map` on threads, for NumPy work that releases the interpreter lock."""
    with one_blas_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        return list((threads.map if len(items) > 1 else map)(function, items))


def task_seed(random_seed: int, *key: int) -> int:
    """A seed that depends on which task it is, and not on when or where the task runs."""
    return int(np.random.SeedSequence([random_seed, *key]).generate_state(1)[0])


def _call[Result](function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    with one_blas_thread():
        return function(*arguments)


def completed[Result](
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | None, thread_safe: bool
) -> Generator[tuple[int, Result]]:
    """Each task's position and result, as it finishes. Tasks not yet begun are cancelled if the caller stops."""
    if executor is None and not thread_safe:
        yield from ((index, _call(function, arguments)) for index, arguments in enumerate(tasks))
        return
    if executor is None:
        # Two at once let one task sample, on every core, while the other is in Python.
        with ThreadPoolExecutor(2) as threads:
            yield from completed(function, tasks, threads, thread_safe)
        return
    if not isinstance(executor, Executor):
        raise ValueError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}.")
    # Held here too, or the first of several threads to finish would lift the limit for the rest.
    with one_blas_thread():
        futures = {}
        try:
            for index, arguments in enumerate(tasks):
                futures[executor.submit(_call, function, arguments)] = index
            for future in as_completed(futures):
                yield futures[future], future.result()
        except Exception as error:
            # Dask has an exception of its own, and need not be installed.
            if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
                raise
            raise ValueError("A worker process was killed, perhaps for lack of memory. Use fewer workers.") from error
        finally:
            for future in futures:
                future.cancel()


def in_order[Result](
    function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], executor: Executor | None, thread_safe: bool
) -> list[Result]:
    results = {}
    with closing(completed(function, tasks, executor, thread_safe)) as finished:
        for index, result in finished:
            results[index] = result
            current_task().count(len(results), len(tasks))
    return [results[index] for index in range(len(tasks))]


def in_blocks(function: Callable[[slice], dict[str, Array]], count: int, cells: int) -> dict[str, Array]:
    """Arrays of `count` rows, from a function of some of them. Blocks of rows of `cells` each stay in the cache."""
    step = max(_CACHED_CELLS // cells, 1)
    first = function(slice(step))
    if step >= count:
        return first
    whole = {name: np.empty((count, *part.shape[1:]), part.dtype) for name, part in first.items()}

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        for name, part in (function(rows) if start else first).items():
            whole[name][rows] = part

    map_on_threads(fill, range(0, count, step))
    return whole
