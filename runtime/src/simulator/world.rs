//! The virtual clock, and everything that runs under it. Nodes, suppliers and consumers go by their index.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use fanfare_multicast::StreamId;
use fanfare_multicast::seal::Key;
use fanfare_multicast::wire::Frame;
use fastrand::Rng;

use super::audit::Truth;
use super::consumer::{Command, Consumer, ConsumerPlan};
use super::network::{Network, Port};
use super::node::{Life, Machine, Node};
use super::supplier::{Step, Supplier, SupplierPlan};
use super::{Dice, Moment, NEVER, bounds, micros, millis};
use crate::Notice;
use crate::config::Choices;

/// The longest that a node takes to wake for a datagram. What arrives meanwhile is read together.
const WAKING: Duration = micros(30);
/// No run needs this many turns of one node in a row, with no datagram and no thread to run.
const MOST_IDLE_TURNS: u32 = 20_000;

const IP_HEADERS: usize = 28;

enum Happening {
    Arrival { from: SocketAddr, to: SocketAddr, bytes: Rc<[u8]> },
    Turn,
}

/// What the world keeps for each node.
#[derive(Default)]
struct Process {
    suppliers: Vec<usize>,
    consumers: Vec<usize>,
    turn_at: Option<Moment>,
    idle_turns: u32,
    notices_checked: usize,
}

