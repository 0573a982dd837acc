//! A supplier's thread. It makes the same calls on its stream that `crate::supplier` makes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::egress::Egress;
use fanfare_multicast::record::{self, Header};
use fanfare_multicast::sender::{Appender, Batch, Sender};
use fanfare_multicast::{Now, Sequence, WallTime, stable_hash};

use super::calls::Call;
use super::journal::{Classes, Entry, Event, Journal, Kept, Unsent};
use super::node::{Node, NodeState};
use super::subjects::Subjects;
use super::thread::SimThread;
use super::{NEVER, SimTime, seconds};
use crate::config::Pacing;
use crate::data::Layout;
use crate::engine::{CallId, Keep, Outgoing, SendStream, StreamSpec, Wanted};
use crate::event::Extensions;
use crate::event::extensions::{CONTINUES, EventFlags, MORE, Owner};
use crate::event::subjects::skip_extensions;
use crate::filter::FilterContext;
use crate::{CloseError, CloseReport, Flow, SupplierStats, limits};

/// The serials of events that are only kept start here, beyond every sequence.
const FIRST_WITHHELD_SERIAL: u32 = 1 << 24;

/// The options of a supplier.
#[derive(Debug, Clone)]
pub struct SupplierPlan {
    /// A subject or a pattern.
    pub subject: &'static str,
    pub pacing: Pacing,
    pub batch: Option<Batch>,
    /// Whether the first offer has the extended layout. Otherwise the layout is added when an event first
    /// needs it.
    pub extended: bool,
    pub keep: Option<Keep>,
    /// Whether it names a key for its events.
    pub keyed: bool,
    /// The feed that it is a copy of.
    pub feed: Option<&'static str>,
    /// By how much the position of each of such a copy's events is ahead of its sequence.
    pub skipped_positions: u64,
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
        Self {
            subject: "a.x",
            pacing,
            batch: None,
            extended: false,
            keep: None,
            keyed: false,
            feed: None,
            skipped_positions: 0,
        }
    }
}

/// One call that the application makes on a supplier, or a pause between calls.
#[derive(Debug, Clone)]
pub enum Step {
    /// One event, or an atomic sequence.
    Send(Vec<Event>),
    Rest(Duration),
    Flush,
    /// The supplier goes on from the other of its node's two threads.
    ChangeThread,
    Close,
}

/// When a send was called, in simulated time and by its node's clocks.
#[derive(Clone, Copy)]
struct CallTime {
    time: SimTime,
    clocks: Now,
}

/// An event that is ready for the stream.
struct Encoded {
    event: Event,
    header: Header,
    record: Vec<u8>,
    /// False for an event that is withheld, and only kept as history.
    is_sent: bool,
}

/// Events that some consumer wants: those of these classes on these subjects.
struct Demand {
    subjects: Subjects,
    classes: Classes,
}

impl Demand {
    fn all_of(wanted: Wanted) -> Vec<Self> {
        let on_all_subjects = |classes| vec![Self { subjects: Subjects::ALL, classes }];
        match wanted {
            Wanted::Everything => on_all_subjects(Classes::ALL),
            Wanted::Nothing => Vec::new(),
            Wanted::Matching(filters) => on_all_subjects(Classes::matching(&filters)),
            Wanted::BySubject(interests) => interests
                .into_iter()
                .map(|interest| Self {
                    subjects: Subjects::such_that(|name| interest.coverage.matches(name)),
                    classes: Classes::matching(&[interest.filter]),
                })
                .collect(),
        }
    }
}

