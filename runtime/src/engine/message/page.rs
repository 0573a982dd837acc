//! One page of a node's counters, which answers a survey.
//!
//! A page names its counters, so two versions of Fanfare need not have the same ones.

use std::time::Duration;

use fanfare_multicast::wire::{Malformed, Put, Reader};
use fanfare_multicast::{NodeId, StreamId};

use super::field::{Field, read, read_list, write, write_list};
use crate::base::ids::ConsumerIndex;
use crate::base::text::escape;
use crate::observe::stats::{ConsumerStats, Counter, Counters, NodeStats, SupplierStats};

/// The most nodes that are named as holding one supplier back.
pub(in crate::engine) const MAX_HOLDERS: usize = 16;
/// The most streams that are named as crowding one consumer's queue.
pub(in crate::engine) const MAX_CROWDING_STREAMS: usize = 1024;
/// The most suppliers on a page, and also the most consumers.
const MAX_ROWS: usize = 1024;
/// The most counters of one kind.
const MAX_COLUMNS: usize = 256;
/// A longer name of a program is cut.
const MAX_PROGRAM_CHARS: usize = 64;

/// The first row of a page. All suppliers come before all consumers, and each kind is in the order of its
/// ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PageStart {
    Supplier(StreamId),
    Consumer(ConsumerIndex),
}

impl PageStart {
    /// The start of the first page.
    pub const FIRST: Self = Self::Supplier(StreamId(0));
}

