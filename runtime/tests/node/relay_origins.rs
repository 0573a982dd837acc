//! What consumers make of origins and of reports of loss, whoever sends them.

use std::sync::mpsc::{self, Receiver};
use std::time::{SystemTime, UNIX_EPOCH};

use fanfare::{
    EventOptions, Loss, Node, Origin, SendError, StructuredConsumer, StructuredEvent, StructuredSupplier,
};

use crate::support::*;

fn origin(sequence: u64) -> Origin {
    Origin::new(7.into(), sequence, UNIX_EPOCH).leaving(1).unwrap()
}

fn event(sequence: u64) -> (EventOptions, StructuredEvent) {
    (EventOptions::new().with_origin(origin(sequence)), StructuredEvent::default().with_field("n", sequence))
}

/// Sends events with these sequences at their origin through a new supplier, and closes it.
fn relay(node: &Node, subject: &str, sequences: impl IntoIterator<Item = u64>) {
    let mut supplier: StructuredSupplier = node.supplier(subject).open().unwrap();
    sequences
        .into_iter()
        .map(event)
        .for_each(|(options, event)| supplier.with(options).send(&event).unwrap());
    supplier.close().unwrap();
}

fn report(node: &Node, first: Origin, count: u64) {
    let mut supplier: StructuredSupplier = node.supplier("x").open().unwrap();
    supplier.report_loss(first, count).unwrap();
    supplier.close().unwrap();
}

fn queued(consumer: &mut StructuredConsumer) -> Vec<u64> {
    let all = std::iter::from_fn(|| consumer.try_recv().ok());
    let sequences = all.map(|received| received.meta().origin().unwrap().sequence()).collect();
    assert_balanced(consumer.stats());
    sequences
}

fn watching(node: &Node, filter: &str) -> (StructuredConsumer, Receiver<Loss>) {
    let (report, losses) = mpsc::channel();
    let builder = node.consumer("x").filter(filter).on_loss(move |loss| report.send(loss.clone()).unwrap());
    (builder.open().unwrap(), losses)
}

#[test]
fn a_repeat_is_dropped_and_counted_unless_it_has_another_subject() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("*").open().unwrap();
    relay(&a, "x", [1, 2, 4]);
    relay(&a, "x", [2, 3, 4, 5]);
    relay(&a, "y", [1, 0, 0]);
    assert_eq!(queued(&mut consumer), [1, 2, 4, 3, 5, 1, 0, 0]);
    assert_eq!([consumer.stats().repeats, consumer.stats().filtered], [2, 2]);
}

#[test]
fn a_late_repeat_does_not_replace_a_newer_value() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("x").conflate_by("key").open().unwrap();
    for sequences in [1..4, 1..3] {
        let mut supplier: StructuredSupplier = a.supplier("x").open().unwrap();
        for (options, event) in sequences.map(event) {
            supplier.with(options).send(&event.with_field("key", "k")).unwrap();
        }
        supplier.close().unwrap();
    }
    assert_eq!(queued(&mut consumer), [3]);
}

#[test]
fn repeats_are_taken_out_of_an_atomic_sequence() {
    let [a, b] = nodes(domain());
    let mut consumer = b.consumer("x").open().unwrap();
    let mut supplier: StructuredSupplier = a.supplier("x").open().unwrap();
    for sequences in [1..3, 1..3, 2..5] {
        let mut staged = supplier.sequence();
        sequences.map(event).for_each(|(options, event)| staged.with(options).send(&event).unwrap());
        staged.commit().unwrap();
    }
    supplier.close().unwrap();
    assert_eq!(queued(&mut consumer), [1, 2, 3, 4]);
    assert_eq!(consumer.stats().repeats, 3);
}

