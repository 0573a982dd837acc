//! Opens this node's streams, runs their timers, and sees each to its close.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanfare_multicast::seal::KeyScope;
use fanfare_multicast::sender::{self, Appender, Batch, Sender};
use fanfare_multicast::{Network, NodeId, StreamId, Time};

use super::history::{History, Keep};
use super::message::Message;
use super::outlet::{Phase, SendStream, State};
use super::persistence::Persistence;
use super::{Context, Engine};
use crate::config::Pacing;
use crate::data::Layout;
use crate::event::EventType;
use crate::observe::outcome::Unfinished;
use crate::{ConsumerId, Error, Notice, SupplierId, limits};

/// A persistent supplier waits for a silent node until it has expired, because a recorder that was only
/// left behind would have a gap.
const PERSISTENT_STALL: Duration = Duration::from_secs(10);

/// What a new supplier asks for.
#[derive(Debug)]
pub(crate) struct Supply {
    pub subject: Arc<str>,
    pub layouts: Vec<Layout>,
    pub pacing: Pacing,
    pub batch: Option<Batch>,
    pub reserved_bytes: usize,
    pub keep: Option<Keep>,
    /// The structured events that it offers.
    pub types: Vec<EventType>,
    /// How many recorders must sync its events, if it is persistent.
    pub recorders: Option<usize>,
}

fn type_of(layout: &Layout) -> Option<EventType> {
    if let Layout::Typed(method) = layout { Some(EventType::of(method)) } else { None }
}

fn check_table(layouts: &[Vec<u8>]) -> Result<(), usize> {
    let size = layouts.iter().map(|layout| layout.len() + 8).sum();
    if size <= limits::INTERFACE_BYTES { Ok(()) } else { Err(size) }
}

impl Engine {
    pub fn add_outlet(
        &mut self,
        supply: Supply,
        cx: &Context<'_, impl Network>,
    ) -> Result<(Arc<SendStream>, Appender), Error> {
        let Supply { subject, layouts, pacing, batch, reserved_bytes, keep, mut types, recorders } = supply;
        if self.shutting_down {
            return Err(Error::Closed);
        }
        if self.outlets.len() >= limits::STREAMS {
            return Err(Error::invalid(format!(
                "the node has {} suppliers, which is the limit",
                limits::STREAMS
            )));
        }
        types.extend(layouts.iter().filter_map(type_of));
        if types.len() > limits::EVENT_TYPES
            || types.iter().map(EventType::size).sum::<usize>() > limits::MESSAGE_BYTES / 2
        {
            return Err(Error::invalid(format!(
                "the supplier offers {} event types, and the limit is {} with short names",
                types.len(),
                limits::EVENT_TYPES
            )));
        }
        let layouts: Vec<_> = layouts.iter().map(Layout::encode).collect();
        check_table(&layouts).map_err(|size| {
            Error::invalid(format!(
                "the interface's schemas take {size} bytes, and the limit is {}",
                limits::INTERFACE_BYTES
            ))
        })?;
        let (stream, group) = (StreamId(self.random.u64(1..)), self.settings.group_of(&subject));
        let (scope, max_consumers) =
            (self.settings.keyring.scope_of(&subject), self.settings.admission_of(&subject).max_consumers);
        let config = sender::Config {
            reserved_bytes,
            batch,
            stall: pacing.stall_timeout.max(recorders.map_or(Duration::ZERO, |_| PERSISTENT_STALL)),
            ..self.sender_config(stream, self.settings.address_of(group, self.host.address), scope, pacing)
        };
        let (sender, appender) = Sender::new(config, self.discovery.settled);
        let mut state = State::new(sender, layouts);
        (state.types, state.history) = (types, keep.map(History::new));
        state.persistence = recorders.map(|needed| Persistence::new(needed).into());
        let (timers, state) = (Arc::clone(&self.timers), Mutex::new(state));
        let outlet = Arc::new(SendStream {
            stream,
            subject,
            pacing,
            group,
            scope,
            max_consumers,
            opened: cx.now.time,
            timers,
            state,
        });
        self.outlets.insert(stream, Arc::clone(&outlet));
        for node in
            self.peers.known.iter().filter(|(_, peer)| peer.synced).map(|(node, _)| *node).collect::<Vec<_>>()
        {
            self.offer(&outlet, node, None, cx);
        }
        self.review_wants(&mut outlet.lock());
        self.announce(&outlet, &outlet.lock());
        Ok((outlet, appender))
    }

