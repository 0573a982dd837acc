//! Suppliers on patterns, whose events are recorded, found and sent again by their own subjects.

use std::time::UNIX_EPOCH;

use fanfare::{
    EventOptions, Flow, Meta, Origin, RawConsumer, RawEvent, StructuredEvent, StructuredSupplier, SyncError,
};
use fanfare_log::{Durable, DurableConsumer, ErrorKind, Log, Query, Recorder, Speed, WhenFull};

use crate::support::*;

fn supplier(fixture: &Fixture) -> TicksSupplier {
    fixture.node.supplier("ticks.#").open().unwrap()
}

fn persistent(fixture: &Fixture) -> TicksSupplier {
    fixture.node.supplier("ticks.#").persistent(1).open().unwrap()
}

fn recorder(fixture: &Fixture, pattern: &str) -> Recorder {
    fixture.log.record(&fixture.domain.clone().open().unwrap(), pattern).start().unwrap()
}

fn durable(fixture: &Fixture, name: &str, pattern: &str) -> DurableConsumer<TicksConsumer> {
    Durable::new(&fixture.node, name, pattern).open_timeout(LONG).open().unwrap()
}

/// Sends the ticks 0 to 3, of which 2 has three subjects.
fn send_four(ticks: &mut TicksSupplier) {
    ticks.to("ticks.a").tick(0).unwrap();
    ticks.to("ticks.b.x").tick(1).unwrap();
    ticks.to_each(["ticks.a", "ticks.b.y", "ticks.b.x"]).tick(2).unwrap();
    ticks.to("ticks.c").tick(3).unwrap();
}

/// A log that has the ticks of [`send_four`], and its recorder.
fn log_of_four() -> (Fixture, Recorder) {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let mut ticks = persistent(&fixture);
    send_four(&mut ticks);
    ticks.close().unwrap();
    (fixture, recorder)
}

/// An event's own subject, and all of its subjects if it has several.
fn describe(meta: &Meta) -> String {
    match &meta.subjects().collect::<Vec<_>>()[..] {
        [_] => meta.subject().to_owned(),
        several => format!("{} of {}", meta.subject(), several.join(" ")),
    }
}

fn subjects(query: Query) -> Vec<String> {
    query.records().unwrap().map(|record| describe(record.unwrap().event().meta())).collect()
}

/// The counts of the notes of loss that a query of `pattern` finds.
fn gaps(log: &Log, pattern: &str) -> Vec<u64> {
    let records = log.query().subjects(pattern).records().unwrap();
    records.filter_map(|record| record.unwrap().gap()).map(|gap| gap.count()).collect()
}

fn receive(consumer: &mut RawConsumer, count: usize) -> Vec<RawEvent> {
    let mut events = Vec::new();
    while events.len() < count {
        assert_ne!(consumer.dispatch(&mut |event: &RawEvent| events.push(event.clone()), LONG), Ok(0));
    }
    events
}

#[test]
fn a_query_finds_an_event_once_under_the_first_subject_that_its_pattern_matches() {
    let (fixture, _recorder) = log_of_four();
    let query = |pattern| fixture.log.query().subjects(pattern);
    assert_eq!(
        subjects(fixture.log.query()),
        ["ticks.a", "ticks.b.x", "ticks.a of ticks.a ticks.b.y ticks.b.x", "ticks.c"]
    );
    assert_eq!(subjects(query("ticks.b.*")), ["ticks.b.x", "ticks.b.y of ticks.a ticks.b.y ticks.b.x"]);
    assert_eq!(numbers(query("#.x").backwards()), [2, 1]);
    assert_eq!(numbers(query("ticks.b.*").filter("$subject = 'ticks.b.y'")), [2]);
    assert_eq!(numbers(query("ticks.b.*").filter("$subject = 'ticks.b.x'")), [1]);
}

