//! One supplier of a route in the far network, and the events and loss reports that wait for room in it.

use std::collections::{BTreeSet, VecDeque};
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use fanfare_multicast::StreamId;
use fanfare_multicast::buffer::Bytes;

use crate::event::{EventOptions, Origin, RawEvent};
use crate::queue::sorter::Load;
use crate::supplier::wrapper::Wrapper;
use crate::supplier::{SendError, StructuredSupplier};

/// An event or a loss report that has been taken from the route's input, and not yet sent.
#[derive(Debug)]
pub(super) struct Pending {
    /// The origin to send with, which already lists the near network.
    pub origin: Origin,
    pub content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Event(RawEvent),
    /// A report that `count` events are lost, from the origin's sequence on. With 0, the number is unknown.
    Loss {
        count: u64,
    },
}

impl Pending {
    pub fn is_event(&self) -> bool {
        matches!(self.content, Content::Event(_))
    }

    /// The near stream whose credit an event takes while it is in a backlog, and how much. A report takes
    /// none.
    pub fn credit(&self) -> Option<(StreamId, Load)> {
        let Content::Event(event) = &self.content else { return None };
        Some((event.meta.binding.stream, Load { events: 1, bytes: event.bytes.len() as u64 }))
    }

    /// The bytes of memory that this takes in a backlog. Its own size counts twice, because a backlog grows
    /// by doubling.
    pub fn memory(&self) -> usize {
        let payload = match &self.content {
            Content::Event(event) => event.bytes.len(),
            Content::Loss { .. } => 0,
        };
        2 * size_of::<Self>() + payload
    }

    /// Copies an event's bytes out of the receive buffer, so that a small event does not keep a large buffer
    /// alive.
    pub fn detach_from_receive_buffer(&mut self) {
        if let Content::Event(event) = &mut self.content {
            event.bytes = Bytes::copy_of(&event.bytes);
        }
    }
}

/// What became of a [`Pending`] that did not fail.
#[derive(Debug)]
pub(super) enum SendOutcome {
    /// It took a sequence in the far supplier's stream.
    Sent,
    /// Nobody in the far network wants it.
    Withheld,
}

/// A supplier in the far network, with its backlog.
#[derive(Debug)]
pub(super) struct RouteOutput {
    supplier: StructuredSupplier,
    /// What waits for room in `supplier`, oldest first.
    backlog: VecDeque<Pending>,
    /// The number of the route's last attempt to send on this output. The lowest marks the output that has
    /// been idle longest.
    last_attempt: u64,
}

impl RouteOutput {
    pub fn new(supplier: StructuredSupplier, attempt: u64) -> Self {
        Self { supplier, backlog: VecDeque::new(), last_attempt: attempt }
    }

    pub fn last_attempt(&self) -> u64 {
        self.last_attempt
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn push_backlog(&mut self, pending: Pending) {
        self.backlog.push_back(pending);
    }

    /// Takes the oldest entry out of the backlog.
    pub fn pop_backlog(&mut self) -> Option<Pending> {
        self.backlog.pop_front()
    }

    /// Puts back the entry that `pop_backlog` gave, because there is still no room for it.
    pub fn unpop_backlog(&mut self, pending: Pending) {
        self.backlog.push_front(pending);
    }

    /// Frees the memory of a backlog that has been emptied.
    pub fn release_backlog(&mut self) {
        debug_assert!(self.backlog.is_empty());
        self.backlog = VecDeque::new();
    }

    /// Tries to send `pending` without waiting. If the supplier has no room, `waker` is woken when it has.
    pub fn poll_send(
        &mut self,
        pending: &Pending,
        attempt: u64,
        waker: &Waker,
    ) -> Poll<Result<SendOutcome, SendError>> {
        self.last_attempt = attempt;
        let context = &mut Context::from_waker(waker);
        let sequence_before = self.supplier.port().next_sequence();
        let poll = match &pending.content {
            Content::Event(event) => {
                let mut with_origin = self.supplier.with(EventOptions::new().with_origin(pending.origin));
                pin!(with_origin.asynchronous().send_raw(event)).poll(context)
            }
            Content::Loss { count } => {
                pin!(self.supplier.asynchronous().report_loss(pending.origin, *count)).poll(context)
            }
        };
        ready!(poll)?;
        // A supplier accepts an event that no consumer wants, but gives that event no sequence.
        if self.supplier.port().next_sequence() == sequence_before {
            return Poll::Ready(Ok(SendOutcome::Withheld));
        }
        Poll::Ready(Ok(SendOutcome::Sent))
    }

    /// Tells the far consumers that the backlog will never be sent. For each first supplier with an entry in
    /// the backlog, they get one report of an unknown number of lost events, which starts at the oldest such
    /// entry.
    pub fn report_backlog_as_lost(&mut self) {
        let mut reported_sources = BTreeSet::new();
        for Pending { origin, .. } in &self.backlog {
            if reported_sources.insert(origin.source()) {
                // This fails only if the far node has shut down, and then there is nobody to tell.
                let _ = self.supplier.port_mut().append_loss_report(origin, 0);
            }
        }
    }

    /// Starts to close the supplier without waiting, so that several outputs can wait for their consumers at
    /// once.
    pub fn begin_close(&self) {
        self.supplier.port().begin_close();
    }

    /// Waits until the supplier is closed. Returns how many far consumers may lack some of its events.
    pub fn finish_close(self) -> u64 {
        match self.supplier.close() {
            Ok(_) => 0,
            Err(error) => error.unfinished().len() as u64,
        }
    }
}
