"""The consumer that a recorder keeps a position for."""

from __future__ import annotations

from . import _cleanup, _native
from ._closing import Closing
from ._native import Delivery
from ._receiver import Receiver
from ._reports import Callbacks
from ._wait import Timeout, finish, finish_async, wait, wait_async


class DurableConsumer(Receiver[Delivery], Closing):
    """Gets each recorded event until it has acknowledged it, also across restarts."""

    def __init__(self, native: _native.Durable, node: object, callbacks: Callbacks) -> None:
        super().__init__(native.poll, node, callbacks)
        self._native = native
        _cleanup.close_at_last(self, native.close)

    def flush(self, timeout: Timeout = None) -> None:
        """Waits until the recorder has confirmed every acknowledgement so far."""
        wait(self._native.flush, timeout, "the recorder")

    async def flush_async(self, timeout: Timeout = None) -> None:
        await wait_async(self._native.flush, timeout, "the recorder")

    def close(self) -> None:
        """Flushes for up to 5 s, and leaves. The log keeps the name's position."""
        finish(self._native.close())

    async def close_async(self) -> None:
        await finish_async(self._native.close())

    def unsubscribe(self) -> None:
        """Leaves, and deletes the name's position and dead letters."""
        finish(self._native.unsubscribe())
