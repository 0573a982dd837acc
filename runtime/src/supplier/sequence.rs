//! Atomic sequences: events that are staged, and then sent together or not at all.

use fanfare_multicast::record::{self, Header};

use super::detour::{encoded, facts, frame};
use super::port::{Port, Viewable};
use super::table::Fate;
use super::{SendError, Supplier, View};
use crate::codec::Encode;
use crate::event::marks::{CONTINUES, MORE};
use crate::limits;

/// The memory that a stage keeps for the next sequence, unless the last one was of that order.
const KEPT_BYTES: usize = 64 * 1024;

/// A borrowed supplier that stages events until `commit`, as in `QuotesSupplier<Sequence<'_>>`.
///
/// What is not committed is never sent.
#[derive(Debug)]
pub struct Sequence<'a>(View<'a>);

/// The records of a sequence, as yet without flags.
#[derive(Debug, Default)]
pub(super) struct Stage {
    records: Vec<u8>,
    /// The priority of each, and what becomes of it.
    events: Vec<(i16, Fate)>,
}

impl Stage {
    fn clear(&mut self) {
        if !self.events.is_empty() {
            let kept = (self.records.len() * 4).max(KEPT_BYTES);
            self.records.clear();
            self.records.shrink_to(kept);
            self.events.clear();
            self.events.shrink_to(kept / record::HEADER);
        }
    }

    /// The records that are to be sent, each with the header that gives its place among them.
    pub fn outgoing(&self) -> impl Iterator<Item = (Header, &[u8])> {
        let count = self.count(Fate::Sent);
        let sent = split(&self.records).zip(&self.events).filter(|(_, (_, fate))| *fate == Fate::Sent);
        sent.zip(1..).map(move |(((header, record), _), place)| {
            let (continues, more) =
                (if place > 1 { CONTINUES } else { 0 }, if place < count { MORE } else { 0 });
            (Header { flags: continues | more, ..header }, record)
        })
    }

    fn count(&self, wanted: Fate) -> u64 {
        self.events.iter().filter(|(_, fate)| *fate == wanted).count() as u64
    }
}

/// Each record's header, and all of its bytes.
fn split(mut records: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let header = Header::read(records)?;
        Some((header, records.split_off(..header.record_len())?))
    })
}

impl<'a> Sequence<'a> {
    #[doc(hidden)]
    pub fn begin(view: View<'a>) -> Self {
        view.supplier.stage.clear();
        Self(view)
    }

    pub(super) fn commit(&mut self) -> Result<(), SendError> {
        let View { supplier, wait, .. } = &mut self.0;
        if supplier.judge_staged() && !supplier.appender.is_open() {
            supplier.wait_for_room(*wait)?;
            supplier.judge_staged();
        }
        supplier.append_staged()
    }

    #[doc(hidden)]
    pub async fn commit_async(&mut self) -> Result<(), SendError> {
        let View { supplier, wait, .. } = &mut self.0;
        if supplier.judge_staged() && !supplier.appender.is_open() {
            supplier.await_room(*wait).await?;
            supplier.judge_staged();
        }
        supplier.append_staged()
    }
}

impl Port for Sequence<'_> {
    fn send(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        let View { supplier, options, .. } = &mut self.0;
        let label = supplier.label(options.as_ref(), method, event)?;
        let header = supplier.encode(&label, event)?;
        let Supplier { stage, appender, scratch, .. } = &mut **supplier;
        let start = stage.records.len();
        let size = start + header.record_len();
        if size > limits::SEQUENCE_BYTES {
            return Err(SendError::TooLarge { size, limit: limits::SEQUENCE_BYTES });
        }
        stage.records.resize(start + header.payload_offset(), 0);
        stage.records.extend_from_slice(encoded(header, appender.room(), &scratch.spill));
        stage.records.resize(size, 0);
        frame(&mut stage.records[start..], header, &label.marks);
        stage.events.push((label.priority, Fate::Sent));
        Ok(())
    }

    async fn send_async(&mut self, method: u16, event: &impl Encode) -> Result<(), SendError> {
        self.send(method, event)
    }
}

impl Viewable for Sequence<'_> {
    type View<'a>
        = Sequence<'a>
    where
        Self: 'a;

    fn view(&mut self) -> View<'_> {
        self.0.view()
    }

    fn refined(&mut self, change: impl FnOnce(&mut View<'_>)) -> Sequence<'_> {
        Sequence(self.0.refined(change))
    }
}

impl Supplier {
    /// Decides by the filters of this moment which staged events are sent, and says whether any is.
    pub(super) fn judge_staged(&mut self) -> bool {
        self.learn_what_is_wanted();
        let (now, mut sequence) = (self.filter_time(), self.appender.sequence().0);
        for ((header, record), (priority, fate)) in split(&self.stage.records).zip(&mut self.stage.events) {
            let payload = &record[header.payload_offset()..][..header.len as usize];
            *fate = self.table.judge(header.tag, payload, &facts(&self.outlet, sequence, *priority, now));
            sequence += u64::from(*fate == Fate::Sent);
        }
        sequence > self.appender.sequence().0
    }

    fn append_staged(&mut self) -> Result<(), SendError> {
        let count = self.stage.count(Fate::Sent);
        let (filtered, withheld) = (self.stage.count(Fate::Filtered), self.stage.count(Fate::Withheld));
        if count == 0 {
            return self.skip(filtered, withheld).map(|()| self.stage.clear());
        }
        if count > 1 || self.stage.outgoing().any(|(header, _)| header.extension_words > 0) {
            self.announce_marks()?;
        }
        // Under the lock no consumer joins, and the stream does not end, in the middle of the sequence.
        let mut state = self.outlet.lock();
        if !state.is_open() {
            return Err(SendError::Closed);
        }
        let mut is_due = false;
        for (header, record) in self.stage.outgoing() {
            state.sender.reserve(&mut self.appender, record.len());
            let room = &mut self.appender.room()[..record.len()];
            room.copy_from_slice(record);
            room[..record::HEADER].copy_from_slice(&header.to_bytes());
            is_due |= self.appender.commit(record.len());
        }
        self.signals.filtered.add(filtered);
        self.signals.withheld.add(withheld);
        drop(state);
        self.stage.clear();
        if is_due { self.report() } else { Ok(()) }
    }
}
