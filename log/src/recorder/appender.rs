//! Stores one batch inside a write transaction. It drops repeats, and notes the events that are missing.

use std::collections::HashMap;

use fanfare::raw::Receipt;
use fanfare::{Meta, Origin, RawEvent, SupplierId, has_wildcard};

use super::arrival::Arrival;
use super::missing::{Cause, MissingEvents, summary_note};
use super::scope::{Decision, Scope};
use crate::record::RecordKind;
use crate::store::streams::{self, StreamPosition};
use crate::store::{OpenBlock, StoreError, WriteTxn};
use crate::subjects;

/// The bytes that are set aside for an arrival that becomes a note of loss.
const ESTIMATED_NOTE_BYTES: u64 = 256;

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
    block: OpenBlock,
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
    pub fn new(txn: &'a mut WriteTxn<'db>, scope: &'a mut Scope) -> Self {
        Self {
            txn,
            scope,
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
                    Arrival::CaughtUp(_) => {}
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
                Arrival::Loss(_) | Arrival::CaughtUp(_) => ESTIMATED_NOTE_BYTES,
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
        let novelty = self.advance_to(meta.source(), meta.supplier_subject(), meta.sequence(), jump)?;

        let stream = &mut self.streams[self.current];
        stream.receipt = receipt;
        let parts = event.parts();
        if novelty == Novelty::Repeat {
            if !self.scope.is_on_other_subjects(meta) {
                self.txn.counters_mut().repeats += 1;
            }
            return Ok(());
        }

        let next_sequence = meta.sequence().saturating_add(1);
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
        let may_be_repeat = is_persistent || meta.origin().is_some_and(Origin::is_for_some_subjects);
        let id = if may_be_repeat { meta.id().or_else(|| id_from_origin(meta)) } else { meta.id() };
        match id {
            Some(id) => self.append_with_id(event, id),
            None => self.txn.append(&mut self.block, &parts, RecordKind::Event),
        }
    }

    /// Stores `event` on those of its subjects on which `id` is new, so that no subject has it twice.
    fn append_with_id(&mut self, event: &RawEvent, id: u128) -> Result<(), StoreError> {
        let mut parts = event.parts();
        let mut new_subjects = Vec::new();
        let is_new = if parts.subjects.is_empty() {
            self.txn.claim_event_id(parts.subject, id)?
        } else {
            for subject in event.meta().subjects() {
                // The id stays free on a subject that is not recorded, so that a later run can record it.
                if !self.scope.takes(subject) || self.txn.claim_event_id(subject, id)? {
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
        self.txn.append(&mut self.block, &parts, RecordKind::Event)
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
        let skipped = position.next..sequence;
        if skipped.is_empty() {
            return Ok(Novelty::New);
        }

        position.skip_to(sequence);
        let reason = match jump(self.scope) {
            _ if has_restarted => "the recorder was not running",
            Jump::IsLoss => "they did not reach the recorder, or could not be read",
            Jump::MayBeFiltered => return Ok(Novelty::New),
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
        let start = StreamPosition { stored_from: sequence, next: sequence, run_id: self.scope.run_id() };
        let mut position = streams::load(self.txn.db(), source)?.unwrap_or(start);
        // A run with other patterns may have passed over events on subjects that this one takes. The supplier
        // would take a confirmation of those for a promise that they are stored.
        if has_wildcard(subject) && !self.scope.has_patterns_of(position.run_id) {
            position.stored_from = position.next;
        }
        self.current = self.streams.len();
        self.stream_indexes.insert(source, self.current);
        self.streams.push(Stream { source, position, receipt: None });
        Ok(())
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

        let Some(note) = missing.note() else { return Ok(()) };
        let room = match self.room_for_notes {
            Some(room) => room,
            None => self.txn.room_for_notes()?,
        };
        let cost = OpenBlock::cost(&note);
        self.room_for_notes = Some(room.saturating_sub(cost));
        self.has_dropped_note = cost > room;
        if !self.has_dropped_note {
            let counters = self.txn.counters_mut();
            counters.unnoted = counters.unnoted.saturating_sub(missing.count);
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

    /// Stores the last block and the suppliers' positions. Returns what to confirm once the transaction is
    /// synced.
    pub fn finish(mut self) -> Result<Vec<Confirmation>, StoreError> {
        self.txn.seal(&mut self.block)?;
        // Notes are added without making room for them first.
        if self.room_for_notes.is_some() {
            self.txn.wrap_to_max_size()?;
        }
        let mut confirmations = Vec::new();
        for Stream { source, position, receipt } in self.streams {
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
