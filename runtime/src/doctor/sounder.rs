//! Sends probes in rounds, and notes which come back. It is no node, so nobody waits for it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanfare_multicast::buffer::Pool;
use fanfare_multicast::seal::{Decryptor, KeyId, KeyStore, Refusal};
use fanfare_multicast::socket::{self, Arrival, Groups, Inbound, Options, ReadBuffers, SendCounters};
use fanfare_multicast::wire::{self, Echo, Frame, Probe, Rejected};
use fanfare_multicast::{Network, Time};

use crate::config::Settings;
use crate::engine::Egress;
use crate::limits;

const ROUND: Duration = Duration::from_millis(100);
/// Every node says hello within this long.
pub(super) const LISTEN_FOR: Duration = Duration::from_millis(1400);
/// A test fails after this many tries, so that ordinary loss is not taken for a block.
const TRIES: u32 = 16;
const MOST_ROUNDS: u32 = 35;
/// Frames of this size pass on any path.
const SMALL: u16 = 448;
/// The most reads of one socket at a time, which a flood would never let end.
const READS: usize = 256;

/// One way out and back. Its number is in the probe's token.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trip {
    Unicast,
    /// Out by multicast and back by unicast, and the reverse.
    MulticastOut,
    MulticastIn,
    Multicast,
    LargeOut,
    LargeIn,
}

impl Trip {
    const ALL: [Self; 6] = [
        Self::Unicast,
        Self::MulticastOut,
        Self::MulticastIn,
        Self::Multicast,
        Self::LargeOut,
        Self::LargeIn,
    ];
}

/// Why a node's datagrams cannot be read.
#[derive(Debug, Clone, Copy)]
pub(super) enum Barrier {
    Version(u8),
    HasKey,
    HasNoKey,
    HasOtherKey(KeyId),
    NotAccepted,
}

/// What is known of one other node.
#[derive(Debug, Default)]
pub(super) struct Path {
    pub passed: BTreeSet<Trip>,
    /// Whether anything of it came through the discovery group.
    pub multicast_heard: bool,
    pub barrier: Option<Barrier>,
    /// The largest frame that it sends, and the largest that has passed each way.
    pub datagram: u16,
    pub largest_out: u16,
    pub largest_in: u16,
    tries: u32,
    /// The rounds since its last echo.
    silence: u32,
    /// Whether it has passed every test.
    is_sound: bool,
}

#[derive(Debug)]
pub(super) struct Soundings {
    pub own: SocketAddr,
    /// The largest frame that a node here would send.
    pub datagram: u16,
    pub granted_buffer: usize,
    pub sends: SendCounters,
    /// Whether the sounder's own multicast came back.
    pub looped: bool,
    pub paths: BTreeMap<SocketAddr, Path>,
}

pub(super) struct Sounder<'a> {
    settings: &'a Settings,
    network: Egress,
    outbound: Arc<socket::Outbound>,
    decryptor: Option<Decryptor>,
    unicast: Inbound,
    groups: Groups,
    /// The upper half of every token, which tells this sounder's echoes from another's.
    nonce: u64,
    started: Instant,
    departed: BTreeSet<SocketAddr>,
    found: Soundings,
}

/// What is waiting at `socket`.
pub(super) fn drain(socket: &Inbound) -> Vec<Arrival> {
    let (mut buffers, mut pool, mut arrivals) = (ReadBuffers::default(), Pool::default(), Vec::new());
    (0..READS).find(|_| !socket.read(&mut buffers, false, &mut pool, &mut arrivals).unwrap_or(true));
    arrivals
}

