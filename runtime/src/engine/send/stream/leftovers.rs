//! The events that members of a group have left unhandled, on their way to other members.
//!
//! They go out in *rounds*, one at a time and each to one member, the *heir*. Only events of released epochs go
//! out, and the next epoch is not released before they are handled. Within an epoch no other member has their keys,
//! so each key stays in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::{Sequence, Time};

use super::given::GivenEvent;
use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::engine::message::{self, history};

/// A round ends at this many events or bytes, so that it fits the heir's memory for history.
const MAX_ROUND_EVENTS: usize = 4096;
const MAX_ROUND_BYTES: usize = 4 << 20;
/// The next round waits this long after one of which nothing was handled.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// One round, for the engine to send.
#[derive(Debug)]
pub(in crate::engine::send) struct Redelivery {
    pub heir: ConsumerId,
    pub round: u64,
    /// In the form of a history.
    pub records: Vec<Arc<[u8]>>,
}

/// Who is to handle an event that was left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Heir {
    Member(ConsumerId),
    /// A member that takes the event has yet to answer its offer.
    NotYet,
    Nobody,
}

#[derive(Debug)]
struct Leftover {
    event: GivenEvent,
    /// The member that was first given it.
    left_by: ConsumerId,
    /// The round that has it, if any.
    round: Option<u64>,
}

#[derive(Debug)]
struct Round {
    number: u64,
    heir: ConsumerId,
    has_progressed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Leftovers {
    events: BTreeMap<Sequence, Leftover>,
    size: usize,
    round: Option<Round>,
    /// When a round last began or got further.
    last_progress: Time,
    /// No round begins before this time.
    retry_at: Time,
    /// For each member, the range of its events that nobody will handle, and that is yet to be reported.
    abandoned: BTreeMap<ConsumerId, Range<Sequence>>,
}

impl Leftovers {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Takes over the `events` that `member` has left. Returns whether any can go to another member.
    pub fn add(
        &mut self,
        member: ConsumerId,
        events: impl IntoIterator<Item = GivenEvent>,
        now: Time,
    ) -> bool {
        let count_before = self.events.len();
        for event in events {
            if event.record.is_none() || self.size > limits::UNHANDLED_BYTES {
                self.abandon(member, event.sequence..event.sequence + 1);
            } else {
                self.size += event.size();
                self.events.insert(event.sequence, Leftover { event, left_by: member, round: None });
                self.last_progress = now;
            }
        }
        self.events.len() > count_before
    }

    /// Notes that nobody will handle what `member` was given in `range`.
    pub fn abandon(&mut self, member: ConsumerId, range: Range<Sequence>) {
        if !range.is_empty() {
            let known = self.abandoned.entry(member).or_insert(range.clone());
            *known = known.start.min(range.start)..known.end.max(range.end);
        }
    }

    pub fn abandon_all(&mut self) {
        self.round = None;
        while let Some(&sequence) = self.events.keys().next() {
            self.abandon_event(sequence);
        }
    }

    fn abandon_event(&mut self, sequence: Sequence) {
        if let Some(Leftover { event, left_by, .. }) = self.events.remove(&sequence) {
            self.size -= event.size();
            self.abandon(left_by, sequence..sequence + 1);
        }
    }

    pub fn take_abandoned(&mut self) -> BTreeMap<ConsumerId, Range<Sequence>> {
        std::mem::take(&mut self.abandoned)
    }

    /// Whether the epoch after the `released` one must wait. It does not wait for an heir that has made no progress
    /// for `stall_timeout`, nor for an event that has not started, which is out of turn anyway.
    pub fn hold_back(&self, released: u64, stall_timeout: Duration, now: Time) -> bool {
        now < self.last_progress + stall_timeout && self.due(released, now).next().is_some()
    }

    fn due(&self, released: u64, now: Time) -> impl Iterator<Item = &GivenEvent> {
        let events = self.events.values().map(|leftover| &leftover.event);
        events.take_while(move |event| event.epoch <= released).filter(move |event| event.start <= now)
    }

    /// The heir of the round that is under way, and when it last made progress.
    pub fn busy_heir(&self) -> Option<(ConsumerId, Time)> {
        self.round.as_ref().map(|round| (round.heir, self.last_progress))
    }

    /// Ends the round that is under way, if its heir `is_gone`. The rest of it goes into another.
    pub fn cancel_round(&mut self, is_gone: impl Fn(ConsumerId) -> bool) {
        self.round.take_if(|round| is_gone(round.heir));
    }

    /// Begins the round `number`, if none is under way and any event is due. `heir_of` is given the heir of the
    /// round so far, and a record.
    pub fn begin_round(
        &mut self,
        number: u64,
        released: u64,
        now: Time,
        mut heir_of: impl FnMut(Option<ConsumerId>, &[u8]) -> Heir,
    ) -> Option<Redelivery> {
        if self.round.is_some() || now < self.retry_at {
            return None;
        }
        let mut chosen = None;
        let (mut records, mut included, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
        let mut bytes = 0;
        for event in self.due(released, now) {
            let record = event.record.as_deref().unwrap_or_default();
            match heir_of(chosen, record) {
                Heir::Nobody => unwanted.push(event.sequence),
                Heir::Member(heir) if *chosen.get_or_insert(heir) == heir => {
                    let mut wrapped = Vec::new();
                    history::wrap(record, event.sequence, event.sent, &mut wrapped);
                    bytes += wrapped.len();
                    records.push(wrapped.into());
                    included.push(event.sequence);
                }
                Heir::Member(_) | Heir::NotYet => {}
            }
            if records.len() == MAX_ROUND_EVENTS || bytes >= MAX_ROUND_BYTES {
                break;
            }
        }
        for sequence in unwanted {
            self.abandon_event(sequence);
        }
        for sequence in included {
            self.events.entry(sequence).and_modify(|leftover| leftover.round = Some(number));
        }
        let heir = chosen?;
        self.round = Some(Round { number, heir, has_progressed: false });
        self.last_progress = now;
        Some(Redelivery { heir, round: number, records })
    }

    /// Takes in what `heir` says of a round. Returns whether that is progress.
    pub fn note_handled(&mut self, heir: ConsumerId, report: &message::Redelivered, now: Time) -> bool {
        let Some(round) =
            self.round.as_mut().filter(|round| (round.heir, round.number) == (heir, report.round))
        else {
            return false;
        };
        let before = self.events.range(..report.end.unwrap_or(Sequence::MAX));
        let handled: Vec<_> = before
            .filter(|(_, leftover)| leftover.round == Some(round.number))
            .map(|(sequence, _)| *sequence)
            .collect();
        for sequence in &handled {
            self.size -= self.events.remove(sequence).map_or(0, |leftover| leftover.event.size());
            self.last_progress = now;
            round.has_progressed = true;
        }
        if report.is_over {
            self.retry_at = if round.has_progressed { now } else { now + RETRY_DELAY };
            self.round = None;
        }
        !handled.is_empty()
    }

    /// When a round could begin that cannot yet, for a reason that only time mends.
    pub fn next_chance(&self, released: u64, now: Time) -> Time {
        if self.events.is_empty() || self.round.is_some() {
            return Time::NEVER;
        }
        let released =
            self.events.values().map(|leftover| &leftover.event).take_while(|event| event.epoch <= released);
        released
            .map(|event| event.start.max(self.retry_at))
            .filter(|at| *at > now)
            .min()
            .unwrap_or(Time::NEVER)
    }
}