/// One supplier, its thread, and the journal of what it was given.
pub struct Supplier {
    pub node: usize,
    pub send_stream: Arc<SendStream>,
    /// The subjects that it can send on.
    pub subjects: Subjects,
    pub journal: Journal,
    pub thread: SimThread,
    /// What the close returned, once it has.
    pub close_result: Option<Result<CloseReport, CloseError>>,
    pub keep: Option<Keep>,
    pub keyed: bool,
    /// When its close began.
    pub closed: SimTime,
    /// The steps that the thread has not taken yet.
    steps: VecDeque<Step>,
    appender: Appender,
    /// Events that meet none of these are withheld.
    demands: Vec<Demand>,
    /// Which of its node's bursts it sends in.
    burst: usize,
    /// Whether the stream has the extended layout yet.
    extended: bool,
    /// `None` unless the supplier is redundant.
    skipped_positions: Option<u64>,
    resting_until: SimTime,
    /// When the send that is waiting for room was called.
    called: Option<CallTime>,
}

impl Supplier {
    /// Opens a supplier on `node`, whose index is `index`.
    pub fn open(index: usize, node: &mut Node, plan: &SupplierPlan) -> Self {
        let SupplierPlan { subject, pacing, batch, extended, keep, keyed, feed, skipped_positions } = *plan;
        let mut layouts = vec![Layout::Structured];
        if extended {
            layouts.push(Layout::Extended);
        }
        let spec = StreamSpec {
            // The copy does not wait for the others, so copies begin runs of their own, which must then become one.
            announced_copy: feed
                .map(|name| node.run(|engine, now| engine.announce_copy(name.into(), subject.into(), now))),
            name: None,
            subject: subject.into(),
            layouts,
            pacing,
            batch,
            reserved_bytes: 0,
            keep,
            types: Vec::new(),
            key_field: crate::filter::FieldPath::parse("key").ok(),
            recorders: None,
        };
        let (send_stream, appender) =
            node.run(|engine, now| engine.open_stream(spec, now)).expect("the node runs");
        Self {
            node: index,
            send_stream,
            journal: Journal::default(),
            thread: SimThread::awake(),
            close_result: None,
            keep,
            keyed,
            closed: NEVER,
            steps: VecDeque::new(),
            appender,
            demands: Demand::all_of(Wanted::Everything),
            burst: 0,
            subjects: Subjects::matching(subject),
            extended,
            skipped_positions: feed.map(|_| skipped_positions),
            resting_until: SimTime::ZERO,
            called: None,
        }
    }

    pub fn add_steps(&mut self, steps: impl IntoIterator<Item = Step>) {
        let first_subject = self.subjects.each().next().expect("the supplier has a subject");
        for mut step in steps {
            if let Step::Send(events) = &mut step {
                for event in events.iter_mut().filter(|event| event.subjects == Subjects::NONE) {
                    event.subjects = first_subject;
                }
            }
            self.steps.push_back(step);
        }
        self.thread.waker.wake_by_ref();
    }

