//! Discovery without multicast: a node calls its seeds, and the nodes there name all that they know.
//!
//! Whoever asks later is told of whoever asked earlier, so any two nodes with a seed in common meet.

use std::net::SocketAddr;
use std::time::Duration;

use fanfare_multicast::wire::Encoded;
use fanfare_multicast::{Network, NodeId, Time};

use super::message::Message;
use super::peers::Peer;
use super::{Context, Engine};
use crate::Notice;
use crate::config::as_seen_from;

/// Every node calls its seeds this often, so that a new node there soon knows them all.
const CALL_EVERY_MS: std::ops::Range<u64> = 200..280;
/// A new node that no settled seed has guided may be the first on a seed. It waits for three such calls.
const AWAIT_CALLS_FOR: Duration = Duration::from_millis(900);
/// It also asks so many of its callers for their rosters. From hundreds at once, the answers would drown it.
const CALLERS_ASKED: usize = 4;
/// Seeds that have been silent for this long are named in a notice.
const SILENT_FOR: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Seeding {
    call_at: Time,
    calls: u32,
    /// Whether a settled node on a seed has sent its roster.
    guided: bool,
    /// When a node on a seed was last known, and whether their absence has been reported.
    answered: Time,
    reported: bool,
}

impl Engine {
    /// Says hello at every seed, if that is due. Returns when it is due next.
    pub(super) fn call_seeds(&mut self, probing: bool, cx: &Context<'_, impl Network>) -> Time {
        if self.settings.uses_multicast() {
            return Time::NEVER;
        }
        if cx.now.time >= self.seeding.call_at || (probing && !self.seeding.guided) {
            let hello = Encoded::hello(self.settings.domain, self.id);
            let bells =
                self.settings.seeds.bells(self.settings.domain, self.host.address, self.seeding.calls);
            self.seeding.calls = self.seeding.calls.wrapping_add(1);
            bells.for_each(|bell| cx.network.send(bell.into(), &hello));
            self.seeding.call_at = cx.now.time + Duration::from_millis(self.random.u64(CALL_EVERY_MS));
        }
        self.seeding.call_at
    }

    /// How long a new node must listen for nodes that it cannot call. On loopback there are none.
    pub(super) fn time_for_callers(&self) -> Duration {
        let knows_all = self.seeding.guided || self.host.address.ip().is_loopback();
        if self.settings.uses_multicast() || knows_all { Duration::ZERO } else { AWAIT_CALLS_FOR }
    }

    fn sum_of_peers(&self) -> u64 {
        self.peers.known.keys().fold(0, |sum, node| sum.wrapping_add(node.0))
    }

    fn ask_for_roster(&mut self, node: NodeId) {
        self.peers.send(node, &Message::Ask(self.sum_of_peers()));
        self.peers.known.entry(node).and_modify(|peer| peer.owes_roster = true);
    }

    /// A node that is still looking for a guide also asks the first nodes that it meets.
    pub(super) fn consult_new_peer(&mut self, node: NodeId, address: SocketAddr) {
        let is_looking = !self.settings.uses_multicast() && !self.seeding.guided && !self.discovery.settled;
        let is_early = self.peers.others() <= CALLERS_ASKED;
        if node != self.id && ((is_looking && is_early) || self.settings.seeds.includes(address.ip())) {
            self.ask_for_roster(node);
        }
    }

    /// Posts a notice once no node has been known on any seed for `grace`.
    pub(super) fn check_seeds(&mut self, grace: Duration, now: Time) {
        let (seeds, seeding) = (&self.settings.seeds, &mut self.seeding);
        if seeds.is_empty() || self.peers.known.values().any(|peer| seeds.includes(peer.address().ip())) {
            (seeding.answered, seeding.reported) = (now, false);
        } else if now.since(seeding.answered) >= grace && !std::mem::replace(&mut seeding.reported, true) {
            let hosts = seeds.reached_from(self.host.address).map(|seed| seed.ip()).collect();
            self.output.notices.push(Notice::NoPeerAnswers { hosts });
        }
    }

    /// Compares rosters with one peer, which reunites nodes that have given each other up.
    pub(super) fn review_seeds(&mut self, now: Time) {
        self.check_seeds(SILENT_FOR, now);
        let is_due = |(node, peer): &(&NodeId, &Peer)| **node != self.id && !peer.owes_roster;
        let chosen = self.random.choice(self.peers.known.iter()).filter(is_due);
        if let Some(node) = chosen.map(|(node, _)| *node).filter(|_| self.discovery.settled) {
            self.ask_for_roster(node);
        }
    }

    pub(super) fn handle_ask(&mut self, from: NodeId, sum: u64, now: Time) {
        let differs = !self.settings.uses_multicast() && sum != self.sum_of_peers();
        // Only those that were heard at first hand, so that rumours of a dead node die out.
        let heard = self.peers.known.iter().filter(|(node, peer)| {
            differs && peer.synced && peer.is_heard(now) && ![from, self.id].contains(node)
        });
        let nodes = heard.map(|(node, peer)| (*node, peer.address())).collect();
        self.peers.send(from, &Message::Roster(self.discovery.settled, nodes));
    }

    pub(super) fn handle_roster(
        &mut self,
        from: NodeId,
        settled: bool,
        nodes: &[(NodeId, SocketAddr)],
        cx: &Context<'_, impl Network>,
    ) {
        let Some(peer) = self.peers.known.get_mut(&from).filter(|peer| peer.owes_roster) else { return };
        peer.owes_roster = false;
        self.seeding.guided |= settled && self.settings.seeds.includes(peer.address().ip());
        for &(node, address) in nodes {
            let address = as_seen_from(self.host.address, address);
            if let Some(address) = address.filter(|address| self.settings.accepts(address.ip())) {
                self.meet(node, address, cx.now.time);
            }
        }
        self.try_to_settle(cx);
    }
}
