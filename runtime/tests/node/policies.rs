//! What a queue keeps, and in what order.

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use fanfare::{
    Discard, EventOptions, Node, Order, Received, RecvError, StructuredConsumer, StructuredEvent,
    StructuredSupplier, Suspend,
};
use fastrand::Rng;

use crate::support::*;

const ORDERS: [Order; 3] = [Order::Fifo, Order::Priority, Order::Deadline];
const DISCARDS: [Discard; 5] =
    [Discard::Never, Discard::Oldest, Discard::Newest, Discard::LowestPriority, Discard::EarliestDeadline];

#[derive(Clone, Copy)]
struct Tick {
    n: u64,
    priority: i16,
    /// The tick's time to live. Whole hours keep the order of the deadlines independent of how long the test
    /// takes.
    hours: Option<u64>,
}

impl Tick {
    fn random(n: u64, rng: &mut Rng) -> Self {
        // Half of the ticks come in runs without options, because such a run is sent and queued as one chunk.
        if n % 32 < 16 {
            return Self { n, priority: 0, hours: None };
        }
        Self { n, priority: rng.i16(-2..3), hours: rng.bool().then(|| 1 + n + 1000 * rng.u64(..4)) }
    }

    fn options(self) -> EventOptions {
        let ttl = self.hours.map_or(Duration::MAX, |hours| Duration::from_secs(3600 * hours));
        EventOptions::new().with_priority(self.priority).with_ttl(ttl)
    }
}

fn model(ticks: impl Iterator<Item = Tick>, capacity: usize, order: Order, discard: Discard) -> Vec<u64> {
    let (mut queue, deadline) = (Vec::new(), |tick: &Tick| tick.hours.unwrap_or(u64::MAX));
    for tick in ticks {
        queue.push(tick);
        let victim = match discard {
            _ if queue.len() <= capacity => None,
            Discard::Oldest => Some(0),
            Discard::Newest => Some(capacity),
            Discard::LowestPriority => (0..queue.len()).min_by_key(|at| queue[*at].priority),
            Discard::EarliestDeadline => (0..queue.len()).min_by_key(|at| deadline(&queue[*at])),
            _ => None,
        };
        victim.map(|at| queue.remove(at));
    }
    match order {
        Order::Priority => queue.sort_by_key(|tick| -tick.priority),
        Order::Deadline => queue.sort_by_key(deadline),
        _ => {}
    }
    queue.iter().map(|tick| tick.n).collect()
}

#[test]
fn consumers_with_every_order_and_discard_policy_share_a_stream_and_each_agrees_with_a_model() {
    let [here, there] = nodes(domain().filter_at_source(false));
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let ticks: Vec<_> = (0..rng.u64(1..300)).map(|n| Tick::random(n, rng)).collect();
        let open = |(order, discard)| {
            let (capacity, first) =
                (if discard == Discard::Never { 300 } else { rng.usize(1..40) }, rng.u64(..20));
            let builder = there.consumer("a").filter(format!("n >= {first}")).order(order).discard(discard);
            let expected = model(ticks.iter().copied().skip(first as usize), capacity, order, discard);
            (builder.capacity(capacity).open::<TicksConsumer>().unwrap(), expected, (order, discard))
        };
        let consumers: Vec<_> =
            ORDERS.into_iter().flat_map(|order| DISCARDS.map(|discard| (order, discard))).map(open).collect();
        let mut supplier: TicksSupplier = here.supplier("a").batch(50, LONG).open().unwrap();
        ticks.iter().for_each(|tick| supplier.with(tick.options()).tick(tick.n).unwrap());
        supplier.close().unwrap();
        for (mut consumer, expected, policy) in consumers {
            assert_eq!(drain(&mut consumer), expected, "seed {seed}, {policy:?}");
            assert_eq!((consumer.stats().sequenced, consumer.stats().lost), (ticks.len() as u64, 0));
        }
    }
}

