//! The link between two nodes, under a virtual clock and on a faulty network.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::link::{Arrival, Ends, Link, Oversized};
use fanfare_multicast::wire::{Frame, Frames, MAX_CONTROL_BYTES, Source};
use fanfare_multicast::{DataFrame, Destination, Domain, Network, NodeId, Time};

const DOMAIN: Domain = Domain(7);
const MAX_MESSAGE: usize = 100_000;

/// The link of node `local`. A node's port is its index.
fn link(local: usize, remote: usize, session: u64) -> Link {
    let address = SocketAddr::from(([127, 0, 0, 1], remote as u16));
    Link::new(Ends { local: NodeId(local as u64), session, remote: NodeId(remote as u64), address })
}

/// Keeps each frame that is sent, with the index of the node that it is for.
#[derive(Default)]
struct Outbox(RefCell<Vec<(usize, Vec<u8>)>>);

impl Network for Outbox {
    fn send(&self, to: Destination, frame: &[u8]) {
        // A link reads nothing from the sender's id.
        let datagram = Source { domain: DOMAIN, node: NodeId(0) }.datagram(&[frame]);
        assert!(datagram.len() <= MAX_CONTROL_BYTES);
        self.0.borrow_mut().push((to.address.port().into(), datagram));
    }

    fn send_burst(&self, _: Destination, _: &[DataFrame<'_>]) -> usize {
        unreachable!("a link sends no data frames")
    }
}

struct End {
    link: Link,
    deadline: Time,
    received: Vec<Vec<u8>>,
    restarts: u32,
    oversized: Option<Oversized>,
}

impl End {
    fn new(link: Link) -> Self {
        Self { link, deadline: Time::ZERO, received: Vec::new(), restarts: 0, oversized: None }
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        for message in messages {
            self.link.send(message);
        }
        self.deadline = Time::ZERO;
    }

    fn handle(&mut self, datagram: &[u8]) {
        let Some(Ok(Frame::Link(segment))) = Frames::new(datagram, DOMAIN).next() else {
            panic!("not a segment")
        };
        if self.link.handle(&segment) == Arrival::Restarted {
            self.restarts += 1;
            self.received.clear();
        }
        loop {
            match self.link.receive(MAX_MESSAGE) {
                Ok(Some(message)) => self.received.push(message),
                other => {
                    self.oversized = other.err();
                    break;
                }
            }
        }
        self.deadline = Time::ZERO;
    }
}

struct Nodes {
    ends: Vec<End>,
    rng: fastrand::Rng,
    /// The chance of a loss, and also of a late duplicate.
    faults: f64,
    lost: u64,
    sent: u64,
    now: Time,
    /// The datagrams on their way and the index of their node, by arrival, order of sending, and whether they
    /// are duplicates.
    in_flight: BTreeMap<(Time, u64, bool), (usize, Vec<u8>)>,
}

impl Nodes {
    fn new(seed: u64, faults: f64, links: impl IntoIterator<Item = Link>) -> Self {
        let ends = links.into_iter().map(End::new).collect();
        let rng = fastrand::Rng::with_seed(seed);
        Self { ends, rng, faults, lost: 0, sent: 0, now: Time::ZERO, in_flight: BTreeMap::new() }
    }

    fn pair(seed: u64, faults: f64) -> Self {
        Self::new(seed, faults, [link(0, 1, 1), link(1, 0, 1)])
    }

    /// Handles the next deadline or arrival, and says whether there was one.
    fn step(&mut self) -> bool {
        let arrival = self.in_flight.first_key_value().map_or(Time::NEVER, |(key, _)| key.0);
        let next = self.ends.iter().map(|end| end.deadline).fold(arrival, Ord::min);
        if next == Time::NEVER {
            return false;
        }
        self.now = self.now.max(next);
        if arrival <= self.now
            && let Some(first) = self.in_flight.first_entry()
        {
            let (to, datagram) = first.remove();
            self.ends[to].handle(&datagram);
        }
        let outbox = Outbox::default();
        for end in self.ends.iter_mut().filter(|end| end.deadline <= self.now) {
            end.deadline = end.link.poll(self.now, &outbox);
        }
        for datagram in outbox.0.take() {
            self.sent += 1;
            if self.rng.f64() < self.faults {
                self.lost += 1;
                continue;
            }
            if self.rng.f64() < self.faults {
                let late = self.now + Duration::from_micros(self.rng.u64(50..20_000));
                self.in_flight.insert((late, self.sent, true), datagram.clone());
            }
            self.in_flight.insert((self.now + Duration::from_micros(50), self.sent, false), datagram);
        }
        true
    }

