//! Suppliers, consumers and members that are killed and paused at random, under loss and reordering.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use fanfare_test_process::{Ended, Process, Signal};
use fastrand::Rng;
use serde_json::json;

use crate::network::{Lan, on_lan};

/// How many events each supplier is given. It takes half a second over them.
const EVENTS: u64 = 500;

/// A long run is made of rounds, because no child may live for longer than a few minutes.
const MAX_ROUND_SECONDS: u64 = 120;

/// How one supplier has ended. Each has a subject of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Succeeded,
    Failed,
    Killed,
}

/// The numbers of the events that `ended` has printed, by subject.
fn printed(ended: &Ended) -> BTreeMap<String, Vec<u64>> {
    let mut by_subject = BTreeMap::<_, Vec<_>>::new();
    for event in ended.values() {
        let subject = event["subject"].as_str().unwrap().to_owned();
        by_subject.entry(subject).or_default().push(event["fields"]["n"].as_u64().unwrap());
    }
    by_subject
}

/// How many events of `subject` were reported as lost, and whether their supplier was reported as vanished.
fn reported(ended: &Ended, subject: &str) -> (u64, bool) {
    let names_it =
        |line: &&String| line.starts_with("warning") && line.split(' ').any(|word| word == subject);
    let count = |line: &String| line.split_once(": lost ")?.1.split_once(' ')?.0.parse::<u64>().ok();
    let lines = || ended.err.iter().filter(names_it);
    (lines().filter_map(count).sum(), lines().any(|line| line.contains("vanished; unknown after")))
}

/// Stops `process` for a while: mostly briefly, and sometimes for longer than any timeout.
fn pause(process: Process, random: &mut Rng) -> Process {
    let longest = [300, 300, 300, 3000, 7000][random.usize(..5)];
    let process = process.signal(Signal::STOP);
    thread::sleep(Duration::from_millis(random.u64(..longest)));
    process.signal(Signal::CONT)
}

/// Sends one packet in eight of `host` through a slow queue, where others overtake it. Not every kernel has netem.
fn reorder_output(lan: &Lan, host: usize) {
    lan.shell(&format!(
        "tc -n h{host} qdisc add dev eth0 root handle 1: htb; \
         tc -n h{host} class add dev eth0 parent 1: classid 1:2 htb rate 500kbit burst 1b cburst 1b; \
         ip netns exec h{host} nft 'add table inet late; add chain inet late out {{ type filter hook output priority 0; }}; \
         add rule inet late out numgen random mod 8 == 0 meta priority set 1:2'"
    ));
}

fn run(lan: &Lan, duration: Duration, seed: u64) {
    let start = |host, line: &str| Process::start(&mut lan.fanfare(host, line));
    let new_member = |host| start(host, "sub work.* --group g").listening();
    let new_visitor = || start(3, "sub work.*").listening();
    let input: String = (0..EVENTS).map(|n| format!("{}\n", json!({"n": n, "key": n % 20}))).collect();

    let mut random = Rng::with_seed(seed);
    let mut stayer = start(2, "sub work.* --stats").listening();
    let mut visitor = new_visitor();
    let mut members = Vec::from([3, 4, 5].map(new_member));
    let mut former_members = Vec::new();
    let mut outcomes = BTreeMap::new();
    let began = Instant::now();
    while began.elapsed() < duration {
        let subject = format!("work.{}", outcomes.len());
        let mut supplier = start(1, &format!("pub {subject} --key key --rate 1000")).feed(&input);
        thread::sleep(Duration::from_millis(random.u64(..600)));
        random.shuffle(&mut members);
        match random.u32(..6) {
            0 => {
                supplier.signal(Signal::KILL).wait();
                outcomes.insert(subject, Outcome::Killed);
                continue;
            }
            1 => supplier = pause(supplier, &mut random),
            2 => stayer = pause(stayer, &mut random),
            3 => _ = std::mem::replace(&mut visitor, new_visitor()).signal(Signal::KILL).wait(),
            4 => {
                let member = members.remove(0);
                members.push(pause(member, &mut random));
            }
            _ => {
                former_members.push(members.remove(0).signal(Signal::KILL).wait());
                members.push(new_member(random.usize(3..=5)));
            }
        }
        let has_succeeded = supplier.finish().code == Some(0);
        outcomes.insert(subject, if has_succeeded { Outcome::Succeeded } else { Outcome::Failed });
    }
    // The last supplier that was killed must have been given up by the end.
    start(1, "pub work.last --linger 7s").finish();

    let stayer = stayer.signal(Signal::INT).wait();
    former_members.extend(members.into_iter().map(|member| member.signal(Signal::INT).wait()));
    check(&outcomes, &stayer, &former_members);
}

fn check(outcomes: &BTreeMap<String, Outcome>, stayer: &Ended, members: &[Ended]) {
    let delivered = printed(stayer);
    let shares: Vec<_> = members.iter().map(printed).collect();
    let mut lost_in_all = 0;
    for (subject, outcome) in outcomes {
        let numbers = delivered.get(subject).map_or(&[][..], Vec::as_slice);
        let (lost, has_vanished) = reported(stayer, subject);
        lost_in_all += lost;
        assert!(numbers.is_sorted_by(|a, b| a < b), "{subject}: {numbers:?}");
        let accounted = numbers.len() as u64 + lost;
        // A supplier can also come and go while the consumer is stopped, and the last of it may then be unknown.
        if *outcome == Outcome::Killed || (has_vanished && accounted < EVENTS) {
            let is_whole = accounted >= numbers.last().map_or(0, |last| last + 1);
            assert!(is_whole && (has_vanished || numbers.is_empty()), "{subject}: {accounted} events");
        } else {
            assert_eq!(accounted, EVENTS, "{subject}: {:#?}", stayer.err);
        }

        if *outcome == Outcome::Succeeded {
            let handled: BTreeSet<_> =
                shares.iter().filter_map(|share| share.get(subject)).flatten().collect();
            assert_eq!(handled.len() as u64, EVENTS, "the group has not handled all of {subject}");
        }
    }
    assert_eq!(lost_in_all, stayer.counter("lost"));

    let count = |outcome| outcomes.values().filter(|ended| **ended == outcome).count();
    let [succeeded, failed, killed] = [Outcome::Succeeded, Outcome::Failed, Outcome::Killed].map(count);
    let delivered = stayer.counter("delivered");
    eprintln!(
        "suppliers: {succeeded} succeeded, {failed} failed, {killed} killed; events: {delivered} delivered, {lost_in_all} lost"
    );
    assert!(succeeded > 0);
}

#[test]
#[ignore = "needs a private LAN"]
fn the_accounts_are_exact_though_processes_are_killed_and_paused_at_random() {
    let seconds = std::env::var("FANFARE_TEST_SECONDS").map_or(10, |seconds| seconds.parse().unwrap());
    on_lan("5 --loss 2", |lan| {
        for host in 1..=5 {
            reorder_output(lan, host);
        }
        for begin in (0..seconds).step_by(MAX_ROUND_SECONDS as usize) {
            run(lan, Duration::from_secs(MAX_ROUND_SECONDS.min(seconds - begin)), begin + 1);
        }
        lan.shell("ip netns exec h1 tc -s class show dev eth0 classid 1:2 | grep -q 'overlimits [1-9]'");
    });
}
