//! Whoever reads across what a log lacks is told, and nobody else.

use std::sync::mpsc;
use std::time::SystemTime;

use fanfare::StructuredEvent;
use fanfare_log::{ErrorKind, Log, Query, WhenFull};

use crate::support::*;

/// The gaps that `query` passes without returning their notes.
fn passed(query: Query) -> Vec<String> {
    let mut records = query.records().unwrap();
    assert!(records.by_ref().all(|record| record.unwrap().gap().is_none()));
    records.take_gaps().iter().map(ToString::to_string).collect()
}

#[test]
fn the_time_without_a_recorder_is_a_gap_for_every_reader_that_crosses_it() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    fixture.publish(0..1);
    drop(recorder);
    let meanwhile = SystemTime::now();
    let _recorder = fixture.recorder();
    fixture.publish(1..2);

    let outages = fixture.outages();
    assert!(outages.len() == 1 && outages[0].contains("ticks.#"), "{outages:?}");
    assert_eq!(passed(fixture.log.query().filter("n >= 0")), outages);
    assert_eq!(passed(fixture.log.query().until(meanwhile)), outages);
    assert_eq!(passed(fixture.log.query().subjects("other").filter("n >= 0")), [""; 0]);
    assert_eq!(passed(fixture.log.query().ids(3..)), [""; 0]);

    let (tell, gaps) = mpsc::channel();
    let settings = durable(&fixture).filter("n >= 0").on_loss(move |gap| tell.send(gap.to_string()).unwrap());
    assert_eq!(handle(&mut open(settings), 2), [0, 1]);
    assert_eq!(gaps.try_iter().collect::<Vec<_>>(), outages);
}

#[test]
fn a_query_that_a_wrapping_log_overtakes_says_so_and_goes_on() {
    for is_backwards in [false, true] {
        let fixture = Fixture::new();
        let wrap = |settings: &mut fanfare_log::Settings| {
            settings.max_size = Some(128 * 1024);
            settings.when_full = WhenFull::Wrap;
        };
        fixture.log.configure(wrap).unwrap();
        let write = |numbers: std::ops::Range<u64>| {
            for n in numbers {
                fixture.write(n..n + 1, 1000).unwrap();
            }
        };
        write(0..80);
        let query = fixture.log.query();
        let mut records = if is_backwards { query.backwards() } else { query }.records().unwrap();
        records.next().unwrap().unwrap();

        write(80..120);
        let (read, errors): (Vec<_>, Vec<_>) = records.partition(Result::is_ok);
        assert!((1..79).contains(&read.len()), "{} were read", read.len());
        assert!(matches!(&errors[..], [Err(error)] if error.kind() == ErrorKind::Overtaken), "{errors:?}");
    }
}

#[test]
fn records_that_a_name_does_not_want_are_no_loss_to_it() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    let settings = || durable(&fixture).filter("n < 100");
    drop(open(settings()));
    fixture.publish(0..1);
    fixture.log.write("other", &StructuredEvent::default()).unwrap();
    fixture.publish(100..101);
    fixture.publish(1..2);
    assert_eq!(fixture.log.query().subjects("other").delete(), Ok(1));
    assert_eq!(fixture.log.query().filter("n = 100").delete(), Ok(1));

    let mut consumer = open(settings().on_loss(|gap| panic!("{gap}")));
    assert_eq!(handle(&mut consumer, 2), [0, 1]);
}

#[test]
fn thousands_of_scattered_deletions_are_one_report() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    drop(open(durable(&fixture)));
    fixture.publish(0..4000);
    assert_eq!(fixture.log.query().filter("n / 2 * 2 = n").delete(), Ok(2000));

    let (tell, gaps) = mpsc::channel();
    handle(&mut open(durable(&fixture).on_loss(move |gap| tell.send(gap.count()).unwrap())), 2000);
    assert_eq!(gaps.try_iter().collect::<Vec<_>>(), [2000]);
}

#[test]
fn events_that_a_log_refused_before_its_recorder_crashed_are_counted_once() {
    let mut fixture = Fixture::new();
    let recorder = fixture.recorder();
    // Without any consumer, the supplier would leave out the events that are sent between the two recorders.
    let _other: TicksConsumer = fixture.node.consumer("ticks").open().unwrap();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").open().unwrap();
    send(&mut ticks, 0..2);
    eventually(|| numbers(fixture.log.query()).len() == 2);
    fixture.log.lock().unwrap();
    send(&mut ticks, 2..6);
    eventually(|| fixture.log.status().unwrap().lost == 4);

    // A backup is what a crash at this moment would leave.
    let crashed = fixture.folder.path().join("crashed.db");
    fixture.log.backup(&crashed).unwrap();
    drop(recorder);
    fixture.log = Log::open(crashed).unwrap();
    fixture.log.unlock().unwrap();
    send(&mut ticks, 6..9);
    let _recorder = fixture.recorder();
    send(&mut ticks, 9..10);
    eventually(|| numbers(fixture.log.query()) == [0, 1, 9]);
    let counts: Vec<u64> = fixture.gaps().into_iter().map(|(count, _)| count).collect();
    assert_eq!((counts, fixture.log.status().unwrap().lost), (vec![4, 3], 7));
}

#[test]
fn what_was_sent_while_no_recorder_ran_has_its_own_note_although_the_log_was_locked_afterwards() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let _other: TicksConsumer = fixture.node.consumer("ticks").open().unwrap();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").open().unwrap();
    send(&mut ticks, 0..2);
    eventually(|| numbers(fixture.log.query()).len() == 2);
    drop(recorder);
    send(&mut ticks, 2..5);
    fixture.log.lock().unwrap();
    let _recorder = fixture.recorder();
    send(&mut ticks, 5..9);
    eventually(|| fixture.log.status().unwrap().lost == 7);
    fixture.log.unlock().unwrap();
    eventually(|| fixture.gaps().len() == 2);
    let gaps = fixture.gaps();
    assert!(gaps[0].0 == 3 && gaps[0].1.contains("was not running"), "{gaps:?}");
    assert_eq!((gaps[1].0, fixture.log.status().unwrap().lost), (4, 7));
}
