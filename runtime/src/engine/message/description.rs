//! A consumer, as its node describes it to every peer.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::wire::{Malformed, Put, Reader};

use super::field::{Field, read, write};
use crate::base::ids::ConsumerIndex;
use crate::queue::sorter::Load;
use crate::queue::{ConsumerSpec, Purpose};

// The bits of the description's flags.
const PASSIVE: u8 = 0x01;
const OPEN: u8 = 0x02;
const DISCARDS: u8 = 0x04;
const NO_LOCAL: u8 = 0x08;
const HISTORY: u8 = 0x10;
const REPLIES: u8 = 0x20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::engine) struct ConsumerDescription {
    pub index: ConsumerIndex,
    pub spec: ConsumerSpec,
    /// The encoded filter that suppliers may apply for the consumer.
    pub filter: Vec<u8>,
    /// How long ago the consumer began to open. Nodes share no clock, so they exchange ages and not times.
    pub age: Duration,
    /// Whether the consumer's `open` has returned, so that it is owed whatever is sent.
    pub is_open: bool,
}

impl ConsumerDescription {
    fn flags(&self) -> u8 {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        bit(self.spec.passive, PASSIVE)
            | bit(self.is_open, OPEN)
            | bit(self.spec.discards, DISCARDS)
            | bit(self.spec.no_local, NO_LOCAL)
            | bit(self.spec.history, HISTORY)
            | bit(self.spec.replies, REPLIES)
    }
}

impl Field for ConsumerDescription {
    fn write(&self, out: &mut Vec<u8>) {
        let spec = &self.spec;
        write(&self.index, out);
        out.u8(self.flags());
        write(&self.age, out);
        out.u64(spec.capacity.events).u64(spec.capacity.bytes);
        write(&spec.patterns, out);
        write(&self.filter, out);
        // An empty name stands for no group, and a log's id of zero for no recorder.
        out.blob(spec.group.as_deref().unwrap_or_default().as_bytes());
        write(&spec.types, out);
        out.u64(spec.recorder.unwrap_or(0));
        spec.purpose.write(out);
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let index = read(input)?;
        let flags = input.u8()?;
        let age = read(input)?;
        let capacity = Load { events: input.u64()?, bytes: input.u64()? };
        let patterns = read(input)?;
        let filter = read(input)?;
        let group: Arc<str> = read(input)?;
        let types = read(input)?;
        let log = input.u64()?;
        let purpose = Purpose::read(input)?;
        let spec = ConsumerSpec {
            patterns,
            passive: flags & PASSIVE != 0,
            discards: flags & DISCARDS != 0,
            no_local: flags & NO_LOCAL != 0,
            capacity,
            history: flags & HISTORY != 0,
            group: if group.is_empty() { None } else { Some(group) },
            types,
            replies: flags & REPLIES != 0,
            recorder: if log == 0 { None } else { Some(log) },
            purpose,
        };
        Ok(Self { index, spec, filter, age, is_open: flags & OPEN != 0 })
    }
}
