//! The virtual clock, and everything that runs under it. Nodes, suppliers and consumers are named by their
//! index.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use fanfare_multicast::StreamId;
use fanfare_multicast::seal::Key;
use fanfare_multicast::wire::Frames;
use fastrand::Rng;

use super::audit::AuditContext;
use super::consumer::{Command, Consumer, ConsumerPlan};
use super::network::{LATENCY, Network, Port, SentDatagram};
use super::node::{Machine, Node, NodeState};
use super::supplier::{Step, Supplier, SupplierPlan};
use super::{NEVER, RngExt, SimTime, bounds, later_build, micros, millis};
use crate::Notice;
use crate::config::Choices;

/// The longest that a node takes to wake for a datagram. What arrives meanwhile is read together.
const MAX_WAKE_DELAY: Duration = micros(30);
/// No run needs this many turns of one node in a row, with no datagram and no thread to run.
const MAX_IDLE_TURNS: u32 = 20_000;

/// The bytes of the IPv4 and UDP headers, which count against the MTU.
const IP_HEADERS: usize = 28;

/// Something that is scheduled to happen at one node.
enum Action {
    Arrival {
        from: SocketAddr,
        to: SocketAddr,
        bytes: Rc<[u8]>,
    },
    /// The host at this address has refused a datagram of the node.
    Refusal(SocketAddr),
    /// The node reads its sockets and runs its timers. A turn is skipped if an earlier one has replaced it.
    Turn,
}

/// Orders the schedule: by time, and then in the order of scheduling, so that a run is repeatable.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ScheduleKey {
    nanos: u64,
    serial: u64,
}

struct Scheduled {
    at: SimTime,
    node: usize,
    action: Action,
}

/// The actions that are still to come.
#[derive(Default)]
struct Schedule {
    entries: BTreeMap<ScheduleKey, Scheduled>,
    next_serial: u64,
}

impl Schedule {
    fn add(&mut self, at: SimTime, node: usize, action: Action) {
        let key = ScheduleKey { nanos: at.as_nanos() as u64, serial: self.next_serial };
        self.next_serial += 1;
        self.entries.insert(key, Scheduled { at, node, action });
    }

    /// Removes the earliest action, unless it comes after `end`.
    fn pop_due(&mut self, end: SimTime) -> Option<Scheduled> {
        let first = self.entries.first_entry()?;
        if first.get().at <= end { Some(first.remove()) } else { None }
    }
}

/// What the world keeps for each node.
#[derive(Default)]
struct Process {
    /// The node's suppliers whose threads have not ended.
    suppliers: Vec<usize>,
    /// The node's consumers whose threads have not ended.
    consumers: Vec<usize>,
    /// When the node's next turn is scheduled.
    turn_at: Option<SimTime>,
    /// The turns since a datagram arrived or a thread ran, by which a node that spins is noticed.
    idle_turns: u32,
    /// How many of the node's notices have been checked.
    notices_checked: usize,
}

/// A whole simulated system: its clock, its network, its nodes and their applications.
pub struct World {
    pub now: SimTime,
    pub network: Network,
    /// The key of the nodes that start from now on.
    pub key: Option<Key>,
    /// The host of the seed node, for the nodes that start from now on, if they use no multicast.
    pub peer: Option<IpAddr>,
    /// Whether a host refuses the datagrams for a process that has ended. A firewall may keep it from saying so.
    pub hosts_refuse: bool,
    pub nodes: Vec<Node>,
    pub suppliers: Vec<Supplier>,
    pub consumers: Vec<Consumer>,
    processes: Vec<Process>,
    /// The latest node at each address.
    addresses: BTreeMap<SocketAddr, usize>,
    /// The index of each stream's supplier.
    streams: BTreeMap<StreamId, usize>,
    schedule: Schedule,
    /// Whether any node has had a severe fault.
    disturbed: bool,
    random: Rng,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let domain = Choices::default().into_settings().expect("the defaults are valid").domain;
        Self {
            now: SimTime::ZERO,
            network: Network::new(domain, random.fork()),
            key: None,
            peer: None,
            hosts_refuse: false,
            nodes: Vec::new(),
            suppliers: Vec::new(),
            consumers: Vec::new(),
            processes: Vec::new(),
            addresses: BTreeMap::new(),
            streams: BTreeMap::new(),
            schedule: Schedule::default(),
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
        let index = self.nodes.len();
        let seed = self.random.u64(..);
        let node = Node::start(machine, address, self.key.as_ref(), self.peer, seed, self.now);
        trace!(self.now, "node {index} is {} at {address}: {machine:?}", node.engine.id());
        self.nodes.push(node);
        self.processes.push(Process::default());
        self.network.ports.push(Port::default());
        self.addresses.insert(address, index);
        self.visit(index);
        index
    }

