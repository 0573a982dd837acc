//! A log of format 1 whose migration is cut short. `FANFARE_TEST_OLD_LOG` names another such log than the tests' own.

use std::path::{Path, PathBuf};
use std::time::Instant;

use fanfare_log::Log;
use fanfare_test_process::Signal;

use crate::log::{check_integrity, folder, kills, mount, start};
use crate::network::on_lan;

/// Makes a log of format 1 in `folder`, with enough dead letters and ids for its migration to take a while.
fn old_log(folder: &Path) -> PathBuf {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/../../log/tests/format-1.db");
    let path = folder.join("old.db");
    std::fs::copy(std::env::var("FANFARE_TEST_OLD_LOG").unwrap_or(own.to_owned()), &path).unwrap();
    let fill = "
        CREATE TEMP TABLE numbers AS
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000) SELECT n FROM numbers;
        INSERT INTO dead_letters SELECT 1000000 + n, (SELECT min(name) FROM subscriptions), n, 5, 'bad' FROM numbers;
        INSERT INTO event_ids SELECT randomblob(20), 4000000000000000000 FROM numbers;
    ";
    rusqlite::Connection::open(&path).unwrap().execute_batch(fill).unwrap();
    path
}

/// Everything that the log at `path` tells its user.
fn contents(path: &Path) -> String {
    let log = Log::open(path).unwrap();
    let describe = |record: fanfare_log::Record| {
        let (event, meta) = (record.event(), record.event().meta());
        let sender = (meta.subject(), meta.source(), meta.sequence(), meta.sent());
        format!("{:?}", (record.id(), record.time(), record.gap(), sender, event.to_structured()))
    };
    let records: Vec<_> = log.query().records().unwrap().map(|record| describe(record.unwrap())).collect();
    let names = log.subscriptions().unwrap();
    let letters: Vec<_> = names.iter().flat_map(|name| log.dead_letters(&name.name).unwrap()).collect();
    let status = log.status().unwrap();
    format!("{:?}", (records, names, letters, status.ids, status.settings))
}

fn format_of(path: &Path) -> usize {
    let file = rusqlite::Connection::open(path).unwrap();
    file.query_row("PRAGMA user_version", [], |row| row.get::<_, u8>(0)).unwrap().into()
}

#[test]
#[ignore = "needs a private LAN"]
fn a_log_is_whole_whenever_its_migration_is_killed() {
    on_lan("1", |lan| {
        let folder = folder("killed-migration");
        let (old, db) = (old_log(&folder), folder.join("log.db"));
        let expected = contents(&old);
        // The migration has begun to write once the write-ahead log is there.
        let begin = || {
            let wal = folder.join("log.db-wal");
            assert!(!wal.exists());
            std::fs::copy(&old, &db).unwrap();
            let process = start(lan, 1, "log flush", &db);
            let started = Instant::now();
            while !wal.exists() && started.elapsed().as_secs() < 2 {
                std::thread::yield_now();
            }
            (process, Instant::now())
        };
        let (whole, started) = begin();
        whole.wait().exits(0);
        let duration = started.elapsed();

        let (mut random, mut formats) = (fastrand::Rng::with_seed(7), [0; 3]);
        for round in 0..kills(10) {
            let (process, _) = begin();
            std::thread::sleep(duration.mul_f64(if round == 0 { 0.0 } else { random.f64() }));
            process.signal(Signal::KILL).wait();
            assert!(contents(&db) == expected, "round {round}");
            formats[format_of(&db)] += 1;

            Log::open(&db).unwrap().flush().unwrap();
            assert!(format_of(&db) == 2 && contents(&db) == expected, "round {round}");
            check_integrity(&db);
        }
        eprintln!(
            "{} kills came before the commit, and {} after it, within {duration:?}",
            formats[1], formats[2]
        );
        assert!(formats[1] > 0);
    });
}

#[test]
#[ignore = "needs a private LAN"]
fn a_log_is_whole_wherever_the_disk_fills_up_during_its_migration() {
    on_lan("1", |lan| {
        let folder = folder("full-migration");
        let old = old_log(&folder);
        let expected = contents(&old);
        let disk = folder.join("disk");
        std::fs::create_dir(&disk).unwrap();
        let db = disk.join("log.db");

        let mut failures = 0;
        for room in [0, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 2 << 20, 16 << 20] {
            mount(&format!("size={}", old.metadata().unwrap().len() + room), &disk);
            std::fs::copy(&old, &db).unwrap();
            let ended = start(lan, 1, "log flush", &db).finish();
            if ended.code != Some(0) {
                ended.exits(1).says("the disk is full");
                failures += 1;
            }
            assert!(contents(&db) == expected, "with {room} bytes of room");

            mount("remount,size=1g", &disk);
            start(lan, 1, "log flush", &db).finish().exits(0);
            assert!(format_of(&db) == 2 && contents(&db) == expected, "after {room} bytes of room");
        }
        assert!((4..7).contains(&failures), "{failures} migrations failed");
    });
}
