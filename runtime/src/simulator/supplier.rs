//! A supplier's thread: it makes the calls on its stream that `crate::supplier` makes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::record::{self, Header};
use fanfare_multicast::sender::{Appender, Batch, Sender};
use fanfare_multicast::{Now, Sequence, WallTime, stable_hash};

use super::calls::Call;
use super::journal::{Classes, Entry, Event, Journal, Kept};
use super::node::{Life, Node};
use super::sleeper::Sleeper;
use super::{Moment, NEVER, seconds};
use crate::config::Pacing;
use crate::data::Layout;
use crate::engine::Egress;
use crate::engine::{CallId, Keep, Outgoing, SendStream, StreamSpec, Wanted};
use crate::event::Extensions;
use crate::event::extensions::{CONTINUES, EventFlags, MORE, Owner};
use crate::filter::FilterContext;
use crate::{CloseError, CloseReport, Flow, SupplierStats, limits};

/// The serials of events that are only kept start here, beyond every sequence.
const WITHHELD: u32 = 1 << 24;

#[derive(Debug, Clone)]
pub struct SupplierPlan {
    pub subject: &'static str,
    pub pacing: Pacing,
    pub batch: Option<Batch>,
    /// Whether its first offer says that it marks events. Otherwise it says so when it first does.
    pub marked: bool,
    pub keep: Option<Keep>,
    /// Whether it names a key for its events.
    pub keyed: bool,
}

impl Default for SupplierPlan {
    fn default() -> Self {
        let pacing = Pacing {
            flow: Flow::Slowest,
            rate: None,
            repair_buffer: limits::REPAIR_BYTES,
            stall_timeout: seconds(2),
            close_timeout: seconds(5),
        };
        Self { subject: "a.x", pacing, batch: None, marked: false, keep: None, keyed: false }
    }
}

#[derive(Debug, Clone)]
pub enum Step {
    /// One event, or an atomic sequence.
    Send(Vec<Event>),
    Rest(Duration),
    Flush,
    Close,
}

pub struct Supplier {
    pub node: usize,
    pub send_stream: Arc<SendStream>,
    pub journal: Journal,
    pub sleeper: Sleeper,
    pub outcome: Option<Result<CloseReport, CloseError>>,
    pub keep: Option<Keep>,
    pub keyed: bool,
    /// When its close began.
    pub closed: Moment,
    steps: VecDeque<Step>,
    appender: Appender,
    wanted: Classes,
    marked: bool,
    resting_until: Moment,
    /// When the send that is waiting for room was called, truly and by the node's clocks.
    called: Option<(Moment, Now)>,
}

impl Supplier {
    pub fn open(index: usize, node: &mut Node, plan: &SupplierPlan) -> Self {
        let SupplierPlan { subject, pacing, batch, marked, keep, keyed } = *plan;
        let layouts = [Layout::Structured].into_iter().chain(marked.then_some(Layout::Extended)).collect();
        let supply = StreamSpec {
            subject: subject.into(),
            layouts,
            pacing,
            batch,
            reserved_bytes: 0,
            keep,
            types: Vec::new(),
            recorders: None,
        };
        let (send_stream, appender) =
            node.run(|engine, now| engine.open_stream(supply, now)).expect("the node runs");
        Self {
            node: index,
            send_stream,
            journal: Journal::default(),
            sleeper: Sleeper::awake(),
            outcome: None,
            keep,
            keyed,
            closed: NEVER,
            steps: VecDeque::new(),
            appender,
            wanted: Classes::ALL,
            marked,
            resting_until: Moment::ZERO,
            called: None,
        }
    }

    pub fn add_steps(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.steps.extend(steps);
        self.sleeper.waker.wake_by_ref();
    }

    /// Drops the rests that are still to come.
    pub fn hurry(&mut self) {
        self.steps.retain(|step| !matches!(step, Step::Rest(_)));
    }

