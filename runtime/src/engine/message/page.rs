//! One page of a node's counters, which answers a survey.
//!
//! A page names its counters, so two versions of Fanfare need not have the same ones.

use std::sync::Arc;
use std::time::Duration;

use fanfare_multicast::wire::Malformed;
use fanfare_multicast::{NodeId, StreamId};

use super::define::tagged_structs;
use super::field::{Field, List};
use super::tagged::{Input, Unreadable, Writer, read_varint, write_varint};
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

tagged_structs! {
    /// A [`PageStart`] as it travels. It has exactly one of its fields.
    struct PageStartFields {
        1 must_understand supplier: Option<StreamId>,
        2 must_understand consumer: Option<ConsumerIndex>,
    }
}

impl Field for PageStart {
    fn write(&self, out: &mut Writer<'_>) {
        let fields = match *self {
            Self::Supplier(stream) => PageStartFields { supplier: Some(stream), consumer: None },
            Self::Consumer(index) => PageStartFields { supplier: None, consumer: Some(index) },
        };
        fields.write(out);
    }

    fn read(input: Input<'_>) -> Result<Self, Unreadable> {
        match PageStartFields::read(input)? {
            PageStartFields { supplier: Some(stream), consumer: None } => Ok(Self::Supplier(stream)),
            PageStartFields { supplier: None, consumer: Some(index) } => Ok(Self::Consumer(index)),
            _ => Err(Unreadable::Malformed),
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

tagged_structs! {
    /// A [`Page`] as it travels. Each kind of counters is named once, and each row has a value for each name.
    struct PageFields {
        1 must_understand next: Option<PageStart>,
        2 may_skip program: String as ProgramName,
        3 may_skip pid: u32,
        4 may_skip uptime: Duration,
        5 may_skip node_names: Vec<Arc<str>> as List<MAX_COLUMNS>,
        6 may_skip node_values: Vec<u64> as Values,
        7 may_skip supplier_names: Vec<Arc<str>> as List<MAX_COLUMNS>,
        8 may_skip suppliers: Vec<SupplierFields> as List<MAX_ROWS>,
        9 may_skip consumer_names: Vec<Arc<str>> as List<MAX_COLUMNS>,
        10 may_skip consumers: Vec<ConsumerFields> as List<MAX_ROWS>,
    }

    /// A [`SupplierRow`] as it travels.
    struct SupplierFields {
        1 required stream: StreamId,
        2 may_skip values: Vec<u64> as Values,
        3 may_skip holders: Vec<NodeId> as List<MAX_HOLDERS>,
    }

    /// A [`ConsumerRow`] as it travels.
    struct ConsumerFields {
        1 required index: ConsumerIndex,
        2 may_skip values: Vec<u64> as Values,
        3 may_skip lag: u64,
        4 may_skip crowding: Vec<StreamId> as List<MAX_CROWDING_STREAMS>,
    }
}

impl Field for Box<Page> {
    fn write(&self, out: &mut Writer<'_>) {
        let node_columns = Columns::in_use([&self.stats].into_iter());
        let supplier_columns = Columns::in_use(self.suppliers.iter().map(|row| &row.stats));
        let consumer_columns = Columns::in_use(self.consumers.iter().map(|row| &row.stats));
        let suppliers = self.suppliers.iter().map(|row| SupplierFields {
            stream: row.stream,
            values: supplier_columns.values_of(&row.stats),
            holders: row.holders.clone(),
        });
        let consumers = self.consumers.iter().map(|row| ConsumerFields {
            index: row.index,
            values: consumer_columns.values_of(&row.stats),
            lag: row.lag,
            crowding: row.crowding.clone(),
        });
        let fields = PageFields {
            next: self.next,
            program: self.program.clone(),
            pid: self.pid,
            uptime: self.uptime,
            node_names: node_columns.names(),
            node_values: node_columns.values_of(&self.stats),
            supplier_names: supplier_columns.names(),
            suppliers: suppliers.collect(),
            consumer_names: consumer_columns.names(),
            consumers: consumers.collect(),
        };
        fields.write(out);
    }

    fn read(input: Input<'_>) -> Result<Self, Unreadable> {
        let fields = PageFields::read(input)?;
        let stats = Columns::named(&fields.node_names).stats_from(&fields.node_values)?;

        let columns = Columns::named(&fields.supplier_names);
        let mut suppliers = Vec::new();
        for SupplierFields { stream, values, holders } in fields.suppliers {
            suppliers.push(SupplierRow { stream, stats: columns.stats_from(&values)?, holders });
        }

        let columns = Columns::named(&fields.consumer_names);
        let mut consumers = Vec::new();
        for ConsumerFields { index, values, lag, crowding } in fields.consumers {
            consumers.push(ConsumerRow { index, stats: columns.stats_from(&values)?, lag, crowding });
        }

        let PageFields { next, program, pid, uptime, .. } = fields;
        Ok(Box::new(Page { next, program, pid, uptime, stats, suppliers, consumers }))
    }
}

/// A text that is cut to [`MAX_PROGRAM_CHARS`], and made safe to print.
enum ProgramName {}

impl Field<ProgramName> for String {
    fn write(&self, out: &mut Writer<'_>) {
        out.bytes.extend_from_slice(self.as_bytes());
    }

    fn read(input: Input<'_>) -> Result<Self, Unreadable> {
        Ok(escape(input.text()?.chars().take(MAX_PROGRAM_CHARS)))
    }
}

/// The values of at most [`MAX_COLUMNS`] counters, as one varint after the other.
enum Values {}

impl Field<Values> for Vec<u64> {
    fn write(&self, out: &mut Writer<'_>) {
        for value in self {
            write_varint(*value, &mut out.bytes);
        }
    }

    fn read(input: Input<'_>) -> Result<Self, Unreadable> {
        input.read_all(|reader| {
            let mut values = Vec::new();
            while !reader.rest().is_empty() && values.len() < MAX_COLUMNS {
                values.push(read_varint(reader)?);
            }
            Ok(values)
        })
    }
}

/// The counters of one kind `S` that a page names, in the page's order.
struct Columns<S: Counters> {
    /// `None` is a counter that this version does not have, whose values are skipped.
    counters: Vec<Option<&'static Counter<S>>>,
}

impl<S: Counters> Columns<S> {
    /// The counters that are not zero in all `rows`. A reader takes the others as zero.
    fn in_use<'a>(rows: impl Iterator<Item = &'a S> + Clone) -> Self {
        let is_used = |counter: &&Counter<S>| rows.clone().any(|stats| (counter.get)(stats) != 0);
        Self { counters: S::ALL.iter().filter(is_used).map(Some).collect() }
    }

    fn names(&self) -> Vec<Arc<str>> {
        self.counters.iter().flatten().map(|counter| counter.name.into()).collect()
    }

    fn values_of(&self, stats: &S) -> Vec<u64> {
        self.counters.iter().flatten().map(|counter| (counter.get)(stats)).collect()
    }

    fn named(names: &[Arc<str>]) -> Self {
        let find = |name: &Arc<str>| S::ALL.iter().find(|counter| *counter.name == **name);
        Self { counters: names.iter().map(find).collect() }
    }

    fn stats_from(&self, values: &[u64]) -> Result<S, Malformed> {
        if values.len() != self.counters.len() {
            return Err(Malformed);
        }
        let mut stats = S::default();
        for (counter, value) in self.counters.iter().zip(values) {
            if let Some(counter) = counter {
                (counter.set)(&mut stats, *value);
            }
        }
        Ok(stats)
    }
}

#[cfg(test)]
mod tests {
    use super::super::raw::{field, item};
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
        let mut out = Writer { bytes: Vec::new(), layouts: &mut Default::default() };
        Box::new(page).write(&mut out);
        out.bytes
    }

    fn decode(bytes: &[u8]) -> Result<Page, Unreadable> {
        Box::<Page>::read(Input { bytes, layouts: &Default::default() }).map(|page| *page)
    }

    #[test]
    fn a_page_reads_back_whole() {
        assert_eq!(decode(&encode(page())), Ok(page()));
    }

    #[test]
    fn a_counter_that_the_reader_lacks_is_skipped_and_one_that_the_writer_lacks_is_zero() {
        let names = field(5, &[item(b"novelties"), item(b"naks")].concat());
        let with_values = |values: &[u8]| decode(&[names.clone(), field(6, values)].concat());
        assert_eq!(with_values(&[5, 6]).unwrap().stats, NodeStats { naks: 6, ..NodeStats::default() });
        assert_eq!(with_values(&[5]), Err(Unreadable::Malformed));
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
        assert_eq!(decode(&encode(sent)), Err(Unreadable::Malformed));
    }
}