#[test]
fn a_deletion_takes_an_event_from_all_of_its_subjects_and_leaves_the_subjects_of_others() {
    let (fixture, _recorder) = log_of_four();
    assert_eq!(fixture.log.query().subjects("ticks.c").delete(), Ok(1));
    assert_eq!(numbers(fixture.log.query().subjects("ticks.b.x")), [1, 2]);
    assert_eq!(fixture.log.query().subjects("ticks.b.y").delete(), Ok(1));
    assert_eq!(subjects(fixture.log.query()), ["ticks.a", "ticks.b.x"]);
}

#[test]
fn a_durable_consumer_gets_an_event_once_under_its_own_subject_and_again_as_a_dead_letter() {
    let (fixture, _recorder) = log_of_four();
    let mut consumer = durable(&fixture, "reader", "ticks.b.*");
    let mut next = || consumer.recv_timeout(LONG).unwrap().unwrap();
    next().ack();
    let shared = next();
    assert_eq!(describe(shared.meta()), "ticks.b.y of ticks.a ticks.b.y ticks.b.x");
    shared.reject("bad");
    eventually(|| fixture.log.resend_dead_letters("reader", ..) == Ok(1));
    let again = next();
    assert_eq!((again.id(), again.meta().subject()), (3, "ticks.b.y"));
    again.ack();
    let mut ticks = persistent(&fixture);
    ticks.to("ticks.b.z").tick(4).unwrap();
    ticks.close().unwrap();
    assert_eq!(next().meta().subject(), "ticks.b.z");
}

#[test]
fn a_recorder_of_part_of_a_pattern_takes_other_subjects_for_no_loss() {
    let fixture = Fixture::new();
    let recorder = recorder(&fixture, "ticks.b.*");
    let _other: TicksConsumer = fixture.node.consumer("ticks.#").open().unwrap();
    let mut ticks = supplier(&fixture);
    send_four(&mut ticks);
    send_four(&mut ticks);
    ticks.close().unwrap();
    recorder.stop().unwrap();
    assert_eq!((numbers(fixture.log.query()), fixture.gaps()), (vec![1, 2, 1, 2], vec![]));
    assert_eq!(numbers(fixture.log.query().subjects("ticks.a")), [2, 2]);
}

#[test]
fn logs_that_share_a_persistent_pattern_each_store_their_own_subjects() {
    let fixture = Fixture::new();
    let filter = "$subject <> 'ticks.a'";
    let _first = fixture.log.record(&fixture.node, "ticks.b.*").filter(filter).start().unwrap();
    let mut ticks = persistent(&fixture);
    send_four(&mut ticks);
    eventually(|| numbers(fixture.log.query()) == [1, 2]);
    assert!(matches!(ticks.sync(SHORT), Err(SyncError::TooFewRecorders { unsynced: 4, found: 0, .. })));

    let second = Log::create(fixture.folder.path().join("second.db")).unwrap();
    let _second = second.record(&fixture.node, "ticks.a").pattern("ticks.c").start().unwrap();
    assert_eq!(ticks.sync(LONG), Ok(()));
    assert_eq!([numbers(fixture.log.query()), numbers(second.query())], [vec![1, 2], vec![0, 2, 3]]);
    assert_eq!(fixture.gaps(), []);
}

#[test]
fn an_event_that_a_recorder_passed_is_not_called_synced_once_its_patterns_are_wider() {
    let fixture = Fixture::new();
    let narrow = recorder(&fixture, "ticks.b.*");
    let mut ticks = persistent(&fixture);
    ticks.to("ticks.a").tick(0).unwrap();
    ticks.to("ticks.b.x").tick(1).unwrap();
    eventually(|| numbers(fixture.log.query()) == [1]);
    drop(narrow);
    // Under another id the log is new to the supplier, as if no confirmation had reached it.
    let file = rusqlite::Connection::open(fixture.log.path()).unwrap();
    file.execute_batch("UPDATE log SET id = 7").unwrap();
    let _wide = fixture.recorder();
    assert!(matches!(ticks.sync(LONG), Err(SyncError::LeftOut { .. })));
}

