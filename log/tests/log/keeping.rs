//! Sizes, lifetimes, hours, and the events that a log publishes of them.

use std::time::{Duration, SystemTime};

use fanfare_log::{
    Durability, EVENTS_SUBJECT, ErrorKind, Log, LogEventsConsumer, LogEventsEvent, State, WhenFull,
};

use crate::support::*;

const MAX: u64 = 256 * 1024;

#[test]
fn a_log_that_halts_refuses_records_until_some_are_deleted() {
    let scene = Scene::new();
    scene.log.configure(|settings| settings.max_size = Some(MAX)).unwrap();
    let stored = (0..1000).take_while(|n| scene.write(*n..n + 1, 1000).is_ok()).count() as u64;
    let status = scene.log.status().unwrap();
    assert!(status.state == State::Full && status.size <= MAX + 8192 && stored > 150, "{status:?}");
    assert_eq!(scene.write(0..1, 0).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(numbers(scene.log.query()), all(0..stored));
    scene.log.query().ids(..100).delete().unwrap();
    assert!(scene.write(0..1, 1000).is_ok());
}

#[test]
fn a_log_that_wraps_keeps_the_newest_records_in_a_file_of_about_its_size() {
    let scene = Scene::new();
    scene
        .log
        .configure(|settings| (settings.max_size, settings.when_full) = (Some(MAX), WhenFull::Wrap))
        .unwrap();
    let recorder = scene.recorder();
    scene.publish(0..100_000);
    drop(recorder);
    let kept = numbers(scene.log.query());
    assert!(kept.len() > 5000 && kept == all(kept[0]..100_000), "{}", kept.len());
    scene.log.configure(|settings| settings.max_size = Some(MAX / 2)).unwrap();
    assert!(scene.log.status().unwrap().size <= MAX / 2);
    let path = scene.log.path().to_owned();
    drop(scene.log);
    assert!(path.metadata().unwrap().len() < MAX + 96 * 1024);
}

#[test]
fn records_expire_with_no_write_to_prompt_it() {
    let scene = Scene::new();
    scene.log.configure(|settings| settings.lifetime = Some(SHORT)).unwrap();
    scene.write(0..10, 0).unwrap();
    eventually(|| scene.log.status().unwrap().records == 0);
}

#[test]
fn a_log_that_is_off_duty_skips_events_and_calls_that_no_loss() {
    let scene = Scene::new();
    scene.log.configure(|settings| settings.start = Some(SystemTime::now() + 10 * LONG)).unwrap();
    let _recorder = scene.recorder();
    let mut ticks: TicksSupplier = scene.node.supplier("ticks").open().unwrap();
    send(&mut ticks, 0..4);
    eventually(|| scene.log.status().unwrap().skipped == 4);
    scene.log.configure(|settings| settings.start = Some(SystemTime::now() + SHORT)).unwrap();
    eventually(|| !scene.log.status().unwrap().is_off_duty);
    send(&mut ticks, 4..5);
    eventually(|| numbers(scene.log.query()) == [4]);
    assert_eq!(scene.gaps(), []);
}

#[test]
fn settings_survive_a_restart_and_bad_ones_change_nothing() {
    let scene = Scene::new();
    scene
        .log
        .configure(|settings| {
            (settings.max_size, settings.alarms, settings.when_full) =
                (Some(MAX), vec![90, 50], WhenFull::Wrap);
            (settings.lifetime, settings.stop) = (Some(Duration::new(90_000, 1)), Some(SystemTime::now()));
            settings.schedule = "Mon-Fri 09:00-17:00 Asia/Tokyo".parse().ok();
            (settings.durability, settings.id_window) = (Durability::OnRequest, SHORT);
        })
        .unwrap();
    let settings = scene.log.status().unwrap().settings;
    assert!(settings.schedule.is_some() && settings.alarms == [50, 90]);
    let refusal = scene.log.configure(|settings| settings.alarms.push(101)).unwrap_err();
    assert!(refusal.to_string().contains("101%"));
    assert_eq!(Log::open(scene.log.path()).unwrap().status().unwrap().settings, settings);
}

#[test]
fn a_log_publishes_what_happens_to_it_in_any_process() {
    let scene = Scene::new();
    let mut events: LogEventsConsumer = scene.node.consumer(EVENTS_SUBJECT).open().unwrap();
    let mut next = || match events.recv_timeout(LONG).unwrap().event() {
        LogEventsEvent::Created { log } => format!("created {log}"),
        LogEventsEvent::ThresholdCrossed { percent, .. } => format!("{percent}%"),
        LogEventsEvent::SettingChanged { setting, old, new, .. } => format!("{setting} {old} {new}"),
        LogEventsEvent::StateChanged { state, .. } => state.to_string(),
        other => format!("{other:?}"),
    };
    scene.log.publish_events(&scene.node).unwrap();
    let other = Log::open(scene.log.path()).unwrap();
    other.configure(|settings| (settings.max_size, settings.alarms) = (Some(MAX), vec![50, 100])).unwrap();
    while scene.write(0..4, 1000).is_ok() {}
    other.lock().unwrap();
    for expected in
        ["created test", "max_size none 262144", "alarms none 50,100", "50%", "100%", "full", "locked"]
    {
        assert_eq!(next(), expected);
    }
    drop(other);
    assert_eq!(Log::list(scene.folder.path()).unwrap(), [scene.log.path()]);
    scene.log.destroy().unwrap();
    assert_eq!(
        (next(), scene.folder.path().read_dir().unwrap().count()),
        (r#"Deleted { log: "test" }"#.into(), 0)
    );
}

#[test]
fn records_that_expired_while_the_log_was_closed_make_room_and_go_with_a_delete() {
    for deletes in [false, true] {
        let mut scene = Scene::new();
        scene.log.configure(|settings| settings.max_size = Some(MAX)).unwrap();
        while scene.write(0..4, 1000).is_ok() {}
        // This handle has no thread that would remove them.
        scene.log = Log::open(scene.log.path()).unwrap();
        let shorten = "UPDATE log SET settings = replace(settings, 'lifetime=none', 'lifetime=1ns')";
        rusqlite::Connection::open(scene.log.path()).unwrap().execute_batch(shorten).unwrap();
        if deletes {
            scene.log.query().delete().unwrap();
            assert_eq!(scene.log.status().unwrap().records, 0);
        }
        assert!(scene.write(0..1, 1000).is_ok());
    }
}
