//! The suppliers of one route, each with what waits for room in it.
//!
//! A lane that is held back holds back only the suppliers whose events wait in it. A subject has one lane for
//! each number of networks that its events have left, so a lane waits only for lanes with a higher number, and
//! a ring of full queues cannot lock up.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use fanfare_multicast::StreamId;
use fanfare_multicast::buffer::Bytes;

use super::route::Plan;
use super::{RelayStats, leave, leave_loss};
use crate::queue::sorter::Load;
use crate::queue::{ConsumerQueue, Effects};
use crate::supplier::wrapper::Wrapper;
use crate::{EventOptions, Loss, Origin, RawEvent, SendError, StructuredSupplier, limits};

/// A supplier that has sent nothing for this long is closed, at the latest after twice as long.
const IDLE: Duration = Duration::from_secs(60);

/// The subject on the near side, and the number of networks.
type Key = (Arc<str>, usize);

#[derive(Debug)]
struct Cargo {
    origin: Origin,
    /// Or else how many are lost.
    event: Result<RawEvent, u64>,
}

impl Cargo {
    /// The stream whose credit it takes while it waits, and how much.
    fn credit(&self) -> Option<(StreamId, Load)> {
        let event = self.event.as_ref().ok()?;
        Some((event.meta.binding.stream, Load { events: 1, bytes: event.bytes.len() as u64 }))
    }

    fn cost(&self) -> usize {
        2 * size_of::<Self>() + self.event.as_ref().map_or(0, |event| event.bytes.len())
    }
}

#[derive(Debug)]
struct Lane {
    supplier: StructuredSupplier,
    backlog: VecDeque<Cargo>,
    used: u64,
}

impl Lane {
    /// Says whether `cargo` took a sequence. If there is no room, `waker` is woken when there is.
    fn send(&mut self, Cargo { origin, event }: &Cargo, waker: &Waker) -> Poll<Result<bool, SendError>> {
        let (context, before) = (&mut Context::from_waker(waker), self.supplier.port().next_sequence());
        let sent = match event {
            Ok(event) => {
                let mut view = self.supplier.with(EventOptions::new().with_origin(*origin));
                pin!(view.asynchronous().send_raw(event)).poll(context)
            }
            Err(count) => pin!(self.supplier.asynchronous().report_loss(*origin, *count)).poll(context),
        };
        sent.map_ok(|()| self.supplier.port().next_sequence() != before)
    }
}

#[derive(Debug)]
pub(super) struct Lanes<'a> {
    plan: &'a Plan,
    queue: &'a ConsumerQueue,
    waker: &'a Waker,
    open: HashMap<Key, Lane>,
    /// Those that have a backlog, and its memory.
    waiting: BTreeSet<Key>,
    waiting_bytes: usize,
    /// Counts the uses of lanes, and its value at the last sweep for idle ones.
    clock: u64,
    swept: (Instant, u64),
    stats: RelayStats,
}

impl<'a> Lanes<'a> {
    pub fn new(plan: &'a Plan, queue: &'a ConsumerQueue, waker: &'a Waker) -> Self {
        let (open, waiting, stats) = Default::default();
        Self {
            plan,
            queue,
            waker,
            open,
            waiting,
            waiting_bytes: 0,
            clock: 0,
            swept: (Instant::now(), 0),
            stats,
        }
    }

    pub fn stats(&self) -> RelayStats {
        RelayStats { suppliers: self.open.len() as u64, ..self.stats }
    }

    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether the next event might find neither a lane nor room to wait.
    pub fn are_full(&self) -> bool {
        self.waiting_bytes >= limits::RELAY_WAITING_BYTES || self.waiting.len() >= self.plan.max_suppliers
    }

    pub fn forward(&mut self, event: &RawEvent) {
        let subject = &event.meta.binding.subject;
        if let Some(origin) = leave(event, self.plan.from.id) {
            self.load(subject, Cargo { origin, event: Ok(event.clone()) });
        } else if let Some(far) = event.meta.origin() {
            self.stats.too_far += 1;
            self.give_up(subject, far);
            // The report starts a path of its own, since the event's has no room left.
            let anew = Origin::new(far.source(), far.sequence(), far.sent()).leaving(self.plan.from.id);
            anew.into_iter().for_each(|origin| self.load(subject, Cargo { origin, event: Err(1) }));
        }
    }

    pub fn pass_on(&mut self, loss: &Loss) {
        if let Some(origin) = leave_loss(loss, self.plan.from.id) {
            self.load(&loss.subject, Cargo { origin, event: Err(loss.count()) });
        }
    }

    /// Counts an event that cannot be sent on, and posts a notice of it.
    fn give_up(&mut self, subject: &Arc<str>, origin: &Origin) {
        self.stats.lost += 1;
        let (subject, range) = (Arc::clone(subject), origin.sequence()..origin.sequence().saturating_add(1));
        let loss = Loss { subject, source: origin.source(), range, origin: Some(Arc::new(*origin)) };
        self.plan
            .from
            .node
            .shared()
            .apply(&mut Effects { losses: vec![(self.queue.id, loss)], ..Effects::default() });
    }

