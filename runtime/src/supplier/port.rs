//! What a generated supplier sends through: the supplier itself, or a view of it in another mode.

use std::time::Duration;

use super::{SendError, Supplier};
use crate::codec::Encode;

/// A supplier, or a view of one that sends in another mode.
pub trait Port: Send {
    /// Sends `event` as the method at position `method` of the supplier's schema.
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError>;

    /// Like [`send`](Self::send), but waits for room without blocking the thread.
    fn send_async(&mut self, method: u16, event: &impl Encode)
    -> impl Future<Output = Result<(), SendError>>;
}

/// A port that leads to a [`Supplier`].
pub trait Viewable: Port {
    /// A view in the same mode.
    fn view(&mut self) -> View<'_>;
}

/// How long a send waits for room.
#[derive(Debug, Clone, Copy)]
pub(super) enum Wait {
    Never,
    For(Duration),
}

impl Wait {
    const FOREVER: Self = Self::For(Duration::MAX);
}

/// A borrowed supplier that sends in another mode, as in `QuotesSupplier<View<'_>>`.
#[derive(Debug)]
pub struct View<'a> {
    pub(super) supplier: &'a mut Supplier,
    pub(super) wait: Wait,
}

impl Port for View<'_> {
    #[inline]
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.supplier.send_within(self.wait, method, event)
    }

    fn send_async(
        &mut self,
        method: u16,
        event: &impl Encode,
    ) -> impl Future<Output = Result<(), SendError>> {
        self.supplier.send_async_within(self.wait, method, event)
    }
}

impl Viewable for View<'_> {
    #[inline]
    fn view(&mut self) -> View<'_> {
        View { supplier: self.supplier, wait: self.wait }
    }
}

impl Port for Supplier {
    #[inline]
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.send_within(Wait::FOREVER, method, event)
    }

    fn send_async(
        &mut self,
        method: u16,
        event: &impl Encode,
    ) -> impl Future<Output = Result<(), SendError>> {
        self.send_async_within(Wait::FOREVER, method, event)
    }
}

impl Viewable for Supplier {
    #[inline]
    fn view(&mut self) -> View<'_> {
        View { supplier: self, wait: Wait::FOREVER }
    }
}
