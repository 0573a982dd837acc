//! What every supplier can do beside sending, as functions and as the methods that forward to them.

use std::task::Waker;
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::sender::Sender;

use super::port::{Viewable, Wait};
use super::send::with_sender;
use super::wrapper::Wrapper;
use super::{CloseError, CloseReport, SendError, Supplier, View};
use crate::node::Patience;
use crate::{Error, SupplierId, SupplierStats};

/// A view whose sends fail with [`SendError::Full`] rather than wait for room.
#[inline]
pub fn nonblocking<S: Wrapper<Port: Viewable>>(supplier: &mut S) -> S::With<View<'_>> {
    S::wrap(View { wait: Wait::Never, ..supplier.port_mut().view() })
}

/// A view whose sends fail with [`SendError::TimedOut`] once they have waited `timeout` for room.
#[inline]
pub fn timeout<S: Wrapper<Port: Viewable>>(supplier: &mut S, timeout: Duration) -> S::With<View<'_>> {
    S::wrap(View { wait: Wait::For(timeout), ..supplier.port_mut().view() })
}

/// A view whose sends are `async`, on any executor. One that is cancelled has sent nothing.
#[inline]
pub fn asynchronous<S: Wrapper>(supplier: &mut S) -> &mut S::Async {
    supplier.as_async()
}

/// Sends the events that are waiting for a batch to fill. It does not wait for them to arrive.
pub fn flush<S: Wrapper<Port: Viewable>>(supplier: &mut S) -> Result<(), SendError> {
    let Supplier { node, outlet, .. } = &*supplier.port_mut().view().supplier;
    if with_sender(node.shared(), outlet, Sender::flush) { Ok(()) } else { Err(SendError::Closed) }
}

/// Waits until the node of every consumer holds every event, for at most the close timeout.
///
/// The error names the consumers that were left behind, died, or had not acknowledged in time.
pub fn close<S: Wrapper<Port = Supplier>>(supplier: S) -> Result<CloseReport, CloseError> {
    let supplier = supplier.into_port();
    supplier.begin_close();
    let outcome = |waker: &Waker| {
        let mut state = supplier.outlet.lock();
        state.waker = Some(waker.clone());
        state.outcome()
    };
    let outcome = supplier.node.shared().block_on(Time::NEVER, Patience::Background, outcome);
    outcome.expect("a wait with no deadline ends only with a result")
}

/// Waits until at least `count` consumers will get the next event, and returns how many will.
pub fn wait_for_consumers<S: Wrapper<Port = Supplier>>(
    supplier: &mut S,
    count: usize,
    timeout: Duration,
) -> Result<usize, Error> {
    let Supplier { node, outlet, .. } = supplier.port();
    let enough = |waker: &Waker| {
        let mut state = outlet.lock();
        state.waker = Some(waker.clone());
        if state.is_open() {
            Some(Ok(state.consumers())).filter(|_| state.consumers() >= count)
        } else {
            Some(Err(Error::Closed))
        }
    };
    let found = node.shared().block_on(node.shared().deadline(timeout), Patience::Background, enough);
    found.unwrap_or_else(|| {
        Err(Error::TooFewConsumers { wanted: count, found: outlet.lock().consumers(), timeout })
    })
}

/// The supplier's counters.
pub fn stats<S: Wrapper<Port = Supplier>>(supplier: &S) -> SupplierStats {
    supplier.port().outlet.lock().stats()
}

/// The supplier's identity, which consumers see as [`Meta::source`](crate::Meta::source).
pub fn id<S: Wrapper<Port = Supplier>>(supplier: &S) -> SupplierId {
    SupplierId(supplier.port().outlet.stream)
}

/// Declares one control as a method of the supplier type `$supplier`.
#[doc(hidden)]
#[macro_export]
macro_rules! __fanfare_control {
    (nonblocking $supplier:ident) => {
        /// A view whose sends fail with `SendError::Full` rather than wait for room.
        #[inline]
        pub fn nonblocking(&mut self) -> $supplier<$crate::supplier::View<'_>> {
            $crate::supplier::nonblocking(self)
        }
    };
    (timeout $supplier:ident) => {
        /// A view whose sends fail with `SendError::TimedOut` once they have waited `timeout` for room.
        #[inline]
        pub fn timeout(&mut self, timeout: ::core::time::Duration) -> $supplier<$crate::supplier::View<'_>> {
            $crate::supplier::timeout(self, timeout)
        }
    };
    (flush $supplier:ident) => {
        /// Sends the events that are waiting for a batch to fill. It does not wait for them to arrive.
        pub fn flush(&mut self) -> ::core::result::Result<(), $crate::SendError> {
            $crate::supplier::flush(self)
        }
    };
    (close $supplier:ident) => {
        /// Waits until the node of every consumer holds every event, for at most the close timeout.
        ///
        /// The error names the consumers that were left behind, died, or had not acknowledged in time.
        pub fn close(self) -> ::core::result::Result<$crate::CloseReport, $crate::CloseError> {
            $crate::supplier::close(self)
        }
    };
    (wait_for_consumers $supplier:ident) => {
        /// Waits until at least `count` consumers will get the next event, and returns how many will.
        pub fn wait_for_consumers(
            &mut self,
            count: ::core::primitive::usize,
            timeout: ::core::time::Duration,
        ) -> ::core::result::Result<::core::primitive::usize, $crate::Error> {
            $crate::supplier::wait_for_consumers(self, count, timeout)
        }
    };
    (stats $supplier:ident) => {
        /// The supplier's counters.
        pub fn stats(&self) -> $crate::SupplierStats {
            $crate::supplier::stats(self)
        }
    };
    (id $supplier:ident) => {
        /// The supplier's identity, which consumers see as the source of its events.
        pub fn id(&self) -> $crate::SupplierId {
            $crate::supplier::id(self)
        }
    };
}
