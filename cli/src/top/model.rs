//! Turns one survey after another into rows with names, rates and a short history.

use std::collections::{BTreeMap, VecDeque};

use fanfare::directory::{ConsumerInfo, ConsumerReport, Holder, NodeReport, SupplierReport, Survey};
use fanfare::{ConsumerId, ConsumerStats, Filter, NodeId, NodeStats, Pattern, SupplierId, SupplierStats};

/// How many surveys a sparkline remembers.
pub const HISTORY: usize = 40;
/// A subject names at most this many of those that hold it back.
const HOLDERS: usize = 16;

/// What a counter gains in a second, or `None` until there are two answers to compare.
pub type Rate = Option<f64>;

/// Rates, oldest first.
pub type History = VecDeque<f32>;

#[derive(Debug, Default)]
pub struct Overview {
    pub subjects: Vec<SubjectRow>,
    pub consumers: Vec<ConsumerRow>,
    pub nodes: Vec<NodeRow>,
}

/// What one supplier sends, or all of a subject's.
#[derive(Debug, Clone, Default)]
pub struct Flow {
    pub events: Rate,
    pub withheld: Rate,
    pub bytes: Rate,
    pub repairs: Rate,
    pub left_behind: u64,
    pub holders: Vec<String>,
    pub history: History,
}

#[derive(Debug, Clone, Default)]
pub struct SubjectRow {
    pub subject: String,
    pub flow: Flow,
    /// The most that one of its suppliers has.
    pub consumers: u64,
    pub suppliers: Vec<SupplierRow>,
}

#[derive(Debug, Clone, Default)]
pub struct SupplierRow {
    pub id: String,
    pub name: String,
    pub flow: Flow,
    pub is_silent: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ConsumerRow {
    pub id: String,
    pub name: String,
    pub patterns: Vec<Pattern>,
    /// Its group, whether it is passive, and its filter.
    pub wants: String,
    pub events: Rate,
    pub history: History,
    pub stats: ConsumerStats,
    pub capacity: u64,
    pub lag: u64,
    pub is_holding: bool,
    pub is_silent: bool,
}

#[derive(Debug, Clone, Default)]
pub struct NodeRow {
    pub id: String,
    pub name: String,
    pub address: String,
    pub datagrams: Rate,
    pub repaired: Rate,
    pub history: History,
    pub stats: NodeStats,
    pub is_holding: bool,
    pub is_silent: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Node(NodeId),
    Subject(String),
    Supplier(SupplierId),
    Consumer(ConsumerId),
}

/// It keeps nothing of a node, a subject or a consumer that has gone.
#[derive(Debug, Default)]
pub struct Model {
    /// The last answer of each node, which stands in for it while it is silent.
    reports: BTreeMap<NodeId, NodeReport>,
    histories: BTreeMap<Line, History>,
}

fn name(report: &NodeReport) -> String {
    format!("{}[{}]", report.program, report.pid)
}

fn sum(one: Rate, other: Rate) -> Rate {
    one.into_iter().chain(other).reduce(|one, other| one + other)
}

/// Two readings of some counters, and the seconds between them.
struct Change<'a, S>(Option<(&'a S, f64)>, &'a S);

impl<S> Change<'_, S> {
    fn rate(&self, counter: fn(&S) -> u64) -> Rate {
        self.0.map(|(before, seconds)| counter(self.1).saturating_sub(counter(before)) as f64 / seconds)
    }
}

/// One survey's work.
struct Update<'a> {
    reports: &'a BTreeMap<NodeId, NodeReport>,
    addresses: BTreeMap<NodeId, String>,
    earlier: BTreeMap<Line, History>,
    histories: BTreeMap<Line, History>,
}

impl Update<'_> {
    fn history(&mut self, line: Line, rate: Rate) -> History {
        let mut history = self.earlier.remove(&line).unwrap_or_default();
        if history.len() == HISTORY {
            history.pop_front();
        }
        history.push_back(rate.unwrap_or_default() as f32);
        self.histories.insert(line, history.clone());
        history
    }

    fn node_name(&self, node: NodeId) -> String {
        let address = || self.addresses.get(&node).cloned();
        self.reports.get(&node).map(name).or_else(address).unwrap_or_else(|| node.to_string())
    }

    fn consumer_name(&self, id: ConsumerId) -> String {
        format!("{}/{}", self.node_name(id.node()), id.index())
    }

    fn flow(&mut self, report: &SupplierReport, change: &Change<'_, SupplierStats>) -> Flow {
        let holder = |holder: &Holder| match holder {
            Holder::Consumer(consumer) => self.consumer_name(*consumer),
            Holder::Node(node) => format!("node {}", self.node_name(*node)),
            other => other.to_string(),
        };
        let (events, holders) =
            (change.rate(|stats| stats.sequenced), report.holders.iter().take(HOLDERS).map(holder).collect());
        Flow {
            events,
            withheld: change.rate(|stats| stats.withheld),
            bytes: change.rate(|stats| stats.bytes),
            repairs: change.rate(|stats| stats.repairs),
            left_behind: report.stats.left_behind,
            holders,
            history: self.history(Line::Supplier(report.id), events),
        }
    }

    fn consumer(
        &mut self,
        report: &ConsumerReport,
        events: Rate,
        info: Option<&ConsumerInfo>,
    ) -> ConsumerRow {
        let wants = info.into_iter().flat_map(|info| {
            let filter = (info.filter != Filter::all()).then(|| info.filter.to_string());
            [
                info.group.as_ref().map(|group| format!("(group {group})")),
                info.passive.then(|| "(passive)".into()),
                filter,
            ]
        });
        ConsumerRow {
            id: report.id.to_string(),
            name: self.consumer_name(report.id),
            patterns: report.patterns.iter().flat_map(|pattern| Pattern::parse(pattern)).collect(),
            wants: wants.flatten().collect::<Vec<_>>().join(" "),
            events,
            history: self.history(Line::Consumer(report.id), events),
            stats: report.stats,
            capacity: report.capacity,
            lag: report.lag,
            ..ConsumerRow::default()
        }
    }
}

