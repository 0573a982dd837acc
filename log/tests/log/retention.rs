//! Sizes, lifetimes, hours, and the events that a log publishes of them.

use std::time::{Duration, SystemTime};

use fanfare_log::{
    Durability, EVENTS_SUBJECT, ErrorKind, Log, LogEventsConsumer, LogEventsEvent, State, WhenFull,
};

use crate::support::*;

const MAX_SIZE: u64 = 256 * 1024;

#[test]
fn a_log_that_halts_refuses_records_until_some_are_deleted() {
    let fixture = Fixture::new();
    fixture.log.configure(|settings| settings.max_size = Some(MAX_SIZE)).unwrap();
    let stored = (0..1000).take_while(|n| fixture.write(*n..n + 1, 1000).is_ok()).count() as u64;
    let status = fixture.log.status().unwrap();
    assert!(status.state == State::Full && status.size <= MAX_SIZE + 8192 && stored > 150, "{status:?}");
    assert_eq!(fixture.write(0..1, 0).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(numbers(fixture.log.query()), all(0..stored));
    fixture.log.query().ids(..100).delete().unwrap();
    assert!(fixture.write(0..1, 1000).is_ok());
}

#[test]
fn a_log_that_wraps_keeps_the_newest_records_in_a_file_of_about_its_size() {
    let fixture = Fixture::new();
    fixture
        .log
        .configure(|settings| {
            settings.max_size = Some(MAX_SIZE);
            settings.when_full = WhenFull::Wrap;
        })
        .unwrap();
    let recorder = fixture.recorder();
    fixture.publish(0..100_000);
    drop(recorder);
    let kept = numbers(fixture.log.query());
    assert!(kept.len() > 5000 && kept == all(kept[0]..100_000), "{}", kept.len());
    fixture.log.configure(|settings| settings.max_size = Some(MAX_SIZE / 2)).unwrap();
    assert!(fixture.log.status().unwrap().size <= MAX_SIZE / 2);
    let path = fixture.log.path().to_owned();
    drop(fixture.log);
    assert!(path.metadata().unwrap().len() < MAX_SIZE + 96 * 1024);
}

#[test]
fn records_expire_with_no_write_to_prompt_it() {
    let fixture = Fixture::new();
    fixture.log.configure(|settings| settings.lifetime = Some(SHORT)).unwrap();
    fixture.write(0..10, 0).unwrap();
    eventually(|| fixture.log.status().unwrap().records == 0);
}

#[test]
fn a_log_that_is_off_duty_skips_events_and_calls_that_no_loss() {
    let fixture = Fixture::new();
    fixture.log.configure(|settings| settings.start = Some(SystemTime::now() + 10 * LONG)).unwrap();
    let _recorder = fixture.recorder();
    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").open().unwrap();
    send(&mut ticks, 0..4);
    eventually(|| fixture.log.status().unwrap().skipped == 4);
    fixture.log.configure(|settings| settings.start = Some(SystemTime::now() + SHORT)).unwrap();
    eventually(|| !fixture.log.status().unwrap().is_off_duty);
    send(&mut ticks, 4..5);
    eventually(|| numbers(fixture.log.query()) == [4]);
    assert_eq!(fixture.gaps(), []);
}

#[test]
fn settings_survive_a_restart_and_bad_ones_change_nothing() {
    let fixture = Fixture::new();
    fixture
        .log
        .configure(|settings| {
            settings.max_size = Some(MAX_SIZE);
            settings.alarms = vec![90, 50];
            settings.when_full = WhenFull::Wrap;
            settings.lifetime = Some(Duration::new(90_000, 1));
            settings.stop = Some(SystemTime::now());
            settings.schedule = "Mon-Fri 09:00-17:00 Asia/Tokyo".parse().ok();
            settings.durability = Durability::OnRequest;
            settings.id_window = SHORT;
        })
        .unwrap();
    let settings = fixture.log.status().unwrap().settings;
    assert!(settings.schedule.is_some() && settings.alarms == [50, 90]);
    let refusal = fixture.log.configure(|settings| settings.alarms.push(101)).unwrap_err();
    assert!(refusal.to_string().contains("101%"));
    assert_eq!(Log::open(fixture.log.path()).unwrap().status().unwrap().settings, settings);
}

#[test]
fn a_log_publishes_what_happens_to_it_in_any_process() {
    let fixture = Fixture::new();
    let mut events: LogEventsConsumer = fixture.node.consumer(EVENTS_SUBJECT).open().unwrap();
    let mut next = || match events.recv_timeout(LONG).unwrap().event() {
        LogEventsEvent::Created { log } => format!("created {log}"),
        LogEventsEvent::ThresholdCrossed { percent, .. } => format!("{percent}%"),
        LogEventsEvent::SettingChanged { setting, old, new, .. } => format!("{setting} {old} {new}"),
        LogEventsEvent::StateChanged { state, .. } => state.to_string(),
        other => format!("{other:?}"),
    };
    fixture.log.publish_events(&fixture.node).unwrap();
    let other = Log::open(fixture.log.path()).unwrap();
    other
        .configure(|settings| {
            settings.max_size = Some(MAX_SIZE);
            settings.alarms = vec![50, 100];
        })
        .unwrap();
    while fixture.write(0..4, 1000).is_ok() {}
    other.lock().unwrap();
    for expected in
        ["created test", "max_size none 262144", "alarms none 50,100", "50%", "100%", "full", "locked"]
    {
        assert_eq!(next(), expected);
    }
    drop(other);
    assert_eq!(Log::list(fixture.folder.path()).unwrap(), [fixture.log.path()]);
    fixture.log.destroy().unwrap();
    assert_eq!(
        (next(), fixture.folder.path().read_dir().unwrap().count()),
        (r#"Deleted { log: "test" }"#.into(), 0)
    );
}

#[test]
fn records_that_expired_while_the_log_was_closed_make_room_and_go_with_a_delete() {
    for deletes in [false, true] {
        let mut fixture = Fixture::new();
        fixture.log.configure(|settings| settings.max_size = Some(MAX_SIZE)).unwrap();
        while fixture.write(0..4, 1000).is_ok() {}
        // This handle has no thread that would remove them.
        fixture.log = Log::open(fixture.log.path()).unwrap();
        let shorten = "UPDATE log SET settings = replace(settings, 'lifetime=none', 'lifetime=1ns')";
        rusqlite::Connection::open(fixture.log.path()).unwrap().execute_batch(shorten).unwrap();
        if deletes {
            fixture.log.query().delete().unwrap();
            assert_eq!(fixture.log.status().unwrap().records, 0);
        }
        assert!(fixture.write(0..1, 1000).is_ok());
    }
}
