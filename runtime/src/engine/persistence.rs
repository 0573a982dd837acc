//! What a persistent supplier keeps until enough recorders have synced it, and what they have said.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fanfare_multicast::{Network, NodeId, Now, Sequence, StreamId, Time};

use super::history::{History, Keep};
use super::message::Message;
use super::outlet::State;
use super::{Context, Engine};
use crate::base::ids::ConsumerIndex;
use crate::event::RecorderAck;
use crate::{ConsumerId, SyncError, limits};

/// One log, whose word holds across the restarts of its recorder.
#[derive(Debug)]
struct Recorder {
    /// It has synced these, and lacks the one before them.
    first: Sequence,
    end: Sequence,
    declined: Option<Arc<str>>,
    /// While it receives the stream.
    consumer: Option<ConsumerId>,
}

#[derive(Debug)]
pub(crate) struct Persistence {
    needed: usize,
    /// The events from `floor` on. Earlier ones are synced, or have been given up on.
    pub(super) kept: History,
    floor: Sequence,
    recorders: BTreeMap<u64, Recorder>,
    /// An event that was given up on, until the supplier has been told.
    left_out: Option<u64>,
    /// When a close stops waiting for recorders, and why it failed to.
    pub(super) close_by: Option<Time>,
    pub(super) failure: Option<SyncError>,
}

impl Persistence {
    pub(super) fn new(needed: usize) -> Self {
        let (kept, recorders) = (History::new(Keep::Last(usize::MAX)), BTreeMap::new());
        Self {
            needed,
            kept,
            floor: Sequence::FIRST,
            recorders,
            left_out: None,
            close_by: None,
            failure: None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.kept.bytes() >= limits::UNSYNCED_BYTES
    }

    fn attached(&self) -> impl Iterator<Item = &Recorder> + Clone {
        self.recorders.values().filter(|recorder| recorder.consumer.is_some())
    }

    /// A recorder has joined. Returns the consumer that it had before, which has probably crashed.
    pub(super) fn enrol(&mut self, log: u64, consumer: ConsumerId) -> Option<ConsumerId> {
        if self.recorders.len() >= limits::REMEMBERED {
            self.recorders.retain(|_, recorder| recorder.consumer.is_some());
        }
        let recorder = self.recorders.entry(log).or_insert(Recorder {
            first: Sequence::FIRST,
            end: Sequence::FIRST,
            declined: None,
            consumer: None,
        });
        recorder.declined = None;
        recorder.consumer.replace(consumer)
    }

    /// Moves the floor as far as the recorders' words allow.
    fn advance(&mut self) {
        loop {
            let whole = self.recorders.values().filter(|recorder| recorder.first <= self.floor);
            let mut ends: Vec<_> = whole.map(|recorder| recorder.end).collect();
            ends.sort_unstable();
            if let Some(end) = ends.iter().rev().nth(self.needed - 1).filter(|end| **end > self.floor) {
                self.floor = *end;
                continue;
            }
            // If every recorder is past an event that too few have, no wait will mend that.
            let passed = self.attached().map(|recorder| recorder.end).min().filter(|end| *end > self.floor);
            let resumed =
                self.attached().map(|recorder| recorder.first).filter(|first| *first > self.floor).min();
            let Some((passed, resumed)) =
                passed.zip(resumed).filter(|_| self.attached().count() >= self.needed)
            else {
                break;
            };
            (self.floor, self.left_out) = (passed.min(resumed), Some(resumed.0 - 1));
        }
        self.kept.forget_before(self.floor);
    }

    /// How a wait for the events before `end` has ended, if it has.
    pub fn outcome(&mut self, end: Sequence, is_overdue: bool) -> Option<Result<(), SyncError>> {
        let willing = self.attached().filter(|recorder| recorder.declined.is_none()).count();
        let declined = self.attached().find_map(|recorder| recorder.declined.as_deref());
        let unsynced = end.since(self.floor);
        Some(match declined {
            _ if unsynced == 0 => {
                self.left_out.take().map_or(Ok(()), |sequence| Err(SyncError::LeftOut { sequence }))
            }
            Some(reason) if willing < self.needed => {
                Err(SyncError::Declined { unsynced, reason: reason.into() })
            }
            _ if !is_overdue => return None,
            _ if willing < self.needed => {
                Err(SyncError::TooFewRecorders { unsynced, wanted: self.needed, found: willing })
            }
            _ => Err(SyncError::TimedOut { unsynced }),
        })
    }
}

impl State {
    /// Does whatever follows from the present recorders and their words.
    pub(super) fn review_recorders(&mut self) {
        let Some(persistence) = &mut self.persistence else { return };
        for recorder in persistence.recorders.values_mut() {
            recorder.consumer.take_if(|id| {
                self.audience.get(&id.node).is_none_or(|indices| !indices.contains_key(&id.index))
            });
        }
        persistence.advance();
        self.signals.awaits_recorders.store(persistence.is_full(), Relaxed);
    }
}

impl Engine {
    pub(super) fn handle_receipt(
        &mut self,
        from: ConsumerId,
        stream: StreamId,
        log: u64,
        word: RecorderAck,
        cx: &Context<'_, impl Network>,
    ) {
        self.with_outlet(stream, cx, |engine, state| {
            let next = state.sender.next_sequence();
            let Some(recorder) =
                state.persistence.as_mut().and_then(|persistence| persistence.recorders.get_mut(&log))
            else {
                return;
            };
            match word {
                RecorderAck::Synced { first, end } if (recorder.end.0..=next.0).contains(&end) => {
                    (recorder.first, recorder.end, recorder.declined) =
                        (Sequence(first.min(end)), Sequence(end), None);
                }
                RecorderAck::Declined(reason) if recorder.consumer == Some(from) => {
                    recorder.declined = Some(reason);
                    state.unserved.insert((from.node, from.index));
                }
                _ => {}
            }
            engine.output.effects.wakers.extend(state.waker.take());
        });
    }

