//! Prints what each operation of a log costs at one size and at ten times that.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use fanfare::{EventOptions, Node, RawEvent, StructuredEvent, StructuredSupplier};
use fanfare_log::{Durable, Log, Speed, WhenFull};

const TIMEOUT: Duration = Duration::from_secs(120);
const ROUNDS: usize = 3;

/// The smaller sizes.
const RECORDS: u64 = 100_000;
const IDS: u64 = 50_000;
const DEAD_LETTERS: u64 = 10_000;
const NAMES: u64 = 100;

#[fanfare::interface]
trait Ticks {
    fn tick(&mut self, number: u64, bid: f64, ask: f64, size: u64);
}

impl Ticks for u64 {
    fn tick(&mut self, _: u64, _: f64, _: f64, _: u64) {
        *self += 1;
    }
}

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// One round at one size.
struct Run<'a> {
    folder: &'a Path,
    node: Node,
    scale: u64,
    costs: Vec<(&'static str, Duration)>,
}

impl Run<'_> {
    fn time<T, E>(&mut self, operation: &'static str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let started = Instant::now();
        let result = work();
        self.costs.push((operation, started.elapsed()));
        result
    }

    fn log(&self, name: &str) -> Outcome<Log> {
        Ok(Log::create(self.folder.join(name))?)
    }
}

fn publish(node: &Node, count: u64, has_ids: bool) -> Outcome {
    let mut ticks: TicksSupplier = node.supplier("ticks").persistent(1).open()?;
    for number in 0..count {
        let options =
            if has_ids { EventOptions::new().with_id(number.to_le_bytes()) } else { EventOptions::new() };
        ticks.with(options).tick(number, 100.0, 100.5, number % 1000)?;
    }
    ticks.close()?;
    Ok(())
}

fn consume(node: &Node, count: u64) -> Outcome {
    let (mut consumer, mut handled) = (Durable::new(node, "bench", "ticks").open::<TicksConsumer>()?, 0);
    while handled < count {
        assert_ne!(consumer.dispatch(&mut handled, TIMEOUT)?, 0);
    }
    Ok(consumer.close()?)
}

fn records(run: &mut Run<'_>) -> Outcome {
    let (log, node, count) = (run.log("records")?, run.node.clone(), RECORDS * run.scale);
    let recorder = log.record(&node, "ticks").start()?;
    run.time("records: record", || publish(&node, count, false))?;
    run.time("records: deliver by a durable name", || consume(&node, count))?;
    recorder.stop()?;

    let scan = |query: fanfare_log::Query| query.records().map(Iterator::count);
    run.time("records: open, and read the status", || Log::open(log.path())?.status())?;
    run.time("records: scan with a filter", || scan(log.query().filter("size = 7")))?;
    run.time("records: read backwards", || scan(log.query().backwards()))?;
    run.time("records: find one by id", || log.get(count / 2))?;
    run.time("records: find one by time", || scan(log.query().since(SystemTime::UNIX_EPOCH).limit(1)))?;
    let mut supplier: StructuredSupplier = node.supplier("again").open()?;
    run.time("records: replay", || log.query().records()?.replay(&mut supplier, Speed::Full))?;
    let copy = run.folder.join("copy");
    run.time("records: back up", || log.backup(&copy))?;
    run.time("records: delete every other", || log.query().filter("number / 2 * 2 = number").delete())?;
    run.time("records: delete the rest", || log.query().delete())?;
    let shrink = |settings: &mut fanfare_log::Settings| {
        settings.max_size = Some(1 << 16);
        settings.when_full = WhenFull::Wrap;
    };
    run.time("records: wrap to a small size", || Log::open(&copy)?.configure(shrink))?;

    let event = RawEvent::new("ticks", &StructuredEvent::default().with_field("number", 1))?;
    let batch = vec![event; 100];
    run.time("records: write directly", || {
        (0..count / 100).try_for_each(|_| log.write_all(&batch).map(drop))
    })?;
    run.time("records: expire", || {
        log.configure(|settings| settings.lifetime = Some(Duration::from_nanos(1)))?;
        log.query().delete()
    })?;
    Ok(())
}