    fn load(&mut self, subject: &Arc<str>, mut cargo: Cargo) {
        let key = (Arc::clone(subject), cargo.origin.crossed().len());
        if !self.waiting.contains(&key) && self.send(&key, &mut cargo).is_ready() {
            return;
        }
        // A copy keeps no receive buffer alive.
        cargo.event.iter_mut().for_each(|event| event.bytes = Bytes::copy_of(&event.bytes));
        if let Some((stream, load)) = cargo.credit() {
            self.plan.from.node.shared().apply(&mut self.queue.keep_credit(stream, load));
            self.stats.waiting += 1;
        }
        self.waiting_bytes += cargo.cost();
        self.open.get_mut(&key).expect("only an open lane makes anything wait").backlog.push_back(cargo);
        self.waiting.insert(key);
    }

    /// It is ready once `cargo` is dealt with. An event that cannot be sent becomes the report of its loss.
    fn send(&mut self, key: &Key, cargo: &mut Cargo) -> Poll<()> {
        self.clock += 1;
        let sent = match self.open.get_mut(key) {
            Some(lane) => {
                lane.used = self.clock;
                std::task::ready!(lane.send(cargo, self.waker))
            }
            None => match self.open_lane(key) {
                Ok(true) => return self.send(key, cargo),
                Ok(false) => Ok(false),
                Err(error) => {
                    tracing::debug!("the relay cannot supply {}: {error}", key.0);
                    cargo.event.iter().for_each(|_| self.give_up(&key.0, &cargo.origin));
                    return Poll::Ready(());
                }
            },
        };
        match sent {
            _ if cargo.event.is_err() => {}
            Ok(true) => self.stats.forwarded += 1,
            Ok(false) => self.stats.withheld += 1,
            Err(_) => {
                self.give_up(&key.0, &cargo.origin);
                cargo.event = Err(1);
                return self.send(key, cargo);
            }
        }
        Poll::Ready(())
    }

    /// Returns false if the subject has no name on the far side.
    fn open_lane(&mut self, key: &Key) -> Result<bool, crate::Error> {
        let Some(subject) = self.plan.subjects.rename(&key.0) else { return Ok(false) };
        if self.open.len() >= self.plan.max_suppliers {
            let idle = self.open.iter().filter(|(key, _)| !self.waiting.contains(*key));
            let oldest = idle.min_by_key(|(_, lane)| lane.used).map(|(key, _)| key.clone());
            // The close waits, so that the subject's next supplier cannot overtake this one.
            if let Some(lane) = oldest.and_then(|key| self.open.remove(&key)) {
                self.stats.evicted += 1;
                self.close_all(vec![lane]);
            }
        }
        let supplier = self.plan.to.node.supplier(subject).open()?;
        self.open.insert(key.clone(), Lane { supplier, backlog: VecDeque::new(), used: self.clock });
        Ok(true)
    }

    /// Sends what waits, as far as there is room and up to `most` in a lane. Says whether anything has left.
    pub fn resume(&mut self, most: usize) -> bool {
        let (mut has_moved, mut freed) = (false, Vec::new());
        for key in self.waiting.clone() {
            let Some(mut backlog) = self.open.get_mut(&key).map(|lane| std::mem::take(&mut lane.backlog))
            else {
                continue;
            };
            for _ in 0..most {
                let Some(cargo) = backlog.front_mut() else { break };
                let (cost, credit) = (cargo.cost(), cargo.credit());
                let is_gone = self.send(&key, cargo).is_ready();
                // It may have become a report.
                let left = Some(&*cargo).filter(|_| !is_gone);
                self.waiting_bytes -= cost - left.map_or(0, Cargo::cost);
                freed.extend(credit.filter(|_| left.and_then(Cargo::credit).is_none()));
                if !is_gone {
                    break;
                }
                backlog.pop_front();
                has_moved = true;
            }
            match self.open.get_mut(&key) {
                Some(lane) if !backlog.is_empty() => lane.backlog = backlog,
                _ => _ = self.waiting.remove(&key),
            }
        }
        if !freed.is_empty() {
            self.stats.waiting -= freed.len() as u64;
            self.plan.from.node.shared().apply(&mut self.queue.free_credit(freed));
        }
        has_moved
    }

    pub fn time_to_sweep(&self) -> Duration {
        if self.open.is_empty() { Duration::MAX } else { IDLE.saturating_sub(self.swept.0.elapsed()) }
    }

    pub fn close_idle(&mut self) {
        if self.time_to_sweep().is_zero() {
            let (_, then) = std::mem::replace(&mut self.swept, (Instant::now(), self.clock));
            self.open.retain(|_, lane| lane.used > then || !lane.backlog.is_empty());
        }
    }

    /// Closes every supplier. What still waits is lost, and its consumers are told where that begins.
    pub fn close(mut self) -> RelayStats {
        let mut lanes: Vec<_> = self.open.drain().map(|(_, lane)| lane).collect();
        for Lane { supplier, backlog, .. } in &mut lanes {
            let mut sources = BTreeSet::new();
            for Cargo { origin, .. } in backlog.iter().filter(|cargo| sources.insert(cargo.origin.source())) {
                // If the node has shut down, there is nobody to tell.
                let _ = supplier.port_mut().append_report(origin, 0);
            }
        }
        self.stats.lost += std::mem::take(&mut self.stats.waiting);
        self.close_all(lanes);
        self.stats
    }

    fn close_all(&mut self, lanes: Vec<Lane>) {
        lanes.iter().for_each(|lane| lane.supplier.port().begin_close());
        let failures = lanes.into_iter().filter_map(|lane| lane.supplier.close().err());
        self.stats.unfinished += failures.map(|failure| failure.unfinished().len() as u64).sum::<u64>();
    }
}
