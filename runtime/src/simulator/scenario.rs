//! The run of one seed: work under faults, healing, work with no faults, and a clean end.

use std::time::Duration;

use fanfare_multicast::seal::Key;
use fastrand::Rng;

use super::consumer::Command;
use super::faults::{Fault, mild_weather};
use super::node::{Life, Machine, Node};
use super::patterns::Patterns;
use super::review::review;
use super::supplier::Step;
use super::workload::Workload;
use super::world::World;
use super::{Dice, NEVER, micros, millis, seconds};

/// From the end of the faults, this covers the slowest datagram and then the expiry of a dead peer.
const HEALING: Duration = seconds(8);
/// Without multicast, a dead node can still be introduced by one that has not given it up, and must expire again.
const RUMOURS: Duration = seconds(5);
/// On a healed network, whatever was asked for is done within this.
const FINISHING: Duration = seconds(5);
/// An idle node has given back its spare buffers after this long.
const TRIMMING: Duration = seconds(4);
/// The most that a node with no suppliers and no consumers holds, and the most for each peer on top.
const IDLE_BYTES: (usize, usize) = (256 * 1024, 2048);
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
    /// Events of history, events that were another member's, and replies.
    pub recalled: u64,
    pub shared: u64,
    pub replies: u64,
}

struct Scenario {
    world: World,
    workload: Workload,
    random: Rng,
    nodes: usize,
}

pub fn run(seed: u64) -> Summary {
    let mut random = Rng::with_seed(seed);
    // The cost of a run grows with the square of its nodes.
    let nodes = match seed % 1000 {
        999 => 200,
        499 => random.usize(50..200),
        rest if rest % 50 == 49 => random.usize(9..40),
        _ => random.pick(&[2, 2, 2, 3, 3, 3, 4, 5, 6, 8]),
    };
    let mut workload = Workload::draw(&mut random, Patterns::draw(seed));
    workload.share_among(nodes);
    let mut scenario = Scenario { world: World::new(random.u64(..)), workload, random, nodes };
    // Which key it is makes no difference to the run.
    scenario.world.key = scenario.random.chance(0.2).then(Key::generate);
    if seed % 4 == 3 {
        scenario.world.peer = Some(World::host(0));
        scenario.world.start_node(Machine::default());
        scenario.world.run_for(seconds(1));
    }
    scenario.suffer();
    scenario.heal();
    scenario.work();
    scenario.end()
}

fn running(world: &World) -> impl Iterator<Item = &Node> {
    world.nodes.iter().filter(|node| node.life != Life::Gone)
}

impl Scenario {
    /// A node whose application can make calls. If there is none, one starts. It is never the seed, without
    /// which nodes cannot meet.
    fn any_node(&mut self) -> usize {
        let Self { world, random, nodes, .. } = self;
        let awake: Vec<_> = (usize::from(world.peer.is_some())..world.nodes.len())
            .filter(|at| world.nodes[*at].is_awake(world.now))
            .collect();
        random.choice(awake).unwrap_or_else(|| world.start_node(Workload::machine(random, *nodes)))
    }

    fn suffer(&mut self) {
        let faults = Fault::draw(&mut self.random);
        let longest = self.random.pick(&[millis(20), millis(300), seconds(3)]);
        trace!(self.world.now, "{} nodes, {faults:?}, {:?}", self.nodes, self.workload);
        self.world.network.weather = mild_weather(&mut self.random);
        let mut late = self.random.usize(..self.nodes.min(4));
        for _ in late..self.nodes {
            self.world.start_node(Workload::machine(&mut self.random, self.nodes));
        }
        let longest = if self.nodes > 40 { longest.min(millis(300)) } else { longest };
        for _ in 0..self.random.usize(10..120) + self.nodes / 4 {
            let (node, machine) = (self.any_node(), Workload::machine(&mut self.random, self.nodes));
            let Self { world, workload, random, .. } = self;
            if late > 0 && random.chance(0.15) {
                late -= 1;
                let node = world.start_node(machine);
                workload.act(world, node, random);
            } else if random.chance(0.25) {
                random.pick(&faults).strike(world, node, machine, random);
            } else {
                workload.act(world, node, random);
            }
            let most = random.pick(&[micros(0), micros(300), millis(10), longest]);
            world.run_for(random.up_to(most));
        }
    }

