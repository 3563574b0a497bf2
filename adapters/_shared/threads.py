"""Runs a long computation beside the event loop, so that heartbeats and signals need not wait for it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """If the call is cancelled, `work` runs on unheeded, so it must have no effects.

    The thread is a daemon. The process would wait for one of anyio's or asyncio's before it ends.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="computation", daemon=True).start()
    return await asyncio.wrap_future(outcome)
