//! The transaction that stores a batch. It drops repeats, and notes what is missing.

use std::collections::HashMap;

use fanfare::raw::{Matcher, Receipt};
use fanfare::{Loss, RawEvent, SupplierId};

use super::Arrival;
use crate::error::Fault;
use crate::record::Missing;
use crate::store::{Batch, Place, Writing};

impl From<&Loss> for Missing {
    fn from(loss: &Loss) -> Self {
        let range =
            loss.unknown_after().map_or(loss.range(), |last| last.saturating_add(1)..last.saturating_add(1));
        let is_relayed = loss.origin().is_some();
        let cause =
            Some(if is_relayed { "a relay lost them" } else { "they did not reach the recorder" }.into());
        Self {
            subject: loss.subject().into(),
            source: loss.source(),
            range,
            count: loss.count(),
            cause,
            is_relayed,
        }
    }
}

#[derive(Debug)]
struct Stream {
    source: SupplierId,
    place: Place,
    /// Of its last event, if it is persistent.
    receipt: Option<Receipt>,
}

#[derive(Debug)]
pub(super) struct Pass<'a, 'b> {
    writing: &'a mut Writing<'b>,
    filter: Option<&'a mut Matcher>,
    run: u64,
    batch: Batch,
    streams: Vec<Stream>,
    /// Where each is among them, and the one that was last used.
    index: HashMap<SupplierId, usize>,
    current: usize,
    /// The bytes that are left for notes of loss, from the first one on, and whether one did not fit.
    room_for_notes: Option<u64>,
    has_dropped_note: bool,
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(writing: &'a mut Writing<'b>, filter: Option<&'a mut Matcher>, run: u64) -> Self {
        Self {
            writing,
            filter,
            run,
            batch: Batch::default(),
            streams: Vec::new(),
            index: HashMap::new(),
            current: 0,
            room_for_notes: None,
            has_dropped_note: false,
        }
    }

    /// Stores `arrivals` a block at a time until the log is full, and returns how many that was.
    pub fn store(&mut self, arrivals: &[Arrival]) -> Result<usize, Fault> {
        let (mut taken, most) = (0, self.writing.head.block_bytes());
        while taken < arrivals.len() {
            let (mut bytes, mut end) = (0, taken);
            while let Some(arrival) = arrivals.get(end) {
                let cost = if let Arrival::Event(event) = arrival { Batch::cost(event) } else { 256 };
                let cost = if self.writing.could_hold(cost) { cost } else { 256 };
                if end > taken && bytes + cost > most {
                    break;
                }
                (bytes, end) = (bytes + cost, end + 1);
            }
            if !self.writing.make_room(bytes)? {
                break;
            }
            for arrival in &arrivals[taken..end] {
                match arrival {
                    Arrival::Event(event) => self.add(event)?,
                    Arrival::Loss(loss) => self.lose(&loss.into())?,
                    Arrival::CaughtUp(_) => {}
                }
            }
            self.writing.seal(&mut self.batch)?;
            taken = end;
        }
        Ok(taken)
    }

    /// Makes `source` the current stream, and brings it up to `sequence`. Says whether that is a repeat.
    /// With `is_whole`, no filter explains an event that did not come.
    #[inline]
    fn reach(
        &mut self,
        source: SupplierId,
        subject: &str,
        sequence: u64,
        is_whole: bool,
    ) -> Result<bool, Fault> {
        if self.streams.get(self.current).is_none_or(|stream| stream.source != source) {
            self.current = *self.index.entry(source).or_insert(self.streams.len());
            if self.current == self.streams.len() {
                let new = Place { first: sequence, next: sequence, run: self.run };
                self.streams.push(Stream {
                    source,
                    place: self.writing.place_of(source)?.unwrap_or(new),
                    receipt: None,
                });
            }
        }
        let place = &mut self.streams[self.current].place;
        if sequence < place.next {
            return Ok(true);
        }
        let (range, was_away) =
            (place.next..sequence, std::mem::replace(&mut place.run, self.run) != self.run);
        if !range.is_empty() {
            (place.first, place.next) = (sequence, sequence);
            if is_whole || was_away {
                let cause = Some(
                    if was_away {
                        "the recorder was not running"
                    } else {
                        "they did not reach the recorder, or could not be read"
                    }
                    .into(),
                );
                self.lose(&Missing {
                    subject: subject.into(),
                    source,
                    count: range.end - range.start,
                    range,
                    cause,
                    is_relayed: false,
                })?;
            }
        }
        Ok(false)
    }

