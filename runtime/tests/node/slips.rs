//! Filters and interfaces that would drop events without a word.

use std::sync::mpsc;

use fanfare::supplier::Unfinished;
use fanfare::{Notice, SendError, StructuredConsumer, StructuredEvent, StructuredSupplier, limits};

use crate::support::*;

#[fanfare::data]
#[derive(Debug, Clone, Copy, PartialEq)]
enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

#[fanfare::interface]
trait Logs {
    fn line(&mut self, level: Level);
}

#[fanfare::interface(rename = "Ticks")]
trait Newer {
    fn tick(&mut self, n: u64, #[fanfare(default)] is_test: bool);
}

#[fanfare::interface(rename = "Ticks")]
trait Changed {
    fn tick(&mut self, n: &str);
}

#[test]
fn variants_are_ordered_as_they_are_declared_wherever_the_filter_runs() {
    for at_source in [true, false] {
        let [here, there] = nodes(domain().filter_at_source(at_source));
        let mut consumer: StructuredConsumer =
            there.consumer("a").filter("level >= 'Warning'").open().unwrap();
        let mut logs: LogsSupplier = here.supplier("a").open().unwrap();
        for level in [Level::Debug, Level::Info, Level::Warning, Level::Error] {
            logs.line(level).unwrap();
        }
        logs.close().unwrap();
        let levels = std::iter::from_fn(|| Some(consumer.try_recv().ok()?.event().fields()["level"].clone()));
        assert_eq!(levels.collect::<Vec<_>>(), ["Warning", "Error"]);
    }
}

#[test]
fn a_filter_sees_the_default_of_a_parameter_that_an_older_supplier_lacks() {
    for at_source in [true, false] {
        let [here, there] = nodes(domain().filter_at_source(at_source));
        for (filter, delivered) in [("is_test = FALSE", 1), ("is_test", 0), ("is_test IS NULL", 0)] {
            let mut consumer: NewerConsumer = there.consumer("a").filter(filter).open().unwrap();
            here.settle();
            let mut older = supplier(&here, "a");
            send(&mut older, 0..1);
            older.close().unwrap();
            assert_eq!(std::iter::from_fn(|| consumer.try_recv().ok()).count(), delivered, "{filter}");
        }
    }
}

#[test]
fn a_consumer_whose_filter_compares_text_with_a_number_is_told_although_the_source_filters() {
    let [here, there] = nodes(domain());
    let _consumer: StructuredConsumer = there.consumer("a").filter("n > 3").open().unwrap();
    here.settle();
    let mut supplier: StructuredSupplier = here.supplier("a").open().unwrap();
    supplier.send(&StructuredEvent::default().with_field("n", "5")).unwrap();
    let said =
        notice(&there, |notice| matches!(notice, Notice::DoubtfulFilter { .. }).then(|| notice.to_string()));
    assert!(said.contains("this is a string"), "{said}");
}

#[test]
fn both_sides_are_told_how_many_events_a_mismatch_has_cost() {
    let [here, there] = nodes(domain());
    let (tell, losses) = mpsc::channel();
    let settings =
        there.consumer("a").on_loss(move |loss| tell.send((loss.is_unreadable(), loss.count())).unwrap());
    let mut consumer: ChangedConsumer = settings.open().unwrap();
    let mut ticks = supplier(&here, "a");
    send(&mut ticks, 0..3);

    let error = ticks.close().unwrap_err();
    assert!(error.to_string().contains("could not read 3 events"), "{error}");
    assert!(matches!(error.unfinished()[0].1, Unfinished::Unreadable { events: 3, .. }));
    assert!(consumer.try_recv().is_err());
    let losses: Vec<_> = losses.try_iter().collect();
    assert!(losses.iter().all(|(is_unreadable, _)| *is_unreadable));
    assert_eq!(losses.iter().map(|(_, count)| count).sum::<u64>(), 3);
}

#[test]
fn a_supplier_of_last_values_refuses_a_key_that_it_could_not_keep() {
    let [node] = nodes(domain());
    let mut supplier: StructuredSupplier = node.supplier("a").key("k").last_values().open().unwrap();
    let event = |bytes| StructuredEvent::default().with_field("k", "x".repeat(bytes));
    assert_eq!(supplier.send(&event(limits::KEY_BYTES + 1)), Err(SendError::KeyTooLarge));
    assert_eq!(supplier.send(&event(limits::KEY_BYTES / 2)), Ok(()));
}
