//! The run of one seed: work under faults, healing, work with no faults, and a clean end.

use std::time::Duration;

use fanfare_multicast::seal::Key;
use fastrand::Rng;

use super::audit::Outcome;
use super::consumer::Command;
use super::faults::{Fault, mild_impairments};
use super::features::Features;
use super::node::{Machine, Node, NodeState};
use super::review::review;
use super::spread::Spread;
use super::supplier::Step;
use super::workload::Workload;
use super::world::World;
use super::{NEVER, RngExt, micros, millis, seconds};
use crate::base::subject::has_wildcard;

/// From the end of the faults, this covers the slowest datagram and then the expiry of a dead peer.
const HEALING_DELAY: Duration = seconds(8);
/// The extra time to heal without multicast. A dead node can still be introduced by a node that has not given
/// it up, and must then expire again.
const REINTRODUCTION_DELAY: Duration = seconds(5);
/// On a healed network, whatever was asked for is done within this.
const FINISH_TIMEOUT: Duration = seconds(5);
/// An idle node has given back its spare buffers after this long.
const TRIM_DELAY: Duration = seconds(4);
/// The most that a node with no suppliers and no consumers holds, before its peers are counted.
const MAX_IDLE_BYTES: usize = 256 * 1024;
/// The most that an idle node holds for each peer.
const MAX_PEER_BYTES: usize = 2048;
/// A key adds a cipher and a window of counters for each peer.
const KEYED_PEER_BYTES: usize = 16 * 1024;

/// What a run did, in numbers that differ if anything in it does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    pub nodes: usize,
    pub datagrams: u64,
    pub dropped: u64,
    pub delivered: u64,
    pub lost: u64,
    /// Events that were delivered as history.
    pub history_events: u64,
    /// Events that a member of a group skipped, because they were another member's.
    pub shared: u64,
    pub replies: u64,
    /// Events that were delivered from suppliers on patterns.
    pub on_patterns: u64,
    pub pattern_changes: u64,
    /// Nodes that moved a stream to another multicast group.
    pub movers: u64,
    pub later_builds: u64,
}

/// A random run that is under way.
struct Scenario {
    world: World,
    workload: Workload,
    random: Rng,
    nodes: usize,
}

/// Plays the run of `seed`, and panics if it breaks a promise.
pub fn run(seed: u64) -> Summary {
    let mut random = Rng::with_seed(seed);
    // The cost of a run grows with the square of its nodes.
    let nodes = match seed % 1000 {
        999 => 200,
        499 => random.usize(50..200),
        rest if rest % 50 == 49 => random.usize(9..40),
        _ => random.pick(&[2, 2, 2, 3, 3, 3, 4, 5, 6, 8]),
    };
    let mut workload = Workload::draw(&mut random, Features::draw(seed), Spread::draw(seed));
    workload.share_among(nodes);
    let mut scenario = Scenario { world: World::new(random.u64(..)), workload, random, nodes };
    // Which key it is makes no difference to the run.
    if scenario.random.chance(0.2) {
        scenario.world.key = Some(Key::generate());
    }
    if seed % 4 == 3 {
        scenario.world.peer = Some(World::host(0));
        scenario.world.start_node(Machine::default());
        scenario.world.run_for(seconds(1));
    }
    scenario.world.hosts_refuse = [2, 4, 5, 11].contains(&(seed % 13));
    scenario.run_with_faults(seed % 13 == 2);
    scenario.heal();
    scenario.work();
    scenario.end()
}

/// The nodes that run or are shutting down.
fn live_nodes(world: &World) -> impl Iterator<Item = &Node> {
    world.nodes.iter().filter(|node| node.state != NodeState::Gone)
}

