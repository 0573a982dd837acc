//! Sends probes in rounds, and notes which are echoed. The prober is no node, so no supplier waits for it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::egress::Egress;
use fanfare_multicast::seal::{Decryptor, Refusal};
use fanfare_multicast::socket::{self, Arrival, Inbound, MulticastGroups, Options, ReadBuffers};
use fanfare_multicast::wire::{Echo, Frame, Frames, Probe, Rejected, Source};
use fanfare_multicast::{Network, NodeId, Time};

use super::path_test::{PathTest, ProbeSpec};
use super::results::{ProbeKind, ProbeResults, Unreadable};
use crate::base::limits;
use crate::config::Settings;

const ROUND_INTERVAL: Duration = Duration::from_millis(100);

/// The sockets are read this often in a round, because a node's challenge needs its answer within the round.
const READS_PER_ROUND: u32 = 10;

/// Every node says hello within this long, so listening any longer would find no more of them.
pub(super) const LISTEN_TIMEOUT: Duration = Duration::from_millis(1400);

/// Probing ends after this many rounds, even if new nodes keep turning up.
const MAX_ROUNDS: u32 = 35;

/// The most reads of one socket at a time, which a flood would otherwise never let end.
const MAX_READS: usize = 256;

/// How a datagram reached the prober.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Via {
    Multicast,
    Unicast,
}

/// What a frame tells of its sender.
#[derive(Debug)]
enum Heard {
    /// The sender is a node of the domain.
    Presence,
    /// The sender has answered one of this prober's probes.
    Echo(Echo),
    /// The sender is shutting down.
    Bye,
    Unreadable(Unreadable),
}

/// Finds the nodes of a domain and tests the path to each, on sockets like those that a node would open.
pub(super) struct Prober<'a> {
    settings: &'a Settings,
    network: Egress,
    /// The socket under `network`, for its counters.
    outbound: Arc<socket::Outbound>,
    decryptor: Option<Decryptor>,
    unicast: Inbound,
    multicast: MulticastGroups,
    /// The address of `unicast`.
    own: SocketAddr,
    /// The largest frame that a node on this host would send.
    max_frame: u16,
    granted_buffer: usize,
    /// The upper half of every token, which tells the echoes for this prober from those for another.
    nonce: u32,
    started: Instant,
    multicast_looped_back: bool,
    tests: BTreeMap<SocketAddr, PathTest>,
    /// The nodes that have said goodbye, whose silence is no fault of the path.
    departed: BTreeSet<SocketAddr>,
}

/// Reads the datagrams that are waiting at `socket`.
pub(super) fn drain(socket: &Inbound) -> Vec<Arrival> {
    let mut buffers = ReadBuffers::default();
    let mut pool = Pool::default();
    let mut arrivals = Vec::new();
    let one_datagram = false;
    for _ in 0..MAX_READS {
        // An error is one that an earlier send left on the socket, and datagrams may wait behind it.
        let may_hold_more = socket.read(&mut buffers, one_datagram, &mut pool, &mut arrivals).unwrap_or(true);
        if !may_hold_more {
            break;
        }
    }
    arrivals
}

impl<'a> Prober<'a> {
    pub fn open(settings: &'a Settings, options: &Options) -> io::Result<Self> {
        let (outbound, unicast) = socket::open(options)?;
        let mut multicast = MulticastGroups::new(options.clone());
        if settings.uses_multicast() {
            multicast.join(settings.discovery_group)?;
        }
        let own = unicast.address()?;
        let outbound = Arc::new(outbound);
        let key_store = settings.key_store();
        let max_frame = settings.datagram(own.ip(), options.interface.mtu());
        // The prober is no node, so it has no id. A node reads none from a probe.
        let source = Source { domain: settings.domain, node: NodeId(0) };
        Ok(Self {
            settings,
            decryptor: key_store.clone().map(|key_store| Decryptor::new(key_store, own, 2 * limits::NODES)),
            network: Egress::new(outbound.clone(), source, max_frame, key_store),
            outbound,
            own,
            max_frame: max_frame as u16,
            granted_buffer: unicast.granted_buffer()?,
            unicast,
            multicast,
            nonce: fastrand::u32(..),
            started: Instant::now(),
            multicast_looped_back: false,
            tests: BTreeMap::new(),
            departed: BTreeSet::new(),
        })
    }

    /// Tests the paths to the `known` nodes, and to every other that is heard meanwhile.
    pub fn run(mut self, known: &[SocketAddr]) -> ProbeResults {
        for address in known {
            self.tests.insert(*address, PathTest::default());
        }
        for round in 0..MAX_ROUNDS {
            let has_open_tests = self.send_round(round);
            if !has_open_tests && self.started.elapsed() >= LISTEN_TIMEOUT {
                break;
            }
            for _ in 0..READS_PER_ROUND {
                thread::sleep(ROUND_INTERVAL / READS_PER_ROUND);
                self.read();
            }
        }
        self.tests.retain(|address, test| test.is_conclusive() && !self.departed.contains(address));
        ProbeResults {
            own: self.own,
            max_frame: self.max_frame,
            granted_buffer: self.granted_buffer,
            sends: self.outbound.counters(),
            multicast_looped_back: self.multicast_looped_back,
            paths: self.tests.into_iter().map(|(address, test)| (address, test.path)).collect(),
        }
    }