    fn run_until_idle(&mut self) {
        assert!((0..200_000).any(|_| !self.step()), "the link never falls idle");
    }
}

fn messages(seed: u64) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    [0, 1, 476, 477, 20_000, 0, 30, 2000].map(|len| (0..len).map(|_| rng.u8(..)).collect()).into()
}

#[test]
fn messages_arrive_once_and_in_order_both_ways_under_loss_and_duplication() {
    for (seed, faults) in (0..30).zip([0.0, 0.1, 0.3].into_iter().cycle()) {
        let mut nodes = Nodes::pair(seed, faults);
        nodes.ends[0].send(&messages(0));
        nodes.ends[1].send(&messages(1));
        nodes.run_until_idle();
        assert!(
            nodes.ends[1].received == messages(0) && nodes.ends[0].received == messages(1),
            "seed {seed}"
        );
        assert!(nodes.ends.iter().all(|end| end.link.backlog() == 0 && end.restarts == 0));
        assert_eq!(nodes.lost > 0, faults > 0.0);
    }
}

#[test]
fn a_restart_of_either_end_is_noticed_once_and_sessions_never_mix() {
    for seed in 0..40 {
        let (fresh, other) = if seed % 2 == 0 { (0, 1) } else { (1, 0) };
        let mut nodes = Nodes::pair(seed, 0.2);
        for end in &mut nodes.ends {
            end.send(&messages(0));
        }
        while nodes.ends[other].received.is_empty() {
            assert!(nodes.step());
        }
        nodes.ends[fresh] = End::new(link(fresh, other, 2));
        nodes.ends[fresh].send(&messages(1));
        while nodes.ends[other].restarts == 0 {
            assert!(nodes.step());
        }
        nodes.ends[other].send(&messages(2));
        nodes.run_until_idle();
        assert_eq!((nodes.ends[fresh].restarts, nodes.ends[other].restarts), (0, 1));
        assert!(nodes.ends[other].received == messages(1), "seed {seed}");
        assert!(nodes.ends[fresh].received == messages(2), "seed {seed}");
    }
}

#[test]
fn a_message_over_the_limit_is_refused_from_its_length_alone() {
    let mut nodes = Nodes::pair(0, 0.0);
    nodes.ends[0].send(&[vec![1; MAX_MESSAGE], vec![2; MAX_MESSAGE + 1]]);
    while nodes.ends[1].oversized.is_none() {
        assert!(nodes.step());
    }
    assert_eq!(nodes.ends[1].oversized, Some(Oversized(MAX_MESSAGE + 1)));
    assert!(
        nodes.ends[1].received == [vec![1; MAX_MESSAGE]] && nodes.ends[0].link.backlog() > MAX_MESSAGE / 2
    );
}

#[test]
fn a_node_can_link_to_itself() {
    for seed in 0..10 {
        let mut nodes = Nodes::new(seed, 0.2, [link(0, 0, 1)]);
        nodes.ends[0].send(&messages(seed));
        nodes.run_until_idle();
        assert!(nodes.ends[0].received == messages(seed) && nodes.ends[0].link.backlog() == 0);
    }
}

#[test]
fn a_ping_is_repeated_ever_more_slowly_until_it_is_answered() {
    let mut nodes = Nodes::pair(0, 0.0);
    nodes.run_until_idle();
    nodes.faults = 1.0;
    nodes.ends[0].link.ping();
    nodes.ends[0].deadline = Time::ZERO;
    while nodes.now < Time::ZERO + Duration::from_secs(2) {
        assert!(nodes.step());
    }
    assert!((10..25).contains(&nodes.lost), "{} pings", nodes.lost);
    nodes.faults = 0.0;
    nodes.sent = 0;
    nodes.run_until_idle();
    assert_eq!(nodes.sent, 2);
}
