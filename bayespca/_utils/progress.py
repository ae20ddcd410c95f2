"""One line on stderr that says what is taking the time. It appears after a second, and goes when the work is done.

Only a terminal or a notebook gets it, so logs stay clean. Tasks may nest, and the line names the innermost. Rich's
progress bars cannot wait before they appear, and need widgets in a notebook.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.25


@dataclass
class Task:
    description: str
    counted: str = ""

    def count(self, done: int, total: int) -> None:
        self.counted = f", {done:,} of {total:,}"


class _Nesting(threading.local):
    def __init__(self) -> None:
        self.tasks: list[Task] = []


_this_thread = _Nesting()
# Work that is shared among threads has one line, which belongs to the thread that began it.
_line = threading.Lock()


def current_task() -> Task:
    """The innermost task, for counting its steps. If there is none, the count goes nowhere."""
    return _this_thread.tasks[-1] if _this_thread.tasks else Task("")


@contextmanager
def progress(description: str, show: bool = True) -> Iterator[None]:
    """A task. The outermost decides whether any is shown."""
    tasks = _this_thread.tasks
    tasks.append(Task(description))
    owns_line = _line.acquire(blocking=False)
    finished, painter = threading.Event(), None
    try:
        if owns_line and show and _is_watched():
            painter = threading.Thread(target=_paint, args=(tasks, finished), daemon=True)
            painter.start()
        yield
    finally:
        finished.set()
        if owns_line:
            _line.release()
        try:
            if painter:
                painter.join()
        finally:
            tasks.pop()


def shows_progress[**Arguments, Result](
    description: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a function a task. It is silent if called with `progressbar=False`."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def task(*arguments: Any, **options: Any) -> Result:
            with progress(description, options.get("progressbar", True)):
                return function(*arguments, **options)

        return task

    return decorate


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _paint(tasks: list[Task], finished: threading.Event) -> None:
    start, width = time.monotonic(), 0
    finished.wait(DELAY_SECONDS)
    while not finished.is_set():
        text = f"{tasks[-1].description}{tasks[-1].counted} ({time.monotonic() - start:.0f} s)"
        width = max(width, len(text))
        # The cursor goes back to the margin, so that a warning writes over the line.
        print(text.ljust(width), end="\r", file=sys.stderr, flush=True)
        finished.wait(_REFRESH_SECONDS)
    if width:
        print(" " * width, end="\r", file=sys.stderr, flush=True)
