//! What happens to a datagram between two nodes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fanfare_multicast::wire::{DATA_HEADER, Frame};
use fanfare_multicast::{Datagram, Domain};
use fastrand::Rng;

use super::{Dice, Moment, micros};

/// The time on the wire of a network with no faults.
pub const LATENCY: Duration = micros(50);

/// What a node has sent since the world last looked.
#[derive(Default)]
pub struct Outbox {
    pub sent: Mutex<Vec<(SocketAddr, Vec<u8>)>>,
    /// Whether bursts are padded, as segmentation offload needs.
    pub offload: bool,
    /// How many of the next bursts find the host's send buffer half full.
    pub refusals: AtomicU32,
}

impl fanfare_multicast::DatagramSocket for Outbox {
    fn send(&self, to: SocketAddr, frame: &[u8]) {
        self.sent.lock().unwrap().push((to, frame.into()));
    }

    fn send_burst(&self, to: SocketAddr, burst: &[Datagram<'_>]) -> usize {
        let refusals = self.refusals.swap(self.refusals.load(Relaxed).saturating_sub(1), Relaxed);
        let taken = if refusals > 0 { &burst[..burst.len() / 2] } else { burst };
        let longest = taken.iter().map(|datagram| DATA_HEADER + datagram.body.len()).max().unwrap_or(0);
        for (index, datagram) in taken.iter().enumerate() {
            let mut bytes = [&datagram.head, datagram.body].concat();
            if self.offload && index + 1 < taken.len() {
                bytes.resize(longest, 0);
            }
            self.send(to, &bytes);
        }
        taken.len()
    }
}

/// The random faults of a path. Each chance is for one datagram at one receiver.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    pub loss: f64,
    /// The chance that everything is lost for a while, and the longest while.
    pub bursts: (f64, Duration),
    pub duplication: f64,
    /// The chance of being overtaken, and the longest that a datagram or its duplicate is held.
    pub reordering: (f64, Duration),
    pub delay: Duration,
}

/// A switch port that is slower than its senders.
#[derive(Debug, Clone, Copy)]
pub struct Bottleneck {
    pub bytes_per_second: u64,
    pub buffer: u64,
}

/// The way in to one node.
#[derive(Debug, Default)]
pub struct Port {
    /// Replaces the network's weather, for what the node sends too.
    pub weather: Option<Weather>,
    pub bottleneck: Option<Bottleneck>,
    /// The nodes that it does not hear.
    pub deaf_to: BTreeSet<usize>,
    busy_until: Moment,
    dark_until: Moment,
}

/// One datagram on its way to one node, as a script sees it.
pub struct Passage<'a> {
    pub from: usize,
    pub to: usize,
    pub frame: Frame<'a>,
}

/// A script's verdict: a copy arrives after each of these extra delays.
pub type Copies = Vec<Duration>;

type Script = Box<dyn FnMut(&Passage<'_>) -> Option<Copies>>;

pub struct Network {
    pub weather: Weather,
    pub ports: Vec<Port>,
    script: Option<Script>,
    pub domain: Domain,
    pub dropped: u64,
    random: Rng,
}

impl Network {
    pub fn new(domain: Domain, random: Rng) -> Self {
        Self { weather: Weather::default(), ports: Vec::new(), script: None, domain, dropped: 0, random }
    }

    /// Lets `script` decide the fate of each datagram. With `None` it leaves one to the weather.
    pub fn script(&mut self, script: impl FnMut(&Passage<'_>) -> Option<Copies> + 'static) {
        self.script = Some(Box::new(script));
    }

    pub fn heal(&mut self) {
        (self.weather, self.script) = Default::default();
        self.ports.fill_with(Port::default);
    }

    /// Calls `arrive` with the time of each copy that reaches `to`.
    pub fn carry(
        &mut self,
        (from, to): (usize, usize),
        bytes: &[u8],
        now: Moment,
        mut arrive: impl FnMut(Moment),
    ) {
        if let Some(script) = &mut self.script
            && let Ok(frame) = Frame::parse(bytes, self.domain)
            && let Some(copies) = script(&Passage { from, to, frame })
        {
            self.dropped += u64::from(copies.is_empty());
            return copies.into_iter().for_each(|delay| arrive(now + LATENCY + delay));
        }
        let worst = if self.ports[from].weather.is_some() { from } else { to };
        let (weather, random) = (self.ports[worst].weather.unwrap_or(self.weather), &mut self.random);
        let dark_until = &mut self.ports[worst].dark_until;
        if now >= *dark_until && random.chance(weather.bursts.0) {
            *dark_until = now + random.up_to(weather.bursts.1);
        }
        let (is_dark, port) = (now < *dark_until, &mut self.ports[to]);
        let lost = port.deaf_to.contains(&from) || is_dark || random.chance(weather.loss);
        let Some(through) = (!lost).then(|| port.serialise(bytes.len(), now)).flatten() else {
            return self.dropped += 1;
        };
        let (at, (overtaken, held)) = (through + LATENCY + weather.delay, weather.reordering);
        arrive(if random.chance(overtaken) { at + random.up_to(held) } else { at });
        if random.chance(weather.duplication) {
            arrive(at + random.up_to(held));
        }
    }
}

impl Port {
    /// When the last of `len` more bytes has passed, or `None` if the buffer is full.
    fn serialise(&mut self, len: usize, now: Moment) -> Option<Moment> {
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
