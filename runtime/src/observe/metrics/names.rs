//! The name, the kind and the help of every metric, and the text of labels.

use crate::base::text::escape;
use crate::observe::listing::{ConsumerReport, SupplierReport};
use crate::observe::stats::{Counters, NodeStats};

/// The most characters in a label's value, before escaping. A longer value is cut.
const MAX_LABEL_CHARS: usize = 1024;

/// A metric whose value is read from a report of type `R`.
pub(crate) struct Metric<R> {
    pub name: String,
    pub help: &'static str,
    /// Whether the value can fall. Otherwise the metric is a counter, which only grows.
    pub is_gauge: bool,
    /// Reads the value from a report.
    pub value: Box<dyn Fn(&R) -> u64>,
}

impl<R: 'static> Metric<R> {
    fn gauge(name: &str, help: &'static str, value: fn(&R) -> u64) -> Self {
        Self { name: name.to_owned(), help, is_gauge: true, value: Box::new(value) }
    }

    /// A metric for each field of the struct that `stats` finds in a report. `owner` is "node", "supplier" or
    /// "consumer", and becomes part of each name.
    fn of<S: Counters>(owner: &'static str, stats: fn(&R) -> &S) -> impl Iterator<Item = Self> {
        S::ALL.iter().map(move |counter| {
            let is_gauge = S::GAUGES.contains(&counter.name);
            let suffix = if is_gauge { "" } else { "_total" };
            Self {
                name: format!("fanfare_{owner}_{}{suffix}", counter.name),
                help: counter.help.trim(),
                is_gauge,
                value: Box::new(move |report| (counter.get)(stats(report))),
            }
        })
    }
}

/// The metrics that each node has.
pub(crate) fn of_nodes() -> Vec<Metric<NodeStats>> {
    Metric::of("node", |stats: &NodeStats| stats).collect()
}

/// The metrics that each supplier has.
pub(crate) fn of_suppliers() -> Vec<Metric<SupplierReport>> {
    let held_back = Metric::gauge(
        "fanfare_supplier_held_back",
        "Whether a consumer or its node holds it back now.",
        |report: &SupplierReport| (!report.holders.is_empty()).into(),
    );
    Metric::of("supplier", |report: &SupplierReport| &report.stats).chain([held_back]).collect()
}

/// The metrics that each consumer has.
pub(crate) fn of_consumers() -> Vec<Metric<ConsumerReport>> {
    let capacity = Metric::gauge(
        "fanfare_consumer_capacity",
        "The most events in its queue.",
        |report: &ConsumerReport| report.capacity,
    );
    let lag = Metric::gauge(
        "fanfare_consumer_lag",
        "Events that its node has heard of and it has not finished with.",
        |report: &ConsumerReport| report.lag,
    );
    Metric::of("consumer", |report: &ConsumerReport| &report.stats).chain([capacity, lag]).collect()
}

/// Makes the value of a label from `names`, which may come from a peer: joined by spaces, cut short and
/// escaped.
pub(crate) fn label(names: &[impl AsRef<str>]) -> String {
    // Joining lazily copies no more than is kept. Each name gets a space in front, and the first space is
    // skipped.
    let joined = names.iter().flat_map(|name| " ".chars().chain(name.as_ref().chars())).skip(1);
    escape(joined.take(MAX_LABEL_CHARS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_spells_out_controls_and_changes_of_direction_and_is_cut_at_its_limit() {
        assert_eq!(label(&["é.\u{202e}b", "\n\u{9b}\u{2066}"]), "é.\\u{202e}b \\n\\u{9b}\\u{2066}");
        assert_eq!(label(&vec!["é".repeat(256); 1024]).chars().count(), MAX_LABEL_CHARS);
    }
}