    pub(super) fn sender_config(
        &self,
        stream: StreamId,
        to: Option<std::net::SocketAddr>,
        scope: KeyScope,
        pacing: Pacing,
    ) -> sender::Config {
        sender::Config {
            domain: self.settings.domain,
            scope,
            overhead: self.settings.overhead(),
            stream,
            group: to,
            datagram: self.host.datagram,
            repair_bytes: pacing.repair_buffer,
            reserved_bytes: 0,
            stall: pacing.stall_timeout,
            rate: pacing.rate.map(|rate| rate as u64),
            batch: None,
        }
    }

    /// Runs `change` on a stream, and then does whatever follows from its new state.
    pub(super) fn with_outlet(
        &mut self,
        stream: StreamId,
        cx: &Context<'_, impl Network>,
        change: impl FnOnce(&mut Self, &mut State),
    ) {
        let Some(outlet) = self.outlets.get(&stream).cloned() else { return };
        let state = &mut *outlet.lock();
        let audience = state.audience.len();
        change(self, state);
        if state.audience.len() < audience {
            state.sender.poll(cx.now, cx.network);
        }
        while let Some(node) = state.sender.take_left_behind() {
            for index in state.audience.get(&node).into_iter().flat_map(|indices| indices.keys()) {
                state.left_behind += 1;
                self.note_left_behind(&outlet, ConsumerId { node, index: *index });
            }
        }
        if state.persistence.is_some() {
            state.review_recorders();
            self.close_if_synced(&outlet, state, cx);
        }
        if !state.groups.is_empty() {
            self.review_groups(&outlet, state, cx.now.time);
        }
        if let Phase::Closing { end, deadline, ref mut announced } = state.phase {
            let is_released = state.groups.iter().all(|group| group.has_roster() && !group.is_waiting());
            if (is_released || cx.now.time >= deadline) && !std::mem::replace(announced, true) {
                state.audience.keys().for_each(|node| self.peers.send(*node, &Message::End(stream, end)));
            }
            self.advance_close(&outlet, state, cx.now.time >= deadline);
        }
        let alarmed = cx.now.time >= state.wake_at;
        if alarmed {
            state.wake_at = Time::NEVER;
        }
        if state.waker.is_some()
            && (alarmed || !state.is_open() || state.sender.is_open() || state.audience.len() != audience)
        {
            self.output.effects.wakers.extend(state.waker.take());
        }
        outlet.schedule(state);
    }

    /// The stream does not wait for the node of `consumer`, which has stalled.
    pub(super) fn note_left_behind(&mut self, outlet: &SendStream, consumer: ConsumerId) {
        let (supplier, subject) = (SupplierId(outlet.stream), outlet.subject.to_string());
        self.output.notices.push(Notice::SlowConsumer { consumer, supplier, subject });
    }

    pub(super) fn with_every_outlet(
        &mut self,
        cx: &Context<'_, impl Network>,
        mut change: impl FnMut(&SendStream, &mut State),
    ) {
        for outlet in self.outlets.values().cloned().collect::<Vec<_>>() {
            self.with_outlet(outlet.stream, cx, |_, state| change(&outlet, state));
        }
    }

    pub(super) fn run_outlet(&mut self, stream: StreamId, at: Time, cx: &Context<'_, impl Network>) {
        self.with_outlet(stream, cx, |_, state| {
            if state.timer.fire(at) {
                state.sender.poll(cx.now, cx.network);
            }
        });
    }

    pub(super) fn settle_outlets(&mut self, cx: &Context<'_, impl Network>) {
        self.with_every_outlet(cx, |_, state| {
            state.sender.settle();
            state.sender.poll(cx.now, cx.network);
        });
    }

    /// Adds to a stream's table of layouts. Fails with the size of a table that is over the limit.
    pub fn describe(&mut self, outlet: &SendStream, layout: &Layout) -> Result<(), usize> {
        let (state, encoded) = (&mut *outlet.lock(), layout.encode());
        state.layouts.push(encoded.clone());
        check_table(&state.layouts).inspect_err(|_| drop(state.layouts.pop()))?;
        state.sender.set_revision(state.layouts.len() as u32);
        let message = Message::Describe(outlet.stream, encoded);
        state.audience.keys().for_each(|node| self.peers.send(*node, &message));
        if let Some(new) = type_of(layout).filter(|_| state.types.len() < limits::EVENT_TYPES) {
            state.types.push(new);
            self.announce(outlet, state);
        }
        Ok(())
    }

