//! A stream that this node supplies, which its supplier's thread and the engine both work on.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use fanfare_multicast::seal::KeyScope;
use fanfare_multicast::sender::{Counters, Sender};
use fanfare_multicast::{NodeId, Sequence, StreamId, Time};

use super::groups::Group;
use super::history::History;
use super::persistence::Persistence;
use super::timers::{Task, Timer, TimerQueue};
pub(crate) use super::wanted::{Signals, Wanted};
use crate::base::ids::ConsumerIndex;
use crate::base::sync::lock;
use crate::config::Pacing;
use crate::data::Layout;
use crate::event::EventType;
use crate::filter::{Filter, FilterContext, Verdict};
use crate::observe::outcome::{CloseError, CloseReport, Unfinished};
use crate::{ConsumerId, SupplierStats, limits};

#[derive(Debug)]
pub(crate) struct SendStream {
    pub stream: StreamId,
    pub subject: Arc<str>,
    pub pacing: Pacing,
    pub(super) group: Ipv4Addr,
    pub(super) scope: KeyScope,
    pub(super) max_consumers: Option<usize>,
    pub(super) opened: Time,
    pub(super) timers: Arc<TimerQueue>,
    pub(super) state: Mutex<State>,
}

/// A consumer that answers requests.
#[derive(Debug)]
pub(super) struct Responder {
    pub id: ConsumerId,
    /// Its methods, or none if it answers structured requests.
    pub types: Vec<EventType>,
    pub filter: Filter,
    pub group: Option<Arc<str>>,
}

/// Whether a consumer is passive.
pub(super) type Seats = BTreeMap<ConsumerIndex, bool>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// It ends before `end`, and waits for its audience until `deadline`.
    Closing {
        end: Sequence,
        deadline: Time,
        /// Whether the nodes of its members have been told, which waits until all their events are released.
        announced: bool,
    },
    Done,
}

#[derive(Debug)]
pub(crate) struct State {
    pub sender: Sender,
    pub(super) timer: Timer,
    /// The supplier, if it is waiting.
    pub waker: Option<Waker>,
    /// When to wake it in any case.
    pub wake_at: Time,
    pub signals: Arc<Signals>,
    /// What the consumers want, until the supplier takes it.
    pub wanted: Option<Wanted>,
    pub(super) layouts: Vec<Vec<u8>>,
    pub(super) types: Vec<EventType>,
    pub history: Option<History>,
    /// The consumers that may still ask for it.
    pub(super) unserved: BTreeSet<(NodeId, ConsumerIndex)>,
    pub persistence: Option<Box<Persistence>>,
    pub groups: Vec<Group>,
    pub(super) responders: Vec<Responder>,
    /// The consumers that were offered the stream and have not finished or left, by node.
    pub(super) audience: BTreeMap<NodeId, Seats>,
    /// Those of the audience that may miss the next event. Their node was receiving the stream already,
    /// and hands on what overtakes the offer without them.
    pub(super) attaching: BTreeSet<(NodeId, ConsumerIndex)>,
    /// The consumers that `max_consumers` keeps out, in the order in which they came.
    pub(super) turned_away: Vec<(NodeId, ConsumerIndex)>,
    pub(super) phase: Phase,
    pub(super) complete: usize,
    pub(super) unfinished: Vec<(ConsumerId, Unfinished)>,
    pub(super) left_behind: u64,
    /// Whether every consumer that a close waits for has finished or been given up on.
    pub(super) decided: bool,
}

impl SendStream {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Makes sure that the engine looks at the stream in time. Says whether that took a new timer.
    #[inline]
    pub fn schedule(&self, state: &mut State) -> bool {
        let deadline = match state.phase {
            Phase::Open => match &state.persistence {
                Some(persistence) => state.sender.deadline().min(persistence.close_by.unwrap_or(Time::NEVER)),
                None => state.sender.deadline(),
            },
            Phase::Closing { deadline, .. } => state.sender.deadline().min(deadline),
            Phase::Done => return false,
        };
        state.timer.set(deadline.min(state.wake_at), Task::SendStream(self.stream), &self.timers)
    }
}

