//! Holds a stream's events back from one consumer: while its history arrives, until its group's
//! supplier has released them, or until the offer that they have overtaken comes.

use std::collections::VecDeque;
use std::sync::Arc;

use fanfare_multicast::receiver::Chunk;
use fanfare_multicast::{Sequence, Time, record};

use crate::base::ids::ConsumerIndex;
use crate::event::extensions::Owner;
use crate::queue::ConsumerQueue;

/// One member's view of its group on one stream.
#[derive(Debug)]
pub(super) struct Share {
    own: Owner,
    /// The latest epoch that is released, and whether this member is the heir.
    pub release: Option<(u16, bool)>,
    /// Once it has left, it was given nothing from here on.
    pub until: Option<Sequence>,
    /// What the supplier was last told that it has handled.
    pub reported: Sequence,
    pub quiet_until: Time,
}

#[derive(Debug)]
pub(super) struct Gate {
    queue: Arc<ConsumerQueue>,
    parked: VecDeque<Chunk>,
    /// Everything before this has gone through.
    pub passed: Sequence,
    /// `None` unless the consumer is a member.
    pub share: Option<Share>,
    pub is_open: bool,
    /// For each event that last went through, whether it is this member's.
    pub owned: Vec<bool>,
}

impl Gate {
    /// A gate for a consumer that starts at `start`. It is open if there is nothing to wait for.
    pub fn new(queue: &Arc<ConsumerQueue>, start: Sequence) -> Self {
        let share = |name| Share {
            own: Owner::of(name, queue.id),
            release: None,
            until: None,
            reported: start,
            quiet_until: Time::ZERO,
        };
        let share = queue.spec.group.as_deref().map(share);
        Self {
            queue: Arc::clone(queue),
            parked: VecDeque::new(),
            passed: start,
            is_open: share.is_none() && !queue.spec.history,
            share,
            owned: Vec::new(),
        }
    }

    pub fn index(&self) -> ConsumerIndex {
        self.queue.id.index
    }

    /// Takes over what `early` has kept.
    pub fn inherit(&mut self, early: &mut Self) {
        std::mem::swap(&mut self.parked, &mut early.parked);
    }

    pub fn is_holding(&self) -> bool {
        !self.parked.is_empty() || (self.share.is_none() && !self.is_open)
    }

    /// What there is no room for leaves a gap, which is reported as loss when its turn comes.
    pub fn park(&mut self, chunks: &[Chunk]) {
        self.parked.extend(chunks.iter().filter(|chunk| self.queue.reserve_holdback(cost(chunk))).cloned());
    }

    /// Moves what may go on to `out`. Returns the sequence that the consumer has then reached, given
    /// that the stream has `reached` this one.
    pub fn pass(&mut self, reached: Sequence, out: &mut Vec<Chunk>) -> Sequence {
        self.owned.clear();
        // A member that has had no release cannot tell which events are its own, so all are lost.
        if self.is_open && self.share.as_ref().is_some_and(|share| share.release.is_none()) {
            self.queue.release_holdback(self.parked.drain(..).map(|chunk| cost(&chunk)).sum());
        }
        while let Some(mut chunk) = self.parked.pop_front() {
            let (count, before) = (self.passable(&chunk), cost(&chunk));
            if count == chunk.count {
                self.queue.release_holdback(before);
                out.push(chunk);
                continue;
            }
            if count > 0 {
                out.push(chunk.split_front(count));
                self.queue.release_holdback(before - cost(&chunk));
            }
            self.passed = self.passed.max(chunk.sequence);
            self.parked.push_front(chunk);
            return self.passed;
        }
        if !self.is_holding() {
            self.passed = self.passed.max(reached);
        }
        self.passed
    }

    /// How many events of `chunk` may go on.
    fn passable(&mut self, chunk: &Chunk) -> u64 {
        let Some(Share { own, release, .. }) = &self.share else {
            return if self.is_open { chunk.count } else { 0 };
        };
        let Some((released, is_heir)) = *release else { return 0 };
        let mut rest = &chunk.bytes[..];
        for count in 0..chunk.count {
            let record = record::split(rest).map(|(record, after)| (rest = after, record).1);
            match record.and_then(|record| Owner::find(record.extensions, own.group)) {
                Some(owner) if owner.member != own.member => self.owned.push(false),
                Some(owner) if owner.epoch.wrapping_sub(released) as i16 > 0 && !self.is_open => {
                    return count;
                }
                Some(_) => self.owned.push(true),
                None => self.owned.push(is_heir),
            }
        }
        chunk.count
    }
}

fn cost(chunk: &Chunk) -> usize {
    chunk.footprint + size_of::<Chunk>()
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.queue.release_holdback(self.parked.iter().map(cost).sum());
    }
}