#[test]
fn a_large_event_on_another_subject_pushes_no_record_out_of_a_log_that_wraps() {
    let fixture = Fixture::new();
    let wrap = |settings: &mut fanfare_log::Settings| {
        settings.max_size = Some(64 * 1024);
        settings.when_full = WhenFull::Wrap;
    };
    fixture.log.configure(wrap).unwrap();
    fixture.write(0..20, 1000).unwrap();
    let _recorder = recorder(&fixture, "ticks.a");
    let mut ticks: TicksSupplier =
        fixture.node.supplier("ticks.#").persistent(1).close_timeout(SHORT).open().unwrap();
    ticks.to("ticks.b").blob(99, &[0; 60_000]).unwrap();
    ticks.to("ticks.a").tick(20).unwrap();
    eventually(|| numbers(fixture.log.query()).contains(&20));
    assert_eq!(numbers(fixture.log.query()), all(0..21));
}

#[test]
fn an_id_is_recorded_once_on_each_subject() {
    let fixture = Fixture::new();
    let _recorder = fixture.recorder();
    let mut ticks = persistent(&fixture);
    let sends: [&[&str]; 3] = [&["ticks.a"], &["ticks.a", "ticks.b", "ticks.c"], &["ticks.c", "ticks.a"]];
    for subjects in sends {
        ticks.with(EventOptions::new().with_id("1")).to_each(subjects).tick(0).unwrap();
    }
    ticks.close().unwrap();
    assert_eq!(subjects(fixture.log.query()), ["ticks.a", "ticks.b of ticks.b ticks.c"]);
    assert_eq!(fixture.log.status().unwrap().repeats, 1);
}

#[test]
fn events_that_a_locked_log_refused_are_a_gap_on_every_subject_of_the_pattern() {
    let fixture = Fixture::new();
    let _recorder = recorder(&fixture, "#");
    let mut ticks = supplier(&fixture);
    fixture.log.lock().unwrap();
    send_four(&mut ticks);
    eventually(|| fixture.log.status().unwrap().lost == 4);
    fixture.log.unlock().unwrap();
    eventually(|| fixture.gaps().len() == 1);
    for pattern in ["ticks.c", "ticks.b.*", "#.y", "#"] {
        assert_eq!(gaps(&fixture.log, pattern), [4], "{pattern}");
    }
    assert_eq!(gaps(&fixture.log, "other.#"), [0; 0]);

    for (subject, lost) in [("ticks.c", 4), ("other", 0)] {
        let mut consumer = durable(&fixture, subject, subject);
        let mut later: TicksSupplier = fixture.node.supplier(subject).open().unwrap();
        later.tick(9).unwrap();
        consumer.recv_timeout(LONG).unwrap().unwrap().ack();
        assert_eq!(consumer.lost(), lost, "{subject}");
    }

    assert_eq!(fixture.log.query().subjects("ticks.b.*").delete(), Ok(0));
    assert_eq!(fixture.log.query().subjects("ticks.#").delete(), Ok(2));
    assert_eq!(fixture.gaps(), []);
}

#[test]
fn loss_on_the_way_to_a_recorder_of_part_of_a_pattern_is_a_gap() {
    const EVENTS: u64 = 200_000;
    let fixture = Fixture::new();
    let recorder = recorder(&fixture, "ticks.a");
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks.#").flow(Flow::Unpaced).open().unwrap();
    // The recorder cannot write meanwhile, so its queue overflows.
    let blocker = rusqlite::Connection::open(fixture.log.path()).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    for n in 0..EVENTS {
        ticks.to("ticks.a").tick(n).unwrap();
    }
    let _ = ticks.close();
    drop(blocker);
    recorder.stop().unwrap();
    let gaps = gaps(&fixture.log, "ticks.a");
    let stored = fixture.log.status().unwrap().records - gaps.len() as u64;
    assert!(!gaps.is_empty());
    assert_eq!(stored + gaps.iter().sum::<u64>(), EVENTS);
}