impl<'a> Sounder<'a> {
    pub fn open(settings: &'a Settings, options: &Options) -> io::Result<Self> {
        let ((outbound, unicast), mut groups) = (socket::open(options)?, Groups::new(options.clone()));
        if settings.uses_multicast() {
            groups.join(settings.discovery_group)?;
        }
        let (own, keyring) = (unicast.address()?, &settings.keyring);
        let outbound = Arc::new(outbound);
        let key_store = keyring.is_keyed().then(|| Arc::new(KeyStore::new(settings.domain, &keyring.scopes)));
        let found = Soundings {
            own,
            datagram: settings.datagram(own.ip(), options.interface.mtu()) as u16,
            granted_buffer: unicast.granted_buffer()?,
            sends: SendCounters::default(),
            looped: false,
            paths: BTreeMap::new(),
        };
        Ok(Self {
            decryptor: key_store.clone().map(|key_store| Decryptor::new(key_store, own, 2 * limits::NODES)),
            network: Egress::new(outbound.clone(), key_store),
            outbound,
            nonce: fastrand::u64(..) << 32,
            started: Instant::now(),
            departed: BTreeSet::new(),
            settings,
            unicast,
            groups,
            found,
        })
    }

    pub fn sound(mut self, known: &[SocketAddr]) -> Soundings {
        self.found.paths.extend(known.iter().map(|address| (*address, Path::default())));
        for round in 0..MOST_ROUNDS {
            let is_busy = self.send_round(round);
            if !is_busy && self.started.elapsed() >= LISTEN_FOR {
                break;
            }
            // A challenge needs its answer within the round.
            for _ in 0..10 {
                std::thread::sleep(ROUND / 10);
                self.read();
            }
        }
        // One that was found too late for a fair test is left out, and so is one that has died during it.
        let has_died = |path: &Path| !path.passed.is_empty() && path.silence > TRIES / 3;
        let is_tested = |path: &Path| path.is_sound || (path.tries >= TRIES / 2 && !has_died(path));
        self.found.paths.retain(|address, path| is_tested(path) && !self.departed.contains(address));
        Soundings { sends: self.outbound.counters(), ..self.found }
    }

    fn probe(&self, to: SocketAddr, trip: Trip, size: u16) {
        let probe = Probe {
            token: self.nonce | (trip as u64) << 16 | u64::from(size),
            echo_size: if trip == Trip::LargeIn { size } else { 0 },
            to_group: matches!(trip, Trip::MulticastIn | Trip::Multicast),
        };
        self.network.send(
            to.into(),
            &probe.encode(self.settings.domain, if trip == Trip::LargeOut { size } else { 0 }),
        );
    }

    /// Returns whether any test is still open.
    fn send_round(&mut self, round: u32) -> bool {
        let (settings, own) = (self.settings, self.found.own);
        let group = settings.address_of(settings.discovery_group, own);
        let bells = settings.seeds.bells(settings.domain, own, round);
        let mut probes: Vec<_> = bells.map(|bell| (bell, Trip::Unicast, 0)).collect();
        probes.extend(group.map(|group| (group, Trip::MulticastOut, 0)));
        let (mut is_busy, mut lacks_unicast) = (false, false);
        for (to, path) in self.found.paths.iter_mut().filter(|(_, path)| path.tries < TRIES) {
            let trips = [Trip::Unicast, Trip::MulticastIn, Trip::MulticastOut];
            let trips = trips.into_iter().take(group.map_or(1, |_| 3));
            let mut open: Vec<_> =
                trips.filter(|trip| !path.passed.contains(trip)).map(|trip| (trip, 0)).collect();
            if path.passed.contains(&Trip::Unicast) {
                open.extend(sizes(path.largest_out, self.found.datagram).map(|size| (Trip::LargeOut, size)));
                open.extend(sizes(path.largest_in, path.datagram).map(|size| (Trip::LargeIn, size)));
            }
            lacks_unicast |= path.tries > 1 && !path.passed.contains(&Trip::Unicast);
            (path.tries, path.is_sound) = (path.tries + 1, open.is_empty());
            is_busy |= !path.is_sound;
            if !path.is_sound {
                // What has passed is tried again, to tell a fault from a node that has gone.
                open.extend(path.passed.range(..Trip::Multicast).map(|trip| (*trip, 0)));
                path.silence += 1;
            }
            open.retain(|(trip, _)| *trip != Trip::MulticastOut);
            probes.extend(open.into_iter().map(|(trip, size)| (*to, trip, size)));
        }
        // Every node hears every answer to this one, so it is sent only when nothing else would tell.
        probes.extend(group.filter(|_| lacks_unicast).map(|group| (group, Trip::Multicast, 0)));
        probes.into_iter().for_each(|(to, trip, size)| self.probe(to, trip, size));
        is_busy
    }