#[test]
fn both_copies_of_an_event_go_to_one_member_of_a_group() {
    let [a, b] = nodes(domain());
    let mut members = [(); 3].map(|()| b.consumer("x").group("workers").open().unwrap());
    a.settle();
    let relaying = std::thread::spawn(move || {
        relay(&a, "x", 1..100);
        relay(&a, "x", (1..100).rev());
    });
    let mut shares = [const { Vec::new() }; 3];
    eventually(|| {
        for (share, member) in shares.iter_mut().zip(&mut members) {
            share.extend(queued(member));
        }
        relaying.is_finished()
    });
    relaying.join().unwrap();
    assert!(shares.iter().all(|share| !share.is_empty()));
    let mut all = shares.concat();
    all.sort();
    assert_eq!(all, Vec::from_iter(1..100));
}

#[test]
fn a_report_passes_filters_and_comes_between_the_events_around_it() {
    let [a, b] = nodes(domain());
    let (mut consumer, losses) = watching(&b, "n > 0");
    a.settle();
    let mut supplier: StructuredSupplier = a.supplier("x").open().unwrap();
    supplier.with(event(1).0).send(&event(1).1).unwrap();
    supplier.report_loss(origin(2), 3).unwrap();
    supplier.with(event(5).0).send(&event(5).1).unwrap();
    supplier.close().unwrap();
    assert_eq!(consumer.try_recv().unwrap().meta().missed(), 0);
    assert!(losses.try_recv().is_err());
    assert_eq!(consumer.try_recv().unwrap().meta().missed(), 3);
    let loss = losses.try_recv().unwrap();
    assert_eq!((loss.source(), loss.range(), loss.origin()), (7.into(), 2..5, Some(&origin(2))));
    assert_eq!([consumer.stats().lost, consumer.stats().delivered], [3, 2]);
    assert_balanced(consumer.stats());
}

#[test]
fn a_report_leaves_out_what_came_by_another_path_or_was_reported() {
    let [a, b] = nodes(domain());
    let (mut consumer, losses) = watching(&b, "");
    relay(&a, "x", [3, 4]);
    [(1, 6), (5, 3), (9, 0), (9, 0)].into_iter().for_each(|(first, count)| report(&a, origin(first), count));
    assert_eq!(queued(&mut consumer), [3, 4]);
    assert_eq!(Vec::from_iter(losses.try_iter().map(|loss| loss.range())), [1..3, 5..7, 7..8, 9..9]);
    assert_eq!([consumer.stats().lost, consumer.stats().vanished], [5, 1]);
}

#[test]
fn origins_and_reports_with_extreme_numbers_do_no_harm() {
    let [a, b] = nodes(domain());
    let (mut consumer, losses) = watching(&b, "");
    let extreme = Origin::from_bytes(&[&[1][..], &[0xff; 88]].concat()).unwrap();
    relay(&a, "x", [u64::MAX, 1]);
    for (first, count) in [(extreme, u64::MAX), (origin(0), 0), (origin(0), u64::MAX)] {
        report(&a, first, count);
    }
    let sequences = std::iter::from_fn(|| consumer.try_recv().ok()).map(|got| got.meta().origin().copied());
    assert_eq!(Vec::from_iter(sequences), [Some(origin(u64::MAX)), Some(origin(1))]);
    let texts = Vec::from_iter(losses.try_iter().map(|loss| loss.to_string()));
    assert!(texts.len() == 3 && texts.iter().all(|text| text.ends_with("as a relay reports")), "{texts:?}");
    assert!(extreme.sent() > SystemTime::now());
}

#[test]
fn an_origin_for_a_whole_supplier_and_a_report_on_a_persistent_one_are_refused() {
    let [node] = nodes(domain().close_timeout(SHORT));
    let refusal = node.supplier("x").options(event(1).0).open::<StructuredSupplier>().unwrap_err();
    assert!(refusal.to_string().contains("an origin is that of one event"));
    let mut persistent: StructuredSupplier = node.supplier("x").persistent(1).open().unwrap();
    assert!(matches!(persistent.report_loss(origin(1), 1), Err(SendError::Contradictory(_))));
}
