//! A supplier's thread: it makes the calls on its stream that `crate::supplier` makes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::Now;
use fanfare_multicast::record::{self, Header};
use fanfare_multicast::sender::{Appender, Batch, Sender};

use super::journal::{Classes, Entry, Event, Journal};
use super::network::Egress;
use super::node::{Life, Node};
use super::sleeper::Sleeper;
use super::{Moment, seconds};
use crate::config::Pacing;
use crate::engine::{Outlet, Supply, Wanted};
use crate::event::marks::{CONTINUES, MORE};
use crate::event::{Layout, Marks};
use crate::{CloseError, CloseReport, Flow, SupplierStats, limits};

#[derive(Debug, Clone)]
pub struct SupplierPlan {
    pub subject: &'static str,
    pub pacing: Pacing,
    pub batch: Option<Batch>,
    /// Whether its first offer says that it marks events. Otherwise it says so when it first does.
    pub marked: bool,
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
        Self { subject: "a.x", pacing, batch: None, marked: false }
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
    pub outlet: Arc<Outlet>,
    pub journal: Journal,
    pub sleeper: Sleeper,
    pub outcome: Option<Result<CloseReport, CloseError>>,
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
        let SupplierPlan { subject, pacing, batch, marked } = *plan;
        let layouts = [Layout::Structured].into_iter().chain(marked.then_some(Layout::Marked)).collect();
        let supply = Supply {
            subject: subject.into(),
            layouts,
            pacing,
            batch,
            reserved_bytes: 0,
            keep: None,
            types: Vec::new(),
        };
        let (outlet, appender) = node.run(|engine, cx| engine.add_outlet(supply, cx)).expect("the node runs");
        Self {
            node: index,
            outlet,
            journal: Journal::default(),
            sleeper: Sleeper::awake(),
            outcome: None,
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
        self.outlet.lock().stats()
    }

    /// Takes steps until one has to wait. Returns false once the thread has ended.
    pub fn work(&mut self, node: &mut Node) -> bool {
        while node.life != Life::Gone && self.outlet.lock().is_open() {
            if node.now < self.resting_until {
                self.sleeper.wake_by(self.resting_until);
                return true;
            }
            match self.steps.pop_front() {
                None => return true,
                Some(Step::Rest(pause)) => self.resting_until = node.now + pause,
                Some(Step::Flush) => self.with_sender(node, Sender::flush),
                Some(Step::Close) => node.run(|engine, cx| engine.close_outlet(self.outlet.stream, cx)),
                Some(Step::Send(events)) if self.send(node, &events) => {}
                Some(blocked) => {
                    self.steps.push_front(blocked);
                    return true;
                }
            }
        }
        self.steps.clear();
        let mut state = self.outlet.lock();
        state.waker = Some(self.sleeper.waker.clone());
        self.outcome = state.outcome();
        self.outcome
            .iter()
            .for_each(|outcome| trace!(node.now, "{} closed: {outcome:?}", self.outlet.stream));
        self.outcome.is_none() && node.life != Life::Gone
    }

    fn with_sender(&self, node: &Node, work: impl FnOnce(&mut Sender, Now, &Egress)) {
        let state = &mut *self.outlet.lock();
        work(&mut state.sender, node.clocks(), &node.egress);
        self.outlet.schedule(state);
    }

    /// Returns false if it has to wait for room.
    fn send(&mut self, node: &mut Node, events: &[Event]) -> bool {
        let (called, clocks) = *self.called.get_or_insert((node.now, node.clocks()));
        self.wanted = match self.outlet.lock().wanted.take() {
            None => self.wanted,
            Some(Wanted::Everything) => Classes::ALL,
            Some(Wanted::Nothing) => Classes(0),
            Some(Wanted::Matching(filters)) => Classes::matching(&filters),
        };
        let (sent, withheld): (Vec<&Event>, Vec<_>) =
            events.iter().partition(|event| self.wanted.contains(event.class));
        if !sent.is_empty() && !self.appender.is_open() {
            self.with_sender(node, Sender::blocked);
            if !self.appender.is_open() {
                self.outlet.lock().waker = Some(self.sleeper.waker.clone());
                return false;
            }
        }
        self.called = None;
        self.journal.withheld.extend(withheld.iter().map(|event| (event.class, node.now)));
        let unit = self.journal.end()..self.journal.end() + sent.len() as u64;
        let (mut entries, mut bytes, mut is_due) = (Vec::new(), 0, false);
        for (&event, sequence) in sent.into_iter().zip(unit.clone()) {
            let Event { priority, lifetime, delay, .. } = event;
            let marks = Marks {
                priority,
                lifetime,
                delay,
                written: lifetime.or(delay).map(|_| clocks.time),
                ..Marks::default()
            };
            let flags = if sequence > unit.start { CONTINUES } else { 0 }
                | if sequence + 1 < unit.end { MORE } else { 0 };
            let payload = event.payload((self.outlet.stream.0 as u32 >> 8) + sequence as u32);
            let header = Header { len: payload.len() as u32, tag: 0, flags, extension_words: marks.words() };
            if (flags != 0 || header.extension_words > 0) && !std::mem::replace(&mut self.marked, true) {
                node.run(|engine, _| engine.describe(&self.outlet, &Layout::Marked))
                    .expect("the table is small");
            }
            is_due |= self.append(header, &marks, &payload);
            bytes += header.record_len() as u64;
            let (accepted, settled) = (node.now, node.engine.is_settled());
            entries.push(Entry { event, payload, called, accepted, settled, unit: unit.clone() });
        }
        self.journal.add(entries, bytes);
        if is_due {
            self.with_sender(node, |sender, now, network| {
                sender.appended(now, network);
                sender.took(now.time, now.time);
            });
        }
        true
    }

    fn append(&mut self, header: Header, marks: &Marks, payload: &[u8]) -> bool {
        self.outlet.lock().sender.reserve(&mut self.appender, header.record_len());
        let record = &mut self.appender.room()[..header.record_len()];
        record[..record::HEADER].copy_from_slice(&header.to_bytes());
        marks.write(&mut record[record::HEADER..]);
        let (body, padding) = record[header.payload_offset()..].split_at_mut(payload.len());
        body.copy_from_slice(payload);
        padding.fill(0);
        self.appender.commit(header.record_len())
    }
}
