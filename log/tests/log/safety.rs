//! Deletions that erase and make sense, and what a loss of power or a wrong clock leaves behind.

use std::time::{Duration, SystemTime};

use fanfare::StructuredEvent;
use fanfare_log::{ErrorKind, Log};

use crate::support::*;

#[test]
fn deleted_text_is_in_none_of_the_logs_files() {
    let fixture = Fixture::new();
    let is_on_disk = |text: &[u8]| {
        // Closing one of these files drops SQLite's locks on it, which no other process needs here.
        let mut files = fixture
            .folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| bytes.windows(text.len()).any(|window| window == text))
    };
    let event = |name: &str| StructuredEvent::default().with_field("name", name).with_body(name.repeat(2000));
    let events =
        ["Alice", "Bob", "Carol"].map(|name| fanfare::RawEvent::new("people", &event(name)).unwrap());
    fixture.log.write_all(&events[..2]).unwrap();
    fixture.log.write_all(&events[2..]).unwrap();

    assert_eq!(fixture.log.query().filter("name <> 'Bob'").delete(), Ok(2));
    assert_eq!([&b"Alice"[..], b"Bob", b"Carol"].map(is_on_disk), [false, true, false]);
}

#[test]
fn a_deletion_compares_a_time_with_its_text() {
    let fixture = Fixture::new();
    fixture.write(0..3, 0).unwrap();
    assert_eq!(fixture.log.query().filter("NOT $record_time > '2020-01-01T00:00:00Z'").delete(), Ok(0));
    assert_eq!(fixture.log.query().filter("$record_time > '2020-01-01'").delete(), Ok(3));
}

#[test]
fn a_deletion_through_a_senseless_comparison_deletes_nothing() {
    let fixture = Fixture::new();
    fixture.write(0..3, 0).unwrap();
    fixture.log.write("ticks", &StructuredEvent::default().with_field("n", "5")).unwrap();
    for filter in ["NOT n > 3", "NOT $record_time > 'yesterday'", "NOT $record_id = '2'"] {
        assert_eq!(
            fixture.log.query().filter(filter).delete().unwrap_err().kind(),
            ErrorKind::Invalid,
            "{filter}"
        );
    }
    assert_eq!(fixture.log.status().unwrap().records, 4);
}

#[test]
#[cfg(target_os = "linux")]
fn after_a_loss_of_power_no_id_is_used_again() {
    let fixture = Fixture::new();
    fixture.write(0..2, 0).unwrap();
    fixture.log.flush().unwrap();
    let synced = fixture.folder.path().join("synced.db");
    fixture.log.backup(&synced).unwrap();
    let unsynced_ids = fixture.write(2..5, 0).unwrap();

    // The copy is what the disk had, and the host has started again since.
    rusqlite::Connection::open(&synced).unwrap().execute_batch("UPDATE log SET boot = 'earlier'").unwrap();
    let id = Log::open(synced).unwrap().write("ticks", &StructuredEvent::default()).unwrap();
    assert!(id >= unsynced_ids.end, "{id}");
}

#[test]
fn times_recover_from_a_clock_that_was_a_year_ahead() {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let fixture = Fixture::new();
    fixture.write(0..1, 0).unwrap();
    fixture.tamper(&format!("UPDATE log SET last_time = last_time + {}", YEAR.as_nanos()));

    let before = SystemTime::now();
    fixture.write(1..2, 0).unwrap();
    assert!(fixture.log.get(2).unwrap().unwrap().time() <= SystemTime::now());
    assert_eq!(
        [numbers(fixture.log.query().until(before)), numbers(fixture.log.query().since(before))],
        [[0], [1]]
    );
}

#[test]
fn the_status_counts_no_record_that_has_expired() {
    let mut fixture = Fixture::new();
    fixture.write(0..5, 0).unwrap();
    // This handle has no thread that would remove them.
    fixture.log = Log::open(fixture.log.path()).unwrap();
    fixture.tamper("UPDATE log SET settings = replace(settings, 'lifetime=none', 'lifetime=1ns')");
    let status = fixture.log.status().unwrap();
    assert_eq!((status.records, status.ids, status.oldest), (0, 6..6, None));
}
