//! Suppliers that wait until recorders have synced their events.

use std::time::Duration;

use fanfare::{EventOptions, Notice, SendError, SyncError};
use fanfare_log::Log;

use crate::support::*;

#[test]
fn events_are_kept_for_a_recorder_that_comes_later_or_restarts() {
    let scene = Scene::new();
    let mut ticks = scene.persistent();
    send(&mut ticks, 0..1000);
    assert!(matches!(ticks.sync(SHORT), Err(SyncError::TooFewRecorders { unsynced: 1000, found: 0, .. })));
    let recorder = scene.recorder();
    assert_eq!((block_on(ticks.sync_async(LONG)), ticks.stats().unsynced), (Ok(()), 0));
    send(&mut ticks, 1000..2000);
    drop(recorder);
    send(&mut ticks, 2000..3000);
    // This one shares its node with a consumer that has had those events already.
    let _consumer: TicksConsumer = scene.node.consumer("ticks").open().unwrap();
    let _recorder = scene.log.record(&scene.node, "ticks").start().unwrap();
    ticks.close().unwrap();
    assert_eq!((numbers(scene.log.query()), scene.gaps()), (all(0..3000), vec![]));
}

#[test]
fn one_log_counts_once_however_often_its_recorder_restarts_and_drops_the_repeats() {
    let scene = Scene::new();
    let mut ticks: TicksSupplier = scene.node.supplier("ticks").persistent(2).open().unwrap();
    let recorder = scene.recorder();
    send(&mut ticks, 0..10);
    eventually(|| scene.log.status().unwrap().records == 10);
    drop(recorder);
    let _recorder = scene.recorder();
    eventually(|| scene.log.status().unwrap().repeats == 10);
    assert!(matches!(
        block_on(ticks.sync_async(SHORT)),
        Err(SyncError::TooFewRecorders { wanted: 2, found: 1, .. })
    ));
    let second = Log::create(scene.folder.path().join("second.db")).unwrap();
    let _second = second.record(&scene.node, "#").start().unwrap();
    assert_eq!(ticks.sync(LONG), Ok(()));
    assert_eq!([numbers(scene.log.query()), numbers(second.query())], [all(0..10), all(0..10)]);
}

#[test]
fn a_log_that_refuses_says_why_and_gets_the_events_in_order_when_it_can() {
    let scene = Scene::new();
    scene.log.configure(|settings| settings.max_size = Some(64 * 1024)).unwrap();
    let (_recorder, mut ticks) = (scene.recorder(), scene.persistent());
    send(&mut ticks, 0..20_000);
    assert!(ticks.sync(LONG).unwrap_err().to_string().contains("the log is full"));
    scene.log.configure(|settings| settings.max_size = Some(128 * 1024)).unwrap();
    eventually(|| scene.log.status().is_ok_and(|status| status.is_full && status.size > 100_000));
    send(&mut ticks, 20_000..20_010);
    scene.log.configure(|settings| settings.max_size = None).unwrap();
    eventually(|| ticks.sync(LONG).is_ok());
    assert_eq!((numbers(scene.log.query()), scene.gaps()), (all(0..20_010), vec![]));
}

#[test]
fn an_event_that_the_logs_filter_leaves_out_is_never_called_synced() {
    let scene = Scene::new();
    let (_recorder, mut ticks) =
        (scene.log.record(&scene.node, "ticks").filter("n <> 3").start().unwrap(), scene.persistent());
    send(&mut ticks, 0..4);
    assert!(matches!(ticks.sync(LONG), Err(SyncError::LeftOut { sequence: 4, .. })));
    send(&mut ticks, 4..6);
    assert_eq!((ticks.sync(LONG), numbers(scene.log.query())), (Ok(()), vec![0, 1, 2, 4, 5]));
}

#[test]
fn a_resend_with_the_same_id_is_dropped_within_the_window_and_across_restarts() {
    let scene = Scene::new();
    let resend = |n| {
        let (_recorder, mut ticks) = (scene.recorder(), scene.persistent());
        ticks.with(EventOptions::new().with_id("order 1")).tick(n).unwrap();
        ticks.with(EventOptions::new().with_id(n.to_le_bytes())).tick(10 + n).unwrap();
        ticks.close().unwrap();
    };
    resend(1);
    resend(2);
    scene.log.configure(|settings| settings.id_window = Duration::from_nanos(1)).unwrap();
    resend(3);
    assert_eq!(numbers(scene.log.query()), [1, 11, 12, 3, 13]);
}

#[test]
fn with_no_recorder_sends_stop_at_the_limit_and_the_close_says_what_is_not_synced() {
    let scene = Scene::new();
    let mut ticks: TicksSupplier =
        scene.node.supplier("ticks").persistent(1).close_timeout(SHORT).open().unwrap();
    let blob = vec![0; 1 << 20];
    scene.node.settle();
    (0..64).for_each(|n| ticks.timeout(LONG).blob(n, &blob).unwrap());
    assert_eq!(ticks.timeout(SHORT).tick(0), Err(SendError::TimedOut));
    assert!(matches!(
        ticks.close().unwrap_err().unsynced(),
        Some(SyncError::TooFewRecorders { unsynced: 64, .. })
    ));
    assert!(scene.node.notices().any(|notice| matches!(notice, Notice::Unsynced { .. })));
    assert_eq!(
        scene.node.supplier("ticks").open::<TicksSupplier>().unwrap().sync(LONG),
        Err(SyncError::NotPersistent)
    );
}

#[test]
fn the_same_id_on_another_subject_is_another_event() {
    let scene = Scene::new();
    let _recorder = scene.recorder();
    for (n, subject) in [(0, "ticks.a"), (1, "ticks.b"), (2, "ticks.a")] {
        let mut ticks: TicksSupplier = scene.node.supplier(subject).persistent(1).open().unwrap();
        ticks.with(EventOptions::new().with_id("1")).tick(n).unwrap();
        ticks.close().unwrap();
    }
    assert_eq!(numbers(scene.log.query()), [0, 1]);
}

#[cfg(unix)]
#[test]
fn nothing_is_called_synced_once_the_logs_file_has_been_removed() {
    let scene = Scene::new();
    let (_recorder, mut ticks) = (scene.recorder(), scene.persistent());
    std::fs::remove_file(scene.log.path()).unwrap();
    send(&mut ticks, 0..1);
    assert!(ticks.sync(LONG).unwrap_err().to_string().contains("removed or replaced"));
}