impl SubjectRow {
    fn add(&mut self, supplier: SupplierRow, consumers: u64) {
        let (all, one) = (&mut self.flow, &supplier.flow);
        (all.events, all.withheld) = (sum(all.events, one.events), sum(all.withheld, one.withheld));
        (all.bytes, all.repairs) = (sum(all.bytes, one.bytes), sum(all.repairs, one.repairs));
        all.left_behind = all.left_behind.saturating_add(one.left_behind);
        for holder in &one.holders {
            if all.holders.len() < HOLDERS && !all.holders.contains(holder) {
                all.holders.push(holder.clone());
            }
        }
        self.consumers = self.consumers.max(consumers);
        self.suppliers.push(supplier);
    }
}

impl Model {
    pub fn update(&mut self, survey: Survey, consumers: Vec<ConsumerInfo>) -> Overview {
        let mut before = std::mem::take(&mut self.reports);
        let addresses: BTreeMap<_, _> =
            survey.silent.iter().map(|node| (node.id, node.address.to_string())).collect();
        self.reports.extend(addresses.keys().filter_map(|node| before.remove_entry(node)));
        // Who held a supplier back is true only of its moment.
        self.reports
            .values_mut()
            .flat_map(|node| &mut node.suppliers)
            .for_each(|supplier| supplier.holders.clear());
        self.reports.extend(survey.nodes.into_iter().map(|node| (node.id, node)));
        let (reports, earlier) = (&self.reports, std::mem::take(&mut self.histories));
        let mut update = Update { reports, addresses, earlier, histories: BTreeMap::new() };
        let infos: BTreeMap<_, _> = consumers.iter().map(|info| (info.id, info)).collect();
        let holders: std::collections::BTreeSet<_> = reports
            .values()
            .flat_map(|node| &node.suppliers)
            .flat_map(|supplier| &supplier.holders)
            .collect();
        let (mut overview, mut subjects) = (Overview::default(), BTreeMap::<&str, SubjectRow>::new());
        for node in reports.values() {
            let is_silent = update.addresses.contains_key(&node.id);
            let earlier = before.get(&node.id).filter(|earlier| earlier.uptime < node.uptime);
            let seconds = earlier.map(|earlier| (node.uptime - earlier.uptime).as_secs_f64());
            let suppliers =
                earlier.iter().flat_map(|node| &node.suppliers).map(|report| (report.id, &report.stats));
            let suppliers: BTreeMap<_, _> = suppliers.collect();
            for report in &node.suppliers {
                let flow = update
                    .flow(report, &Change(suppliers.get(&report.id).copied().zip(seconds), &report.stats));
                let row = SupplierRow { id: report.id.to_string(), name: name(node), flow, is_silent };
                subjects.entry(&report.subject).or_default().add(row, report.stats.consumers);
            }
            let consumers =
                earlier.iter().flat_map(|node| &node.consumers).map(|report| (report.id, &report.stats));
            let consumers: BTreeMap<_, _> = consumers.collect();
            for report in &node.consumers {
                let change = Change(consumers.get(&report.id).copied().zip(seconds), &report.stats);
                let row = update.consumer(
                    report,
                    change.rate(|stats| stats.delivered),
                    infos.get(&report.id).copied(),
                );
                let is_holding = holders.contains(&Holder::Consumer(report.id));
                overview.consumers.push(ConsumerRow { is_holding, is_silent, ..row });
            }
            let change = Change(earlier.map(|earlier| &earlier.stats).zip(seconds), &node.stats);
            let datagrams = change.rate(|stats| stats.datagrams);
            overview.nodes.push(NodeRow {
                id: node.id.to_string(),
                name: name(node),
                address: node.address.to_string(),
                datagrams,
                repaired: change.rate(|stats| stats.repaired),
                history: update.history(Line::Node(node.id), datagrams),
                stats: node.stats,
                is_holding: holders.contains(&Holder::Node(node.id)),
                is_silent,
            });
        }
        for (id, address) in update.addresses.iter().filter(|(id, _)| !reports.contains_key(id)) {
            let (id, name, address) = (id.to_string(), "?".to_owned(), address.clone());
            overview.nodes.push(NodeRow { id, name, address, is_silent: true, ..NodeRow::default() });
        }
        for (subject, mut row) in subjects {
            row.flow.history = update.history(Line::Subject(subject.to_owned()), row.flow.events);
            overview.subjects.push(SubjectRow { subject: subject.to_owned(), ..row });
        }
        self.histories = update.histories;
        overview
    }
}