    fn read(&mut self) {
        let by_group: Vec<_> = self.groups.sockets().flat_map(drain).collect();
        for (arrivals, by_group) in [(by_group, true), (drain(&self.unicast), false)] {
            for Arrival { from, bytes, stride } in arrivals {
                bytes.chunks(stride).for_each(|datagram| self.take(from, datagram.to_vec(), by_group));
            }
        }
    }

    fn take(&mut self, from: SocketAddr, mut datagram: Vec<u8>, by_group: bool) {
        let (now, version) = (Time::ZERO + self.started.elapsed(), wire::other_version(&datagram));
        let range = match &mut self.decryptor {
            Some(decryptor) => {
                decryptor.open(&mut datagram, from, now, &self.network).map(|(range, _)| range)
            }
            None => Ok(0..datagram.len()),
        };
        let parse = |range| Frame::parse(&datagram[range], self.settings.domain).map_err(Refusal::Rejected);
        let (barrier, echo) = match range.and_then(parse) {
            _ if from == self.found.own => return self.found.looped |= by_group,
            Ok(Frame::Bye(_)) if self.found.paths.contains_key(&from) => return self.departed.extend([from]),
            Ok(Frame::Hello(_)) => (None, None),
            Ok(Frame::Echo(echo)) if echo.token >> 32 == self.nonce >> 32 => (None, Some(echo)),
            Ok(Frame::Sealed(..)) => (Some(Barrier::HasKey), None),
            Err(Refusal::Plain) => (Some(Barrier::HasNoKey), None),
            Err(Refusal::UnknownKey(key)) => (Some(Barrier::HasOtherKey(key)), None),
            Err(Refusal::Rejected(Rejected::Unknown)) if version.is_some() => {
                (version.map(Barrier::Version), None)
            }
            Err(Refusal::Unproven) => (None, None),
            _ => return,
        };
        if self.found.paths.len() < limits::NODES || self.found.paths.contains_key(&from) {
            let path = self.found.paths.entry(from).or_default();
            let refused = (!self.settings.accepts(from.ip())).then_some(Barrier::NotAccepted);
            path.barrier = refused.or(barrier).or(path.barrier);
            path.multicast_heard |= by_group;
            echo.into_iter().for_each(|echo| path.note(echo));
        }
    }
}

impl Path {
    fn note(&mut self, Echo { token, datagram, .. }: Echo) {
        let Some(trip) = Trip::ALL.get(usize::from((token >> 16) as u16)) else { return };
        match trip {
            Trip::LargeOut => self.largest_out = self.largest_out.max(token as u16),
            Trip::LargeIn => self.largest_in = self.largest_in.max(token as u16),
            // The search for the largest size starts now, and needs tries of its own.
            Trip::Unicast if !self.passed.contains(trip) => self.tries = 0,
            _ => {}
        }
        self.passed.insert(*trip);
        (self.datagram, self.silence) = (datagram, 0);
    }
}

/// The sizes to try next: the most, and steps that double from what has passed. Each round thus finds one
/// more binary digit of the limit, and a lost probe only costs a round.
fn sizes(passed: u16, most: u16) -> impl Iterator<Item = u16> {
    let steps = (3..14).map(move |power| passed.max(SMALL).saturating_add(1 << power));
    steps.filter(move |size| *size < most).chain((passed < most).then_some(most))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_is_found_to_within_eight_bytes_with_tries_to_spare() {
        for limit in (456..=8968).step_by(8) {
            let search = |passed| sizes(passed, 8968).filter(|size| *size <= limit).fold(passed, Ord::max);
            assert_eq!((0..TRIES - 5).fold(0, |passed, _| search(passed)), limit);
        }
    }
}
