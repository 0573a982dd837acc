//! The supplier of events that have no Rust interface.

use super::port::Viewable;
use super::wrapper::Wrapper;
use super::{SendError, Supplier};
use crate::event::kind::Structured;
use crate::{__fanfare_control as control, RawEvent, StructuredEvent};

/// Sends structured events, and republishes raw ones.
#[derive(Debug)]
pub struct StructuredSupplier<P = Supplier>(StructuredAsyncSupplier<P>);

/// A [`StructuredSupplier`] whose sends are `async`.
#[derive(Debug)]
pub struct StructuredAsyncSupplier<P = Supplier>(P);

impl<P: Viewable> StructuredSupplier<P> {
    /// Sends `event`.
    pub fn send(&mut self, event: &StructuredEvent) -> Result<(), SendError> {
        self.0.0.send(0, event)
    }

    /// Sends `event` with its schema and bytes unchanged, so a typed event stays typed. Its subject,
    /// source and sequence become this supplier's.
    pub fn send_raw(&mut self, event: &RawEvent) -> Result<(), SendError> {
        let tag = self.0.0.view().supplier.tag_of(&event.layout)?;
        self.0.0.send(tag, event)
    }

    /// The same sends as `async fn`, which await room rather than blocking the thread.
    pub fn asynchronous(&mut self) -> &mut StructuredAsyncSupplier<P> {
        &mut self.0
    }

    control!(nonblocking StructuredSupplier);
    control!(timeout StructuredSupplier);
    control!(flush StructuredSupplier);
}

impl StructuredSupplier {
    control!(close StructuredSupplier);
    control!(wait_for_consumers StructuredSupplier);
    control!(stats StructuredSupplier);
    control!(id StructuredSupplier);
}

impl<P: Viewable> StructuredAsyncSupplier<P> {
    /// Like [`StructuredSupplier::send`].
    pub async fn send(&mut self, event: &StructuredEvent) -> Result<(), SendError> {
        self.0.send_async(0, event).await
    }

    /// Like [`StructuredSupplier::send_raw`].
    pub async fn send_raw(&mut self, event: &RawEvent) -> Result<(), SendError> {
        let tag = self.0.view().supplier.tag_of(&event.layout)?;
        self.0.send_async(tag, event).await
    }
}

impl<P> Wrapper for StructuredSupplier<P> {
    type Port = P;
    type Interface = Structured;
    type With<Q> = StructuredSupplier<Q>;
    type Async = StructuredAsyncSupplier<P>;

    fn wrap<Q>(port: Q) -> StructuredSupplier<Q> {
        StructuredSupplier(StructuredAsyncSupplier(port))
    }

    fn port(&self) -> &P {
        &self.0.0
    }

    fn port_mut(&mut self) -> &mut P {
        &mut self.0.0
    }

    fn into_port(self) -> P {
        self.0.0
    }

    fn as_async(&mut self) -> &mut Self::Async {
        &mut self.0
    }
}
