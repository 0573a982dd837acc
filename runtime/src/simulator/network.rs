//! What happens to a datagram between two nodes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use fanfare_multicast::wire::{Frame, Frames};
use fanfare_multicast::{Datagram, Domain};
use fastrand::Rng;

use super::{RngExt, SimTime, micros, millis};

/// The time on the wire of a network with no faults.
pub const LATENCY: Duration = micros(50);
/// A host empties its send buffer whether or not the node sends. One that stayed full for long would be an outage.
const MAX_FULL_BUFFER: Duration = millis(5);

pub struct SentDatagram {
    pub to: SocketAddr,
    pub bytes: Vec<u8>,
}

/// A node's sending socket. It holds what the node has sent until the world collects it.
#[derive(Default)]
pub struct Outbox {
    pub sent: Mutex<Vec<SentDatagram>>,
    /// Whether bursts are padded, as segmentation offload needs.
    pub offload: bool,
    /// How many of the next bursts find the host's send buffer half full.
    pub refusals: AtomicU32,
    /// Whether a burst has found it so since the last [`drain`](Self::drain).
    pub has_refused: AtomicBool,
    /// When the send buffer has room again, however few bursts have met it.
    pub drains_at: Mutex<Option<SimTime>>,
}

impl Outbox {
    /// Ends the refusals once they have lasted [`MAX_FULL_BUFFER`].
    pub fn drain(&self, now: SimTime) {
        let drains_at = &mut *self.drains_at.lock().unwrap();
        if self.has_refused.swap(false, Relaxed) {
            drains_at.get_or_insert(now + MAX_FULL_BUFFER);
        }
        if drains_at.take_if(|at| now >= *at).is_some() {
            self.refusals.store(0, Relaxed);
        }
    }
}

impl fanfare_multicast::DatagramSocket for Outbox {
    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        let refusals = self.refusals.swap(self.refusals.load(Relaxed).saturating_sub(1), Relaxed);
        self.has_refused.fetch_or(refusals > 0, Relaxed);
        let taken = if refusals > 0 { &burst[..burst.len() / 2] } else { burst };
        let longest =
            taken.iter().map(|datagram| datagram.head.len() + datagram.body.len()).max().unwrap_or(0);
        for (index, datagram) in taken.iter().enumerate() {
            let mut bytes = [datagram.head, datagram.body].concat();
            if self.offload && index + 1 < taken.len() {
                bytes.resize(longest, 0);
            }
            self.sent.lock().unwrap().push(SentDatagram { to, bytes });
        }
        taken.len()
    }
}

/// The random faults of a path. Each chance is for one datagram at one receiver.
#[derive(Debug, Clone, Copy, Default)]
pub struct Impairments {
    pub loss: f64,
    /// The chance that an outage begins, during which every datagram is lost.
    pub outage: f64,
    pub max_outage: Duration,
    pub duplication: f64,
    /// The chance that a datagram is held back, so that later ones overtake it.
    pub reordering: f64,
    /// The longest that a reordered datagram or a duplicate is held back.
    pub max_reorder_delay: Duration,
    /// Added to the travel time of every datagram.
    pub delay: Duration,
}

/// A switch port that is slower than its senders.
#[derive(Debug, Clone, Copy)]
pub struct Bottleneck {
    pub bytes_per_second: u64,
    pub buffer: u64,
}

/// The switch port of one node.
#[derive(Debug, Default)]
pub struct Port {
    /// Replaces the network's impairments, both for what the node receives and for what it sends.
    pub impairments: Option<Impairments>,
    pub bottleneck: Option<Bottleneck>,
    /// It drops larger datagrams without a word, in both directions.
    pub max_datagram: Option<usize>,
    /// The nodes whose datagrams do not get through to this one.
    pub blocked_senders: BTreeSet<usize>,
    /// When the port has passed on all that it has buffered.
    busy_until: SimTime,
    /// When the current outage ends.
    outage_until: SimTime,
}

/// One frame on its way to one node, as a script sees it.
pub struct InFlight<'a> {
    pub from: usize,
    pub to: usize,
    pub frame: Frame<'a>,
}

/// A script's verdict: a copy arrives after each of these extra delays.
pub type Copies = Vec<Duration>;

