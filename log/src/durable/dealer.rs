//! One exchange, in one transaction: it settles what a consumer reports, and gives it more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use fanfare::raw::Parts;

use super::parcel::Packer;
use super::protocol::{HEARTBEAT, MOST_HELD, Report, Verdict, printable};
use crate::block::Entry;
use crate::error::Fault;
use crate::record::ANY_SUBJECT;
use crate::store::{Layouts, Pending, Queue, Selection, Writing};
use crate::{ErrorKind, Gap, Record};

/// The pause before a failed record's next attempt doubles from the first to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// One exchange searches at most so many blocks, because the recorder waits meanwhile.
const BLOCKS_AT_ONCE: usize = 64;

/// What the other consumers of the name are doing.
#[derive(Debug, Default)]
pub(super) struct Others {
    pub held: BTreeSet<u64>,
    /// How many have been heard since this one came.
    pub alive: usize,
    /// Whether one that has not holds anything. This one may be its restart, and must not overtake that.
    pub is_in_doubt: bool,
}

impl Others {
    /// Counts in what consumers that are not `known` held when an earlier run of the recorder ended.
    pub fn recall(&mut self, queue: &Queue, is_known: impl Fn(u64) -> bool) {
        for (id, _) in
            queue.pending.iter().filter(|(_, pending)| pending.holder != 0 && !is_known(pending.holder))
        {
            self.held.insert(*id);
            self.is_in_doubt = true;
        }
    }
}

