//! Keeps a stream's events from one consumer for a while, without holding up the stream's other consumers.
//!
//! There are three reasons: the consumer's history, or that of a pattern that it has added, has not arrived
//! yet; its group's supplier has not released the events; or the events have overtaken the offer that names
//! the consumer.

use std::collections::VecDeque;
use std::sync::Arc;

use fanfare_multicast::buffer::Bytes;
use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, record};

use super::member::{MemberState, Ownership};
use crate::queue::ConsumerQueue;

/// Chunks that wait for one consumer. Their memory counts against a limit that the consumer's queue keeps.
#[derive(Debug)]
pub(super) struct HeldChunks {
    queue: Arc<ConsumerQueue>,
    chunks: VecDeque<Chunk>,
}

impl HeldChunks {
    pub fn new(queue: &Arc<ConsumerQueue>) -> Self {
        Self { queue: Arc::clone(queue), chunks: VecDeque::new() }
    }

    pub fn queue(&self) -> &ConsumerQueue {
        &self.queue
    }

    /// Keeps `chunks`. One that there is no room for leaves a gap, which is reported as loss when its turn
    /// comes.
    pub fn add(&mut self, chunks: &[Chunk]) {
        for chunk in chunks {
            let mut chunk = chunk.clone();
            // A member's chunks all pass through here, but only those behind another may stay for long.
            if !self.chunks.is_empty() && chunk.bytes.is_sliver() {
                chunk.bytes = Bytes::copy_of(&chunk.bytes);
                chunk.footprint = chunk.bytes.capacity();
            }
            if self.queue.reserve_holdback(cost(&chunk)) {
                self.chunks.push_back(chunk);
            }
        }
    }

    /// Takes the first `count` events of the first chunk, which has at least as many.
    fn take_front(&mut self, count: u64) -> Option<Chunk> {
        let front = self.chunks.front_mut()?;
        let cost_before = cost(front);
        if count == front.count {
            self.queue.release_holdback(cost_before);
            return self.chunks.pop_front();
        }
        let taken = front.split_front(count);
        self.queue.release_holdback(cost_before - cost(front));
        Some(taken)
    }

    fn clear(&mut self) {
        self.queue.release_holdback(self.chunks.iter().map(cost).sum());
        self.chunks.clear();
    }
}

impl Drop for HeldChunks {
    fn drop(&mut self) {
        self.clear();
    }
}

fn cost(chunk: &Chunk) -> usize {
    chunk.footprint + size_of::<Chunk>()
}

/// What a holdback waits for.
#[derive(Debug)]
pub(super) enum Wait {
    /// All events wait until the consumer's history has ended.
    History,
    /// The events from this sequence on wait for the history of an added pattern, which is yet to be asked
    /// for.
    From(Sequence),
    /// Each event waits until its epoch is released. A member has a holdback for as long as it has the
    /// stream.
    Release(MemberState),
    /// Nothing: what is held goes on with the next delivery, and the holdback is then dropped.
    Over,
}

#[derive(Debug)]
pub(super) struct Holdback {
    held: HeldChunks,
    wait: Wait,
    /// Every event before this sequence has gone on, or is lost.
    passed: Sequence,
    /// For each event that went on in the last [`pass`](Self::pass) to a member, whose it is.
    owners: Vec<Ownership>,
}

impl Holdback {
    /// A holdback for a consumer whose events begin at `start`. It may have been `held` some already.
    pub fn new(held: HeldChunks, wait: Wait, start: Sequence) -> Self {
        Self { held, wait, passed: start, owners: Vec::new() }
    }

    pub fn awaits_history(&self) -> bool {
        matches!(self.wait, Wait::History)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.wait, Wait::Over)
    }

    /// Whether all events before those that wait for an added pattern's history have gone on.
    pub fn has_reached_start(&self) -> bool {
        matches!(self.wait, Wait::From(start) if self.passed >= start)
    }

    pub fn wait_for(&mut self, wait: Wait) {
        debug_assert!(self.member().is_none(), "a member has no history");
        self.wait = wait;
    }

    /// Whether the consumer has not had everything that the stream has had.
    pub fn is_holding(&self) -> bool {
        !self.held.chunks.is_empty() || matches!(self.wait, Wait::History | Wait::From(_))
    }

    pub fn member(&self) -> Option<&MemberState> {
        match &self.wait {
            Wait::Release(member) => Some(member),
            Wait::History | Wait::From(_) | Wait::Over => None,
        }
    }

    pub fn member_mut(&mut self) -> Option<&mut MemberState> {
        match &mut self.wait {
            Wait::Release(member) => Some(member),
            Wait::History | Wait::From(_) | Wait::Over => None,
        }
    }

    /// For a member, whose each event of the last [`pass`](Self::pass) is.
    pub fn owners(&self) -> Option<&[Ownership]> {
        self.member().map(|_| &self.owners[..])
    }

    /// Lets everything go on with the next pass, because the history or the stream has ended.
    pub fn stop_waiting(&mut self) {
        match &mut self.wait {
            Wait::Release(member) => member.note_stream_ended(),
            Wait::History | Wait::From(_) | Wait::Over => self.wait = Wait::Over,
        }
    }

    pub fn hold(&mut self, chunks: &[Chunk]) {
        self.held.add(chunks);
    }

    /// Moves the events that may go on to `out`. The stream has `reached` this sequence.
    ///
    /// Returns the sequence that the consumer has reached then. What is missing before that is lost to it.
    pub fn pass(&mut self, reached: Sequence, out: &mut Vec<Chunk>) -> Sequence {
        self.owners.clear();
        if self.member().is_some_and(MemberState::will_never_know) {
            self.held.clear();
        }
        while let Some(front) = self.held.chunks.front() {
            let count = match &self.wait {
                Wait::History => 0,
                Wait::From(start) => start.0.saturating_sub(front.sequence.0).min(front.count),
                Wait::Release(member) => released_count(front, member, &mut self.owners),
                Wait::Over => front.count,
            };
            let is_whole = count == front.count;
            let first_held = front.sequence + count;
            if is_whole || count > 0 {
                out.extend(self.held.take_front(count));
            }
            if !is_whole {
                self.passed = self.passed.max(first_held);
                return self.passed;
            }
        }
        match self.wait {
            Wait::History => {}
            Wait::From(start) => self.passed = self.passed.max(reached.min(start)),
            Wait::Release(_) | Wait::Over => self.passed = self.passed.max(reached),
        }
        self.passed
    }
}

/// How many events at the start of `chunk` are released. For each of them, it notes in `owners` whose it is.
fn released_count(chunk: &Chunk, member: &MemberState, owners: &mut Vec<Ownership>) -> u64 {
    let mut rest = &chunk.bytes[..];
    for count in 0..chunk.count {
        // A damaged record names no owner. It goes on to the default owner, which counts it as invalid.
        let mut extensions: &[u8] = &[];
        if let Some((record, after)) = record::split(rest) {
            extensions = record.extensions;
            rest = after;
        }
        match member.ownership(chunk.sequence + count, extensions) {
            Ownership::Unreleased => return count,
            owner => owners.push(owner),
        }
    }
    chunk.count
}