/// A test's own rule for datagrams, which takes precedence over the random impairments.
type Script = Box<dyn FnMut(&InFlight<'_>) -> Option<Copies>>;

/// A switch with one port for each node.
pub struct Network {
    pub impairments: Impairments,
    /// By the index of the node.
    pub ports: Vec<Port>,
    script: Option<Script>,
    pub domain: Domain,
    /// How many datagrams were dropped, on the way or at a full socket.
    pub dropped: u64,
    random: Rng,
}

impl Network {
    pub fn new(domain: Domain, random: Rng) -> Self {
        Self {
            impairments: Impairments::default(),
            ports: Vec::new(),
            script: None,
            domain,
            dropped: 0,
            random,
        }
    }

    /// Lets `script` decide what happens to each datagram. It is shown every frame, and its first verdict
    /// holds for them all. Where it returns only `None`, the impairments apply.
    pub fn script(&mut self, script: impl FnMut(&InFlight<'_>) -> Option<Copies> + 'static) {
        self.script = Some(Box::new(script));
    }

    /// Ends every fault of the network, and removes the script.
    pub fn heal(&mut self) {
        self.impairments = Impairments::default();
        self.script = None;
        self.ports.fill_with(Port::default);
    }

    fn run_script(&mut self, from: usize, to: usize, bytes: &[u8]) -> Option<Copies> {
        let script = self.script.as_mut()?;
        let verdicts =
            Frames::new(bytes, self.domain).flatten().map(|frame| script(&InFlight { from, to, frame }));
        verdicts.fold(None, Option::or)
    }

    /// Carries a datagram between two nodes, and calls `arrive` with the time of each copy that reaches `to`.
    pub fn carry(
        &mut self,
        from: usize,
        to: usize,
        bytes: &[u8],
        now: SimTime,
        mut arrive: impl FnMut(SimTime),
    ) {
        if let Some(copies) = self.run_script(from, to, bytes) {
            if copies.is_empty() {
                self.dropped += 1;
            }
            for delay in copies {
                arrive(now + LATENCY + delay);
            }
            return;
        }

        // The sender's own impairments take precedence over the receiver's.
        let impaired = if self.ports[from].impairments.is_some() { from } else { to };
        let impairments = self.ports[impaired].impairments.unwrap_or(self.impairments);
        let random = &mut self.random;
        let outage_until = &mut self.ports[impaired].outage_until;
        if now >= *outage_until && random.chance(impairments.outage) {
            *outage_until = now + random.up_to(impairments.max_outage);
        }
        let is_outage = now < *outage_until;

        let is_too_large = from != to
            && [from, to]
                .iter()
                .any(|node| self.ports[*node].max_datagram.is_some_and(|max| bytes.len() > max));
        let port = &mut self.ports[to];
        let is_lost = is_too_large
            || port.blocked_senders.contains(&from)
            || is_outage
            || random.chance(impairments.loss);
        let passed = if is_lost { None } else { port.serialise(bytes.len(), now) };
        let Some(passed) = passed else {
            self.dropped += 1;
            return;
        };

        let at = passed + LATENCY + impairments.delay;
        if random.chance(impairments.reordering) {
            arrive(at + random.up_to(impairments.max_reorder_delay));
        } else {
            arrive(at);
        }
        if random.chance(impairments.duplication) {
            arrive(at + random.up_to(impairments.max_reorder_delay));
        }
    }
}

impl Port {
    /// When the last of `len` more bytes has passed, or `None` if the buffer is full.
    fn serialise(&mut self, len: usize, now: SimTime) -> Option<SimTime> {
        const TEN_GIGABIT: Bottleneck = Bottleneck { bytes_per_second: 1_250_000_000, buffer: 1 << 30 };
        let Bottleneck { bytes_per_second, buffer } = self.bottleneck.unwrap_or(TEN_GIGABIT);
        let time_for = |bytes: u64| Duration::from_nanos(bytes * 1_000_000_000 / bytes_per_second);
        if self.busy_until > now + time_for(buffer) {
            return None;
        }
        self.busy_until = self.busy_until.max(now) + time_for(len as u64);
        Some(self.busy_until)
    }
}