/// Names a supplier, a consumer or a node that has work left.
fn first_busy(world: &World) -> Option<String> {
    for supplier in
        world.suppliers.iter().filter(|supplier| world.nodes[supplier.node].state != NodeState::Gone)
    {
        let is_open = supplier.send_stream.lock().is_open();
        let is_done =
            if is_open { supplier.stats().retained_bytes == 0 } else { supplier.close_result.is_some() };
        if !is_done || !supplier.is_idle() {
            return Some(format!("supplier {}", supplier.send_stream.id()));
        }
    }
    if let Some(consumer) =
        world.consumers.iter().find(|consumer| consumer.left == NEVER && !consumer.is_idle())
    {
        return Some(format!("consumer {}", consumer.queue.id));
    }
    let node = live_nodes(world).find(|node| !node.engine.is_at_rest())?;
    Some(format!("node {}", node.engine.id()))
}

impl Scenario {
    /// Draws a node whose application can make calls, or starts one if there is none. It is never the seed
    /// node of a run without multicast, because the others cannot meet without that node.
    fn any_node(&mut self) -> usize {
        let Self { world, random, nodes, .. } = self;
        let first = if world.peer.is_some() { 1 } else { 0 };
        let awake: Vec<_> =
            (first..world.nodes.len()).filter(|at| world.nodes[*at].is_awake(world.now)).collect();
        random.choice(awake).unwrap_or_else(|| world.start_node(Workload::machine(random, *nodes)))
    }

    /// Starts the nodes, and mixes the applications' actions with faults. If the run `has_small_mtu`, one port
    /// drops full datagrams.
    fn run_with_faults(&mut self, has_small_mtu: bool) {
        let faults = Fault::draw(&mut self.random);
        let longest = self.random.pick(&[millis(20), millis(300), seconds(3)]);
        trace!(self.world.now, "{} nodes, {faults:?}, {:?}", self.nodes, self.workload);
        self.world.network.impairments = mild_impairments(&mut self.random);
        let mut late = self.random.usize(..self.nodes.min(4));
        for _ in late..self.nodes {
            self.world.start_node(Workload::machine(&mut self.random, self.nodes));
        }
        if has_small_mtu {
            let node = self.any_node();
            self.world.disturb(node);
            self.world.network.ports[node].max_datagram = Some(self.random.pick(&[548, 1252, 1372]));
        }
        let longest = if self.nodes > 40 { longest.min(millis(300)) } else { longest };
        for _ in 0..self.random.usize(10..120) + self.nodes / 4 {
            let node = self.any_node();
            let machine = Workload::machine(&mut self.random, self.nodes);
            let Self { world, workload, random, .. } = self;
            if late > 0 && random.chance(0.15) {
                late -= 1;
                let node = world.start_node(machine);
                workload.act(world, node, random);
            } else if random.chance(0.25) {
                random.pick(&faults).inject(world, node, machine, random);
            } else {
                workload.act(world, node, random);
            }
            let most = random.pick(&[micros(0), micros(300), millis(10), longest]);
            world.run_for(random.up_to(most));
        }
    }

    /// Ends all faults, and checks that the nodes find each other again and finish their work.
    fn heal(&mut self) {
        let world = &mut self.world;
        trace!(world.now, "the faults end");
        world.network.heal();
        for supplier in &mut world.suppliers {
            supplier.skip_rests();
        }
        for consumer in &mut world.consumers {
            consumer.recover();
        }
        for node in 0..world.nodes.len() {
            world.pause(node, Duration::ZERO);
        }
        world.run_for(if world.peer.is_some() {
            HEALING_DELAY + REINTRODUCTION_DELAY
        } else {
            HEALING_DELAY
        });
        self.finish("the work that began under faults");
        let now = self.world.now;
        let count = live_nodes(&self.world).count() as u64;
        for node in self.world.nodes.iter_mut().filter(|node| node.state != NodeState::Gone) {
            assert_eq!(node.state, NodeState::Running, "the shutdown of {} hangs", node.engine.id());
            assert_eq!(node.engine.stats().peers, count - 1, "the peers of {}", node.engine.id());
            node.healthy_from = node.healthy_from.min(now);
        }
    }