    /// Sends a recorder's word to the node of its supplier.
    pub fn give_receipt(
        &mut self,
        node: NodeId,
        (stream, index): (StreamId, ConsumerIndex),
        log: u64,
        word: RecorderAck,
    ) {
        self.peers.send(node, &Message::Receipt(stream, index, log, word));
    }

    /// Has a recorder's live events wait, until what their supplier has kept has come again.
    pub fn ask_for_resend(&mut self, stream: StreamId, index: ConsumerIndex, now: Now) {
        self.deliver(now);
        if let Some(inlet) = self.inlets.streams.get_mut(&stream)
            && inlet.taps.await_history(index, inlet.receiver.sequence())
        {
            self.peers.send(inlet.node, &Message::WantHistory(stream, index, inlet.receiver.sequence()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 10 events, after each of these recorders has synced a range.
    fn outcome(needed: usize, synced: &[(u64, u64)]) -> Option<Result<(), SyncError>> {
        let mut persistence = Persistence::new(needed);
        for (log, &(first, end)) in (1..).zip(synced) {
            let consumer = Some(ConsumerId { node: NodeId(1), index: ConsumerIndex(log) });
            persistence.recorders.insert(
                log,
                Recorder { first: Sequence(first), end: Sequence(end), declined: None, consumer },
            );
        }
        persistence.advance();
        persistence.outcome(Sequence(11), false)
    }

    #[test]
    fn events_are_synced_only_when_enough_recorders_have_each_of_them() {
        assert_eq!(outcome(1, &[(1, 11)]), Some(Ok(())));
        assert_eq!(outcome(1, &[(1, 10)]), None);
        assert_eq!(outcome(2, &[(1, 11), (1, 5)]), None);
        assert_eq!(outcome(1, &[(1, 6), (4, 11)]), Some(Ok(())));
        assert_eq!(outcome(1, &[(1, 1), (4, 11)]), None);
        assert_eq!(outcome(2, &[(4, 11)]), None);
        assert_eq!(outcome(1, &[(4, 11)]), Some(Err(SyncError::LeftOut { sequence: 3 })));
        assert_eq!(outcome(2, &[(1, 11), (11, 11)]), Some(Err(SyncError::LeftOut { sequence: 10 })));
    }
}