    /// The nodes that have neither crashed nor begun to shut down.
    pub fn running_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.state == NodeState::Running)
    }

    /// The node with this index, with its clocks brought up to date.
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
        let index = self.suppliers.len();
        let supplier = Supplier::open(node, self.node(node), plan);
        trace!(self.now, "node {node} opens supplier {}: {plan:?}", supplier.send_stream.id());
        self.streams.insert(supplier.send_stream.id(), index);
        self.suppliers.push(supplier);
        self.processes[node].suppliers.push(index);
        self.visit(node);
        index
    }

    /// Begins to open a consumer.
    pub fn open_consumer(&mut self, node: usize, plan: ConsumerPlan) -> usize {
        let index = self.consumers.len();
        let consumer = Consumer::open(node, self.node(node), plan);
        trace!(self.now, "node {node} opens consumer {}: {plan:?}", consumer.queue.id);
        self.consumers.push(consumer);
        self.processes[node].consumers.push(index);
        self.visit(node);
        index
    }

    /// Gives a supplier more steps to take, unless its thread has ended.
    pub fn supply(&mut self, supplier: usize, steps: impl IntoIterator<Item = Step>) {
        if self.processes[self.suppliers[supplier].node].suppliers.contains(&supplier) {
            self.suppliers[supplier].add_steps(steps);
            self.visit(self.suppliers[supplier].node);
        }
    }

    /// Gives a consumer's thread a command.
    pub fn command(&mut self, consumer: usize, command: Command) {
        self.consumers[consumer].command(command);
        self.visit(self.consumers[consumer].node);
    }

    /// Notes that `node` meets a fault under which its peers may give it up, or never find it.
    pub fn disturb(&mut self, node: usize) {
        self.nodes[node].healthy_from = NEVER;
        self.disturbed = true;
    }

    /// Stops a process for `pause`, or with zero lets it go on.
    pub fn pause(&mut self, node: usize, pause: Duration) {
        self.nodes[node].paused_until = self.now + pause;
        self.turn_by(node, self.now);
    }

    pub fn crash(&mut self, node: usize) {
        self.disturb(node);
        self.end(node, NodeState::Gone);
    }

    pub fn shut_down(&mut self, node: usize) {
        self.node(node).run(|engine, now| engine.begin_shutdown(now));
        self.end(node, NodeState::Closing);
    }

    /// Begins a shutdown or makes a crash, and wakes the node's threads so that they notice.
    fn end(&mut self, node: usize, state: NodeState) {
        self.nodes[node].state = state;
        self.nodes[node].paused_until = SimTime::ZERO;
        let Process { suppliers, consumers, .. } = &self.processes[node];
        for index in suppliers {
            self.suppliers[*index].thread.waker.wake_by_ref();
        }
        for index in consumers {
            self.consumers[*index].thread.waker.wake_by_ref();
        }
        self.visit(node);
    }

    /// Hands `node` a datagram that no node sent.
    pub fn inject(&mut self, node: usize, from: SocketAddr, bytes: &[u8]) {
        let to = self.nodes[node].host.address;
        self.schedule.add(self.now, node, Action::Arrival { from, to, bytes: bytes.into() });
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

    /// Moves the clock to the next scheduled action and performs it. Returns false if there is none by `end`.
    fn advance(&mut self, end: SimTime) -> bool {
        let Some(Scheduled { at, node: index, action }) = self.schedule.pop_due(end) else { return false };
        self.now = at;
        match action {
            Action::Arrival { from, to, bytes } if self.nodes[index].listens_to(to) => {
                trace!(
                    self.now,
                    "{from} -> node {index}: {:?}",
                    Vec::from_iter(Frames::new(&bytes, self.network.domain))
                );
                let had_room = self.nodes[index].receive(from, to, bytes);
                if !had_room {
                    self.network.dropped += 1;
                }
                self.processes[index].idle_turns = 0;
                if self.processes[index].turn_at.is_none_or(|at| at > self.now + MAX_WAKE_DELAY) {
                    let at = self.now + self.random.up_to(MAX_WAKE_DELAY);
                    self.turn_by(index, at);
                }
            }
            Action::Refusal(address) if self.nodes[index].state != NodeState::Gone => {
                self.nodes[index].refusals.push(address);
                self.turn_by(index, self.now);
            }
            Action::Turn if self.processes[index].turn_at == Some(self.now) => self.turn(index),
            _ => {}
        }
        true
    }

    /// Gives a node its turn, or puts the turn off if the node is paused.
    fn turn(&mut self, index: usize) {
        let process = &mut self.processes[index];
        process.turn_at = None;
        process.idle_turns += 1;
        assert!(process.idle_turns < MAX_IDLE_TURNS, "node {index} spins");
        if self.now < self.nodes[index].paused_until {
            self.turn_by(index, self.now);
            return;
        }
        if self.nodes[index].state != NodeState::Gone {
            let first = self.random.usize(..2);
            self.node(index).turn(first);
            self.check(index);
            self.visit(index);
        }
    }

    /// Makes sure that the node has a turn by `deadline`, or as soon after as it can.
    fn turn_by(&mut self, node: usize, deadline: SimTime) {
        let at = deadline.max(self.now + micros(1)).max(self.nodes[node].paused_until);
        if at < self.processes[node].turn_at.unwrap_or(NEVER) {
            self.processes[node].turn_at = Some(at);
            self.schedule.add(at, node, Action::Turn);
        }
    }

    /// Runs the node's threads that are awake, sends what it has sent, and plans its next turn.
    pub fn visit(&mut self, index: usize) {
        let Self { now, nodes, processes, suppliers, consumers, streams, disturbed, .. } = self;
        let now = *now;
        let node = &mut nodes[index];
        let process = &mut processes[index];
        if now < node.paused_until {
            self.turn_by(index, now);
            return;
        }
        node.now = now;
        // One thread can wake another, so this goes on until none has run.
        let mut busy = true;
        while busy {
            busy = false;
            node.advance_shutdown();
            process.suppliers.retain(|&at| {
                let should_run = suppliers[at].thread.should_run(now);
                busy |= should_run;
                !should_run || suppliers[at].work(node)
            });
            let context = AuditContext { now, suppliers, streams, disturbed: *disturbed };
            process.consumers.retain(|&at| {
                let should_run = consumers[at].thread.should_run(now);
                busy |= should_run;
                !should_run || consumers[at].work(node, context)
            });
            node.poll_calls();
            node.read_directories();
            if busy {
                process.idle_turns = 0;
            }
        }
        let threads = process.suppliers.iter().map(|at| &suppliers[*at].thread);
        let threads = threads.chain(process.consumers.iter().map(|at| &consumers[*at].thread));
        let deadline = threads.map(|thread| thread.until).fold(node.deadline(), Ord::min);
        node.outbox.drain(now);
        let sent = std::mem::take(&mut *node.outbox.sent.lock().unwrap());
        for SentDatagram { to, mut bytes } in sent {
            let node = &mut self.nodes[index];
            if node.is_later_build {
                later_build::add_unknown_frame(&mut bytes, node.host.datagram);
            }
            if to.ip().is_multicast() {
                node.groups_sent_to.insert(to.ip());
            }
            let bytes: Rc<[u8]> = bytes.into();
            self.transmit(index, to, &bytes);
        }
        self.turn_by(index, deadline);
    }

    /// Puts a datagram on the network, for each node that listens to the address `to`.
    fn transmit(&mut self, sender: usize, to: SocketAddr, bytes: &Rc<[u8]>) {
        let Self { now, nodes, network, schedule, addresses, .. } = self;
        nodes[sender].sent += 1;
        let from = nodes[sender].host.address;
        let datagram = nodes[sender].machine.mtu - IP_HEADERS;
        assert!(bytes.len() <= datagram, "node {sender} sends {} bytes, over its MTU", bytes.len());
        assert!(self.peer.is_none() || !to.ip().is_multicast(), "node {sender} sends multicast");
        if self.hosts_refuse
            && let Some(&ended) = addresses.get(&to).filter(|index| nodes[**index].state == NodeState::Gone)
        {
            network.carry(sender, ended, bytes, *now, |at| {
                schedule.add(at + LATENCY, sender, Action::Refusal(to))
            });
        }
        let candidates = addresses.get(&to).map_or(0..nodes.len(), |index| *index..index + 1);
        for receiver in candidates.filter(|index| nodes[*index].listens_to(to)) {
            network.carry(sender, receiver, bytes, *now, |at| {
                let arrival = Action::Arrival { from, to, bytes: Rc::clone(bytes) };
                schedule.add(at, receiver, arrival);
            });
        }
    }

    /// Checks a node's limits, and that it gives no healthy peer up. The node has just read its sockets, and
    /// so holds the most memory.
    fn check(&mut self, index: usize) {
        let node = &self.nodes[index];
        let process = &mut self.processes[index];
        bounds::check_node(node);
        for at in &process.suppliers {
            bounds::check_supplier(&self.suppliers[*at]);
        }
        for at in &process.consumers {
            bounds::check_consumer(&self.consumers[*at], &self.suppliers);
        }
        let is_healthy = |node: &Node| node.healthy_from <= self.now && node.state == NodeState::Running;
        let new_notices = &node.notices[process.notices_checked..];
        process.notices_checked = node.notices.len();
        for notice in new_notices {
            assert!(
                !matches!(notice, Notice::Paused { .. }) || node.healthy_from != SimTime::ZERO,
                "node {index}, for no reason: {notice}"
            );
            if let Notice::PeerVanished { node: id, .. } | Notice::PeerUnresponsive { node: id, .. } = notice
            {
                // An opening that gives up on a dead peer also names one that has only just started.
                let has_had_time = |peer: &&Node| peer.started + millis(500) < self.now;
                let peer = self.nodes.iter().find(|peer| peer.engine.id() == id.0).filter(has_had_time);
                assert!(
                    !is_healthy(node) || !peer.is_some_and(is_healthy),
                    "node {index}, for no reason: {notice}"
                );
            }
        }
    }
}