fn ids(run: &mut Run<'_>) -> Outcome {
    let (log, node, count) = (run.log("ids")?, run.node.clone(), IDS * run.scale);
    let recorder = log.record(&node, "ticks").start()?;
    run.time("ids: record", || publish(&node, count, true))?;
    recorder.stop()?;
    let _recorder = run.time("ids: start a recorder", || log.record(&node, "ticks").start())?;
    run.time("ids: drop every resend", || publish(&node, count, true))?;
    assert_eq!(log.status()?.repeats, count);
    run.time("ids: forget", || log.configure(|settings| settings.id_window = Duration::from_nanos(1)))?;
    Ok(())
}

fn dead_letters(run: &mut Run<'_>) -> Outcome {
    let (log, node, count) = (run.log("letters")?, run.node.clone(), DEAD_LETTERS * run.scale);
    let _recorder = log.record(&node, "ticks").start()?;
    publish(&node, count, false)?;
    let reject_all = || {
        let mut consumer =
            Durable::new(&node, "bench", "ticks").on_dead_letter(|_| {}).open::<TicksConsumer>()?;
        for round in (0..count).step_by(250) {
            let batch: Result<Vec<_>, _> = (round..count.min(round + 250)).map(|_| consumer.recv()).collect();
            batch?.into_iter().for_each(|delivery| delivery.reject("bad"));
        }
        consumer.flush(TIMEOUT)
    };
    run.time("dead letters: make", reject_all)?;
    run.time("dead letters: list, with their records", || {
        let ids: Vec<u64> = log.dead_letters("bench")?.flatten().map(|letter| letter.id).collect();
        assert_eq!(ids.len() as u64, count);
        ids.chunks(64).try_for_each(|page| log.query().get_each(page).map(drop))
    })?;
    run.time("dead letters: discard a quarter", || log.discard_dead_letters("bench", ..=count / 4))?;
    run.time("dead letters: delete a quarter's records", || log.query().ids(count / 4..=count / 2).delete())?;
    let resent = run.time("dead letters: resend half", || log.resend_dead_letters("bench", ..))?;
    run.time("dead letters: deliver those", || consume(&node, resent))
}

fn names(run: &mut Run<'_>) -> Outcome {
    let (log, node) = (run.log("names")?, run.node.clone());
    let names: Vec<_> = (0..NAMES * run.scale).map(|index| format!("name-{index}")).collect();
    let _recorder = log.record(&node, "ticks").start()?;
    let subscribe = |name| Durable::new(&node, name, "ticks").open::<TicksConsumer>()?.close();
    run.time("names: subscribe", || names.iter().try_for_each(subscribe))?;
    run.time("names: record 10,000 events", || publish(&node, 10_000, false))?;
    run.time("names: list", || log.subscriptions())?;
    run.time("names: delete those events unread", || log.query().delete())?;
    run.time("names: unsubscribe", || names.iter().try_for_each(|name| log.unsubscribe(name)))?;
    Ok(())
}

fn measure(scale: u64) -> Outcome<Vec<(&'static str, Duration)>> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let settings = Node::builder().domain(format!("costs-{}", std::process::id()));
    let node = settings.stall_timeout(TIMEOUT).close_timeout(TIMEOUT).open()?;
    node.settle();
    let mut run = Run { folder: folder.path(), node, scale, costs: Vec::new() };
    for part in [records, ids, dead_letters, names] {
        part(&mut run)?;
    }
    Ok(run.costs)
}

fn main() -> Outcome {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| Ok([measure(1)?, measure(10)?])).collect::<Outcome<_>>()?;
    println!(
        "{RECORDS} records, {IDS} ids, {DEAD_LETTERS} dead letters or {NAMES} names; the median of {ROUNDS} rounds\n"
    );
    println!("| Operation | ms | At ten times the size | Ratio |\n|---|---|---|---|");
    for (index, (operation, _)) in rounds[0][0].iter().enumerate() {
        let [small, large] = [0, 1].map(|size| {
            let mut costs: Vec<_> = rounds.iter().map(|round| round[size][index].1).collect();
            costs.sort_unstable();
            costs[ROUNDS / 2].as_secs_f64() * 1e3
        });
        println!("| {operation} | {small:.1} | {large:.1} | {:.1} |", large / small);
    }
    Ok(())
}