#[test]
fn the_accounts_balance_at_every_moment_whatever_the_policy_and_the_events() {
    let [here, there] = nodes(domain().filter_at_source(false));
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut builder =
            there.consumer("a").order(rng.choice(ORDERS).unwrap()).discard(rng.choice(DISCARDS).unwrap());
        builder = builder.capacity(rng.usize(1..50)).capacity_bytes(rng.usize(100..50_000)).filter("n <> 3");
        builder = if rng.bool() { builder.conflate_by("n") } else { builder };
        let (mut consumer, mut supplier) = (builder.open::<TicksConsumer>().unwrap(), supplier(&here, "a"));
        let (mut sent, mut received) = (0, 0);
        for _ in 0..300 {
            let micros = Duration::from_micros(rng.u64(1..2000));
            let plain = Tick::random(16, rng).options();
            let options = rng
                .choice([EventOptions::new(), plain, plain.with_ttl(micros), plain.with_delay(micros)])
                .unwrap();
            match rng.u8(..8) {
                0 => {
                    let (mut sequence, count) = (supplier.sequence(), rng.u64(1..9));
                    (0..count).for_each(|n| sequence.with(options).tick(n).unwrap());
                    sent += sequence.nonblocking().commit().map_or(0, |()| count);
                }
                1 if rng.bool() => consumer.suspend(rng.choice([Suspend::Keep, Suspend::Drop]).unwrap()),
                1 | 2 => consumer.resume(),
                3 => received += u64::from(consumer.try_recv().is_ok()),
                _ => sent += u64::from(supplier.with(options).nonblocking().tick(rng.u64(..9)).is_ok()),
            }
            assert_balanced(consumer.stats());
        }
        consumer.resume();
        eventually(|| {
            received += drain(&mut consumer).len() as u64;
            (consumer.stats().sequenced, consumer.stats().queued) == (sent, 0)
        });
        assert_eq!((consumer.stats().delivered, consumer.stats().lost), (received, 0), "seed {seed}");
    }
}

#[test]
fn a_discarding_consumer_that_never_reads_holds_nobody_back() {
    let [here, there] = nodes(domain());
    let mut idle: TicksConsumer = there.consumer("a").capacity(10).discard(Discard::Oldest).open().unwrap();
    let (fast, mut ticks) = (consumer(&there, "a").spawn(Vec::new()).unwrap(), supplier(&here, "a"));
    send(&mut ticks, 0..300_000);
    ticks.close().unwrap();
    assert!(fast.stop().unwrap().into_iter().eq(0..300_000));
    assert_eq!(drain(&mut idle), Vec::from_iter(299_990..300_000));
    assert_eq!(idle.stats().discarded, 299_990);
}