    /// Begins to close a stream. [`State::outcome`] tells how that ended.
    pub fn close_outlet(&mut self, stream: StreamId, cx: &Context<'_, impl Network>) {
        let Some(outlet) = self.outlets.get(&stream).cloned() else { return };
        self.with_outlet(stream, cx, |engine, state| match &mut state.persistence {
            _ if state.phase != Phase::Open => {}
            Some(persistence) => {
                persistence.close_by.get_or_insert(cx.now.time + outlet.pacing.close_timeout);
                state.sender.flush(cx.now, cx.network);
            }
            None => engine.end_stream(&outlet, state, cx),
        });
    }

    /// A persistent stream stays open while it closes, so that a recorder can still join.
    fn close_if_synced(&mut self, outlet: &SendStream, state: &mut State, cx: &Context<'_, impl Network>) {
        if state.is_open()
            && let Some(persistence) = &mut state.persistence
            && let Some(deadline) = persistence.close_by
            && let Some(outcome) = persistence.outcome(state.sender.next_sequence(), cx.now.time >= deadline)
        {
            persistence.failure = outcome.err();
            let (supplier, subject) = (SupplierId(outlet.stream), outlet.subject.to_string());
            self.output.notices.extend(persistence.failure.clone().map(|error| Notice::Unsynced {
                supplier,
                subject,
                error,
            }));
            self.end_stream(outlet, state, cx);
        }
    }

    fn end_stream(&mut self, outlet: &SendStream, state: &mut State, cx: &Context<'_, impl Network>) {
        state.sender.finish(cx.now, cx.network);
        let end = state.sender.next_sequence();
        state.phase =
            Phase::Closing { end, deadline: cx.now.time + outlet.pacing.close_timeout, announced: false };
        // The nodes with no member need not wait for a group to get all its events released.
        let plain =
            state.audience.keys().filter(|node| !state.groups.is_empty() && !state.has_members_on(**node));
        plain.for_each(|node| self.peers.send(*node, &Message::End(outlet.stream, end)));
        self.announce(outlet, state);
    }

    /// Decides a close once nobody is left to wait for. The stream lingers for the others.
    fn advance_close(&mut self, outlet: &SendStream, state: &mut State, overdue: bool) {
        let stream = outlet.stream;
        if !self.discovery.settled && !overdue {
            return;
        }
        let owed = |state: &State| {
            let indices = state
                .audience
                .iter()
                .flat_map(|(node, indices)| indices.iter().map(|(index, passive)| (*node, *index, *passive)));
            indices
                .filter(|(.., passive)| !passive)
                .map(|(node, index, _)| ConsumerId { node, index })
                .collect::<Vec<_>>()
        };
        let is_awaited = |(node, indices): (&NodeId, &super::outlet::Seats)| {
            !state.sender.is_behind(*node) && indices.values().any(|passive| !passive)
        };
        if !state.decided && (overdue || !state.audience.iter().any(is_awaited)) {
            for consumer in owed(state) {
                let behind = state.sender.is_behind(consumer.node);
                state.note_unfinished(
                    consumer,
                    if behind { Unfinished::LeftBehind } else { Unfinished::Unacknowledged },
                );
            }
            state.decided = true;
            self.wake_watchers();
        }
        if overdue || state.audience.is_empty() {
            state.audience.keys().for_each(|node| self.peers.send(*node, &Message::Abandon(stream)));
            self.give_up_on_members(outlet, state);
            state.phase = Phase::Done;
            self.outlets.remove(&stream);
            #[cfg(feature = "metrics")]
            self.retire_supplier(outlet, state);
            self.wake_watchers();
        }
    }

    /// Whether every close is decided.
    pub fn closes_are_decided(&self) -> bool {
        self.outlets.values().all(|outlet| outlet.lock().decided)
    }

    /// Whether no stream lingers for a consumer that its close did not wait for.
    pub fn has_no_outlets(&self) -> bool {
        self.outlets.is_empty()
    }
}