    pub fn is_idle(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn stats(&self) -> SupplierStats {
        self.send_stream.lock().stats()
    }

    /// Takes steps until one has to wait. Returns false once the thread has ended.
    pub fn work(&mut self, node: &mut Node) -> bool {
        while node.life != Life::Gone && self.send_stream.lock().is_open() {
            if node.now < self.resting_until {
                self.sleeper.wake_by(self.resting_until);
                return true;
            }
            match self.steps.pop_front() {
                None => return true,
                Some(Step::Rest(pause)) => self.resting_until = node.now + pause,
                Some(Step::Flush) => self.with_sender(node, Sender::flush),
                Some(Step::Close) => node.run(|engine, now| engine.close_stream(self.send_stream.id(), now)),
                Some(Step::Send(events)) if self.send(node, &events) => {}
                Some(blocked) => {
                    self.steps.push_front(blocked);
                    return true;
                }
            }
        }
        self.steps.clear();
        self.closed = self.closed.min(node.now);
        let mut state = self.send_stream.lock();
        state.set_waker(&self.sleeper.waker);
        self.outcome = state.close_result();
        self.outcome
            .iter()
            .for_each(|outcome| trace!(node.now, "{} closed: {outcome:?}", self.send_stream.id()));
        self.outcome.is_none() && node.life != Life::Gone
    }

    fn with_sender(&self, node: &Node, work: impl FnOnce(&mut Sender, Now, &Egress)) {
        let state = &mut *self.send_stream.lock();
        work(state.sender(), node.clocks(), &node.egress);
        self.send_stream.schedule(state);
    }

    /// Returns false if it has to wait for room.
    fn send(&mut self, node: &mut Node, events: &[Event]) -> bool {
        let (called, clocks) = *self.called.get_or_insert((node.now, node.clocks()));
        self.wanted = match self.send_stream.lock().take_wanted() {
            None => self.wanted,
            Some(Wanted::Everything) => Classes::ALL,
            Some(Wanted::Nothing) => Classes(0),
            Some(Wanted::Matching(filters)) => Classes::matching(&filters),
        };
        let (sent, withheld): (Vec<&Event>, Vec<_>) =
            events.iter().partition(|event| self.wanted.contains(event.class));
        let request = events.first().and_then(|event| Some((event, event.request?)));
        let needs_room = !sent.is_empty() || request.is_some();
        if needs_room && !self.appender.is_open() {
            self.with_sender(node, Sender::blocked);
        }
        if (needs_room && !self.appender.is_open()) || (request.is_some() && !node.engine.is_settled()) {
            self.send_stream.lock().set_waker(&self.sleeper.waker);
            return false;
        }
        self.called = None;
        if let Some((event, timeout)) = request
            && (sent.is_empty() || !self.begin_call(node, event, timeout))
        {
            self.journal.unanswerable.push((event.class, node.now));
            return true;
        }
        self.journal.withheld.extend(withheld.iter().map(|event| (event.class, node.now)));
        let unit = self.journal.end()..self.journal.end() + sent.len() as u64;
        let (mut entries, mut records, mut bytes) = (Vec::new(), Vec::new(), 0);
        for &event in events {
            let sequence = self.wanted.contains(event.class).then_some(unit.start + entries.len() as u64);
            if sequence.is_none() && self.keep.is_none() {
                continue;
            }
            let serial =
                sequence.map_or(WITHHELD + self.journal.kept.len() as u32, |sequence| sequence as u32);
            let payload = event.payload((self.send_stream.id().0 as u32 >> 8) + serial);
            let (mut header, record) = frame(&event, &payload, clocks);
            let kept = (self.keep.is_some() && request.is_none()).then(|| {
                self.journal.kept.push(Kept { event, payload: payload.clone(), sequence, at: node.now });
                self.journal.kept.len() - 1
            });
            if let Some(sequence) = sequence {
                header.flags = if sequence > unit.start { CONTINUES } else { 0 }
                    | if sequence + 1 < unit.end { MORE } else { 0 };
                bytes += (record.len() + self.send_stream.lock().group_count() * Owner::BYTES) as u64;
                let (accepted, settled) = (node.now, node.engine.is_settled());
                entries.push(Entry { event, payload, called, accepted, settled, unit: unit.clone(), kept });
            }
            records.push((event, header, record, sequence.is_some()));
        }
        self.journal.add(entries, bytes);
        let has_marks = records.iter().any(|(_, header, ..)| header.flags != 0 || header.extension_words > 0);
        if (has_marks || self.send_stream.lock().needs_lock()) && !std::mem::replace(&mut self.marked, true) {
            node.run(|engine, now| engine.add_layout(&self.send_stream, &Layout::Extended, now))
                .expect("the table is small");
        }
        let outgoing = records.iter().map(|(event, header, record, is_sent)| Outgoing {
            record,
            header: *header,
            flags: flags(event),
            key: self.keyed.then(|| std::slice::from_ref(&event.key)),
            hash: self.keyed.then(|| stable_hash(&[event.key])),
            is_sent: *is_sent,
        });
        let is_due = self.send_stream.lock().append(&mut self.appender, outgoing, clocks.wall);
        if is_due {
            self.with_sender(node, |sender, now, network| {
                sender.appended(now, network);
                sender.note_send_time(now.time, now.time);
            });
        }
        true
    }

    /// Returns false if nobody would answer the next event, which is this request.
    fn begin_call(&self, node: &mut Node, event: &Event, timeout: Duration) -> bool {
        let (sequence, now, source) = (self.journal.end(), WallTime::default(), self.send_stream.id());
        let facts = FilterContext {
            subject: self.send_stream.subject(),
            source,
            sequence,
            priority: 0,
            sent: now,
            now,
            record: None,
        };
        let key = self.keyed.then(|| stable_hash(&[event.key]));
        let awaited =
            self.send_stream.lock().responders_of(&Layout::Structured, &event.payload(0), &facts, key);
        let is_heard = !awaited.is_empty();
        if is_heard {
            let call =
                Call::begin(node, CallId { stream: source, sequence: Sequence(sequence) }, awaited, timeout);
            node.desk.pending.push(call);
        }
        is_heard
    }
}

fn flags(event: &Event) -> EventFlags {
    EventFlags { request: event.request.is_some(), removal: event.removal }
}

/// The record of an event whose send was `called` then, with no flags.
fn frame(event: &Event, payload: &[u8], called: Now) -> (Header, Vec<u8>) {
    let Event { priority, lifetime, delay, .. } = *event;
    let written = lifetime.or(delay).map(|_| called.time);
    let marks = Extensions { priority, lifetime, delay, written, flags: flags(event), id: None };
    let header = Header { len: payload.len() as u32, tag: 0, flags: 0, extension_words: marks.words() };
    let mut record = vec![0; header.record_len()];
    record[..record::HEADER].copy_from_slice(&header.to_bytes());
    marks.write(&mut record[record::HEADER..]);
    record[header.payload_offset()..][..payload.len()].copy_from_slice(payload);
    (header, record)
}