#[fanfare::interface]
trait Prices {
    fn price(&mut self, #[key] symbol: &str, n: u64);
    fn halted(&mut self, #[key] symbol: &str, n: u64);
    fn note(&mut self, n: u64);
}

fn numbers(consumer: &mut StructuredConsumer) -> Vec<u64> {
    std::iter::from_fn(|| consumer.try_recv().ok()?.event().fields()["n"].as_u64()).collect()
}

#[test]
fn conflation_keeps_the_newest_event_of_each_method_and_key_in_the_place_of_the_first() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a").conflate().open().unwrap();
    let mut prices: PricesSupplier = node.supplier("a").open().unwrap();
    let sent = [
        prices.price("A", 0),
        prices.price("B", 1),
        prices.halted("A", 2),
        prices.note(3),
        prices.note(4),
        prices.price("A", 5),
    ];
    assert!(sent.iter().all(Result::is_ok) && prices.close().is_ok());
    assert_eq!(numbers(&mut consumer), [5, 1, 2, 3, 4]);
    assert_eq!(consumer.stats().conflated, 1);
    assert!(
        node.consumer("a").conflate().open::<TicksConsumer>().unwrap_err().to_string().contains("#[key]")
    );
}

#[test]
fn the_largest_matching_rule_ranks_an_event_and_the_default_ranks_those_with_no_value() {
    let [node] = nodes(domain());
    let rules = node.consumer("a").priority_for("n = 1", 9).priority_for("n <= 1", 2).default_priority(5);
    let mut consumer = rules
        .ttl_for("n = 4", Duration::from_nanos(1))
        .default_ttl(LONG)
        .order(Order::Priority)
        .open()
        .unwrap();
    let mut supplier: StructuredSupplier = node.supplier("a").open().unwrap();
    for (n, priority) in [(0, 7), (1, 0), (2, 0), (3, 6), (4, 99)] {
        supplier.send(&StructuredEvent::default().with_field("n", n).with_priority(priority)).unwrap();
    }
    supplier.close().unwrap();
    assert_eq!(numbers(&mut consumer), [1, 3, 2, 0]);
    assert_eq!(consumer.stats().expired, 1);
}

fn pair(node: &Node) -> (TicksConsumer, TicksSupplier) {
    (consumer(node, "a"), supplier(node, "a"))
}

#[test]
fn an_event_that_expires_in_the_queue_is_not_delivered() {
    let (mut consumer, mut ticks) = pair(&domain().open().unwrap());
    ticks.with(EventOptions::new().with_ttl(SHORT)).tick(0).unwrap();
    ticks.tick(1).unwrap();
    ticks.close().unwrap();
    let closed = Instant::now();
    eventually(|| closed.elapsed() > SHORT);
    assert_eq!((drain(&mut consumer), consumer.stats().expired), (vec![1], 1));
}

#[test]
fn an_event_is_held_back_until_its_start_while_later_ones_pass() {
    let ((mut consumer, mut ticks), sent) = (pair(&domain().open().unwrap()), Instant::now());
    ticks.with(EventOptions::new().with_delay(Duration::from_secs(3600))).tick(9).unwrap();
    ticks.tick(0).unwrap();
    ticks.with(EventOptions::new().with_delay(SHORT)).tick(1).unwrap();
    expect(&mut consumer, 0..2);
    assert!(sent.elapsed() >= SHORT);
    assert_eq!((consumer.try_recv().unwrap_err(), consumer.stats().queued), (RecvError::Empty, 1));
}

#[test]
fn a_sequence_is_filtered_by_event_and_discarded_as_a_whole() {
    let [node] = nodes(domain());
    let mut consumer =
        node.consumer("a").filter("n <> 11").capacity(4).discard(Discard::Oldest).open().unwrap();
    let mut ticks = supplier(&node, "a");
    for part in [0..3, 10..14] {
        let mut sequence = ticks.sequence();
        part.for_each(|n| sequence.tick(n).unwrap());
        sequence.commit().unwrap();
    }
    ticks.close().unwrap();
    assert_eq!((drain(&mut consumer), consumer.stats().discarded), (vec![10, 12, 13], 3));
}

#[test]
fn a_batch_is_handed_over_when_it_is_full_or_its_interval_has_passed() {
    let [node] = nodes(domain());
    let [mut unpaced, mut paced] =
        [Duration::MAX, SHORT].map(|pacing| consumer(&node, "a").batches(3, pacing));
    let mut ticks = supplier(&node, "a");
    send(&mut ticks, 0..4);
    ticks.close().unwrap();
    let numbers = batch_numbers;
    assert_eq!(unpaced.try_recv().map(numbers), Ok(vec![0, 1, 2]));
    assert_eq!(unpaced.recv_timeout(SHORT).map(numbers), Err(RecvError::TimedOut));
    assert_eq!((unpaced.stats().delivered, unpaced.stats().queued), (3, 1));
    assert_eq!([(); 2].map(|()| numbers(paced.recv_timeout(LONG).unwrap())), [vec![0, 1, 2], vec![3]]);
    node.shutdown();
    assert_eq!(unpaced.map(numbers).collect::<Vec<_>>(), [[3]]);
}

/// A time to live that is long enough for no event to expire before a test waits for it to.
const LIFE: Duration = Duration::from_millis(500);

fn outlive(since: Instant) {
    eventually(|| since.elapsed() > LIFE);
}

fn batch_numbers(batch: Vec<Received<TicksConsumer>>) -> Vec<u64> {
    batch.iter().map(number).collect()
}

#[test]
fn events_that_arrived_together_expire_after_the_first_is_delivered() {
    let [node] = nodes(domain());
    let mut consumer = node.consumer("a").default_ttl(LIFE).open().unwrap();
    let mut ticks: TicksSupplier = node.supplier("a").batch(10, LONG).open().unwrap();
    send(&mut ticks, 0..10);
    expect(&mut consumer, 0..1);
    outlive(Instant::now());
    assert_eq!((drain(&mut consumer), consumer.stats().expired), (vec![], 9));
}

#[test]
fn a_sequence_expires_in_a_batch_as_a_whole_and_only_until_a_part_is_delivered() {
    let [node] = nodes(domain());
    let [mut waiting, mut begun] = [9, 2].map(|max| consumer(&node, "a").batches(max, Duration::MAX));
    let mut ticks = supplier(&node, "a");
    let mut sequence = ticks.sequence();
    (0..2).for_each(|n| sequence.tick(n).unwrap());
    sequence.with(EventOptions::new().with_ttl(LIFE)).tick(2).unwrap();
    sequence.commit().unwrap();
    ticks.tick(3).unwrap();
    ticks.close().unwrap();
    assert_eq!(waiting.try_recv().unwrap_err(), RecvError::Empty);
    assert_eq!(begun.try_recv().map(batch_numbers), Ok(vec![0, 1]));
    outlive(Instant::now());
    node.shutdown();
    assert_eq!(
        [waiting.recv(), begun.recv()].map(|batch| batch_numbers(batch.unwrap())),
        [&[3][..], &[2, 3]]
    );
    assert_eq!((waiting.stats().expired, begun.stats().expired), (3, 0));
    assert_balanced(waiting.stats());
}

#[test]
fn a_sequence_that_expires_while_its_first_batch_fills_loses_its_rest_too() {
    let [node] = nodes(domain());
    let slow = |event: &Received<TicksConsumer>| {
        (number(event) == 0).then(|| outlive(Instant::now()));
        true
    };
    let consumer: TicksConsumer = node.consumer("a").filter_with(slow).open().unwrap();
    let (mut batches, mut ticks) = (consumer.batches(2, Duration::ZERO), supplier(&node, "a"));
    let mut sequence = ticks.sequence();
    sequence.with(EventOptions::new().with_ttl(LIFE)).tick(0).unwrap();
    (1..4).for_each(|n| sequence.tick(n).unwrap());
    sequence.commit().unwrap();
    ticks.tick(4).unwrap();
    assert_eq!(batches.recv_timeout(LONG).map(batch_numbers), Ok(vec![4]));
    assert_eq!((batches.stats().delivered, batches.stats().expired), (1, 4));
}

#[test]
fn events_that_a_closure_rejects_hold_up_no_batch_no_timeout_and_no_executor() {
    let [node] = nodes(domain());
    let open = || {
        let first = |event: &Received<TicksConsumer>| {
            std::thread::park_timeout(Duration::from_millis(1));
            number(event) == 0
        };
        node.consumer("a").order(Order::Priority).filter_with(first).open::<TicksConsumer>().unwrap()
    };
    let (mut batches, mut task, mut ticks) = (open().batches(9, SHORT), open(), supplier(&node, "a"));
    send(&mut ticks, 0..5000);
    ticks.close().unwrap();
    assert_eq!(batches.recv_timeout(LONG).map(batch_numbers), Ok(vec![0]));
    assert_eq!(batches.recv_timeout(SHORT).unwrap_err(), RecvError::TimedOut);
    expect(&mut task, 0..1);
    assert!(pin!(task.recv_async()).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(batches.stats().queued > 0 && task.stats().queued > 0);
}
