//! Settings for a consumer, and its opening.

use std::fmt;
use std::marker::PhantomData;

use super::Consumer;
use super::reader::{OnLoss, Reader};
use crate::event::kind::{ConsumerType, Kind};
use crate::inbox::{Demand, Load};
use crate::subject::Pattern;
use crate::{Error, Loss, Node, limits};

/// Settings for a consumer, from [`Node::consumer`].
#[must_use]
pub struct ConsumerBuilder {
    node: Node,
    patterns: Vec<String>,
    passive: bool,
    capacity: Load,
    on_loss: Option<OnLoss>,
}

impl ConsumerBuilder {
    pub(crate) fn new(node: Node, pattern: String) -> Self {
        let capacity = Load { events: limits::QUEUE_EVENTS as u64, bytes: limits::QUEUE_BYTES as u64 };
        Self { node, patterns: vec![pattern], passive: false, capacity, on_loss: None }
    }

    /// Also receives the subjects that match `pattern`. An event that matches several comes once.
    pub fn pattern(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// The most events in its queue. The default is 65,536. A full queue holds its suppliers back.
    pub fn capacity(mut self, events: usize) -> Self {
        self.capacity.events = events as u64;
        self
    }

    /// The most memory that its queue keeps alive. The default is 64 MiB. A full queue holds its
    /// suppliers back, and an empty one takes an event of any size.
    pub fn capacity_bytes(mut self, bytes: usize) -> Self {
        self.capacity.bytes = bytes as u64;
        self
    }

    /// No supplier waits for it, to send or to close. What it has no room for is reported as lost.
    pub fn passive(mut self) -> Self {
        self.passive = true;
        self
    }

    /// Calls `report` on the receiving thread for each loss, between the events around it.
    pub fn on_loss(mut self, report: impl FnMut(&Loss) + Send + 'static) -> Self {
        self.on_loss = Some(Box::new(report));
        self
    }

    /// Opens the consumer, such as a `QuotesConsumer` or a [`StructuredConsumer`](crate::StructuredConsumer).
    ///
    /// It gets every event that is sent after this returns. That takes a round trip, or 100 ms on a
    /// new node. It goes ahead after 1 s, with a notice, if a known peer does not answer.
    pub fn open<C: ConsumerType + From<Consumer<C::Kind>>>(self) -> Result<C, Error> {
        let Self { node, patterns, passive, capacity, on_loss } = self;
        if patterns.len() > limits::PATTERNS {
            let (count, limit) = (patterns.len(), limits::PATTERNS);
            return Err(Error::invalid(format!(
                "the consumer has {count} patterns, and the limit is {limit}"
            )));
        }
        if capacity.events == 0 || capacity.bytes == 0 {
            return Err(Error::invalid("a consumer's capacity is 0, and must be at least 1"));
        }
        let patterns = patterns.iter().map(|text| Pattern::parse(text)).collect::<Result<_, _>>()?;
        let (demand, expected) =
            (Demand { patterns, passive, capacity }, C::Kind::expected().map_err(Error::invalid)?);
        let shared = node.shared();
        let (inbox, deadline) =
            shared.run(|engine, cx| engine.add_consumer(demand, expected, cx.now.time))?;
        let seat = inbox.id.seat;
        let reader = Reader::new(node.clone(), inbox, on_loss);
        shared.wait_for_engine(deadline, |engine| engine.is_known_everywhere(seat));
        shared.run(|engine, _| engine.mark_open(seat))?;
        Ok(Consumer { reader, kind: PhantomData }.into())
    }
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder").field("patterns", &self.patterns).finish_non_exhaustive()
    }
}
