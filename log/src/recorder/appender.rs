//! Stores one batch inside a write transaction. It drops repeats, and notes the events that are missing.

use std::collections::HashMap;
use std::time::SystemTime;

use fanfare::raw::{Parts, Receipt};
use fanfare::{Meta, Origin, RawEvent, SupplierId, has_wildcard};

use super::arrival::Arrival;
use super::missing::{Cause, MissingEvents, outage_note, summary_note};
use super::refused::Passed;
use super::scope::{Decision, Scope};
use crate::record::RecordKind;
use crate::store::streams::{self, Phase, StreamPosition};
use crate::store::{EventIds, OpenBlock, StoreError, WriteTxn, protections};
use crate::subjects;
use crate::time::{from_unix_nanos, unix_nanos};

/// The bytes that are set aside for an arrival that becomes a note of loss.
const ESTIMATED_NOTE_BYTES: u64 = 256;

const NOT_RUNNING: &str = "the recorder was not running";

/// What a persistent supplier is told once the transaction is synced.
#[derive(Debug)]
pub(super) struct Confirmation {
    /// The receipt of the supplier's last event in the batch.
    receipt: Receipt,
    /// Every event from this sequence up to that last one is stored, if it is on the recorder's subjects.
    stored_from: u64,
}

impl Confirmation {
    pub fn send(&self) {
        self.receipt.confirm(self.stored_from);
    }
}

/// A supplier that this transaction has met.
#[derive(Debug)]
struct Stream {
    source: SupplierId,
    position: StreamPosition,
    /// When the latest event was sent. It goes into `position` at the end, which saves a conversion for each event.
    last_sent: SystemTime,
    /// The receipt of the supplier's last event, if the supplier is persistent.
    receipt: Option<Receipt>,
}

/// What it means if a supplier's sequence jumps while the recorder is running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Jump {
    /// The recorder should have had every event, so the skipped ones are lost.
    IsLoss,
    /// The skipped events may have been left out on purpose, for instance by a filter or a pattern.
    MayBeFiltered,
}

/// Whether a supplier's position is past a sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Novelty {
    New,
    Repeat,
}

/// Adds arrivals and notes of loss to one transaction. It must be [finished](Self::finish) before the commit.
#[derive(Debug)]
pub(super) struct Appender<'a, 'db> {
    txn: &'a mut WriteTxn<'db>,
    scope: &'a mut Scope,
    event_ids: &'a mut EventIds,
    block: OpenBlock,
    /// The id of the first record that this transaction adds.
    first_id: u64,
    /// For each of the scope's keyed patterns, whether an event under its keys has been added.
    has_keyed_events: Vec<bool>,
    /// The suppliers' positions are loaded once, changed here, and saved at the end.
    streams: Vec<Stream>,
    /// The index in `streams` of each supplier.
    stream_indexes: HashMap<SupplierId, usize>,
    /// The index of the stream that was used last. Events come in runs, so this saves hashing for most of
    /// them.
    current: usize,
    /// How many bytes are left for notes of loss. It is `None` until the first note.
    room_for_notes: Option<u64>,
    /// Whether the last note did not fit, so that a summary must stand for it even if it counts no events.
    has_dropped_note: bool,
}

impl<'a, 'db> Appender<'a, 'db> {
    pub fn new(txn: &'a mut WriteTxn<'db>, scope: &'a mut Scope, event_ids: &'a mut EventIds) -> Self {
        event_ids.begin_transaction();
        Self {
            first_id: txn.head().next_id,
            has_keyed_events: vec![false; scope.keyed_patterns().len()],
            txn,
            scope,
            event_ids,
            block: OpenBlock::default(),
            streams: Vec::new(),
            stream_indexes: HashMap::new(),
            current: 0,
            room_for_notes: None,
            has_dropped_note: false,
        }
    }

