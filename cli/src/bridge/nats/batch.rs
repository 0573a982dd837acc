//! Whole events of one subject as the payload of one message. `docs/nats.md` has the format.

use std::time::Duration;

use fanfare::raw::Layout;

const REMOVAL: u8 = 1;
const TTL: u8 = 2;
const ID: u8 = 4;

/// A record names its layout in one byte.
const LAYOUTS: usize = 256;

/// The most bytes in a record beside its origin, its layout and its payload.
const FIXED_BYTES: usize = 40;

/// One event, not validated.
#[derive(Debug, Clone, PartialEq)]
pub struct Record<'a> {
    pub layout: Layout,
    pub payload: &'a [u8],
    pub origin: &'a [u8],
    pub priority: i16,
    pub is_removal: bool,
    /// What remained of its lifetime when it was packed.
    pub ttl: Option<Duration>,
    pub id: Option<u128>,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    pub events: u64,
    layouts: Vec<Layout>,
}

impl Batch {
    /// Adds `record`, unless that would make several events take more than `most` bytes.
    pub fn add(&mut self, record: &Record<'_>, most: usize) -> bool {
        let known = self.layouts.iter().position(|layout| *layout == record.layout);
        let (index, layout) =
            known.map_or_else(|| (self.layouts.len(), record.layout.to_bytes()), |index| (index, Vec::new()));
        let len = FIXED_BYTES + record.origin.len() + layout.len() + record.payload.len();
        if self.events > 0 && (index == LAYOUTS || self.bytes.len() + len > most) {
            return false;
        }
        let flags = [(record.is_removal, REMOVAL), (record.ttl.is_some(), TTL), (record.id.is_some(), ID)];
        self.bytes.push(flags.iter().map(|(is_set, flag)| u8::from(*is_set) * flag).sum());
        self.bytes.extend(record.priority.to_le_bytes());
        let nanoseconds = record.ttl.map(|ttl| u64::try_from(ttl.as_nanos()).unwrap_or(u64::MAX));
        self.bytes.extend(nanoseconds.into_iter().flat_map(u64::to_le_bytes));
        self.bytes.extend(record.id.into_iter().flat_map(u128::to_le_bytes));
        self.blob(record.origin);
        self.bytes.push(index as u8);
        if known.is_none() {
            self.blob(&layout);
            self.layouts.push(record.layout.clone());
        }
        self.blob(record.payload);
        self.events += 1;
        true
    }

    fn blob(&mut self, bytes: &[u8]) {
        self.bytes.extend((bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
    }
}

/// The records of a batch. An error is the last item.
#[derive(Debug)]
pub struct Records<'a> {
    rest: &'a [u8],
    layouts: Vec<Layout>,
}

const DAMAGED: &str = "it is cut short or damaged";

impl<'a> Records<'a> {
    pub fn new(batch: &'a [u8]) -> Self {
        Self { rest: batch, layouts: Vec::new() }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        let array;
        (array, self.rest) = self.rest.split_first_chunk().ok_or(DAMAGED)?;
        Ok(*array)
    }

    fn blob(&mut self) -> Result<&'a [u8], &'static str> {
        let len = u32::from_le_bytes(self.array()?);
        self.rest.split_off(..len as usize).ok_or(DAMAGED)
    }

    fn record(&mut self) -> Result<Record<'a>, String> {
        let ([flags], priority) = (self.array()?, i16::from_le_bytes(self.array()?));
        if flags & !(REMOVAL | TTL | ID) != 0 {
            return Err(DAMAGED.into());
        }
        let ttl = (flags & TTL != 0).then(|| self.array()).transpose()?.map(u64::from_le_bytes);
        let id = (flags & ID != 0).then(|| self.array()).transpose()?.map(u128::from_le_bytes);
        let (origin, index) = (self.blob()?, usize::from(self.array::<1>()?[0]));
        if index == self.layouts.len() {
            let layout = Layout::from_bytes(self.blob()?).map_err(|error| error.to_string())?;
            self.layouts.push(layout);
        }
        let (layout, payload) = (self.layouts.get(index).ok_or(DAMAGED)?.clone(), self.blob()?);
        let (is_removal, ttl) = (flags & REMOVAL != 0, ttl.map(Duration::from_nanos));
        Ok(Record { layout, payload, origin, priority, is_removal, ttl, id })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.record().inspect_err(|_| self.rest = &[]))
    }
}

#[cfg(test)]
mod tests {
    use fanfare::{RawEvent, StructuredEvent};

    use super::*;

    fn plain(payload: &[u8]) -> Record<'_> {
        let layout = RawEvent::new("x", &StructuredEvent::default()).unwrap().parts().layout.clone();
        Record { layout, payload, origin: &[], priority: 0, is_removal: false, ttl: None, id: None }
    }

    fn two() -> ([Record<'static>; 2], Vec<u8>) {
        let (ttl, id) = (Some(Duration::new(5, 6)), Some(u128::MAX - 1));
        let marked = Record { origin: b"far", priority: -3, is_removal: true, ttl, id, ..plain(b"two") };
        let (records, mut batch) = ([plain(b"one"), marked], Batch::default());
        assert!(records.iter().all(|record| batch.add(record, 1000)));
        (records, batch.bytes)
    }

    #[test]
    fn records_read_back_with_all_their_options() {
        let (records, bytes) = two();
        assert_eq!(Records::new(&bytes).collect::<Result<Vec<_>, _>>().unwrap(), records);
    }

    #[test]
    fn only_a_lone_event_goes_over_the_limit() {
        let (mut batch, payload) = (Batch::default(), [0; 500]);
        let id = Some(1);
        while batch.add(&Record { ttl: Some(Duration::MAX), id, ..plain(&payload[..10]) }, 400) {}
        assert!(batch.events > 1 && batch.bytes.len() <= 400);
        let mut batch = Batch::default();
        assert!(batch.add(&plain(&payload), 400) && !batch.add(&plain(&[]), 400));
    }

    #[test]
    fn a_batch_that_is_cut_short_or_changed_never_reads_as_the_original() {
        let (records, bytes) = two();
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 0xff;
            for damaged in [&bytes[..at], &changed] {
                assert!(!Records::new(damaged).eq(records.clone().map(Ok)), "byte {at}");
            }
        }
    }
}
