//! Consumers that share a subject's events.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use fanfare::{Node, Notice, RecvError, Running};

use crate::support::*;

const KEYS: u64 = 1000;

#[fanfare::interface]
trait Jobs {
    fn job(&mut self, #[key] key: u64, n: u64);
}

/// A member's handler. All members share `next`, which counts the jobs of each key, to check each key's
/// order.
struct Worker {
    next: Arc<Vec<AtomicU64>>,
    handled: Arc<AtomicUsize>,
}

impl Jobs for Worker {
    fn job(&mut self, key: u64, n: u64) {
        assert_eq!(self.next[key as usize].fetch_add(1, SeqCst), n / KEYS, "key {key}");
        self.handled.fetch_add(1, SeqCst);
    }
}

fn member(node: &Node, group: &str) -> TicksConsumer {
    node.consumer("a").group(group).open().unwrap()
}

/// `FANFARE_TEST_JOBS` sets the number of events, which is 100,000 by default.
#[test]
fn four_members_that_come_and_go_handle_each_event_once_and_each_key_in_order_and_share_evenly() {
    let total: u64 = std::env::var("FANFARE_TEST_JOBS").map_or(100_000, |count| count.parse().unwrap());
    let ([source, hosts @ ..], next) =
        (nodes::<4>(domain()), Arc::new(Vec::from_iter((0..KEYS).map(|_| AtomicU64::new(0)))));
    let join = |turn: usize| -> (Running<Worker>, _) {
        let (consumer, handled) =
            (hosts[turn % 3].consumer("a").group("g").open::<JobsConsumer>().unwrap(), Arc::default());
        (consumer.spawn(Worker { next: Arc::clone(&next), handled: Arc::clone(&handled) }).unwrap(), handled)
    };
    let sum = || next.iter().map(|next| next.load(SeqCst)).sum::<u64>();
    let (mut members, mut jobs) =
        (Vec::from_iter((0..4).map(join)), source.supplier("a").open::<JobsSupplier>().unwrap());
    let (steady, mut changes) = (total / 10 * 9, 0);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| (0..steady).try_for_each(|n| jobs.job(n % KEYS, n)).unwrap());
        while !sender.is_finished() || changes < 4 {
            members.remove(0).0.stop().unwrap();
            members.push(join(changes));
            changes += 1;
        }
    });
    eventually(|| sum() == steady && jobs.stats().consumers == 4);
    let before: Vec<_> = members.iter().map(|(_, handled)| handled.load(SeqCst)).collect();
    (steady..total).try_for_each(|n| jobs.job(n % KEYS, n)).unwrap();
    jobs.close().unwrap();
    let shares: Vec<_> = members
        .into_iter()
        .zip(before)
        .map(|((running, _), before)| running.stop().unwrap().handled.load(SeqCst) - before)
        .collect();
    eprintln!("{changes} members replaced; shares {shares:?}");
    let even = (total - steady) as usize / 4;
    assert!(sum() == total && shares.iter().all(|share| share.abs_diff(even) <= even / 4), "{shares:?}");
}

#[test]
fn each_event_goes_to_one_member_of_every_group_and_to_all_other_consumers() {
    let [here, there] = nodes(domain());
    let mut members =
        [(&here, "x"), (&there, "x"), (&here, "y"), (&there, "y")].map(|(node, group)| member(node, group));
    let (mut plain, mut ticks) = (consumer(&there, "a"), supplier(&here, "a"));
    ticks.wait_for_consumers(5, LONG).unwrap();
    send(&mut ticks, 0..100);
    let shares = close_and_drain(ticks, members.each_mut());
    expect(&mut plain, 0..100);
    for of_group in shares.chunks(2) {
        let mut all = of_group.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..100));
    }
    assert_eq!(members.map(|member| member.stats().other_member), [50; 4]);
}

/// Persian and many emoji are spelled with characters of no width, which are escaped when text is shown.
#[test]
fn a_group_whose_name_has_an_invisible_character_shares_its_events() {
    let [here, there] = nodes(domain());
    let mut members = [&here, &there].map(|node| member(node, "کار\u{200c}ها"));
    let mut ticks = supplier(&here, "a");
    ticks.wait_for_consumers(2, LONG).unwrap();
    send(&mut ticks, 0..100);
    assert_eq!(close_and_drain(ticks, members.each_mut()).map(|share| share.len()), [50, 50]);
}

#[test]
fn what_a_new_node_sends_before_it_knows_the_group_is_handled_once() {
    let settings = domain();
    let [there] = nodes(settings.clone());
    let mut members = [(); 2].map(|()| member(&there, "g"));
    let mut ticks = supplier(&settings.open().unwrap(), "a");
    send(&mut ticks, 0..10);
    let closing = std::thread::spawn(|| ticks.close().unwrap());
    let mut all = Vec::new();
    eventually(|| {
        all.extend(members.iter_mut().flat_map(drain));
        closing.is_finished() && all.len() >= 10
    });
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..10));
}

#[test]
fn a_key_that_moves_waits_until_its_old_owner_has_handled_what_it_had() {
    let [node] = nodes(domain());
    let (mut old, mut ticks) =
        (member(&node, "g"), node.supplier("a").key("n").open::<TicksSupplier>().unwrap());
    ticks.tick(7).unwrap();
    let mut new = member(&node, "g");
    old.leave();
    assert_eq!(number(&old.recv_timeout(LONG).unwrap()), 7);
    eventually(|| old.stats().suppliers == 1 && ticks.stats().consumers == 2);
    node.directory("a").unwrap();
    ticks.tick(7).unwrap();
    assert_eq!(new.recv_timeout(SHORT).unwrap_err(), RecvError::TimedOut);
    assert_eq!(old.recv_timeout(LONG).unwrap_err(), RecvError::Closed);
    expect(&mut new, 7..8);
}

#[test]
fn what_the_last_member_had_not_handled_when_it_went_is_reported() {
    let [here, there, third] = nodes(domain());
    let (mut gone, mut ticks) = (member(&there, "g"), supplier(&here, "a"));
    send(&mut ticks, 0..5);
    expect(&mut gone, 0..2);
    let id = gone.id();
    drop(gone);
    let report = notice(&here, |notice| {
        if let Notice::PossiblyUnhandled { member, range, .. } = notice {
            Some((member, range))
        } else {
            None
        }
    });
    assert_eq!(report, (id, 3..6));
    let mut stays = member(&third, "g");
    send(&mut ticks, 5..7);
    expect(&mut stays, 5..7);
}

#[test]
fn a_member_whose_filter_differs_from_the_oldest_is_left_out_and_told_why() {
    let [here, there] = nodes(domain());
    let mut oldest: TicksConsumer = here.consumer("a").group("g").filter("n > 0").open().unwrap();
    let refusal = there.consumer("a").group("g").open::<TicksConsumer>().unwrap_err().to_string();
    assert!(refusal.contains("oldest member") && refusal.contains("n > 0"), "{refusal}");
    // A member with a different pattern can open, since only a supplier can tell that both patterns match its
    // subject.
    let (mut other, mut ticks) =
        (there.consumer("*").group("g").open::<TicksConsumer>().unwrap(), supplier(&here, "a"));
    notice(&there, |notice| notice.to_string().contains("is left out").then_some(()));
    send(&mut ticks, 0..5);
    assert_eq!(close_and_drain(ticks, [&mut oldest, &mut other]), [vec![1, 2, 3, 4], vec![]]);
    assert!(
        oldest.set_filter("").is_err()
            && here.consumer("a").group("g").history().open::<TicksConsumer>().is_err()
    );
}
