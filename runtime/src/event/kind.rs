//! The three ways in which a consumer can see events: typed, structured and raw.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex};

use fanfare_multicast::buffer::Bytes;

use super::{BoundLayout, Declared, Dispatch, Interface, Meta, RawEvent};
use crate::base::sync::lock;
use crate::data::codec::Proof;
use crate::data::schema::{Method, SchemaError};
use crate::data::structured::StructuredEvent;

/// An event that its consumer can read, not yet validated.
#[derive(Debug, Clone, Copy)]
pub struct Incoming<'a> {
    pub(crate) slot: &'a BoundLayout,
    pub(crate) method: u16,
    pub(crate) payload: &'a [u8],
    /// The buffer that `payload` lies in.
    pub(crate) buffer: &'a Bytes,
    pub(crate) meta: &'a Meta,
}

impl Incoming<'_> {
    /// The event as it travelled. It must have been validated.
    pub(crate) fn raw(&self) -> RawEvent {
        RawEvent {
            meta: self.meta.clone(),
            layout: crate::event::raw::Layout(self.slot.layout.clone()),
            bytes: self.share(),
        }
    }

    /// The payload, with a share in its buffer.
    #[inline]
    pub(crate) fn share(&self) -> Bytes {
        let start = self.payload.as_ptr().addr() - self.buffer.as_ptr().addr();
        self.buffer.slice(start..start + self.payload.len())
    }
}

/// A way of seeing events.
pub trait Kind: 'static {
    /// What a `Received` keeps of a valid event.
    type Kept: Clone + Send + Sync;
    /// What the application sees.
    type Event<'a>: std::fmt::Debug;

    /// The options of a typed kind's methods.
    const DECLARED: &'static [Declared] = &[];

    /// The methods of a typed kind.
    fn expected() -> Result<Option<Vec<Method>>, SchemaError>;

    /// The same, built once for each interface, so that its many suppliers share them.
    fn shared_methods() -> Result<Option<Vec<Arc<Method>>>, SchemaError> {
        static BUILT: Mutex<BTreeMap<TypeId, Option<Vec<Arc<Method>>>>> = Mutex::new(BTreeMap::new());
        Ok(match lock(&BUILT).entry(TypeId::of::<Self>()) {
            Entry::Occupied(built) => built.get().clone(),
            Entry::Vacant(new) => new
                .insert(Self::expected()?.map(|methods| methods.into_iter().map(Arc::new).collect()))
                .clone(),
        })
    }

    /// Validates an event.
    fn keep(incoming: Incoming<'_>) -> Option<Self::Kept>;

    /// Views an event that was kept.
    fn view<'a>(kept: &'a Self::Kept, meta: &'a Meta) -> Self::Event<'a>;
}

/// A kind whose events `H` can handle.
#[diagnostic::on_unimplemented(
    message = "`{H}` cannot handle this consumer's events",
    note = "a typed consumer needs its trait; a structured one `|meta: &Meta, event: &StructuredEvent| …`; \
            a raw one `|event: &RawEvent| …`"
)]
pub trait HandledBy<H: ?Sized>: Kind {
    /// Validates an event and calls `handler`. Returns false, without the call, if it is invalid.
    #[doc(hidden)]
    fn handle(handler: &mut H, incoming: Incoming<'_>) -> bool;

    /// Calls `handler` with an event that was kept.
    #[doc(hidden)]
    fn handle_kept(handler: &mut H, kept: &Self::Kept, meta: &Meta);
}

impl<I: Interface> Kind for I {
    type Kept = (u16, Bytes, Proof);
    type Event<'a> = I::Event<'a>;

    const DECLARED: &'static [Declared] = <I as Interface>::DECLARED;

    fn expected() -> Result<Option<Vec<Method>>, SchemaError> {
        I::methods().map(Some)
    }

    #[inline]
    fn keep(incoming: Incoming<'_>) -> Option<Self::Kept> {
        I::check(incoming.method, incoming.payload).map(|proof| (incoming.method, incoming.share(), proof))
    }

    #[inline]
    fn view<'a>((method, bytes, proof): &'a Self::Kept, meta: &'a Meta) -> Self::Event<'a> {
        I::event(*method, bytes, *proof, meta)
    }
}

impl<H: ?Sized, I: Dispatch<H>> HandledBy<H> for I {
    #[inline]
    fn handle(handler: &mut H, incoming: Incoming<'_>) -> bool {
        I::dispatch(handler, incoming.method, incoming.payload, incoming.meta)
    }

    #[inline]
    fn handle_kept(handler: &mut H, (method, bytes, _): &Self::Kept, meta: &Meta) {
        I::dispatch(handler, *method, bytes, meta);
    }
}

/// Sees every event as a [`StructuredEvent`].
#[derive(Debug)]
pub enum Structured {}

impl Kind for Structured {
    type Kept = StructuredEvent;
    type Event<'a> = &'a StructuredEvent;

    fn expected() -> Result<Option<Vec<Method>>, SchemaError> {
        Ok(None)
    }

    fn keep(incoming: Incoming<'_>) -> Option<StructuredEvent> {
        incoming.slot.layout.read(incoming.payload).map(|event| event.with_priority(incoming.meta.priority))
    }

    fn view<'a>(kept: &'a StructuredEvent, _: &Meta) -> &'a StructuredEvent {
        kept
    }
}

impl<H: FnMut(&Meta, &StructuredEvent) + ?Sized> HandledBy<H> for Structured {
    fn handle(handler: &mut H, incoming: Incoming<'_>) -> bool {
        Self::keep(incoming).map(|event| handler(incoming.meta, &event)).is_some()
    }

    fn handle_kept(handler: &mut H, kept: &StructuredEvent, meta: &Meta) {
        handler(meta, kept);
    }
}

/// Sees every event as a [`RawEvent`].
#[derive(Debug)]
pub enum Raw {}

impl Kind for Raw {
    type Kept = RawEvent;
    type Event<'a> = &'a RawEvent;

    fn expected() -> Result<Option<Vec<Method>>, SchemaError> {
        Ok(None)
    }

    fn keep(incoming: Incoming<'_>) -> Option<RawEvent> {
        incoming.slot.layout.accepts(incoming.payload).then(|| incoming.raw())
    }

    fn view<'a>(kept: &'a RawEvent, _: &Meta) -> &'a RawEvent {
        kept
    }
}

impl<H: FnMut(&RawEvent) + ?Sized> HandledBy<H> for Raw {
    fn handle(handler: &mut H, incoming: Incoming<'_>) -> bool {
        Self::keep(incoming).map(|event| handler(&event)).is_some()
    }

    fn handle_kept(handler: &mut H, kept: &RawEvent, _: &Meta) {
        handler(kept);
    }
}

/// A consumer's type, which names its kind.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type of consumer",
    note = "open the `…Consumer` that `#[fanfare::interface]` adds, `StructuredConsumer` or `RawConsumer`"
)]
pub trait ConsumerType {
    /// How it sees events.
    type Kind: Kind;
}