impl State {
    pub(super) fn new(sender: Sender, layouts: Vec<Vec<u8>>) -> Self {
        Self {
            sender,
            timer: Timer::default(),
            waker: None,
            wake_at: Time::NEVER,
            signals: Arc::default(),
            wanted: None,
            layouts,
            types: Vec::new(),
            history: None,
            unserved: BTreeSet::new(),
            persistence: None,
            groups: Vec::new(),
            responders: Vec::new(),
            audience: BTreeMap::new(),
            attaching: BTreeSet::new(),
            turned_away: Vec::new(),
            phase: Phase::Open,
            complete: 0,
            unfinished: Vec::new(),
            left_behind: 0,
            decided: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Says what the consumers want from the supplier's next event on. At first it is everything.
    pub fn want(&mut self, wanted: Wanted) {
        self.signals.deserted.store(matches!(wanted, Wanted::Nothing), Relaxed);
        self.wanted = Some(wanted);
        self.signals.changed.store(true, Relaxed);
        self.signals.slow_path.store(true, Relaxed);
    }

    /// Whether the supplier must append under the lock.
    pub fn needs_lock(&self) -> bool {
        self.history.is_some() || self.persistence.is_some() || !self.groups.is_empty()
    }

    pub(super) fn has_members_on(&self, node: NodeId) -> bool {
        self.groups.iter().flat_map(|group| &group.members).any(|member| member.id.node == node)
    }

    /// The consumers that will answer the next event, which is this request.
    pub fn responders_of(
        &self,
        layout: &Layout,
        payload: &[u8],
        facts: &FilterContext<'_>,
        key: Option<u64>,
    ) -> Vec<ConsumerId> {
        let answers = |responder: &&Responder| {
            let knows_it = match layout {
                Layout::Typed(method) => responder.types.iter().any(|known| known.is(method)),
                _ => responder.types.is_empty(),
            };
            let owns_it = |name: &Arc<str>| {
                self.groups.iter().any(|group| group.name == *name && group.choose(key) == Some(responder.id))
            };
            knows_it
                && responder.group.as_ref().is_none_or(owns_it)
                && (responder.filter.is_all()
                    || responder.filter.compile(layout).eval(payload, facts) == Verdict::Match)
        };
        self.responders.iter().filter(answers).map(|responder| responder.id).collect()
    }

    /// Whether the record with this sequence is part of the stream, or came after its end.
    pub fn includes(&self, sequence: Sequence) -> bool {
        sequence < self.sender.next_sequence()
    }

    /// How many consumers will get the next event.
    pub fn consumers(&self) -> usize {
        self.audience.values().map(Seats::len).sum::<usize>() - self.attaching.len()
    }

    /// Takes a node out of the audience. `fate` says of each consumer why it lacks events, if it does.
    pub(super) fn dismiss(&mut self, node: NodeId, fate: impl Fn(ConsumerIndex) -> Option<Unfinished>) {
        self.sender.leave(node);
        self.attaching.retain(|(of, _)| *of != node);
        self.unserved.retain(|(of, _)| *of != node);
        let indices = self.audience.remove(&node).unwrap_or_default();
        // The result of a close does not change while its caller is waking up.
        if self.decided {
            return;
        }
        for (index, passive) in indices {
            match fate(index) {
                None => self.complete += 1,
                Some(_) if passive => {}
                Some(why) => self.note_unfinished(ConsumerId { node, index }, why),
            }
        }
    }

    pub(super) fn note_unfinished(&mut self, consumer: ConsumerId, why: Unfinished) {
        if self.unfinished.len() == limits::REMEMBERED {
            self.unfinished.remove(0);
        }
        self.unfinished.push((consumer, why));
    }

    /// The result of closing, once it is known.
    pub fn outcome(&self) -> Option<Result<CloseReport, CloseError>> {
        let report = CloseReport { consumers: self.complete, stats: self.stats() };
        let unsynced = self.persistence.as_ref().and_then(|persistence| persistence.failure.clone());
        self.decided.then(|| match self.unfinished.as_slice() {
            [] if unsynced.is_none() => Ok(report),
            unfinished => {
                Err(CloseError { report: report.into(), unfinished: unfinished.to_vec(), unsynced })
            }
        })
    }

    pub fn stats(&self) -> SupplierStats {
        let Counters { packets, bytes, repairs, naks, heartbeats } = self.sender.counters();
        SupplierStats {
            sequenced: self.sender.next_sequence().since(Sequence::FIRST),
            withheld: self.signals.withheld.get(),
            filtered: self.signals.filtered.get(),
            datagrams: packets,
            bytes,
            repairs,
            naks,
            heartbeats,
            retained_bytes: self.sender.retained_bytes(),
            consumers: self.consumers() as u64,
            left_behind: self.left_behind,
            history: self.history.as_ref().map_or(0, |history| history.len() as u64),
            unsynced: self.persistence.as_ref().map_or(0, |persistence| persistence.kept.len() as u64),
            history_evicted: self.history.as_ref().map_or(0, |history| history.evicted),
        }
    }
}