    /// Has every supplier that is left send more, and a new one too. Every open consumer is owed all of that.
    fn work(&mut self) {
        trace!(self.world.now, "the run has healed");
        let node = self.any_node();
        let Self { world, workload, random, .. } = self;
        world.open_supplier(node, &workload.supplier(random));
        for supplier in 0..world.suppliers.len() {
            workload.send(world, supplier, random);
        }
        for supplier in &mut self.world.suppliers {
            supplier.skip_rests();
        }
        self.finish("the work that began after healing");
        // The last events must have arrived without a close to hurry them.
        review(&self.world);
    }

    /// Waits until every thread is idle, and every event has arrived.
    fn finish(&mut self, what: &str) {
        // The run must be idle twice in a row, because a datagram in flight can bring more work.
        let began = self.world.now;
        let mut idle_checks = 0;
        while idle_checks < 2 {
            self.world.run_for(millis(150));
            let Some(busy) = first_busy(&self.world) else {
                idle_checks += 1;
                continue;
            };
            assert!(
                self.world.now < began + FINISH_TIMEOUT,
                "not within {FINISH_TIMEOUT:?}: {what}, for {busy}"
            );
            idle_checks = 0;
        }
    }

    /// Closes everything, and checks that the nodes have let go of their streams and their memory.
    fn end(mut self) -> Summary {
        for supplier in 0..self.world.suppliers.len() {
            self.world.supply(supplier, [Step::Close]);
        }
        self.finish("the closing of suppliers");
        let mut world = self.world;
        review(&world);
        for node in live_nodes(&world) {
            let stats = node.engine.stats();
            let left = (stats.streams_out, stats.streams_in, node.stream_multicast_groups());
            assert_eq!(left, (0, 0, 0), "streams and groups are left on {}", node.engine.id());
            assert_eq!((stats.malformed, stats.unknown, stats.refused), (0, 0, 0), "on {}", node.engine.id());
        }
        for consumer in 0..world.consumers.len() {
            world.command(consumer, Command::Close);
        }
        for node in 0..world.nodes.len() {
            world.with_node(node, Node::close_directories);
        }
        world.run_for(millis(1));
        let mut history_events = 0;
        let mut replies = 0;
        for observed in world.consumers.iter().flat_map(|consumer| consumer.audit.by_supplier.values()) {
            history_events += observed.history.events();
            replies += observed.replies.len() as u64;
        }
        let mut on_patterns = 0;
        for (supplier, observed) in world.consumers.iter().flat_map(|consumer| &consumer.audit.by_supplier) {
            if has_wildcard(world.suppliers[*supplier].send_stream.subject()) {
                on_patterns += observed.with(Outcome::Delivered).count() as u64;
            }
        }
        let pattern_changes =
            world.consumers.iter().map(|consumer| consumer.audit.pattern_changes as u64).sum();
        let stats: Vec<_> = world.consumers.drain(..).map(|consumer| consumer.stats()).collect();
        world.run_for(TRIM_DELAY);
        let summary = Summary {
            nodes: self.nodes,
            datagrams: world.nodes.iter().map(|node| node.sent).sum(),
            dropped: world.network.dropped,
            delivered: stats.iter().map(|stats| stats.delivered).sum(),
            lost: stats.iter().map(|stats| stats.lost).sum(),
            history_events,
            shared: stats.iter().map(|stats| stats.other_member).sum(),
            replies,
            on_patterns,
            pattern_changes,
            movers: world.nodes.iter().filter(|node| node.has_moved_a_stream()).count() as u64,
            later_builds: world.nodes.iter().filter(|node| node.is_later_build).count() as u64,
        };
        let key_bytes = if world.key.is_some() { KEYED_PEER_BYTES } else { 0 };
        let for_each_peer = MAX_PEER_BYTES + key_bytes;
        let allowed = MAX_IDLE_BYTES + for_each_peer * world.nodes.len();
        for node in world.nodes.drain(..).filter(|node| node.state != NodeState::Gone) {
            assert!(node.calls.pending.is_empty(), "a call of {} never ends", node.engine.id());
            let id = node.engine.id();
            let bytes = node.retained_heap();
            assert!(bytes <= allowed, "the idle node {id} holds {bytes} bytes");
        }
        summary
    }
}
