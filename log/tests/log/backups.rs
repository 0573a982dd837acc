//! Copies of a log.

use std::sync::atomic::{AtomicBool, Ordering};

use fanfare::SyncError;
use fanfare_log::{ErrorKind, Log};

use crate::support::*;

#[test]
fn a_backup_of_a_busy_log_ends_and_is_one_moment_of_it() {
    let fixture = Fixture::new();
    let copy = fixture.folder.path().join("copy.db");
    fixture.write(0..1000, 1000).unwrap();
    let is_copied = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (1000..100_000).take_while(|_| !is_copied.load(Ordering::Relaxed)) {
                fixture.write(n..n + 1, 0).unwrap();
            }
        });
        eventually(|| fixture.log.status().unwrap().records > 1000);
        fixture.log.backup(&copy).unwrap();
        is_copied.store(true, Ordering::Relaxed);
    });

    let copied = Log::open(&copy).unwrap();
    let records = copied.status().unwrap().records;
    assert!(records > 1000 && numbers(copied.query()) == all(0..records));
    assert_eq!(fixture.log.backup(&copy).unwrap_err().kind(), ErrorKind::Exists);
}

#[test]
fn a_copy_is_another_log_with_the_same_positions() {
    let fixture = Fixture::new();
    let _original = fixture.recorder();
    fixture.publish(0..2);
    let mut consumer = open(durable(&fixture));
    next(&mut consumer).ack();
    consumer.close().unwrap();
    let path = fixture.folder.path().join("copy.db");
    fixture.log.backup(&path).unwrap();

    let mut ticks: TicksSupplier = fixture.node.supplier("ticks").persistent(2).open().unwrap();
    send(&mut ticks, 2..3);
    assert!(matches!(ticks.sync(SHORT), Err(SyncError::TooFewRecorders { .. })));
    let copy = Log::open(path).unwrap();
    let _second = copy.record(&fixture.node, "ticks.#").start().unwrap();
    assert_eq!(ticks.sync(LONG), Ok(()));

    assert!(durable(&fixture).open::<TicksConsumer>().unwrap_err().to_string().contains("several logs"));
    assert_eq!(handle(&mut open(durable(&fixture).log("copy")), 2), [1, 2]);
}
