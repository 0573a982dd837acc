//! Keeps the deliveries of each key between a least and a greatest interval.
//!
//! It works on what the consumer has taken from its queue, on the consumer's thread.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::Time;
use fanfare_multicast::buffer::Bytes;

use crate::event::Arrival;
use crate::filter::FieldPath;
use crate::limits;
use crate::queue::{BatchCounts, Item, Run};

/// What a key costs beside its bytes and its events'.
const BOOKKEEPING: usize = 512;

/// How often each key is handed over.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Intervals {
    pub least: Option<Duration>,
    pub greatest: Option<Duration>,
}

#[derive(Debug)]
struct Key {
    /// Nothing is handed over before this.
    quiet_until: Time,
    /// Its entry among the timers.
    due: Time,
    /// The newest change that waits, and the value to hand over again.
    waiting: Option<Run>,
    last: Option<Run>,
    cost: usize,
}

#[derive(Debug)]
pub(super) struct Pacer {
    intervals: Intervals,
    field: Option<FieldPath>,
    keys: HashMap<Arc<[u8]>, Key>,
    timers: BTreeSet<(Time, Arc<[u8]>)>,
    bytes: usize,
    scratch: Vec<u8>,
    /// Events that were not paced, because their key found no room.
    pub unpaced: u64,
}

/// A copy that keeps no receive buffer alive.
fn kept(run: &Run) -> Run {
    let mut run = run.clone();
    run.chunk.bytes = Bytes::copy_of(&run.chunk.bytes);
    run
}

impl Pacer {
    pub fn new(intervals: Intervals, field: Option<FieldPath>) -> Option<Box<Self>> {
        let (keys, timers) = Default::default();
        intervals.least.or(intervals.greatest).map(|_| {
            Self { intervals, field, keys, timers, bytes: 0, scratch: Vec::new(), unpaced: 0 }.into()
        })
    }

    pub fn next_due(&self) -> Time {
        self.timers.first().map_or(Time::NEVER, |(due, _)| *due)
    }

    /// Takes out of `batch` what must wait, and adds what is due. With `finally`, all that waits is due.
    pub fn pace(&mut self, batch: &mut VecDeque<Item>, tally: &mut BatchCounts, now: Time, finally: bool) {
        for item in std::mem::take(batch) {
            match item {
                Item::Run(mut run) => {
                    while run.chunk.count > 1 {
                        self.offer(run.split_front(1), batch, tally, now);
                    }
                    self.offer(run, batch, tally, now);
                }
                // These are never held back, so whatever they supersede goes first.
                Item::Sequence(ref runs) => {
                    runs.iter().for_each(|run| self.overtake(run, batch, tally, now));
                    batch.push_back(item);
                }
                Item::Apart(ref run) => {
                    self.overtake(run, batch, tally, now);
                    batch.push_back(item);
                }
                other => batch.push_back(other),
            }
        }
        while (self.next_due() <= now || finally)
            && let Some((_, name)) = self.timers.pop_first()
            && let Some(mut key) = self.keys.remove(&name)
        {
            self.bytes -= key.cost;
            let is_fresh = |run: &Run| run.binding.alive.load(Relaxed) && run.deadline > now && !finally;
            if let Some(run) = key.waiting.take() {
                self.hand_over(&mut key, &run, now);
                batch.push_back(tally.bring_back(run));
            } else if let Some(last) = key.last.as_ref().filter(|run| is_fresh(run)) {
                batch.push_back(Item::Apart(Run { arrival: Arrival::Refresh, ..last.clone() }));
                key.due = now + self.intervals.greatest.unwrap_or(Duration::MAX);
            } else {
                continue;
            }
            if !finally {
                self.insert(name, key);
            }
        }
    }

    /// Takes the state of the event's key out of the tables, or makes it. `None` if the event is not paced.
    ///
    /// Values can grow, so without room even a known key is forgotten, and what it had waiting goes to `batch`.
    fn take(
        &mut self,
        run: &Run,
        batch: &mut VecDeque<Item>,
        tally: &mut BatchCounts,
    ) -> Option<(Arc<[u8]>, Key)> {
        self.scratch.clear();
        // A request is no state, and its caller waits for it.
        if run.flags.request || !run.write_key(self.field.as_ref(), &mut self.scratch) {
            return None;
        }
        let known = self.keys.remove_entry(&self.scratch[..]);
        if let Some((name, key)) = &known {
            self.timers.remove(&(key.due, Arc::clone(name)));
            self.bytes -= key.cost;
        }
        if self.bytes >= limits::PACED_BYTES {
            batch.extend(known.and_then(|(_, key)| key.waiting).map(|waiting| tally.bring_back(waiting)));
            self.unpaced += 1;
            return None;
        }
        known.or_else(|| {
            Some((
                self.scratch[..].into(),
                Key { quiet_until: Time::ZERO, due: Time::NEVER, waiting: None, last: None, cost: 0 },
            ))
        })
    }

    fn insert(&mut self, name: Arc<[u8]>, mut key: Key) {
        key.cost = BOOKKEEPING
            + name.len()
            + key.waiting.iter().chain(&key.last).map(|run| run.chunk.bytes.len()).sum::<usize>();
        self.bytes += key.cost;
        self.timers.insert((key.due, Arc::clone(&name)));
        self.keys.insert(name, key);
    }

    fn hand_over(&self, key: &mut Key, run: &Run, now: Time) {
        key.quiet_until = now + self.intervals.least.unwrap_or_default();
        key.last = self.intervals.greatest.filter(|_| !run.flags.removal).map(|_| kept(run));
        key.due = self
            .intervals
            .greatest
            .filter(|_| key.last.is_some())
            .map_or(key.quiet_until, |greatest| now + greatest);
    }

    fn offer(&mut self, run: Run, batch: &mut VecDeque<Item>, tally: &mut BatchCounts, now: Time) {
        let Some((name, mut key)) = self.take(&run, batch, tally) else {
            return batch.push_back(Item::Run(run));
        };
        if now >= key.quiet_until && key.waiting.is_none() {
            self.hand_over(&mut key, &run, now);
            batch.push_back(Item::Run(run));
        } else {
            match key.waiting.replace(kept(&run)) {
                Some(_) => tally.replace_aside(),
                None => tally.set_aside(),
            }
            key.due = key.quiet_until;
        }
        self.insert(name, key);
    }

    fn overtake(&mut self, run: &Run, batch: &mut VecDeque<Item>, tally: &mut BatchCounts, now: Time) {
        if let Some((name, mut key)) = self.take(run, batch, tally) {
            batch.extend(key.waiting.take().map(|waiting| tally.bring_back(waiting)));
            self.hand_over(&mut key, run, now);
            self.insert(name, key);
        }
    }
}
