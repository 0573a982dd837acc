//! One supplier of a route in the far network, and the events and loss reports that wait for room in it.

use std::collections::{BTreeSet, VecDeque};
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use super::pending::{FarEvent, LossReport, Pending};
use crate::event::EventOptions;
use crate::supplier::port::Viewable;
use crate::supplier::wrapper::Wrapper;
use crate::supplier::{SendError, StructuredSupplier};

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
    ///
    /// Returns how many events took a sequence in the supplier's stream. Nobody wants the others.
    pub fn poll_send(
        &mut self,
        pending: &mut Pending,
        attempt: u64,
        waker: &Waker,
    ) -> Poll<Result<u64, SendError>> {
        self.last_attempt = attempt;
        let context = &mut Context::from_waker(waker);
        let sequence_before = self.supplier.port().next_sequence();
        match pending {
            Pending::Event(event) => ready!(poll_event(&mut self.supplier, event, context))?,
            Pending::AtomicSequence(events) => {
                let mut staged = self.supplier.sequence();
                for event in events {
                    ready!(poll_event(&mut staged, event, context))?;
                }
                ready!(pin!(staged.asynchronous().commit()).poll(context))?;
            }
            Pending::Losses(reports) => {
                while let Some(&LossReport { first, count }) = reports.front() {
                    ready!(pin!(self.supplier.port_mut().report_stream_loss(&first, count)).poll(context))?;
                    reports.pop_front();
                }
                return Poll::Ready(Ok(0));
            }
        }
        Poll::Ready(Ok(self.supplier.port().next_sequence().0 - sequence_before.0))
    }

    /// Tells the far consumers that the backlog will never be sent. For each first supplier with an entry in
    /// the backlog, they get one report of an unknown number of lost events, which starts at the oldest such
    /// entry.
    pub fn report_backlog_as_lost(&mut self) {
        let mut reported_sources = BTreeSet::new();
        for origin in self.backlog.iter().flat_map(Pending::origins) {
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

/// Tries to send or to stage one event through `supplier`.
fn poll_event<P: Viewable>(
    supplier: &mut StructuredSupplier<P>,
    FarEvent { event, origin, subjects }: &FarEvent,
    context: &mut Context<'_>,
) -> Poll<Result<(), SendError>> {
    let mut with_origin = supplier.with(EventOptions::new().with_origin(*origin));
    if subjects.is_empty() {
        return pin!(with_origin.asynchronous().send_raw(event)).poll(context);
    }
    let mut with_subjects = with_origin.to_each(subjects.iter());
    pin!(with_subjects.asynchronous().send_raw(event)).poll(context)
}