impl Field for PageStart {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Supplier(stream) => out.u8(0).u64(stream.0),
            Self::Consumer(index) => out.u8(1).u64(index.0),
        };
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        match input.u8()? {
            0 => read(input).map(Self::Supplier),
            1 => read(input).map(Self::Consumer),
            _ => Err(Malformed),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(in crate::engine) struct Page {
    /// Where the next page starts, unless this page is the last.
    pub next: Option<PageStart>,
    pub program: String,
    pub pid: u32,
    pub uptime: Duration,
    pub stats: NodeStats,
    pub suppliers: Vec<SupplierRow>,
    pub consumers: Vec<ConsumerRow>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::engine) struct SupplierRow {
    pub stream: StreamId,
    pub stats: SupplierStats,
    /// The nodes that hold the supplier back. It knows only the least credit on each, and not which
    /// consumer's it is.
    pub holders: Vec<NodeId>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::engine) struct ConsumerRow {
    pub index: ConsumerIndex,
    pub stats: ConsumerStats,
    /// The events that the consumer's node has heard of, and that the consumer has not finished with.
    pub lag: u64,
    /// The streams that wait for the consumer, and have filled half of their share of its queue.
    pub crowding: Vec<StreamId>,
}

impl Page {
    /// The memory that the page's rows take.
    pub fn size(&self) -> usize {
        let suppliers = self.suppliers.iter().map(|row| size_of_val(row) + size_of_val(&*row.holders));
        let consumers = self.consumers.iter().map(|row| size_of_val(row) + size_of_val(&*row.crowding));
        // A vector may have room for twice what it holds.
        2 * suppliers.chain(consumers).sum::<usize>()
    }
}

impl Field for Box<Page> {
    fn write(&self, out: &mut Vec<u8>) {
        write(&self.next.is_some(), out);
        write(&self.next.unwrap_or(PageStart::FIRST), out);
        write(&self.program, out);
        out.u32(self.pid);
        write(&self.uptime, out);

        Columns::<NodeStats>::write_names(out);
        Columns::write_values(&self.stats, out);

        Columns::<SupplierStats>::write_names(out);
        write_list(&self.suppliers, out, |row, out| {
            write(&row.stream, out);
            Columns::write_values(&row.stats, out);
            write_list(&row.holders, out, write);
        });

        Columns::<ConsumerStats>::write_names(out);
        write_list(&self.consumers, out, |row, out| {
            write(&row.index, out);
            Columns::write_values(&row.stats, out);
            write(&row.lag, out);
            write_list(&row.crowding, out, write);
        });
    }

    fn read(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let has_next: bool = read(input)?;
        let next_start = read(input)?;
        let next = if has_next { Some(next_start) } else { None };
        let program = escape(input.text()?.chars().take(MAX_PROGRAM_CHARS));
        let pid = input.u32()?;
        let uptime = read(input)?;

        let stats = Columns::read_names(input)?.read_values(input)?;

        let columns = Columns::read_names(input)?;
        let suppliers = read_list(input, MAX_ROWS, |input| {
            Ok(SupplierRow {
                stream: read(input)?,
                stats: columns.read_values(input)?,
                holders: read_list(input, MAX_HOLDERS, read)?,
            })
        })?;

        let columns = Columns::read_names(input)?;
        let consumers = read_list(input, MAX_ROWS, |input| {
            Ok(ConsumerRow {
                index: read(input)?,
                stats: columns.read_values(input)?,
                lag: read(input)?,
                crowding: read_list(input, MAX_CROWDING_STREAMS, read)?,
            })
        })?;
        Ok(Box::new(Page { next, program, pid, uptime, stats, suppliers, consumers }))
    }
}

/// The counters of one kind `S` that a page names, in the page's order.
struct Columns<S: Counters> {
    /// `None` is a counter that this version does not have, whose values are skipped.
    counters: Vec<Option<&'static Counter<S>>>,
}

impl<S: Counters> Columns<S> {
    fn write_names(out: &mut Vec<u8>) {
        write_list(S::ALL, out, |counter, out| {
            out.blob(counter.name.as_bytes());
        });
    }

    fn write_values(stats: &S, out: &mut Vec<u8>) {
        for counter in S::ALL {
            out.u64((counter.get)(stats));
        }
    }

    fn read_names(input: &mut Reader<'_>) -> Result<Self, Malformed> {
        let find = |name: &str| S::ALL.iter().find(|counter| counter.name == name);
        let counters = read_list(input, MAX_COLUMNS, |input| input.text().map(find))?;
        Ok(Self { counters })
    }

    fn read_values(&self, input: &mut Reader<'_>) -> Result<S, Malformed> {
        let mut stats = S::default();
        for counter in &self.counters {
            let value = input.u64()?;
            if let Some(counter) = counter {
                (counter.set)(&mut stats, value);
            }
        }
        Ok(stats)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counters that all have different values.
    fn numbered<S: Counters>() -> S {
        let mut stats = S::default();
        for (counter, value) in S::ALL.iter().zip(1..) {
            (counter.set)(&mut stats, value);
        }
        stats
    }

    fn page() -> Page {
        Page {
            next: Some(PageStart::Consumer(ConsumerIndex(8))),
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

    fn encode(page: Page) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&Box::new(page), &mut bytes);
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Page, Malformed> {
        read::<Box<Page>>(&mut Reader::new(bytes)).map(|page| *page)
    }

    #[test]
    fn a_page_reads_back_whole_and_no_part_of_one_reads_at_all() {
        let bytes = encode(page());
        assert_eq!(decode(&bytes), Ok(page()));
        assert!((0..bytes.len()).all(|len| decode(&bytes[..len]) == Err(Malformed)));
    }

    #[test]
    fn a_counter_that_the_reader_lacks_is_skipped_and_one_that_the_writer_lacks_is_zero() {
        let mut bytes = Vec::new();
        bytes.u8(0).u8(0).u64(0).blob(b"x").u32(1).u64(0);
        bytes.u32(2).blob(b"novelties").blob(b"naks").u64(5).u64(6).put(&[0; 16]);
        assert_eq!(decode(&bytes).unwrap().stats, NodeStats { naks: 6, ..NodeStats::default() });
    }

    #[test]
    fn the_name_of_a_program_is_cut_and_its_controls_are_spelled_out() {
        let sent = Page { program: format!("\u{1b}[2J{}", "x".repeat(1000)), ..page() };
        let program = decode(&encode(sent)).unwrap().program;
        assert_eq!(program, format!("\\u{{1b}}[2J{}", "x".repeat(60)));
    }

    #[test]
    fn a_page_with_too_many_rows_is_refused() {
        let sent = Page { suppliers: vec![page().suppliers.remove(0); MAX_ROWS + 1], ..page() };
        assert_eq!(decode(&encode(sent)), Err(Malformed));
    }
}
