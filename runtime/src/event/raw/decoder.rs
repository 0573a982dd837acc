//! Reads raw events as a consumer of some type would.

use std::fmt;
use std::marker::PhantomData;

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::wire::Malformed;

use super::Cache;
use crate::base::error::Error;
use crate::data::schema::Method;
use crate::event::kind::{ConsumerType, HandledBy, Incoming, Kind};
use crate::event::{BoundLayout, Compatibility, InvalidEvent, RawEvent, Received};
use crate::filter::Filter;

/// Gives raw events the types of the consumer `C`, as in `Decoder<QuotesConsumer>`. It compares each
/// schema once, and reads an older or newer version of a method as a consumer does.
pub struct Decoder<C> {
    expected: Option<Vec<Method>>,
    slots: Cache<BoundLayout>,
    pool: Pool,
    scratch: Vec<u8>,
    consumer: PhantomData<fn() -> C>,
}

impl<C: ConsumerType> Decoder<C> {
    /// It fails where opening a `C` would, for its schema.
    pub fn new() -> Result<Self, Error> {
        let (expected, slots) = (C::Kind::expected().map_err(Error::invalid)?, Cache(Vec::new()));
        Ok(Self { expected, slots, pool: Pool::default(), scratch: Vec::new(), consumer: PhantomData })
    }

    /// The events of `C`'s interface that match `filter`. It refuses a filter that a `C` would refuse.
    pub fn narrow(&self, filter: Filter) -> Result<Filter, Error> {
        filter.check_for(self.expected.as_deref())?;
        let Some([method, ..]) = self.expected.as_deref() else { return Ok(filter) };
        Ok(Filter::event_types([(method.family(), "*")]).map_err(Error::invalid)?.and(filter))
    }

    /// The event, or `None` if the interface has no such method. It fails if the method differs.
    pub fn read(&mut self, event: &RawEvent) -> Result<Option<Received<C>>, InvalidEvent> {
        self.visit(event, Received::of)
    }

    /// Calls `handler`. Returns false if the interface has no such method, and fails if the method differs.
    pub fn dispatch<H: ?Sized>(&mut self, event: &RawEvent, handler: &mut H) -> Result<bool, InvalidEvent>
    where
        C::Kind: HandledBy<H>,
    {
        Ok(self.visit(event, |incoming| C::Kind::handle(handler, incoming).then_some(()))?.is_some())
    }

    fn visit<T>(
        &mut self,
        event: &RawEvent,
        visit: impl FnOnce(Incoming<'_>) -> Option<T>,
    ) -> Result<Option<T>, InvalidEvent> {
        let slot = self
            .slots
            .get(&event.layout, || BoundLayout::new(event.layout.0.clone(), self.expected.as_deref(), None));
        let method = match &slot.fit {
            Compatibility::Read(method) => *method,
            Compatibility::Unknown => return Ok(None),
            Compatibility::Mismatch(detail) => return Err(InvalidEvent::new(detail)),
        };
        let (slot, copy) = slot.prepare(&event.bytes, &mut self.pool, &mut self.scratch).ok_or(Malformed)?;
        let buffer = copy.as_ref().unwrap_or(&event.bytes);
        Ok(Some(
            visit(Incoming { slot, method, payload: buffer, buffer, meta: &event.meta }).ok_or(Malformed)?,
        ))
    }
}

impl<C> fmt::Debug for Decoder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}
