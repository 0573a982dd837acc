//! Records as bytes. Each says only how it differs from the one before. `docs/log-format.md` gives the layout.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fanfare::SupplierId;
use fanfare::raw::{Layout, Parts};

const ID: u8 = 1;
const STREAM: u8 = 2;
const SEQUENCE: u8 = 4;
const TIMES: u8 = 8;
const SCHEMA: u8 = 16;
const PRIORITY: u8 = 32;
const REMOVAL: u8 = 64;
const GAP: u8 = 128;

/// Since the Unix epoch, within what SQLite's integers hold.
pub(crate) fn nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, span)
}

/// In nanoseconds, likewise.
pub(crate) fn span(duration: Duration) -> u64 {
    duration.as_nanos().min(i64::MAX as u128) as u64
}

pub(crate) fn time(nanos: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// The bytes are no block.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Garbled;

/// One record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub id: u64,
    pub schema: u64,
    pub is_gap: bool,
    subject: &'a str,
    source: SupplierId,
    sequence: u64,
    times: [SystemTime; 2],
    priority: i16,
    is_removal: bool,
    payload: &'a [u8],
}

impl<'a> Entry<'a> {
    /// What precedes the first of a block.
    fn blank() -> Self {
        let (source, times) = (SupplierId::default(), [UNIX_EPOCH; 2]);
        Self {
            id: 0,
            schema: 0,
            is_gap: false,
            subject: "",
            source,
            sequence: 0,
            times,
            priority: 0,
            is_removal: false,
            payload: &[],
        }
    }

    #[inline]
    pub fn new(id: u64, schema: u64, is_gap: bool, parts: &Parts<'a>) -> Self {
        let Parts { subject, source, sequence, priority, is_removal, payload, .. } = *parts;
        Self {
            id,
            schema,
            is_gap,
            subject,
            source,
            sequence,
            times: [parts.sent, parts.received],
            priority,
            is_removal,
            payload,
        }
    }

    #[inline]
    pub fn parts(&self, layout: &'a Layout, logged: SystemTime) -> Parts<'a> {
        let mut parts = Parts::new(self.subject, layout, self.payload);
        (parts.source, parts.sequence, parts.priority) = (self.source, self.sequence, self.priority);
        ([parts.sent, parts.received], parts.is_removal) = (self.times, self.is_removal);
        parts.record = Some((self.id, logged));
        parts
    }
}

/// A block that is being written.
#[derive(Debug)]
pub(crate) struct Writer {
    pub bytes: Vec<u8>,
    pub count: u64,
    last: Entry<'static>,
    subject: String,
}

impl Default for Writer {
    fn default() -> Self {
        Self { bytes: Vec::new(), count: 0, last: Entry::blank(), subject: String::new() }
    }
}

impl Writer {
    #[inline]
    pub fn push(&mut self, entry: &Entry<'_>) {
        let Self { bytes, last, subject, .. } = self;
        let at = bytes.len();
        bytes.push(if entry.is_removal { REMOVAL } else { 0 } | if entry.is_gap { GAP } else { 0 });
        let mut put = |flag, fields: &[&[u8]]| {
            bytes[at] |= flag;
            fields.iter().for_each(|field| bytes.extend_from_slice(field));
        };
        if entry.id != last.id.wrapping_add(1) {
            put(ID, &[&entry.id.to_le_bytes()]);
        }
        if entry.source != last.source || entry.subject != subject {
            let len = entry.subject.len() as u16;
            put(
                STREAM,
                &[&u64::from(entry.source).to_le_bytes(), &len.to_le_bytes(), entry.subject.as_bytes()],
            );
            entry.subject.clone_into(subject);
        }
        if entry.sequence != last.sequence.wrapping_add(1) {
            put(SEQUENCE, &[&entry.sequence.to_le_bytes()]);
        }
        if entry.times != last.times {
            put(TIMES, &[&nanos(entry.times[0]).to_le_bytes(), &nanos(entry.times[1]).to_le_bytes()]);
        }
        if entry.schema != last.schema {
            put(SCHEMA, &[&entry.schema.to_le_bytes()]);
        }
        if entry.priority != last.priority {
            put(PRIORITY, &[&entry.priority.to_le_bytes()]);
        }
        put(0, &[&(entry.payload.len() as u32).to_le_bytes(), entry.payload]);
        *last = Entry { subject: "", payload: &[], ..*entry };
        self.count += 1;
    }
}

/// The records of a block. It ends after an error.
#[derive(Debug)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    entry: Entry<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(block: &'a [u8]) -> Self {
        Self { rest: block, entry: Entry::blank() }
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    #[inline]
    fn word(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    fn read(&mut self, flags: u8) -> Option<Entry<'a>> {
        self.entry.id = if flags & ID != 0 { self.word()? } else { self.entry.id.wrapping_add(1) };
        if flags & STREAM != 0 {
            self.entry.source = self.word()?.into();
            let len = u16::from_le_bytes(self.array()?).into();
            self.entry.subject = str::from_utf8(self.rest.split_off(..len)?).ok()?;
        }
        self.entry.sequence =
            if flags & SEQUENCE != 0 { self.word()? } else { self.entry.sequence.wrapping_add(1) };
        if flags & TIMES != 0 {
            self.entry.times = [time(self.word()?), time(self.word()?)];
        }
        if flags & SCHEMA != 0 {
            self.entry.schema = self.word()?;
        }
        if flags & PRIORITY != 0 {
            self.entry.priority = i16::from_le_bytes(self.array()?);
        }
        (self.entry.is_removal, self.entry.is_gap) = (flags & REMOVAL != 0, flags & GAP != 0);
        let len = u32::from_le_bytes(self.array()?) as usize;
        self.entry.payload = self.rest.split_off(..len)?;
        Some(self.entry)
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Result<Entry<'a>, Garbled>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let [flags] = self.array()?;
        Some(self.read(flags).ok_or(Garbled).inspect_err(|_| self.rest = &[]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_records_are_read_as_they_were_written_and_a_cut_block_is_garbled() {
        for seed in 0..200 {
            let (mut random, mut writer) = (fastrand::Rng::with_seed(seed), Writer::default());
            let entries: Vec<_> = (1..20)
                .map(|at| Entry {
                    id: at * 3 / 2 + random.u64(..2),
                    schema: random.u64(..2),
                    is_gap: random.bool(),
                    subject: ["a", "é.b"][random.usize(..2)],
                    source: random.u64(..2).into(),
                    sequence: [at, u64::MAX, 0][random.usize(..3)],
                    times: [time(random.u64(..2)), time(random.u64(..2))],
                    priority: random.i16(-1..1),
                    is_removal: random.bool(),
                    payload: &b"payload"[..random.usize(..8)],
                })
                .collect();
            entries.iter().for_each(|entry| writer.push(entry));
            assert_eq!(Reader::new(&writer.bytes).collect::<Result<Vec<_>, _>>(), Ok(entries));
            assert_eq!(Reader::new(&writer.bytes[..writer.bytes.len() - 1]).last(), Some(Err(Garbled)));
        }
    }
}
