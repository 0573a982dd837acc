//! Discovery without multicast.
//!
//! A *seed* is a host that the settings name. A node says hello to the *seed listeners* there, which are
//! well-known ports that the first few nodes of a host hold. It then asks the nodes that answer for their
//! *roster*, the list of all nodes that they know. Whoever asks later is told of whoever asked earlier, so
//! any two nodes with a seed in common meet.

use std::ops::Range;
use std::time::Duration;

use fanfare_multicast::{NodeId, Time};

use super::discovery::DiscoveryPhase;
use super::table::{Peer, PeerTable};
use crate::config::as_seen_from;
use crate::engine::context::{Context, Local};
use crate::engine::message::{AskForRoster, NodeAddress, Roster};
use crate::observe::notice::Notice;

/// Every node calls its seeds this often, so that a new node on a seed soon knows them all.
const CALL_INTERVAL_MS: Range<u64> = 200..280;
/// A new node that has no roster from a settled node on a seed may itself be the first node there. It cannot
/// call those that wait for it, so it listens for the time of three of their calls.
const LISTENING_TIMEOUT: Duration = Duration::from_millis(900);
/// Such a node also asks this many of its first peers for their rosters. The answers of hundreds would drown
/// it.
const MAX_CALLERS_ASKED: usize = 4;
/// Seeds on which no node has been known for this long are named in a notice.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct Seeds {
    next_call: Time,
    /// How many calls have been made. Successive calls go to different ports of the seed listeners.
    call_count: u32,
    /// Whether a settled node on a seed has sent its roster. Only such a node is sure to know everybody.
    has_full_roster: bool,
    /// When a node on a seed was last known.
    last_answer: Time,
    /// Whether the application has been told of the silence since then.
    is_silence_reported: bool,
}

impl Seeds {
    /// Says hello at every seed, if that is due. Returns when it is due next.
    pub fn call_if_due(&mut self, phase: DiscoveryPhase, cx: &mut Context<'_>) -> Time {
        let settings = &cx.local.settings;
        if settings.uses_multicast() {
            return Time::NEVER;
        }
        let is_searching = phase == DiscoveryPhase::Probing && !self.has_full_roster;
        if is_searching || cx.now.time >= self.next_call {
            for listener in
                settings.seeds.listeners_for_round(settings.domain, cx.local.host.address, self.call_count)
            {
                cx.local.send_hello(listener);
            }
            self.call_count = self.call_count.wrapping_add(1);
            self.next_call = cx.now.time + Duration::from_millis(cx.resources.random.u64(CALL_INTERVAL_MS));
        }
        self.next_call
    }

    /// How long a new node must listen for nodes that it cannot call. On loopback there are none.
    pub fn listening_time(&self, local: &Local) -> Duration {
        let can_reach_everybody = local.settings.uses_multicast() || local.host.address.ip().is_loopback();
        if can_reach_everybody || self.has_full_roster { Duration::ZERO } else { LISTENING_TIMEOUT }
    }

    /// Whether `node`, which has just been met, should be asked for its roster.
    pub fn should_consult(&self, node: NodeId, table: &PeerTable, local: &Local) -> bool {
        let Some(peer) = table.get(node) else { return false };
        let is_searching = !local.settings.uses_multicast() && !self.has_full_roster && !table.is_settled();
        let is_among_first = table.other_count() <= MAX_CALLERS_ASKED;
        node != local.id && (is_on_seed(peer, local) || (is_searching && is_among_first))
    }

    /// Returns the nodes in the roster of `peer` that this node can reach, or `None` if `peer` was not asked
    /// for one.
    pub fn accept_roster(
        &mut self,
        peer: &mut Peer,
        roster: Roster,
        local: &Local,
    ) -> Option<Vec<NodeAddress>> {
        if !peer.owes_roster {
            return None;
        }
        peer.owes_roster = false;
        if roster.is_settled && is_on_seed(peer, local) {
            self.has_full_roster = true;
        }
        let mut reachable = Vec::new();
        for NodeAddress { node, address } in roster.nodes {
            if let Some(address) = as_seen_from(local.host.address, address)
                && local.settings.accepts(address.ip())
            {
                reachable.push(NodeAddress { node, address });
            }
        }
        Some(reachable)
    }

    /// Does the housekeeping of a node without multicast. Returns a peer to compare rosters with.
    ///
    /// Two nodes that have given each other up have no multicast group on which to meet again. Comparing
    /// rosters with a random peer once a second reunites them.
    pub fn tick(&mut self, table: &PeerTable, cx: &mut Context<'_>) -> Option<NodeId> {
        if cx.local.settings.uses_multicast() {
            return None;
        }
        self.report_if_silent_for(SILENCE_TIMEOUT, table, cx);
        let (node, peer) = cx.resources.random.choice(table.iter())?;
        let can_be_asked = table.is_settled() && node != cx.local.id && !peer.owes_roster;
        can_be_asked.then_some(node)
    }

    /// Posts one notice once no node has been known on any seed for `timeout`.
    pub fn report_if_silent_for(&mut self, timeout: Duration, table: &PeerTable, cx: &mut Context<'_>) {
        let seeds = &cx.local.settings.seeds;
        if seeds.is_empty() || table.iter().any(|(_, peer)| is_on_seed(peer, cx.local)) {
            self.last_answer = cx.now.time;
            self.is_silence_reported = false;
        } else if cx.now.time.since(self.last_answer) >= timeout && !self.is_silence_reported {
            self.is_silence_reported = true;
            let hosts = seeds.reached_from(cx.local.host.address).map(|seed| seed.ip()).collect();
            cx.out.post(Notice::NoPeerAnswers { hosts });
        }
    }
}

fn is_on_seed(peer: &Peer, local: &Local) -> bool {
    local.settings.seeds.includes(peer.address().ip())
}

/// A number that two nodes have in common if they know the same nodes. A roster then need not be sent.
pub(super) fn checksum(table: &PeerTable) -> u64 {
    table.iter().fold(0, |sum, (node, _)| sum.wrapping_add(node.0))
}

/// The answer to the question of `asker` for a roster.
pub(super) fn roster_for(asker: NodeId, ask: AskForRoster, table: &PeerTable, cx: &Context<'_>) -> Roster {
    let mut nodes = Vec::new();
    if !cx.local.settings.uses_multicast() && ask.checksum != checksum(table) {
        for (node, peer) in table.introduced() {
            // A roster names only nodes that were heard at first hand, so that rumours of a dead node die
            // out.
            if node != asker && node != cx.local.id && peer.was_heard_lately(cx.now.time) {
                nodes.push(NodeAddress { node, address: peer.address() });
            }
        }
    }
    Roster { is_settled: table.is_settled(), nodes }
}