#[test]
fn an_event_whose_subjects_fit_no_record_is_a_gap() {
    let fixture = Fixture::new();
    let recorder = recorder(&fixture, "#");
    let longest: Vec<_> = ('😀'..).take(64).map(|letter| letter.to_string().repeat(256)).collect();
    let mut ticks: TicksSupplier = fixture.node.supplier("#").open().unwrap();
    ticks.to_each(&longest).tick(0).unwrap();
    ticks.to_each(&longest[1..]).tick(1).unwrap();
    ticks.close().unwrap();
    recorder.stop().unwrap();
    assert_eq!(numbers(fixture.log.query().subjects(&longest[63])), [1]);
    assert_eq!(gaps(&fixture.log, &longest[0]), [1]);

    let event = RawEvent::new(&longest[0], &StructuredEvent::default()).unwrap();
    let joined = longest.join(" ");
    let mut parts = event.parts();
    parts.subjects = &joined;
    assert_eq!(fixture.log.write_all(&[parts.to_event().unwrap()]).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_replay_on_a_pattern_sends_each_event_on_its_subjects_within_that_pattern() {
    let (fixture, recorder) = log_of_four();
    drop(recorder);
    let mut consumer: RawConsumer = fixture.node.consumer("ticks.#").open().unwrap();
    let mut again: StructuredSupplier = fixture.node.supplier("ticks.b.*").open().unwrap();
    let mut replay = |query: Query| query.records().unwrap().replay(&mut again, Speed::Full);
    let error = replay(fixture.log.query()).unwrap_err().to_string();
    assert!(error.contains("record 1: its subject ticks.a is outside"), "{error}");
    assert_eq!(replay(fixture.log.query().subjects("ticks.b.*")), Ok(2));
    let received: Vec<_> = receive(&mut consumer, 2).iter().map(|event| describe(event.meta())).collect();
    assert_eq!(received, ["ticks.b.x", "ticks.b.y of ticks.b.y ticks.b.x"]);
}

#[test]
fn thousands_of_subjects_are_recorded_and_replayed_in_one_order() {
    let sent: Vec<_> = (0..5000).map(|n| format!("ticks.{n}")).collect();
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let mut ticks = supplier(&fixture);
    for subject in &sent {
        ticks.timeout(LONG).to(subject).tick(0).unwrap();
    }
    ticks.close().unwrap();
    recorder.stop().unwrap();

    let mut consumer: RawConsumer = fixture.node.consumer("ticks.#").open().unwrap();
    let mut again: StructuredSupplier = fixture.node.supplier("#").open().unwrap();
    let records = fixture.log.query().records().unwrap();
    let received = std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(records.replay(&mut again, Speed::Full), Ok(5000)));
        receive(&mut consumer, sent.len())
    });
    assert!(received.iter().map(|event| event.meta().subject()).eq(&sent));
}

#[test]
fn parts_with_another_subject_make_an_event_on_only_that_and_a_bad_list_is_refused() {
    let (fixture, _recorder) = log_of_four();
    let record = fixture.log.get(3).unwrap().unwrap();
    let mut parts = record.event().parts();
    parts.subject = "moved";
    assert_eq!(describe(parts.to_event().unwrap().meta()), "moved");
    for list in ["moved a.*", "moved  a", &["moved"; 65].join(" ")] {
        let mut parts = parts;
        parts.subjects = list;
        assert!(parts.to_event().is_err(), "{list}");
    }
}

#[test]
fn an_event_that_relays_bring_in_parts_is_recorded_once_on_each_of_its_subjects() {
    let fixture = Fixture::new();
    let recorder = fixture.recorder();
    let part = EventOptions::new().with_origin(Origin::new(7.into(), 1, UNIX_EPOCH).for_some_subjects());
    for subject in ["ticks.a", "ticks.b", "ticks.a"] {
        let mut relay = supplier(&fixture);
        relay.wait_for_consumers(1, LONG).unwrap();
        relay.to(subject).with(part).tick(0).unwrap();
        relay.close().unwrap();
    }
    recorder.stop().unwrap();
    assert_eq!(subjects(fixture.log.query()), ["ticks.a", "ticks.b"]);
}
