//! One part of a node's answer to a survey, and its encoding.
//!
//! A page names its counters, so two versions need not have the same ones.

use std::time::Duration;

use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{NodeId, StreamId};

use crate::base::ids::ConsumerIndex;
use crate::base::text::printable;
use crate::engine::message::{list, micros, put_list};
use crate::observe::stats::{Counter, Counters};
use crate::{ConsumerStats, NodeStats, SupplierStats};

/// The most nodes that are named as holding one supplier back.
pub(super) const HOLDERS: usize = 16;
/// The most streams that are named as crowding one consumer.
pub(super) const CROWDING: usize = 1024;
/// The most suppliers on a page, and the most consumers.
const ROWS: usize = 1024;
/// The most counters of one kind.
const COLUMNS: usize = 256;
/// A longer name of a program is cut.
const PROGRAM_CHARS: usize = 64;

/// Where a page starts. All suppliers come before all consumers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Supplier(StreamId),
    Consumer(ConsumerIndex),
}

impl Place {
    pub const FIRST: Self = Self::Supplier(StreamId(0));

    pub fn put(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        match self {
            Self::Supplier(stream) => out.u8(0).u64(stream.0),
            Self::Consumer(index) => out.u8(1).u64(index.0),
        }
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        match (input.u8()?, input.u64()?) {
            (0, stream) => Ok(Self::Supplier(StreamId(stream))),
            (1, index) => Ok(Self::Consumer(ConsumerIndex(index))),
            _ => Err(Malformed),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Page {
    /// Where the next page starts, unless this is the last.
    pub(super) next: Option<Place>,
    pub(super) program: String,
    pub(super) pid: u32,
    pub(super) uptime: Duration,
    pub(super) stats: NodeStats,
    pub(super) suppliers: Vec<SupplierRow>,
    pub(super) consumers: Vec<ConsumerRow>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct SupplierRow {
    pub stream: StreamId,
    pub stats: SupplierStats,
    /// A supplier's node knows only the least credit on each of these, and not whose it is.
    pub holders: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ConsumerRow {
    pub index: ConsumerIndex,
    pub stats: ConsumerStats,
    pub lag: u64,
    /// The streams that wait for it, and have filled half of their share of its queue.
    pub crowding: Vec<StreamId>,
}

/// The counters that a page names, each as the one of this version if there is one.
struct Columns<S: Counters>(Vec<Option<&'static Counter<S>>>);

impl<S: Counters> Columns<S> {
    fn put(out: &mut Vec<u8>) -> &mut Vec<u8> {
        put_list(out, S::ALL, |out, counter| _ = out.blob(counter.name.as_bytes()))
    }

    fn put_values<'a>(out: &'a mut Vec<u8>, stats: &S) -> &'a mut Vec<u8> {
        S::ALL.iter().fold(out, |out, counter| out.u64((counter.get)(stats)))
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let known = |name: &str| S::ALL.iter().find(|counter| counter.name == name);
        list(input, COLUMNS, |input| input.text().map(known)).map(Self)
    }

    fn read_values(&self, input: &mut Reader<'_>) -> Result<S, Malformed> {
        let mut stats = S::default();
        for column in &self.0 {
            let value = input.u64()?;
            column.inspect(|counter| (counter.set)(&mut stats, value));
        }
        Ok(stats)
    }
}

impl Page {
    /// The memory that it takes.
    pub(super) fn size(&self) -> usize {
        let suppliers = self.suppliers.iter().map(|row| size_of_val(row) + size_of_val(&*row.holders));
        let consumers = self.consumers.iter().map(|row| size_of_val(row) + size_of_val(&*row.crowding));
        // A vector may have room for twice what it holds.
        2 * suppliers.chain(consumers).sum::<usize>()
    }

    pub fn put<'a>(&self, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        self.next.unwrap_or(Place::FIRST).put(out.u8(self.next.is_some().into()));
        out.blob(self.program.as_bytes()).u32(self.pid).u64(micros(self.uptime));
        Columns::put_values(Columns::<NodeStats>::put(out), &self.stats);
        put_list(Columns::<SupplierStats>::put(out), &self.suppliers, |out, row| {
            Columns::put_values(out.u64(row.stream.0), &row.stats);
            put_list(out, &row.holders, |out, node| _ = out.u64(node.0));
        });
        put_list(Columns::<ConsumerStats>::put(out), &self.consumers, |out, row| {
            Columns::put_values(out.u64(row.index.0), &row.stats).u64(row.lag);
            put_list(out, &row.crowding, |out, stream| _ = out.u64(stream.0));
        })
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (has_next, next) = (input.u8()? & 1 != 0, Place::read(input)?);
        let program = printable(&input.text()?.chars().take(PROGRAM_CHARS).collect::<String>());
        let (pid, uptime) = (input.u32()?, Duration::from_micros(input.u64()?));
        let stats = Columns::read(input)?.read_values(input)?;
        let columns = Columns::read(input)?;
        let suppliers = list(input, ROWS, |input| {
            Ok(SupplierRow {
                stream: StreamId(input.u64()?),
                stats: columns.read_values(input)?,
                holders: list(input, HOLDERS, |input| input.u64().map(NodeId))?,
            })
        })?;
        let columns = Columns::read(input)?;
        let consumers = list(input, ROWS, |input| {
            Ok(ConsumerRow {
                index: ConsumerIndex(input.u64()?),
                stats: columns.read_values(input)?,
                lag: input.u64()?,
                crowding: list(input, CROWDING, |input| input.u64().map(StreamId))?,
            })
        })?;
        Ok(Self { next: has_next.then_some(next), program, pid, uptime, stats, suppliers, consumers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered<S: Counters>() -> S {
        let mut stats = S::default();
        S::ALL.iter().zip(1..).for_each(|(counter, value)| (counter.set)(&mut stats, value));
        stats
    }

    fn page() -> Page {
        Page {
            next: Some(Place::Consumer(ConsumerIndex(8))),
            program: "quotes".into(),
            pid: 7,
            uptime: Duration::from_secs(3),
            stats: numbered(),
            suppliers: vec![SupplierRow { stream: StreamId(1), stats: numbered(), holders: vec![NodeId(2)] }],
            consumers: vec![ConsumerRow {
                index: ConsumerIndex(3),
                stats: numbered(),
                lag: 4,
                crowding: vec![StreamId(5)],
            }],
        }
    }

    fn read(bytes: &[u8]) -> Result<Page, Malformed> {
        Page::read(&mut Reader::new(bytes))
    }

    #[test]
    fn a_page_reads_back_whole_and_no_part_of_one_reads_at_all() {
        let bytes = page().put(&mut Vec::new()).clone();
        assert_eq!(read(&bytes), Ok(page()));
        assert!((0..bytes.len()).all(|len| read(&bytes[..len]) == Err(Malformed)));
    }

    #[test]
    fn a_counter_that_the_reader_lacks_is_skipped_and_one_that_the_writer_lacks_is_zero() {
        let mut bytes = Vec::new();
        bytes.u8(0).u8(0).u64(0).blob(b"x").u32(1).u64(0);
        bytes.u32(2).blob(b"novelties").blob(b"naks").u64(5).u64(6).put(&[0; 16]);
        assert_eq!(read(&bytes).unwrap().stats, NodeStats { naks: 6, ..NodeStats::default() });
    }

    #[test]
    fn the_name_of_a_program_is_cut_and_its_controls_are_spelled_out() {
        let sent = Page { program: format!("\u{1b}[2J{}", "x".repeat(1000)), ..page() };
        let program = read(sent.put(&mut Vec::new())).unwrap().program;
        assert_eq!(program, format!("\\u{{1b}}[2J{}", "x".repeat(60)));
    }

    #[test]
    fn a_page_with_too_many_rows_is_refused() {
        let sent = Page { suppliers: vec![page().suppliers.remove(0); ROWS + 1], ..page() };
        assert_eq!(read(sent.put(&mut Vec::new())), Err(Malformed));
    }
}
