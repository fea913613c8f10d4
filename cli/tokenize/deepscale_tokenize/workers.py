"""Runs a function on several cores, in order and with little in memory at a time."""

import collections
import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

Map = Callable[[Iterable[tuple[Any, Any]]], Iterator[tuple[Any, Any]]]
"""Takes labels with arguments, and gives the labels with the results."""

_function: Callable[[Any], Any]


@contextlib.contextmanager
def running(function: Callable[[Any], Any], cores: int) -> Iterator[Map]:
    if cores <= 1:
        yield lambda labelled: ((label, function(argument)) for label, argument in labelled)
        return

    def mapped(labelled: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        waiting: collections.deque[tuple[Any, Future[Any]]] = collections.deque()
        for label, argument in labelled:
            waiting.append((label, pool.submit(_call, argument)))
            if len(waiting) > 3 * cores:
                label, oldest = waiting.popleft()
                yield label, oldest.result()
        yield from ((label, future.result()) for label, future in waiting)

    # Forked, so that the workers share the tokenizer and need not spend seconds on imports.
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _start, (function,))
    try:
        pool.submit(int).result()  # which forks them now, before a reader has started threads
        yield mapped
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    gc.freeze()  # or a collection would write to, and so copy, all that is shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and tidies up
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(argument: Any) -> Any:
    return _function(argument)