pub struct World {
    pub now: Moment,
    pub network: Network,
    /// The key of the nodes that start from now on.
    pub key: Option<Key>,
    /// Their peer, if they use no multicast.
    pub peer: Option<IpAddr>,
    pub nodes: Vec<Node>,
    pub suppliers: Vec<Supplier>,
    pub consumers: Vec<Consumer>,
    processes: Vec<Process>,
    /// The latest node at each address.
    addresses: BTreeMap<SocketAddr, usize>,
    streams: BTreeMap<StreamId, usize>,
    /// By nanosecond, and then in the order of their making.
    timers: BTreeMap<(u64, u64), (usize, Happening)>,
    made: u64,
    disturbed: bool,
    random: Rng,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let domain = Choices::default().into_settings().expect("the defaults are valid").domain;
        Self {
            now: Moment::ZERO,
            network: Network::new(domain, random.fork()),
            key: None,
            peer: None,
            nodes: Vec::new(),
            suppliers: Vec::new(),
            consumers: Vec::new(),
            processes: Vec::new(),
            addresses: BTreeMap::new(),
            streams: BTreeMap::new(),
            timers: BTreeMap::new(),
            made: 0,
            disturbed: false,
            random,
        }
    }

    /// The address of the node with this index, unless it is a restart of another.
    pub fn host(index: usize) -> IpAddr {
        Ipv4Addr::from_bits(0x0a00_0000 + index as u32).into()
    }

    pub fn start_node(&mut self, machine: Machine) -> usize {
        self.start_node_at(machine, (Self::host(self.nodes.len()), 40_000).into())
    }

    pub fn start_node_at(&mut self, machine: Machine, address: SocketAddr) -> usize {
        let (index, node) = (
            self.nodes.len(),
            Node::start(machine, address, self.key.as_ref(), self.peer, self.random.u64(..), self.now),
        );
        trace!(self.now, "node {index} is {} at {address}: {machine:?}", node.engine.id());
        self.nodes.push(node);
        self.processes.push(Process::default());
        self.network.ports.push(Port::default());
        self.addresses.insert(address, index);
        self.visit(index);
        index
    }

    fn node(&mut self, index: usize) -> &mut Node {
        self.nodes[index].now = self.now;
        &mut self.nodes[index]
    }

    /// Has the application on `node` make a call.
    pub fn with_node(&mut self, node: usize, call: impl FnOnce(&mut Node)) {
        call(self.node(node));
        self.visit(node);
    }

    pub fn open_supplier(&mut self, node: usize, plan: &SupplierPlan) -> usize {
        let (index, supplier) = (self.suppliers.len(), Supplier::open(node, self.node(node), plan));
        trace!(self.now, "node {node} opens supplier {}: {plan:?}", supplier.send_stream.id());
        self.streams.insert(supplier.send_stream.id(), index);
        self.suppliers.push(supplier);
        self.processes[node].suppliers.push(index);
        self.visit(node);
        index
    }

    /// Begins to open a consumer.
    pub fn open_consumer(&mut self, node: usize, plan: ConsumerPlan) -> usize {
        let (index, consumer) = (self.consumers.len(), Consumer::open(node, self.node(node), plan));
        trace!(self.now, "node {node} opens consumer {}: {plan:?}", consumer.queue.id);
        self.consumers.push(consumer);
        self.processes[node].consumers.push(index);
        self.visit(node);
        index
    }

    pub fn supply(&mut self, supplier: usize, steps: impl IntoIterator<Item = Step>) {
        if self.processes[self.suppliers[supplier].node].suppliers.contains(&supplier) {
            self.suppliers[supplier].add_steps(steps);
            self.visit(self.suppliers[supplier].node);
        }
    }

    pub fn command(&mut self, consumer: usize, command: Command) {
        self.consumers[consumer].command(command);
        self.visit(self.consumers[consumer].node);
    }

    /// Notes that `node` meets a fault under which its peers may give it up, or never find it.
    pub fn disturb(&mut self, node: usize) {
        (self.nodes[node].sound_from, self.disturbed) = (NEVER, true);
    }

    /// Stops a process for `pause`, or with zero lets it go on.
    pub fn pause(&mut self, node: usize, pause: Duration) {
        self.nodes[node].paused_until = self.now + pause;
        self.turn_by(node, self.now);
    }

    pub fn crash(&mut self, node: usize) {
        self.disturb(node);
        self.end(node, Life::Gone);
    }

    pub fn shut_down(&mut self, node: usize) {
        self.node(node).run(|engine, now| engine.begin_shutdown(now));
        self.end(node, Life::Closing);
    }

    fn end(&mut self, node: usize, life: Life) {
        (self.nodes[node].life, self.nodes[node].paused_until) = (life, Moment::ZERO);
        let Process { suppliers, consumers, .. } = &self.processes[node];
        suppliers.iter().for_each(|index| self.suppliers[*index].sleeper.waker.wake_by_ref());
        consumers.iter().for_each(|index| self.consumers[*index].sleeper.waker.wake_by_ref());
        self.visit(node);
    }

    /// Hands `node` a datagram that no node sent.
    pub fn inject(&mut self, node: usize, from: SocketAddr, bytes: &[u8]) {
        let to = self.nodes[node].host.address;
        self.schedule(self.now, node, Happening::Arrival { from, to, bytes: bytes.into() });
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while self.advance(end) {}
        self.now = end;
    }

    /// Runs until `holds`, and returns how long that took. It fails after `bound`.
    #[track_caller]
    pub fn run_until(&mut self, what: &str, bound: Duration, holds: impl Fn(&Self) -> bool) -> Duration {
        let began = self.now;
        while !holds(self) {
            assert!(self.advance(began + bound), "not within {bound:?}: {what}");
        }
        self.now - began
    }

    /// Does the next thing, unless that comes after `end`.
    fn advance(&mut self, end: Moment) -> bool {
        let due = |entry: &(u64, u64)| Duration::from_nanos(entry.0) <= end;
        let Some(next) = self.timers.first_entry().filter(|entry| due(entry.key())) else { return false };
        let ((at, _), (index, happening)) = next.remove_entry();
        self.now = Duration::from_nanos(at);
        match happening {
            Happening::Arrival { from, to, bytes } if self.nodes[index].listens_to(to) => {
                trace!(self.now, "{from} -> node {index}: {:?}", Frame::parse(&bytes, self.network.domain));
                self.network.dropped += u64::from(!self.nodes[index].receive(from, to, bytes));
                self.processes[index].idle_turns = 0;
                if self.processes[index].turn_at.is_none_or(|at| at > self.now + WAKING) {
                    let at = self.now + self.random.up_to(WAKING);
                    self.turn_by(index, at);
                }
            }
            Happening::Turn if self.processes[index].turn_at == Some(self.now) => self.turn(index),
            _ => {}
        }
        true
    }

    fn turn(&mut self, index: usize) {
        let process = &mut self.processes[index];
        (process.turn_at, process.idle_turns) = (None, process.idle_turns + 1);
        assert!(process.idle_turns < MOST_IDLE_TURNS, "node {index} spins");
        if self.now < self.nodes[index].paused_until {
            return self.turn_by(index, self.now);
        }
        if self.nodes[index].life != Life::Gone {
            let first = self.random.usize(..2);
            self.node(index).turn(first);
            self.check(index);
            self.visit(index);
        }
    }

    fn schedule(&mut self, at: Moment, node: usize, happening: Happening) {
        self.made += 1;
        self.timers.insert((at.as_nanos() as u64, self.made), (node, happening));
    }

    fn turn_by(&mut self, node: usize, deadline: Moment) {
        let at = deadline.max(self.now + micros(1)).max(self.nodes[node].paused_until);
        if at < self.processes[node].turn_at.unwrap_or(NEVER) {
            self.processes[node].turn_at = Some(at);
            self.schedule(at, node, Happening::Turn);
        }
    }

    /// Runs the node's threads that are awake, sends what it has sent, and plans its next turn.
    pub fn visit(&mut self, index: usize) {
        let Self { now, nodes, processes, suppliers, consumers, streams, disturbed, .. } = self;
        let (now, node, process) = (*now, &mut nodes[index], &mut processes[index]);
        if now < node.paused_until {
            return self.turn_by(index, now);
        }
        node.now = now;
        let mut busy = true;
        while std::mem::take(&mut busy) {
            node.advance_shutdown();
            process.suppliers.retain(|&at| {
                let rises = suppliers[at].sleeper.rises(now);
                busy |= rises;
                !rises || suppliers[at].work(node)
            });
            let truth = Truth { now, suppliers, streams, disturbed: *disturbed };
            process.consumers.retain(|&at| {
                let rises = consumers[at].sleeper.rises(now);
                busy |= rises;
                !rises || consumers[at].work(node, truth)
            });
            node.attend_calls();
            node.read_directories();
            process.idle_turns *= u32::from(!busy);
        }
        let sleepers = process.suppliers.iter().map(|at| &suppliers[*at].sleeper);
        let sleepers = sleepers.chain(process.consumers.iter().map(|at| &consumers[*at].sleeper));
        let deadline = sleepers.map(|sleeper| sleeper.until).fold(node.deadline(), Ord::min);
        let sent = std::mem::take(&mut *node.outbox.sent.lock().unwrap());
        for (to, bytes) in sent {
            let bytes: Rc<[u8]> = bytes.into();
            self.transmit(index, to, &bytes);
        }
        self.turn_by(index, deadline);
    }

    fn transmit(&mut self, sender: usize, to: SocketAddr, bytes: &Rc<[u8]>) {
        let Self { now, nodes, network, timers, made, addresses, .. } = self;
        nodes[sender].sent += 1;
        let (from, datagram) = (nodes[sender].host.address, nodes[sender].machine.mtu - IP_HEADERS);
        assert!(bytes.len() <= datagram, "node {sender} sends {} bytes, over its MTU", bytes.len());
        assert!(self.peer.is_none() || !to.ip().is_multicast(), "node {sender} sends multicast");
        let candidates = addresses.get(&to).map_or(0..nodes.len(), |index| *index..index + 1);
        for receiver in candidates.filter(|index| nodes[*index].listens_to(to)) {
            network.carry((sender, receiver), bytes, *now, |at| {
                *made += 1;
                let arrival = Happening::Arrival { from, to, bytes: Rc::clone(bytes) };
                timers.insert((at.as_nanos() as u64, *made), (receiver, arrival));
            });
        }
    }

    /// Checks a node when it has read its sockets, and so holds the most.
    fn check(&mut self, index: usize) {
        let (node, process) = (&self.nodes[index], &mut self.processes[index]);
        bounds::check_node(node);
        process.suppliers.iter().for_each(|at| bounds::check_supplier(&self.suppliers[*at]));
        process.consumers.iter().for_each(|at| bounds::check_consumer(&self.consumers[*at], &self.suppliers));
        let is_sound = |node: &Node| node.sound_from <= self.now && node.life == Life::Running;
        for notice in &node.notices[std::mem::replace(&mut process.notices_checked, node.notices.len())..] {
            if let Notice::PeerVanished { node: id, .. } | Notice::PeerUnresponsive { node: id, .. } = notice
            {
                // An opening that gives up on a dead peer also names one that has only just started.
                let has_had_time = |peer: &&Node| peer.started + millis(500) < self.now;
                let peer = self.nodes.iter().find(|peer| peer.engine.id() == id.0).filter(has_had_time);
                assert!(
                    !is_sound(node) || !peer.is_some_and(is_sound),
                    "node {index}, for no reason: {notice}"
                );
            }
        }
    }
}