    /// Drops the rests that are still to come.
    pub fn skip_rests(&mut self) {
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
        while node.state != NodeState::Gone && self.send_stream.lock().is_open() {
            if node.now < self.resting_until {
                self.thread.wake_by(self.resting_until);
                return true;
            }
            match self.steps.pop_front() {
                None => return true,
                Some(Step::Rest(pause)) => self.resting_until = node.now + pause,
                Some(Step::Flush) => {
                    node.engine.bursts().end(
                        &node.bursts[self.burst],
                        || node.clocks(),
                        || node.clocks().time,
                    );
                    self.with_sender(node, Sender::flush);
                }
                Some(Step::ChangeThread) => self.burst = 1 - self.burst,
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
        state.set_waker(&self.thread.waker);
        self.close_result = state.close_result();
        if let Some(result) = &self.close_result {
            trace!(node.now, "{} closed: {result:?}", self.send_stream.id());
        }
        self.close_result.is_none() && node.state != NodeState::Gone
    }

    /// Runs `work` on the stream's sender under its lock, and then schedules the stream's timer.
    fn with_sender(&self, node: &Node, work: impl FnOnce(&mut Sender, Now, &Egress)) {
        let state = &mut *self.send_stream.lock();
        work(state.sender(), node.clocks(), node.engine.egress());
        self.send_stream.schedule(state);
    }

    fn is_wanted(&self, event: &Event) -> bool {
        self.skipped_positions.is_some()
            || self
                .demands
                .iter()
                .any(|demand| demand.subjects.meets(event.subjects) && demand.classes.passes(event))
    }

    /// Sends one event or atomic sequence. Returns false if the send has to wait, and must be tried again.
    fn send(&mut self, node: &mut Node, events: &[Event]) -> bool {
        let called = *self.called.get_or_insert(CallTime { time: node.now, clocks: node.clocks() });
        if let Some(wanted) = self.send_stream.lock().take_wanted() {
            self.demands = Demand::all_of(wanted);
        }
        let (sent, withheld): (Vec<&Event>, Vec<_>) = events.iter().partition(|event| self.is_wanted(event));
        let request = events.first().and_then(|event| Some((event, event.request?)));
        let needs_room = !sent.is_empty() || request.is_some();
        if needs_room && !self.appender.is_open() {
            self.with_sender(node, Sender::blocked);
        }
        if (needs_room && !self.appender.is_open()) || (request.is_some() && !node.engine.is_settled()) {
            self.send_stream.lock().set_waker(&self.thread.waker);
            return false;
        }
        self.called = None;
        if let Some((event, timeout)) = request
            && (sent.is_empty() || !self.begin_call(node, event, timeout))
        {
            self.journal.unanswerable.push(Unsent { event: *event, time: node.now });
            return true;
        }
        self.send_stream.lock().signals().count_withheld(withheld.len() as u64);
        self.journal.withheld.extend(withheld.iter().map(|event| Unsent { event: **event, time: node.now }));
        let is_request = request.is_some();
        let keeps = self.keep.is_some() && !is_request;
        let records = self.encode_and_journal(node, events, called, keeps);
        self.append(node, &records, called.clocks.wall);
        true
    }

    /// Encodes the events of one send, and enters them in the journal. `keeps` says whether they become
    /// history.
    fn encode_and_journal(
        &mut self,
        node: &Node,
        events: &[Event],
        called: CallTime,
        keeps: bool,
    ) -> Vec<Encoded> {
        let sent_count = events.iter().filter(|event| self.is_wanted(event)).count();
        let unit = self.journal.end()..self.journal.end() + sent_count as u64;
        let mut entries = Vec::new();
        let mut records = Vec::new();
        let mut bytes = 0;
        for &event in events {
            let is_sent = self.is_wanted(&event);
            if !is_sent && self.keep.is_none() {
                continue;
            }
            let sequence = if is_sent { Some(unit.start + entries.len() as u64) } else { None };
            let serial = match sequence {
                Some(sequence) => sequence as u32,
                None => FIRST_WITHHELD_SERIAL + self.journal.kept.len() as u32,
            };
            let payload = event.payload((self.send_stream.id().0 as u32 >> 8) + serial);
            let position = sequence.zip(self.skipped_positions).map(|(sequence, skipped)| sequence + skipped);
            if let Some(position) = position {
                self.send_stream.set_last_position(position);
            }
            let (mut header, record) =
                frame(&event, self.send_stream.subject(), position, &payload, called.clocks);
            let mut kept = None;
            if keeps {
                kept = Some(self.journal.kept.len());
                self.journal.kept.push(Kept { event, payload: payload.clone(), sequence, at: node.now });
            }
            if let Some(sequence) = sequence {
                if sequence > unit.start {
                    header.flags |= CONTINUES;
                }
                if sequence + 1 < unit.end {
                    header.flags |= MORE;
                }
                bytes += (record.len() + self.send_stream.lock().group_count() * Owner::BYTES) as u64;
                entries.push(Entry {
                    event,
                    payload,
                    called: called.time,
                    accepted: node.now,
                    settled: node.engine.is_settled(),
                    unit: unit.clone(),
                    kept,
                });
            }
            records.push(Encoded { event, header, record, is_sent });
        }
        self.journal.add(entries, bytes);
        records
    }

    /// Appends the records of one send to the stream, and transmits them if they are due.
    fn append(&mut self, node: &mut Node, records: &[Encoded], sent: WallTime) {
        // Subjects alone do not need the extended layout.
        let has_extensions = records.iter().any(|Encoded { header, record, .. }| {
            header.flags != 0 || !skip_extensions(&record[record::HEADER..header.payload_offset()]).is_empty()
        });
        let needs_extended = has_extensions || self.send_stream.lock().needs_lock();
        if needs_extended && !self.extended {
            self.extended = true;
            node.run(|engine, now| engine.add_layout(&self.send_stream, &Layout::Extended, now))
                .expect("the table is small");
        }
        let outgoing = records.iter().map(|Encoded { event, header, record, is_sent }| Outgoing {
            record,
            header: *header,
            flags: flags(event),
            key: self.keyed.then(|| std::slice::from_ref(&event.key)),
            hash: self.keyed.then(|| stable_hash(&[event.key])),
            is_sent: *is_sent,
        });
        let is_due = self.send_stream.lock().append(&mut self.appender, outgoing, sent);
        if is_due {
            let now = node.clocks();
            node.engine.bursts().appended(&node.bursts[self.burst], &self.send_stream, || now, || now.time);
        }
    }

    /// Begins the call for a request that is about to be sent. Returns false if no consumer would answer it.
    fn begin_call(&self, node: &mut Node, event: &Event, timeout: Duration) -> bool {
        let sequence = self.journal.end();
        let now = WallTime::default();
        let source = self.send_stream.id();
        let context = FilterContext {
            headers: Default::default(),
            subject: self.send_stream.subject(),
            source,
            sequence,
            priority: 0,
            sent: now,
            now,
            record: None,
            is_strict: false,
            is_removal: false,
        };
        let key = self.keyed.then(|| stable_hash(&[event.key]));
        let awaited = self.send_stream.lock().responders_of(
            &Layout::Structured,
            &event.payload(0),
            &event.subjects.list(),
            &context,
            key,
        );
        if awaited.is_empty() {
            return false;
        }
        let id = CallId { stream: source, sequence: Sequence(sequence) };
        let call = Call::begin(node, id, awaited, timeout);
        node.calls.pending.push(call);
        true
    }
}

fn flags(event: &Event) -> EventFlags {
    EventFlags { request: event.request.is_some(), removal: event.removal }
}

/// Encodes the record of an event whose send was called at `called`. Its header has no flags yet.
/// `stream` is its supplier's subject or pattern.
fn frame(
    event: &Event,
    stream: &str,
    position: Option<u64>,
    payload: &[u8],
    called: Now,
) -> (Header, Vec<u8>) {
    let Event { priority, lifetime, delay, .. } = *event;
    let is_timed = lifetime.is_some() || delay.is_some();
    let written = if is_timed { Some(called.time) } else { None };
    let extensions =
        Extensions { priority, lifetime, delay, written, flags: flags(event), id: None, position };
    let subjects = event.subjects.extensions(stream);
    let unknown_words = u16::from(event.unknown_extension.is_some());
    let extension_words =
        (subjects.len() / record::ALIGN) as u16 + u16::from(extensions.words()) + unknown_words;
    let header = Header { len: payload.len() as u32, tag: 0, flags: 0, extension_words };
    let mut record = vec![0; header.record_len()];
    record[..record::HEADER].copy_from_slice(&header.to_bytes());
    record[record::HEADER..][..subjects.len()].copy_from_slice(&subjects);
    extensions.write(&mut record[record::HEADER + subjects.len()..]);
    if let Some(unknown) = event.unknown_extension {
        record[header.payload_offset() - record::ALIGN] = unknown;
    }
    record[header.payload_offset()..][..payload.len()].copy_from_slice(payload);
    (header, record)
}
