//! Files that are old, newer, foreign or damaged.

use fanfare_log::{Durable, ErrorKind, Log, WhenFull};
use rusqlite::Connection;

use crate::support::*;

/// A version that wrote format 1 made this file, which never changes.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1.db");

#[test]
fn a_log_of_format_1_opens_whole_and_goes_on() {
    let mut fixture = Fixture::new();
    let path = fixture.folder.path().join("old.db");
    std::fs::copy(FORMAT_1, &path).unwrap();
    fixture.log = Log::open(path).unwrap();
    assert_eq!(
        (numbers(fixture.log.query()), numbers(fixture.log.query().filter("by = 'ops'"))),
        (all(0..5), vec![4])
    );
    assert_eq!(fixture.log.status().unwrap().settings.when_full, WhenFull::Wrap);
    assert_eq!(
        fixture.log.dead_letters("reader").unwrap().map(|letter| letter.unwrap().reason).collect::<Vec<_>>(),
        ["bad"]
    );
    let _recorder = fixture.recorder();
    let mut handled = Vec::new();
    fixture.publish(5..6);
    let mut consumer =
        Durable::new(&fixture.node, "reader", "ticks").filter("n < 9").open::<TicksConsumer>().unwrap();
    while handled.len() < 3 {
        assert_ne!(consumer.dispatch(&mut handled, LONG), Ok(0));
    }
    assert_eq!(handled, [2, 3, 5]);
}

#[test]
fn a_newer_log_and_a_file_that_is_no_log_are_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let [newer, other, text] = ["newer.db", "other.db", "text.db"].map(|name| folder.path().join(name));
    drop(Log::create(&newer).unwrap());
    Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 3").unwrap();
    Connection::open(&other).unwrap().execute_batch("CREATE TABLE log (id)").unwrap();
    for content in ["x", "{\"n\":1}\n".repeat(1000).as_str()] {
        std::fs::write(&text, content).unwrap();
        for (path, kind) in
            [(&newer, ErrorKind::NewerFormat), (&other, ErrorKind::NotALog), (&text, ErrorKind::NotALog)]
        {
            let before = std::fs::read(path).unwrap();
            assert_eq!(
                [Log::open(path), Log::create(path), Log::open_or_create(path)]
                    .map(|log| log.unwrap_err().kind()),
                [kind; 3]
            );
            assert!(std::fs::read(path).unwrap() == before);
        }
    }
    assert_eq!((folder.path().read_dir().unwrap().count(), Log::list(folder.path())), (3, Ok(vec![newer])));
    assert_eq!(Log::open(folder.path()).unwrap_err().kind(), ErrorKind::NotALog);
    assert_eq!(
        Log::open_or_create(folder.path().join("no/such.db")).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert!(Log::create(folder.path().join("file:a?mode=ro #%é")).unwrap().path().is_file());
}

#[test]
fn a_damaged_block_is_named_and_all_others_can_be_read_delivered_and_it_can_be_deleted() {
    let fixture = Fixture::new();
    for block in 0..3 {
        fixture.write(block * 10..block * 10 + 10, 0).unwrap();
    }
    let damage = "UPDATE blocks SET data = CAST(replace(data, 'Ticks', 'Tacks') AS BLOB) WHERE last_id = 20";
    Connection::open(fixture.log.path()).unwrap().execute_batch(damage).unwrap();
    for query in [fixture.log.query(), fixture.log.query().backwards()] {
        let (good, bad): (Vec<_>, Vec<_>) = query.records().unwrap().partition(Result::is_ok);
        assert!(
            good.len() == 20
                && matches!(&bad[..], [Err(error)] if error.to_string().contains("records 11 to 20 is damaged"))
        );
    }
    let _recorder = fixture.recorder();
    let mut consumer =
        Durable::new(&fixture.node, "reader", "ticks").open::<fanfare::StructuredConsumer>().unwrap();
    let delivered = [(); 20].map(|()| consumer.recv_timeout(LONG).unwrap().unwrap());
    assert_eq!((delivered[10].id(), consumer.lost()), (21, 10));
    assert_eq!(fixture.log.query().ids(11..=20).delete(), Ok(10));
    assert_eq!(numbers(fixture.log.query()).len(), 20);
}

#[test]
fn no_change_to_the_files_bytes_gives_a_panic_or_a_wrong_event() {
    let fixture = Fixture::new();
    for block in 0..6 {
        fixture.write(block * 50..block * 50 + 50, 100).unwrap();
    }
    let path = fixture.log.path().to_owned();
    let mut random = fastrand::Rng::with_seed(1);
    let mut noticed = 0;
    drop(fixture.log);
    let sound = std::fs::read(&path).unwrap();
    for round in 0..300 {
        let mut bytes = sound.clone();
        for _ in 0..4 {
            bytes[random.usize(..sound.len())] ^= 1 << random.u8(..8);
        }
        if round % 10 == 0 {
            bytes.truncate(random.usize(1..sound.len()));
        }
        std::fs::write(&path, bytes).unwrap();
        let records = Log::open(&path).and_then(|log| log.status().and(log.query().records()));
        let (good, bad): (Vec<_>, Vec<_>) = records
            .map_or_else(|error| vec![Err(error)], Iterator::collect)
            .into_iter()
            .partition(Result::is_ok);
        for record in good.iter().flatten() {
            assert_eq!(record.event().to_structured().unwrap().fields()["n"], record.id() - 1);
        }
        assert!(good.len() == 300 || !bad.is_empty(), "round {round}: {} records and no error", good.len());
        if !bad.is_empty() {
            noticed += 1;
        }
    }
    assert!(noticed > 100);
}

fn format_of(log: &Log) -> u32 {
    Connection::open(log.path()).unwrap().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_log_of_format_1_is_migrated_only_by_a_write_and_reads_the_same_afterwards() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.db");
    std::fs::copy(FORMAT_1, &path).unwrap();
    let log = Log::open(path).unwrap();
    let describe = || {
        let records: Vec<_> = log.query().records().unwrap().map(Result::unwrap).collect();
        let events: Vec<_> = records
            .iter()
            .map(|record| (record.id(), record.time(), record.event().to_structured()))
            .collect();
        let letters: Vec<_> = log.dead_letters("reader").unwrap().collect();
        let status = log.status().unwrap();
        format!("{:?}", (events, letters, log.subscriptions(), status.ids, status.records, status.settings))
    };

    let before = describe();
    assert_eq!(format_of(&log), 1);
    log.flush().unwrap();
    assert_eq!((format_of(&log), describe()), (2, before));
}

#[test]
fn many_threads_can_create_one_log_at_once() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..10 {
        let path = folder.path().join(format!("{round}.db"));
        let start = std::sync::Barrier::new(6);
        let create = || {
            start.wait();
            Log::open_or_create(&path).unwrap().write("a", &Default::default()).unwrap();
        };
        std::thread::scope(|scope| {
            [(); 6].map(|()| scope.spawn(create)).map(|thread| thread.join().unwrap())
        });
        assert_eq!(Log::open(&path).unwrap().status().unwrap().records, 6);
    }
}