    fn heal(&mut self) {
        let world = &mut self.world;
        trace!(world.now, "the faults end");
        world.network.heal();
        world.suppliers.iter_mut().for_each(|supplier| supplier.hurry());
        world.consumers.iter_mut().for_each(|consumer| consumer.recover());
        (0..world.nodes.len()).for_each(|node| world.pause(node, Duration::ZERO));
        world.run_for(if world.peer.is_some() { HEALING + RUMOURS } else { HEALING });
        self.finish("the work that began under faults");
        let (now, count) = (self.world.now, running(&self.world).count() as u64);
        for node in self.world.nodes.iter_mut().filter(|node| node.life != Life::Gone) {
            assert_eq!(node.life, Life::Running, "the shutdown of {} hangs", node.engine.id());
            assert_eq!(node.engine.stats().peers, count - 1, "the peers of {}", node.engine.id());
            node.sound_from = node.sound_from.min(now);
        }
    }

    /// Every supplier that is left sends more, and so does a new one. Promise 3 covers all of that.
    fn work(&mut self) {
        trace!(self.world.now, "the run has healed");
        let node = self.any_node();
        let Self { world, workload, random, .. } = self;
        world.open_supplier(node, &workload.supplier(random));
        (0..world.suppliers.len()).for_each(|supplier| workload.send(world, supplier, random));
        self.world.suppliers.iter_mut().for_each(|supplier| supplier.hurry());
        self.finish("the work that began after healing");
        // No close has pressed for the last events.
        review(&self.world);
    }

    /// Waits until every thread is idle, and every event has arrived.
    fn finish(&mut self, what: &str) {
        let is_done = |world: &World| {
            let runs = |node: usize| world.nodes[node].life != Life::Gone;
            let mut suppliers = world.suppliers.iter().filter(|supplier| runs(supplier.node));
            let mut consumers = world.consumers.iter().filter(|consumer| consumer.left == NEVER);
            suppliers.all(|supplier| {
                let is_open = supplier.send_stream.lock().is_open();
                supplier.is_idle()
                    && if is_open { supplier.stats().retained_bytes == 0 } else { supplier.outcome.is_some() }
            }) && consumers.all(|consumer| consumer.is_idle())
                && running(world).all(|node| node.engine.is_at_rest())
        };
        let (began, mut quiet_looks) = (self.world.now, 0);
        while quiet_looks < 2 {
            assert!(self.world.now < began + FINISHING, "not within {FINISHING:?}: {what}");
            self.world.run_for(millis(150));
            quiet_looks = if is_done(&self.world) { quiet_looks + 1 } else { 0 };
        }
    }

    fn end(mut self) -> Summary {
        (0..self.world.suppliers.len()).for_each(|supplier| self.world.supply(supplier, [Step::Close]));
        self.finish("the closing of suppliers");
        let mut world = self.world;
        review(&world);
        for node in running(&world) {
            let stats = node.engine.stats();
            let left = (stats.streams_out, stats.streams_in, node.stream_groups());
            assert_eq!(left, (0, 0, 0), "streams and groups are left on {}", node.engine.id());
            assert_eq!((stats.malformed, stats.unknown, stats.refused), (0, 0, 0), "on {}", node.engine.id());
        }
        (0..world.consumers.len()).for_each(|consumer| world.command(consumer, Command::Close));
        (0..world.nodes.len()).for_each(|node| world.with_node(node, Node::close_directories));
        world.run_for(millis(1));
        let recaps = world.consumers.iter().flat_map(|consumer| consumer.audit.tracks.values());
        let (recalled, replies) = recaps
            .fold((0, 0), |sum, track| (sum.0 + track.recap.events(), sum.1 + track.replies.len() as u64));
        let stats: Vec<_> = world.consumers.drain(..).map(|consumer| consumer.stats()).collect();
        world.run_for(TRIMMING);
        let summary = Summary {
            nodes: self.nodes,
            datagrams: world.nodes.iter().map(|node| node.sent).sum(),
            dropped: world.network.dropped,
            delivered: stats.iter().map(|stats| stats.delivered).sum(),
            lost: stats.iter().map(|stats| stats.lost).sum(),
            recalled,
            shared: stats.iter().map(|stats| stats.other_member).sum(),
            replies,
        };
        let for_each_peer = IDLE_BYTES.1 + world.key.as_ref().map_or(0, |_| KEYED_PEER_BYTES);
        let allowed = IDLE_BYTES.0 + for_each_peer * world.nodes.len();
        for node in world.nodes.drain(..).filter(|node| node.life != Life::Gone) {
            assert!(node.desk.pending.is_empty(), "a call of {} never ends", node.engine.id());
            let (id, bytes) = (node.engine.id(), node.weigh());
            assert!(bytes <= allowed, "the idle node {id} holds {bytes} bytes");
        }
        summary
    }
}
