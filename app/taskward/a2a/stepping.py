"""Runs the SDK's coroutines step by step, so that the steps which convert large JSON can run in a thread.

The SDK converts every value to protobuf and back in Python, which takes seconds for a large task, and it does
so in the coroutine that calls the handler. That coroutine never waits for anything but the handler. The
handler passes all its waiting through `on_loop`, so the steps in between need no event loop.
"""

import asyncio
import contextvars
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import Any, TypeVar

import anyio

from taskward.web import heavy_work

R = TypeVar("R")


@types.coroutine
def on_loop(work: Coroutine[Any, Any, R]) -> Generator[Any, R, R]:
    """Hands the work to the `Stepper`, which awaits it on the event loop."""
    return (yield work)


class Stepper:
    def __init__(self, values: int) -> None:
        # How many values of JSON the next step has to convert.
        self.values = values
        # One context for all steps, because the SDK's tracing resets in one what it has set in another.
        self.context = contextvars.copy_context()

    async def run(self, work: Awaitable[R]) -> R:
        steps = work.__await__()
        step: Callable[[], Any] = partial(steps.send, None)
        while True:
            done, value = (
                self._take(step) if self.values <= heavy_work.FEW else await self._in_thread(step, steps)
            )
            if done:
                result: R = value
                return result
            try:
                step = partial(steps.send, await value)
            except (Exception, asyncio.CancelledError) as error:
                step, self.values = partial(steps.throw, error), 0

    async def _in_thread(self, step: Callable[[], Any], steps: Generator[Any, Any, Any]) -> tuple[bool, Any]:
        """A thread can't be interrupted, so a cancellation reaches the coroutine when the step is over."""
        taking = asyncio.ensure_future(heavy_work.run(self.values, self._take, step))
        try:
            return await asyncio.shield(taking)
        except asyncio.CancelledError as cancelled:
            # Starlette's cancel scope would otherwise interrupt this wait too.
            with anyio.CancelScope(shield=True):
                await asyncio.wait([taking])
            if taking.exception() is None and not taking.result()[0]:
                taking.result()[1].close()
                self._take(partial(steps.throw, cancelled))
            raise

    def _take(self, step: Callable[[], Any]) -> tuple[bool, Any]:
        try:
            return False, self.context.run(step)
        except StopIteration as finished:
            return True, finished.value
