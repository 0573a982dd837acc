//! The name, the kind and the help of every metric, and the text of labels.

use crate::NodeStats;
use crate::observe::listing::{ConsumerReport, SupplierReport};
use crate::observe::stats::Counters;

/// A longer label is cut.
const LABEL_CHARS: usize = 1024;

/// A number that is read from an `R`.
pub(crate) struct Metric<R> {
    pub name: String,
    pub help: &'static str,
    pub is_gauge: bool,
    pub value: Box<dyn Fn(&R) -> u64>,
}

impl<R: 'static> Metric<R> {
    fn gauge(name: &str, help: &'static str, value: fn(&R) -> u64) -> Self {
        Self { name: name.to_owned(), help, is_gauge: true, value: Box::new(value) }
    }

    /// One for each field of the `stats` of an `owner`.
    fn of<S: Counters>(owner: &'static str, stats: fn(&R) -> &S) -> impl Iterator<Item = Self> {
        S::ALL.iter().map(move |counter| {
            let is_gauge = S::GAUGES.contains(&counter.name);
            Self {
                name: format!("fanfare_{owner}_{}{}", counter.name, if is_gauge { "" } else { "_total" }),
                help: counter.help.trim(),
                is_gauge,
                value: Box::new(move |report| (counter.get)(stats(report))),
            }
        })
    }
}

pub(crate) fn of_nodes() -> Vec<Metric<NodeStats>> {
    Metric::of("node", |stats: &NodeStats| stats).collect()
}

pub(crate) fn of_suppliers() -> Vec<Metric<SupplierReport>> {
    let held_back = Metric::gauge(
        "fanfare_supplier_held_back",
        "Whether a consumer or its node holds it back now.",
        |report: &SupplierReport| (!report.holders.is_empty()).into(),
    );
    Metric::of("supplier", |report: &SupplierReport| &report.stats).chain([held_back]).collect()
}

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

/// `names` as the value of a label: with spaces between them, and with what is unseen spelled out.
pub(crate) fn label(names: &[impl AsRef<str>]) -> String {
    let joined = names.iter().flat_map(|name| " ".chars().chain(name.as_ref().chars())).skip(1);
    crate::base::text::escape(joined.take(LABEL_CHARS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_spells_out_controls_and_changes_of_direction_and_is_cut_at_its_limit() {
        assert_eq!(label(&["é.\u{202e}b", "\n\u{9b}\u{2066}"]), "é.\\u{202e}b \\n\\u{9b}\\u{2066}");
        assert_eq!(label(&vec!["é".repeat(256); 1024]).chars().count(), LABEL_CHARS);
    }
}
