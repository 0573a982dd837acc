"""The node, from which all else is opened."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, overload

from . import _cleanup, _logging, _native
from ._closing import Closing
from ._consumer import Consumer
from ._durable import DurableConsumer
from ._interface import interface_of
from ._loading import BY_SCHEMA
from ._log import Log
from ._notices import Notices
from ._options import ConsumerOptions, DurableOptions, NodeOptions, SupplierOptions
from ._reports import Callbacks
from ._supplier import StructuredSupplier, Supplier
from ._typed_supplier import TypedSupplier, supplier_class
from ._wait import Timeout, finish, finish_async

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def _begin_opening(options: Mapping[str, object]) -> _native.Job:
    _logging.start()
    return _native.open_node(options)


class Node(Closing):
    """A process's place in a domain. It has the sockets, and its own threads read them.

    Closing it waits until its suppliers have delivered what they have sent. That also happens when nothing refers to
    the node any more, and when the interpreter exits.
    """

    def __init__(self, **options: Unpack[NodeOptions]) -> None:
        """Opens a node, by default on the loopback interface."""
        self._adopt(finish(_begin_opening(options)))

    def _adopt(self, native: _native.Node) -> Self:
        self._native = native
        _cleanup.close_at_last(self, native.shutdown)
        return self

    @classmethod
    def from_env(cls, **options: Unpack[NodeOptions]) -> Self:
        """Opens a node as `FANFARE_INTERFACE` and the other variables say, where `options` do not."""
        return cls.__new__(cls)._adopt(finish(_begin_opening({**options, "env": True})))

    @classmethod
    async def open_async(cls, *, env: bool = False, **options: Unpack[NodeOptions]) -> Self:
        """Opens a node without blocking the event loop. With `env` it does so as `from_env` does."""
        return cls.__new__(cls)._adopt(await finish_async(_begin_opening({**options, "env": env})))

    @classmethod
    def in_memory(cls) -> Self:
        """A node for unit tests. It has no network, and its consumers get what its own suppliers send."""
        _logging.start()
        return cls.__new__(cls)._adopt(_native.open_in_memory())

    @property
    def id(self) -> str:
        return self._native.id

    @overload
    def supplier(
        self, subject: str, interface: None = None, **options: Unpack[SupplierOptions]
    ) -> StructuredSupplier: ...
    @overload
    def supplier(self, subject: str, interface: type, **options: Unpack[SupplierOptions]) -> TypedSupplier: ...
    def supplier(self, subject: str, interface: type | None = None, **options: Unpack[SupplierOptions]) -> Supplier:
        """Opens a supplier of the events of `interface`, or without one of structured events.

        `subject` may be a pattern. Each send then names its own subject with `to`.
        """
        cls, job = self._begin_supplier(subject, interface, options)
        return cls(finish(job), self)

    @overload
    async def supplier_async(
        self, subject: str, interface: None = None, **options: Unpack[SupplierOptions]
    ) -> StructuredSupplier: ...
    @overload
    async def supplier_async(
        self, subject: str, interface: type, **options: Unpack[SupplierOptions]
    ) -> TypedSupplier: ...
    async def supplier_async(
        self, subject: str, interface: type | None = None, **options: Unpack[SupplierOptions]
    ) -> Supplier:
        cls, job = self._begin_supplier(subject, interface, options)
        return cls(await finish_async(job), self)

    def _begin_supplier(
        self, subject: str, interface: type | None, options: Mapping[str, Any]
    ) -> tuple[type[Supplier], _native.Job]:
        if interface is None:
            return StructuredSupplier, _native.open_supplier(self._native, subject, None, options)
        declared = interface_of(interface)
        return supplier_class(declared), _native.open_supplier(self._native, subject, declared.natives, options)

    def consumer(
        self, patterns: str | Iterable[str], interface: type | None = None, **options: Unpack[ConsumerOptions]
    ) -> Consumer:
        """Opens a consumer of the subjects that match `patterns`. It gets every event that is sent after the call.

        Without an `interface` it gets events of every kind. With one it gets only those, in that interface's own
        classes, and can answer its requests.
        """
        callbacks, job = Callbacks(options), self._begin_consumer(patterns, interface, options)
        return Consumer(finish(job), self, callbacks, None if interface is None else interface_of(interface))

    async def consumer_async(
        self, patterns: str | Iterable[str], interface: type | None = None, **options: Unpack[ConsumerOptions]
    ) -> Consumer:
        callbacks, job = Callbacks(options), self._begin_consumer(patterns, interface, options)
        return Consumer(
            await finish_async(job), self, callbacks, None if interface is None else interface_of(interface)
        )

    def _begin_consumer(
        self, patterns: str | Iterable[str], interface: type | None, options: Mapping[str, Any]
    ) -> _native.Job:
        listed = [patterns] if isinstance(patterns, str) else list(patterns)
        if interface is None:
            return _native.open_consumer(self._native, listed, None, BY_SCHEMA, options)
        declared = interface_of(interface)
        return _native.open_consumer(self._native, listed, declared.natives, declared.decoders, options)

    def durable(self, name: str, pattern: str, **options: Unpack[DurableOptions]) -> DurableConsumer:
        """Opens a consumer whose position a recorder keeps under `name`."""
        callbacks, job = Callbacks(options), _native.open_durable(self._native, name, pattern, BY_SCHEMA, options)
        return DurableConsumer(finish(job), self, callbacks)

    async def durable_async(self, name: str, pattern: str, **options: Unpack[DurableOptions]) -> DurableConsumer:
        callbacks, job = Callbacks(options), _native.open_durable(self._native, name, pattern, BY_SCHEMA, options)
        return DurableConsumer(await finish_async(job), self, callbacks)

    def remote_log(self, log: str | None = None, *, timeout: Timeout = None) -> Log:
        """The log of the domain's recorder. If there are several, `log` names one. `timeout` is 5 s by default."""
        return Log(finish(_native.open_remote_log(self._native, {"log": log, "timeout": timeout})), self)

    async def remote_log_async(self, log: str | None = None, *, timeout: Timeout = None) -> Log:
        return Log(await finish_async(_native.open_remote_log(self._native, {"log": log, "timeout": timeout})), self)

    def notices(self) -> Notices:
        """A reader of the node's notices. They are logged too."""
        return Notices(self._native.notices(), self)

    def stats(self) -> dict[str, int]:
        """The node's counters."""
        return self._native.stats()

    def settle(self) -> None:
        """Waits until the node knows the domain's consumers. Nothing needs that for delivery."""
        finish(self._native.settle())

    def close(self) -> None:
        """Closes every supplier, and then every consumer. A consumer can still take what it has queued."""
        finish(self._native.shutdown())
        _logging.drain()

    async def close_async(self) -> None:
        await finish_async(self._native.shutdown())
        _logging.drain()
