//! The name, the kind and the help of every metric, and the text of labels.

use crate::NodeStats;
use crate::listing::{ConsumerReport, SupplierReport};
use crate::stats::Counters;

/// A longer label is cut.
const LABEL_CHARS: usize = 1024;

/// A number that is read from an `R`.
pub(super) struct Metric<R> {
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

pub(super) fn of_nodes() -> Vec<Metric<NodeStats>> {
    Metric::of("node", |stats: &NodeStats| stats).collect()
}

pub(super) fn of_suppliers() -> Vec<Metric<SupplierReport>> {
    let held_back = Metric::gauge(
        "fanfare_supplier_held_back",
        "Whether a consumer or its node holds it back now.",
        |report: &SupplierReport| (!report.holders.is_empty()).into(),
    );
    Metric::of("supplier", |report: &SupplierReport| &report.stats).chain([held_back]).collect()
}

pub(super) fn of_consumers() -> Vec<Metric<ConsumerReport>> {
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

/// Whether whatever shows `character` may obey it or hide it: controls, changes of direction and the like.
fn is_unseen(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// `names` as the value of a label: with spaces between them, and with what is unseen spelled out.
pub(super) fn label(names: &[impl AsRef<str>]) -> String {
    let mut label = String::new();
    for character in
        names.iter().flat_map(|name| " ".chars().chain(name.as_ref().chars())).skip(1).take(LABEL_CHARS)
    {
        if is_unseen(character) { label.extend(character.escape_default()) } else { label.push(character) }
    }
    label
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