#[derive(Debug)]
enum Found {
    Record(Record),
    Gone(Range<u64>, &'static str),
}

#[derive(Debug)]
pub(super) struct Dealer<'a, 'b> {
    pub writing: &'a Writing<'b>,
    pub layouts: &'a mut Layouts,
    pub queue: Queue,
    pub member: u64,
    pub others: Others,
    /// What this consumer holds, and the failed records that wait.
    pub held: BTreeSet<u64>,
    pub paused: BTreeMap<u64, Instant>,
    pub packer: Packer,
    pub again_in: Duration,
}

impl Dealer<'_, '_> {
    pub fn settle(&mut self, report: &Report) -> Result<(), Fault> {
        let mut returned = std::mem::take(&mut self.held);
        for id in &report.acks {
            // It may have been given up on while its consumer was taken for dead.
            if self.queue.pending.remove(id).is_none() {
                self.writing.db.remove_dead_letters(&self.queue.name, *id..id.saturating_add(1))?;
            }
        }
        for failure in report.failures.iter().filter(|failure| !self.others.held.contains(&failure.id)) {
            let pending = self.queue.pending.get_mut(&failure.id);
            let Some(pending) = pending.filter(|pending| pending.attempts == failure.attempt) else {
                continue;
            };
            returned.remove(&failure.id);
            if failure.verdict == Verdict::Blameless {
                // The first attempt stands, so that the next is marked as redelivered, unless it is the only one.
                pending.attempts =
                    pending.attempts.saturating_sub(1).max(1).min(self.queue.attempts.saturating_sub(1));
            } else if failure.verdict == Verdict::Final || failure.attempt >= self.queue.attempts {
                self.writing.bury(&mut self.queue, failure.id, &printable(&failure.reason))?;
            } else {
                let pause =
                    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failure.attempt.saturating_sub(1)));
                self.paused.insert(failure.id, Instant::now() + pause.min(LONGEST_PAUSE));
            }
        }
        let is_its_own = |id: &&u64| self.queue.pending.contains_key(id) && !self.others.held.contains(id);
        self.held = report.holding.iter().filter(is_its_own).copied().collect();
        for id in returned.difference(&self.held) {
            self.queue
                .pending
                .entry(*id)
                .and_modify(|pending| pending.attempts = pending.attempts.saturating_sub(1));
        }
        for (id, pending) in &mut self.queue.pending {
            if self.held.contains(id) && !report.is_leaving {
                pending.holder = self.member;
            } else if pending.holder == self.member {
                pending.holder = 0;
            }
        }
        let now = Instant::now();
        self.paused.retain(|id, until| *until > now && self.queue.pending.contains_key(id));
        Ok(())
    }

    /// After so many attempts a record is handed over alone. A crash then counts against no other record.
    fn lonely_after(&self) -> u32 {
        self.queue.attempts.saturating_sub(1).min(2)
    }

    fn is_busy_alone(&self) -> bool {
        self.held.iter().any(|id| {
            self.queue.pending.get(id).is_some_and(|pending| pending.attempts > self.lonely_after())
        })
    }

    /// Adds up to `room` items to the parcel. Says whether the consumer now has all that there is for it.
    pub fn deal(&mut self, room: usize) -> Result<bool, Fault> {
        if self.others.is_in_doubt {
            self.again_in = HEARTBEAT / 5;
            return Ok(false);
        }
        let room = room.min(MOST_HELD.saturating_sub(self.held.len()));
        Ok(room > 0 && !self.is_busy_alone() && self.deal_again(room)? && self.deal_new(room)?)
    }

    /// Hands over what is pending and nobody holds. Says whether newer records may follow.
    fn deal_again(&mut self, room: usize) -> Result<bool, Fault> {
        let is_free = |id: &u64| !self.held.contains(id) && !self.others.held.contains(id);
        let free: Vec<_> =
            self.queue.pending.keys().copied().filter(is_free).take(room + self.paused.len()).collect();
        let (mut records, mut searched) = (BTreeMap::new(), 0);
        for &id in &free {
            if let Some(until) = self.paused.get(&id) {
                self.again_in = self.again_in.min(until.saturating_duration_since(Instant::now()));
                // A sole consumer gets its records in order.
                if self.others.alive == 0 { return Ok(false) } else { continue }
            }
            let Pending { span, attempts, .. } = self.queue.pending[&id];
            let is_lonely = attempts >= self.lonely_after();
            if self.packer.len() == room || self.packer.is_full() || (is_lonely && !self.held.is_empty()) {
                self.again_in *= u32::from(!self.packer.is_full());
                return Ok(false);
            }
            if id >= searched {
                let mut ids = id..self.queue.next_id;
                let found =
                    self.search(&mut ids, usize::MAX, |entry, _| free.binary_search(&entry.id).is_ok())?;
                records = found
                    .into_iter()
                    .filter_map(|found| {
                        if let Found::Record(record) = found { Some((record.id, record)) } else { None }
                    })
                    .collect();
                searched = ids.start;
            }
            match records.remove(&id) {
                Some(record) if attempts >= self.queue.attempts && !record.is_gap => {
                    self.writing.bury(
                        &mut self.queue,
                        id,
                        "its consumer went away without acknowledging it",
                    )?;
                    self.again_in = Duration::ZERO;
                    continue;
                }
                Some(record) => self.hand_over(Found::Record(record), attempts),
                None => {
                    self.queue.lost += u64::from(span == 0);
                    self.hand_over(Found::Gone(id..id + span.max(1), "removed or damaged"), attempts);
                }
            }
            if is_lonely {
                return Ok(false);
            }
        }
        Ok(!self.again_in.is_zero())
    }

    fn deal_new(&mut self, room: usize) -> Result<bool, Fault> {
        let mut ids = self.queue.next_id..self.writing.head.next_id;
        let fair = usize::try_from(ids.end.saturating_sub(ids.start))
            .unwrap_or(usize::MAX)
            .div_ceil(self.others.alive + 1);
        let allowed = if self.lonely_after() == 0 {
            usize::from(self.held.is_empty())
        } else {
            room - self.packer.len()
        };
        let mut left = allowed.min(MOST_HELD.saturating_sub(self.queue.pending.len()));
        // The others get their turn before this one comes back for more.
        let (is_sharing, mut selection) =
            (fair < left, Selection::new(Some(self.queue.pattern.clone()), self.queue.filter.clone()));
        left = left.min(fair);
        for _ in 0..BLOCKS_AT_ONCE {
            if ids.is_empty() || left == 0 {
                if is_sharing && !ids.is_empty() {
                    self.again_in = self.again_in.min(HEARTBEAT / 50);
                }
                return Ok(ids.is_empty());
            }
            let wanted = |entry: &Entry<'_>, parts: &Parts<'_>| {
                if entry.is_gap {
                    parts.subject == ANY_SUBJECT || selection.has_subject(parts.subject)
                } else {
                    selection.matches(parts)
                }
            };
            for found in self.search(&mut ids, left, wanted)? {
                if left == 0 || self.packer.is_full() {
                    self.queue.next_id = found.ids().start;
                    self.again_in *= u32::from(left == 0);
                    return Ok(false);
                }
                if let Found::Gone(gone, _) = &found {
                    self.queue.lost += gone.end - gone.start;
                }
                self.hand_over(found, 0);
                left -= 1;
            }
            self.queue.next_id = ids.start;
        }
        self.again_in = Duration::ZERO;
        Ok(false)
    }

    fn hand_over(&mut self, found: Found, attempts: u32) {
        let (Range { start, end }, attempts) = (found.ids(), attempts.saturating_add(1));
        let span = if let Found::Gone(..) = found { end - start } else { 0 };
        self.queue.pending.insert(start, Pending { span, attempts, holder: self.member });
        self.held.insert(start);
        match found {
            Found::Record(record) => match record.gap() {
                Some(gap) => self.packer.add_gap(start, attempts, gap),
                None => self.packer.add(&record, attempts),
            },
            Found::Gone(_, fate) => {
                let text = format!("records {start} to {} were {fate} before they were read", end - 1);
                self.packer.add_gap(start, attempts, Gap { count: end - start, text });
            }
        }
    }

    /// What the first block of `ids` has, or lacks, until about `most` are found. It takes that out of `ids`.
    fn search(
        &mut self,
        ids: &mut Range<u64>,
        most: usize,
        mut wanted: impl FnMut(&Entry<'_>, &Parts<'_>) -> bool,
    ) -> Result<Vec<Found>, Fault> {
        let (within, db, mut found) = (ids.clone(), self.writing.db, Vec::new());
        let Some(block) = db.take_block(ids, false)? else { return Ok(vec![Found::Gone(within, "removed")]) };
        let mut next = within.start;
        let visited = block.visit(db, self.layouts, |entry, parts| {
            if (next..within.end).contains(&entry.id) && found.len() < most {
                let record = wanted(entry, parts).then(|| block.record(entry, parts)).transpose()?;
                found.extend((entry.id > next).then_some(Found::Gone(next..entry.id, "removed")));
                found.extend(record.map(Found::Record));
                next = entry.id + 1;
            }
            Ok(())
        });
        match visited {
            Err(Fault(ErrorKind::Damaged, _)) if next < ids.start => {
                found.push(Found::Gone(next..ids.start, "damaged"))
            }
            Err(fault) if fault.0 != ErrorKind::Damaged => return Err(fault),
            _ if found.len() >= most => ids.start = next,
            _ => found.extend((next < ids.start).then_some(Found::Gone(next..ids.start, "removed"))),
        }
        Ok(found)
    }
}

impl Found {
    fn ids(&self) -> Range<u64> {
        match self {
            Self::Record(record) => record.id..record.id + 1,
            Self::Gone(ids, _) => ids.clone(),
        }
    }
}