    /// Sends one round of probes. Returns whether any path that has tries left has yet to pass.
    fn send_round(&mut self, round: u32) -> bool {
        let settings = self.settings;
        for seed_listener in settings.seeds.listeners_for_round(settings.domain, self.own, round) {
            self.send_probe(seed_listener, ProbeSpec::unpadded(ProbeKind::Unicast));
        }
        let discovery_group = settings.address_of(settings.discovery_group, self.own);
        let required: &[ProbeKind] = match discovery_group {
            Some(address) => {
                self.send_probe(address, ProbeSpec::unpadded(ProbeKind::MulticastOut));
                &[ProbeKind::Unicast, ProbeKind::MulticastIn, ProbeKind::MulticastOut]
            }
            None => &[ProbeKind::Unicast],
        };

        let mut has_open_tests = false;
        let mut unicast_is_failing = false;
        let mut probes = Vec::new();
        for (address, test) in self.tests.iter_mut().filter(|(_, test)| test.has_tries_left()) {
            unicast_is_failing |= test.unicast_is_failing();
            for probe in test.next_round(required, self.max_frame) {
                probes.push((*address, probe));
            }
            has_open_tests |= !test.all_passed();
        }
        for (address, probe) in probes {
            self.send_probe(address, probe);
        }
        // Every node hears every echo of this probe, so it is sent only when no other probe would tell.
        if unicast_is_failing && let Some(address) = discovery_group {
            self.send_probe(address, ProbeSpec::unpadded(ProbeKind::Multicast));
        }
        has_open_tests
    }

    fn send_probe(&self, to: SocketAddr, spec: ProbeSpec) {
        let probe = Probe {
            token: u64::from(self.nonce) << 32 | u64::from(spec.to_bits()),
            echo_size: if spec.kind == ProbeKind::LargeIn { spec.size } else { 0 },
            to_group: matches!(spec.kind, ProbeKind::MulticastIn | ProbeKind::Multicast),
        };
        let padded_size = if spec.kind == ProbeKind::LargeOut { spec.size } else { 0 };
        self.network.send(to.into(), &probe.encode(padded_size));
    }

    fn read(&mut self) {
        let by_multicast: Vec<_> = self.multicast.sockets().flat_map(drain).collect();
        let by_unicast = drain(&self.unicast);
        for (arrivals, via) in [(by_multicast, Via::Multicast), (by_unicast, Via::Unicast)] {
            for Arrival { from, bytes, stride } in arrivals {
                for datagram in bytes.chunks(stride) {
                    self.handle_datagram(from, datagram.to_vec(), via);
                }
            }
        }
    }

    fn handle_datagram(&mut self, from: SocketAddr, datagram: Vec<u8>, via: Via) {
        let heard = self.interpret(from, datagram);
        if from == self.own {
            self.multicast_looped_back |= via == Via::Multicast;
            return;
        }
        for heard in heard {
            self.note_heard(from, heard, via);
        }
    }

    fn note_heard(&mut self, from: SocketAddr, heard: Heard, via: Via) {
        let is_known = self.tests.contains_key(&from);
        if matches!(heard, Heard::Bye) {
            if is_known {
                self.departed.insert(from);
            }
            return;
        }
        if !is_known && self.tests.len() >= limits::NODES {
            return;
        }

        let test = self.tests.entry(from).or_default();
        test.path.multicast_heard |= via == Via::Multicast;
        match heard {
            Heard::Echo(echo) => {
                if let Some(probe) = ProbeSpec::from_bits(echo.token as u32) {
                    test.note_echo(probe, echo.datagram);
                }
            }
            Heard::Unreadable(cause) => test.path.unreadable = Some(cause),
            Heard::Presence | Heard::Bye => {}
        }
        // A node would drop the datagram for its source before trying to read it, so this cause wins.
        if !self.settings.accepts(from.ip()) {
            test.path.unreadable = Some(Unreadable::NotAccepted);
        }
    }

    /// Decrypts and parses a datagram. Returns what its frames say about a path.
    fn interpret(&mut self, from: SocketAddr, mut datagram: Vec<u8>) -> Vec<Heard> {
        let now = Time::ZERO + self.started.elapsed();
        let plaintext = match &mut self.decryptor {
            Some(decryptor) => {
                decryptor.open(&mut datagram, from, now, &self.network).map(|(range, _)| range)
            }
            None => Ok(0..datagram.len()),
        };
        match plaintext {
            Ok(range) => Frames::new(&datagram[range], self.settings.domain)
                .filter_map(|frame| self.meaning_of(frame.map_err(Refusal::Rejected)))
                .collect(),
            Err(refusal) => Vec::from_iter(self.meaning_of(Err(refusal))),
        }
    }

    fn meaning_of(&self, frame: Result<Frame<'_>, Refusal>) -> Option<Heard> {
        let heard = match frame {
            Ok(Frame::Bye(_)) => Heard::Bye,
            Ok(Frame::Hello(_)) | Err(Refusal::Unproven) => Heard::Presence,
            Ok(Frame::Echo(echo)) if echo.token >> 32 == u64::from(self.nonce) => Heard::Echo(echo),
            Ok(Frame::Sealed(..)) => Heard::Unreadable(Unreadable::HasKey),
            Err(Refusal::Plain) => Heard::Unreadable(Unreadable::HasNoKey),
            Err(Refusal::UnknownKey(key)) => Heard::Unreadable(Unreadable::HasOtherKey(key)),
            Err(Refusal::Rejected(Rejected::OtherVersion(version))) => {
                Heard::Unreadable(Unreadable::Version(version))
            }
            _ => return None,
        };
        Some(heard)
    }
}