    /// Stores `batch` a block at a time until the log is full, and returns how many arrivals it has dealt
    /// with.
    pub fn append_batch(&mut self, batch: &[Arrival]) -> Result<usize, StoreError> {
        let mut done = 0;
        while done < batch.len() {
            let plan = self.plan_block(&batch[done..]);
            if !self.txn.make_room(plan.bytes)? {
                break;
            }
            for arrival in plan.arrivals {
                match arrival {
                    Arrival::Event(event) => self.append_event(event)?,
                    Arrival::Loss(loss) => self.count_and_note(&loss.into())?,
                    Arrival::CaughtUp(source) => self.end_history(*source)?,
                }
            }
            self.txn.seal(&mut self.block)?;
            done += plan.arrivals.len();
        }
        Ok(done)
    }

    /// Takes as many of the first `arrivals` as fit one block, and at least one.
    fn plan_block<'b>(&self, arrivals: &'b [Arrival]) -> BlockPlan<'b> {
        let head = self.txn.head();
        let target_bytes = head.target_block_bytes();
        let mut bytes = 0;
        let mut count = 0;
        for arrival in arrivals {
            let cost = match arrival {
                // No record may be removed to make room for an event that is not stored.
                Arrival::Event(event) if self.scope.is_on_other_subjects(event.meta()) => 0,
                Arrival::Event(event) => OpenBlock::cost(event),
                Arrival::Loss(_) => ESTIMATED_NOTE_BYTES,
                Arrival::CaughtUp(_) => 0,
            };
            // An event that is larger than the whole log becomes a note too.
            let cost = if head.could_hold(cost) { cost } else { ESTIMATED_NOTE_BYTES };
            if count > 0 && bytes + cost > target_bytes {
                break;
            }
            bytes += cost;
            count += 1;
        }
        BlockPlan { arrivals: &arrivals[..count], bytes }
    }

    #[inline]
    fn append_event(&mut self, event: &RawEvent) -> Result<(), StoreError> {
        let meta = event.meta();
        let receipt = meta.receipt();
        let is_persistent = receipt.is_some();
        let jump =
            |scope: &Scope| if scope.gets_every_event(meta) { Jump::IsLoss } else { Jump::MayBeFiltered };
        let is_kept = meta.is_history() && !is_persistent;
        let novelty = if is_kept {
            self.advance_in_history(meta)?
        } else {
            self.advance_to(meta.source(), meta.supplier_subject(), meta.sequence(), jump)?
        };
        let stream = &mut self.streams[self.current];
        stream.receipt = receipt;
        stream.last_sent = stream.last_sent.max(meta.sent());
        if !is_kept {
            stream.position.phase = Phase::Live;
        }
        let parts = event.parts();
        if novelty == Novelty::Repeat {
            if !is_kept && !self.scope.is_on_other_subjects(meta) {
                self.txn.counters_mut().repeats += 1;
            }
            return Ok(());
        }

        let next_sequence = meta.sequence().saturating_add(1).max(stream.position.next);
        let decision = if is_persistent { self.scope.decide(parts) } else { Decision::Store };
        match decision {
            Decision::Store => {}
            Decision::OtherSubject => {
                stream.position.next = next_sequence;
                return Ok(());
            }
            Decision::Filtered => {
                stream.position.skip_to(next_sequence);
                return Ok(());
            }
        }
        if !self.txn.head().could_hold(OpenBlock::cost(event)) {
            let cause = Cause::lost("it is larger than the log's max_size");
            return self.count_and_note(&MissingEvents::single(meta, cause));
        }
        if !OpenBlock::holds_subjects(&parts) {
            let cause = Cause::lost("its subjects take 64 KiB or more");
            return self.count_and_note(&MissingEvents::single(meta, cause));
        }

        // An event whose id is known counts as stored, so that its supplier gets a confirmation.
        stream.position.next = next_sequence;
        let may_be_repeat =
            is_persistent || is_kept || meta.origin().is_some_and(Origin::is_for_some_subjects);
        let id = if may_be_repeat { meta.id().or_else(|| id_from_origin(meta)) } else { meta.id() };
        match id {
            Some(id) => self.append_with_id(event, id),
            None => self.store(&parts),
        }
    }

    #[inline]
    fn store(&mut self, event: &Parts<'_>) -> Result<(), StoreError> {
        if let Some(index) = self.scope.keyed_patterns().iter().position(|keyed| keyed.matches(event.subject))
        {
            self.has_keyed_events[index] = true;
        }
        self.txn.append(&mut self.block, event, RecordKind::Event)
    }

    /// Like [`advance_to`](Self::advance_to), for an event that its supplier has kept for late joiners. The supplier
    /// keeps only some, so no jump among them is loss, and neither is the jump to its first live event.
    fn advance_in_history(&mut self, meta: &Meta) -> Result<Novelty, StoreError> {
        let (source, subject) = (meta.source(), meta.supplier_subject());
        let novelty = if meta.sequence() > 0 {
            self.advance_to(source, subject, meta.sequence(), |_| Jump::MayBeFiltered)?
        } else {
            self.switch_stream(source, subject, 1)?;
            let Stream { position, last_sent, .. } = &mut self.streams[self.current];
            // Several events can share a time, but only within one history.
            let is_in_this_history =
                position.phase == Phase::InHistory && position.run_id == self.scope.run_id();
            if meta.sent() < *last_sent || (meta.sent() == *last_sent && !is_in_this_history) {
                return Ok(Novelty::Repeat);
            }
            position.run_id = self.scope.run_id();
            Novelty::New
        };
        if novelty == Novelty::New {
            self.streams[self.current].position.phase = Phase::InHistory;
        }
        Ok(novelty)
    }

    fn end_history(&mut self, source: SupplierId) -> Result<(), StoreError> {
        if !self.stream_indexes.contains_key(&source) {
            let stored = streams::load(self.txn.db(), source)?;
            let Some(position) = stored.filter(|position| position.phase == Phase::InHistory) else {
                return Ok(());
            };
            self.add_stream(source, position);
        }
        let position = &mut self.streams[self.stream_indexes[&source]].position;
        if position.phase == Phase::InHistory {
            position.phase = Phase::AfterHistory;
        }
        Ok(())
    }

    /// Stores `event` on those of its subjects on which `id` is new, so that no subject has it twice.
    fn append_with_id(&mut self, event: &RawEvent, id: u128) -> Result<(), StoreError> {
        let mut parts = event.parts();
        let mut new_subjects = Vec::new();
        let is_new = if parts.subjects.is_empty() {
            self.txn.claim_event_id(self.event_ids, event, parts.subject, id)?
        } else {
            for subject in event.meta().subjects() {
                // The id stays free on a subject that is not recorded, so that a later run can record it.
                if !self.scope.takes(subject)
                    || self.txn.claim_event_id(self.event_ids, event, subject, id)?
                {
                    new_subjects.push(subject);
                }
            }
            new_subjects.iter().any(|subject| self.scope.takes(subject))
        };
        if !is_new {
            self.txn.counters_mut().repeats += 1;
            return Ok(());
        }

        let joined = subjects::join(&new_subjects);
        if let Some(first) = new_subjects.first() {
            parts.subject = first;
            parts.subjects = &joined;
        }
        self.store(&parts)
    }

    /// Makes `source` the current stream, and moves its position up to `sequence`. Events that this skips are
    /// noted as lost if `jump` says so, or if an earlier run of the recorder was the last to see the
    /// supplier. `subject` is what the supplier was opened on.
    #[inline]
    fn advance_to(
        &mut self,
        source: SupplierId,
        subject: &str,
        sequence: u64,
        jump: impl FnOnce(&Scope) -> Jump,
    ) -> Result<Novelty, StoreError> {
        let is_current = self.streams.get(self.current).is_some_and(|stream| stream.source == source);
        if !is_current {
            self.switch_stream(source, subject, sequence)?;
        }
        let position = &mut self.streams[self.current].position;
        if sequence < position.next {
            return Ok(Novelty::Repeat);
        }
        let has_restarted = position.run_id != self.scope.run_id();
        position.run_id = self.scope.run_id();
        let follows_history = position.phase != Phase::Live;
        let skipped = position.next..sequence;
        if skipped.is_empty() {
            return Ok(Novelty::New);
        }

        position.skip_to(sequence);
        let reason = match jump(self.scope) {
            _ if has_restarted => NOT_RUNNING,
            Jump::IsLoss if !follows_history => "they did not reach the recorder, or could not be read",
            Jump::IsLoss | Jump::MayBeFiltered => return Ok(Novelty::New),
        };
        self.count_and_note(&MissingEvents {
            subject: subject.into(),
            source,
            count: skipped.end - skipped.start,
            sequences: skipped,
            cause: Cause::lost(reason),
            is_relayed: false,
        })?;
        Ok(Novelty::New)
    }

    /// Makes `source` the current stream. A supplier that the log does not know starts at `sequence`.
    fn switch_stream(&mut self, source: SupplierId, subject: &str, sequence: u64) -> Result<(), StoreError> {
        if let Some(&index) = self.stream_indexes.get(&source) {
            self.current = index;
            return Ok(());
        }
        let start = StreamPosition {
            stored_from: sequence,
            next: sequence,
            run_id: self.scope.run_id(),
            last_sent: 0,
            phase: Phase::Live,
        };
        let mut position = streams::load(self.txn.db(), source)?.unwrap_or(start);
        // A run with other patterns may have passed over events on subjects that this one takes. The supplier
        // would take a confirmation of those for a promise that they are stored.
        if has_wildcard(subject) && !self.scope.has_patterns_of(position.run_id) {
            position.stored_from = position.next;
        }
        self.add_stream(source, position);
        Ok(())
    }

    /// Makes `source`, which is new to this transaction, the current stream.
    fn add_stream(&mut self, source: SupplierId, position: StreamPosition) {
        self.current = self.streams.len();
        self.stream_indexes.insert(source, self.current);
        self.streams.push(Stream {
            source,
            position,
            last_sent: from_unix_nanos(position.last_sent),
            receipt: None,
        });
    }

    fn count_and_note(&mut self, missing: &MissingEvents) -> Result<(), StoreError> {
        self.txn.counters_mut().add_lost(missing.count);
        self.note(missing)
    }

    /// Moves the supplier past events that have been counted already, and adds their note if there is room
    /// for it.
    pub fn note(&mut self, missing: &MissingEvents) -> Result<(), StoreError> {
        if !missing.sequences.is_empty() && !missing.is_relayed {
            let first = missing.sequences.start;
            self.advance_to(missing.source, &missing.subject, first, |_| Jump::MayBeFiltered)?;
            // The position may be beyond the missing events already, and must not go back.
            let position = &mut self.streams[self.current].position;
            position.stored_from = position.stored_from.max(missing.sequences.end);
            position.next = position.next.max(missing.sequences.end);
        }

        missing.note().map_or(Ok(()), |note| self.add_note(&note, missing.count))
    }

    /// Moves `source` past refused events that are counted and get no note yet. If the supplier sent others before them,
    /// while no recorder ran, this counts those and returns them.
    pub fn pass(&mut self, source: SupplierId, passed: &Passed) -> Result<Option<MissingEvents>, StoreError> {
        let Passed { subject, sequences } = passed;
        self.switch_stream(source, subject, sequences.start)?;
        let position = &mut self.streams[self.current].position;
        if sequences.end <= position.next {
            return Ok(None);
        }
        let skipped = position.next..sequences.start;
        let has_restarted = position.run_id != self.scope.run_id();
        position.run_id = self.scope.run_id();
        position.skip_to(sequences.end);
        if skipped.is_empty() || !has_restarted {
            return Ok(None);
        }
        let count = skipped.end - skipped.start;
        self.txn.counters_mut().add_lost(count);
        Ok(Some(MissingEvents {
            subject: subject.clone(),
            source,
            sequences: skipped,
            count,
            cause: Cause::lost(NOT_RUNNING),
            is_relayed: false,
        }))
    }

    /// Notes the time since the last recorder listened, for each of its patterns.
    pub fn note_outage(&mut self) -> Result<(), StoreError> {
        let earlier = self.txn.head().listening.clone();
        for pattern in earlier.patterns.split_whitespace() {
            let until = self.scope.covers(pattern).then(|| self.txn.time());
            if let Some(note) = outage_note(pattern, earlier.until, until) {
                self.add_note(&note, 0)?;
            }
        }
        Ok(())
    }

    /// Adds the `note` of `count` lost events, if there is room for it.
    fn add_note(&mut self, note: &RawEvent, count: u64) -> Result<(), StoreError> {
        let room = match self.room_for_notes {
            Some(room) => room,
            None => self.txn.room_for_notes()?,
        };
        let cost = OpenBlock::cost(note);
        self.room_for_notes = Some(room.saturating_sub(cost));
        self.has_dropped_note = cost > room;
        if !self.has_dropped_note {
            let counters = self.txn.counters_mut();
            counters.unnoted = counters.unnoted.saturating_sub(count);
            self.txn.append(&mut self.block, &note.parts(), RecordKind::Gap)?;
        }
        if self.block.byte_count() >= self.txn.head().target_block_bytes() {
            self.txn.seal(&mut self.block)?;
        }
        Ok(())
    }

    /// Adds one note for all loss that has none, whether it is from this run of the recorder or an earlier
    /// one.
    pub fn sum_up_unnoted_loss(&mut self) -> Result<(), StoreError> {
        let count = std::mem::take(&mut self.txn.counters_mut().unnoted);
        let has_dropped_note = std::mem::take(&mut self.has_dropped_note);
        if (count > 0 || has_dropped_note)
            && let Some(note) = summary_note(count)
        {
            self.txn.append(&mut self.block, &note.parts(), RecordKind::Gap)?;
        }
        Ok(())
    }

    /// Notes which keys protected the records that have been added.
    fn note_protections(&self) -> Result<(), StoreError> {
        let ids = self.first_id..=self.txn.head().next_id - 1;
        if ids.is_empty() || !self.scope.is_keyed() {
            return Ok(());
        }
        protections::note(self.txn.db(), None, ids.clone())?;
        for (pattern, has_events) in self.scope.keyed_patterns().iter().zip(&self.has_keyed_events) {
            if *has_events {
                protections::note(self.txn.db(), Some(pattern), ids.clone())?;
            }
        }
        Ok(())
    }

    /// Stores the last block and the suppliers' positions. Returns what to confirm once the transaction is
    /// synced.
    pub fn finish(mut self) -> Result<Vec<Confirmation>, StoreError> {
        self.txn.seal(&mut self.block)?;
        // Notes are added without making room for them first.
        if self.room_for_notes.is_some() {
            self.txn.wrap_to_max_size()?;
        }
        self.note_protections()?;
        let mut confirmations = Vec::new();
        for Stream { source, mut position, last_sent, receipt } in self.streams {
            position.last_sent = unix_nanos(last_sent);
            streams::save(self.txn.db(), source, position, self.txn.time())?;
            if let Some(receipt) = receipt {
                confirmations.push(Confirmation { receipt, stored_from: position.stored_from });
            }
        }
        Ok(confirmations)
    }
}

/// The arrivals that go into one block, and about the most bytes that they take.
struct BlockPlan<'a> {
    arrivals: &'a [Arrival],
    bytes: u64,
}

/// An id for a relayed event, made of its supplier and its sequence at the origin.
///
/// The consumer drops neither the repeats of a persistent relay nor those of a copy that has only some of its
/// event's subjects. The recorder knows them by this id.
#[inline]
fn id_from_origin(meta: &Meta) -> Option<u128> {
    let origin = meta.origin()?;
    // An event whose origin has the sequence 0 is never taken for a repeat.
    if origin.sequence() == 0 {
        return None;
    }
    let source = u128::from(u64::from(origin.source()));
    Some((source << 64) | u128::from(origin.sequence()))
}