    #[inline]
    fn add(&mut self, event: &RawEvent) -> Result<(), Fault> {
        let (meta, receipt) = (event.meta(), event.meta().receipt());
        let (is_persistent, next) = (receipt.is_some(), meta.sequence().saturating_add(1));
        // A relay's stream has repeats and reports, which the consumer leaves out. A persistent one has
        // no reports, and its repeats are known here.
        let origin = meta.origin().filter(|origin| is_persistent && origin.sequence() != 0);
        let id =
            meta.id().or(origin
                .map(|origin| u128::from(u64::from(origin.source())) << 64 | u128::from(origin.sequence())));
        let is_repeat = self.reach(
            meta.source(),
            meta.subject(),
            meta.sequence(),
            is_persistent || (self.filter.is_none() && meta.origin().is_none()),
        )?;
        let stream = &mut self.streams[self.current];
        stream.receipt = receipt;
        if is_repeat {
            self.writing.head.repeats += 1;
        } else if is_persistent && self.filter.as_mut().is_some_and(|filter| !filter.matches(&event.parts()))
        {
            (stream.place.first, stream.place.next) = (next, next);
        } else if !self.writing.could_hold(Batch::cost(event)) {
            let (subject, cause) =
                (meta.subject().into(), Some("it is larger than the log's max_size".into()));
            self.lose(&Missing {
                subject,
                source: meta.source(),
                range: meta.sequence()..next,
                count: 1,
                cause,
                is_relayed: false,
            })?;
        } else if id.map_or(Ok(true), |id| self.writing.claim_id(meta.subject(), id))? {
            stream.place.next = next;
            self.writing.add(&mut self.batch, event, false)?;
        } else {
            stream.place.next = next;
            self.writing.head.repeats += 1;
        }
        Ok(())
    }

    fn lose(&mut self, missing: &Missing) -> Result<(), Fault> {
        self.writing.head.count_lost(missing.count);
        self.note(missing)
    }

    /// Records that events are missing, and moves their supplier past them.
    pub fn note(&mut self, missing: &Missing) -> Result<(), Fault> {
        if !missing.range.is_empty() && !missing.is_relayed {
            self.reach(missing.source, &missing.subject, missing.range.start, false)?;
            let place = &mut self.streams[self.current].place;
            (place.first, place.next) =
                (place.first.max(missing.range.end), place.next.max(missing.range.end));
        }
        let Some(note) = missing.note() else { return Ok(()) };
        let room = self.room_for_notes.map_or_else(|| self.writing.room_for_notes(), Ok)?;
        let left = room.checked_sub(Batch::cost(&note));
        (self.room_for_notes, self.has_dropped_note) = (left.or(Some(0)), left.is_none());
        if left.is_some() {
            self.writing.head.unnoted = self.writing.head.unnoted.saturating_sub(missing.count);
            self.writing.add(&mut self.batch, &note, true)?;
        }
        if self.batch.bytes() >= self.writing.head.block_bytes() {
            self.writing.seal(&mut self.batch)?;
        }
        Ok(())
    }

    /// Makes one note of all loss that has none, in this run of the recorder or an earlier one.
    pub fn sum_up(&mut self) -> Result<(), Fault> {
        let count = std::mem::take(&mut self.writing.head.unnoted);
        if (std::mem::take(&mut self.has_dropped_note) || count > 0)
            && let Some(note) = Missing::summary(count)
        {
            self.writing.add(&mut self.batch, &note, true)?;
        }
        Ok(())
    }

    /// Returns what to confirm once the transaction is synced.
    pub fn end(mut self) -> Result<Vec<(Receipt, u64)>, Fault> {
        self.writing.seal(&mut self.batch)?;
        if self.room_for_notes.is_some() {
            self.writing.shrink()?;
        }
        self.streams.iter().try_for_each(|stream| self.writing.save_place(stream.source, stream.place))?;
        Ok(self
            .streams
            .into_iter()
            .filter_map(|stream| Some((stream.receipt?, stream.place.first)))
            .collect())
    }
}
