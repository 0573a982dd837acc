//! Packs records for a consumer, and unpacks them there.

use std::time::SystemTime;

use fanfare::RawEvent;
use fanfare::raw::Layout;

use super::protocol::{Item, PART_BYTES, Parcel, printable};
use crate::block::{self, Entry, nanos, time};
use crate::{Gap, Record};

/// About what an item takes, beside any text.
const ITEM_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Packer {
    parcel: Parcel,
    layouts: Vec<Layout>,
    block: block::Writer,
    /// Those that are not in the block.
    other_bytes: usize,
}

impl Packer {
    pub fn len(&self) -> usize {
        self.parcel.items.len()
    }

    /// One more item, with one part of the block, then still fits a reply.
    pub fn is_full(&self) -> bool {
        self.other_bytes + self.block.bytes.len() >= PART_BYTES / 2
    }

    pub fn add_gap(&mut self, id: u64, attempt: u32, Gap { count, text }: Gap) {
        self.other_bytes += ITEM_BYTES + text.len();
        self.parcel.items.push(Item { id, attempt, time: 0, gap: Some((count, text)) });
    }

    pub fn add(&mut self, record: &Record, attempt: u32) {
        let parts = record.event.parts();
        let schema = self.layouts.iter().position(|known| known == parts.layout).unwrap_or_else(|| {
            let bytes = parts.layout.to_bytes();
            self.other_bytes += ITEM_BYTES + bytes.len();
            self.parcel.schemas.push(bytes);
            self.layouts.push(parts.layout.clone());
            self.layouts.len() - 1
        });
        self.other_bytes += ITEM_BYTES;
        self.block.push(&Entry::new(record.id, schema as u64, false, &parts));
        self.parcel.items.push(Item { id: record.id, attempt, time: nanos(record.time), gap: None });
    }

    /// The parcel, and its whole block if that does not fit in it.
    pub fn finish(self) -> (Parcel, Vec<u8>) {
        let (size, bytes) = (self.block.bytes.len(), self.block.bytes);
        let (block, whole) =
            if size > PART_BYTES { (bytes[..PART_BYTES].to_vec(), bytes) } else { (bytes, Vec::new()) };
        (Parcel { block, size: size as u64, ..self.parcel }, whole)
    }
}

#[derive(Debug)]
pub(super) enum Content {
    Event(RawEvent),
    Gap(Gap),
    /// This version cannot read it, for this reason.
    Unreadable(String),
}

/// One attempt at one record.
#[derive(Debug)]
pub(super) struct Handed {
    pub id: u64,
    pub attempt: u32,
    pub time: SystemTime,
    pub content: Content,
}

impl Handed {
    pub fn size(&self) -> usize {
        if let Content::Event(event) = &self.content { event.payload().len() } else { 0 }
    }
}

/// The items of a parcel whose block is whole.
pub(super) fn unpack(parcel: Parcel) -> Vec<Handed> {
    let layouts: Vec<_> = parcel.schemas.iter().map(|bytes| Layout::from_bytes(bytes)).collect();
    let mut entries = block::Reader::new(&parcel.block).flatten();
    let mut event = |logged, attempt: u32| {
        let entry = entries.next().ok_or("it is missing from its parcel")?;
        let layout = layouts.get(entry.schema as usize).ok_or("its schema is missing")?;
        let mut parts = entry.parts(layout.as_ref().map_err(ToString::to_string)?, logged);
        parts.is_redelivered = attempt > 1;
        parts.to_event().map_err(|error| error.to_string())
    };
    let handed = |Item { id, attempt, time: logged, gap }| {
        let content = match gap {
            Some((count, text)) => Content::Gap(Gap { count, text: printable(&text) }),
            None => event(time(logged), attempt).map_or_else(Content::Unreadable, Content::Event),
        };
        Handed { id, attempt, time: time(logged), content }
    };
    parcel.items.into_iter().map(handed).collect()
}
