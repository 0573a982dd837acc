//! What is on offer and in demand throughout the domain, for the node's directories.
//!
//! Every node knows all consumers anyway. It learns of all suppliers only while it has a directory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use fanfare_multicast::{NodeId, StreamId};

use super::Engine;
use super::message::{Listed, Message};
use super::outlet::{SendStream, State};
use super::peers::Remote;
use crate::base::subject::Pattern;
use crate::data::Layout;
use crate::observe::listing::{Change, ConsumerInfo, NodeInfo, Schema, SupplierInfo, Topic};
use crate::{ConsumerId, SupplierId, limits};

/// One consumer stands for at most this many topics.
const TOPICS: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side {
    Offer,
    ConsumerSpec,
}

/// The state of one directory.
#[derive(Debug)]
pub(crate) struct Listing {
    pattern: Pattern,
    /// How many suppliers or consumers each topic has.
    counts: BTreeMap<(Side, Topic), usize>,
    /// Each with whether the topic appeared.
    changes: VecDeque<((Side, Topic), bool)>,
    /// How many were left when they were last cut to their net effect.
    netted: usize,
    waker: Option<Waker>,
}

impl Listing {
    pub fn topics(&self, side: Side) -> Vec<Topic> {
        self.counts.keys().filter(|(of, _)| *of == side).map(|(_, topic)| topic.clone()).collect()
    }

    pub fn next_change(&mut self, waker: &Waker) -> Option<Change> {
        self.waker = Some(waker.clone());
        self.changes.pop_front().map(|((side, topic), appeared)| match (side, appeared) {
            (Side::Offer, true) => Change::Offered(topic),
            (Side::Offer, false) => Change::Withdrawn(topic),
            (Side::ConsumerSpec, true) => Change::Demanded(topic),
            (Side::ConsumerSpec, false) => Change::Abandoned(topic),
        })
    }

    fn note(&mut self, side: Side, topics: &[Topic], adds: bool, wakers: &mut Vec<Waker>) {
        for topic in topics.iter().filter(|topic| self.pattern.overlaps(&topic.subject)) {
            let key = (side, topic.clone());
            let count = self.counts.entry(key.clone()).or_default();
            *count = if adds { *count + 1 } else { count.saturating_sub(1) };
            if *count == usize::from(adds) {
                self.changes.push_back((key.clone(), adds));
                wakers.extend(self.waker.take());
            }
            if *count == 0 {
                self.counts.remove(&key);
            }
        }
        // A reader that has fallen far behind gets the net effect.
        if self.changes.len() > limits::CHANGES + 2 * self.counts.len().max(self.netted) {
            let mut net = BTreeMap::new();
            for (key, appeared) in self.changes.drain(..) {
                if net.remove(&key).is_none() {
                    net.insert(key, appeared);
                }
            }
            self.netted = net.len();
            self.changes.extend(net);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    listings: BTreeMap<u64, Listing>,
    /// Names listings, and each time that the node began to watch.
    serial: u64,
    watching: u64,
}

impl Catalog {
    pub fn wake(&mut self, wakers: &mut Vec<Waker>) {
        wakers.extend(self.listings.values_mut().filter_map(|listing| listing.waker.take()));
    }
}

impl Listed {
    fn size(&self) -> usize {
        512 + 2 * self.layouts.iter().map(|layout| 64 + layout.len()).sum::<usize>()
            + self.types.iter().map(|wanted| wanted.size()).sum::<usize>()
    }

    fn topics(&self) -> Vec<Topic> {
        Topic::of(&self.subject, &self.types).collect()
    }
}

impl Remote {
    /// What a directory spends on its further patterns, each of which repeats all of its types.
    pub(super) fn topics_size(&self) -> usize {
        128 * (self.spec.patterns.len().saturating_sub(1) * self.spec.types.len()).min(TOPICS)
    }

    fn topics(&self) -> Vec<Topic> {
        self.spec
            .patterns
            .iter()
            .flat_map(|pattern| Topic::of(&pattern.as_str().into(), &self.spec.types))
            .take(TOPICS)
            .collect()
    }
}

/// The watching side.
impl Engine {
    pub fn open_listing(&mut self, pattern: Pattern) -> u64 {
        self.catalog.serial += 1;
        if self.catalog.listings.is_empty() {
            self.catalog.watching = self.catalog.serial;
            self.peers.send_to_all(&Message::Watch(self.catalog.watching));
        }
        let mut listing =
            Listing { pattern, counts: BTreeMap::new(), changes: VecDeque::new(), netted: 0, waker: None };
        for peer in self.peers.known.values() {
            peer.streams
                .values()
                .for_each(|listed| listing.note(Side::Offer, &listed.topics(), true, &mut Vec::new()));
            peer.consumers
                .values()
                .for_each(|remote| listing.note(Side::ConsumerSpec, &remote.topics(), true, &mut Vec::new()));
        }
        self.catalog.listings.insert(self.catalog.serial, listing);
        self.catalog.serial
    }

    pub fn close_listing(&mut self, listing: u64) {
        self.catalog.listings.remove(&listing);
        if self.catalog.listings.is_empty() {
            self.catalog.watching = 0;
            self.surveys.drop_answers();
            self.peers.send_to_all(&Message::Watch(0));
            self.peers
                .known
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|node| self.unlist_all(node));
        }
    }

    pub fn listing(&mut self, listing: u64) -> &mut Listing {
        self.catalog.listings.get_mut(&listing).expect("a listing lasts as long as its directory")
    }

    /// Whether every peer has said what it supplies.
    pub fn has_full_catalog(&self) -> bool {
        self.discovery.settled
            && self.peers.known.values().all(|peer| peer.listing == (self.catalog.watching, true))
    }

    pub(super) fn watch_new_peer(&mut self, node: NodeId) {
        if self.catalog.watching != 0 {
            self.peers.send(node, &Message::Watch(self.catalog.watching));
        }
    }

    fn note_topics(&mut self, side: Side, topics: &[Topic], adds: bool) {
        self.catalog
            .listings
            .values_mut()
            .for_each(|listing| listing.note(side, topics, adds, &mut self.output.effects.wakers));
    }

    /// A consumer has come or gone.
    pub(super) fn note_demand(&mut self, remote: &Remote, adds: bool) {
        if !self.catalog.listings.is_empty() {
            self.note_topics(Side::ConsumerSpec, &remote.topics(), adds);
        }
    }

    pub(super) fn handle_listing(&mut self, from: NodeId, watch: u64, done: bool) {
        self.peers.known.entry(from).and_modify(|peer| peer.listing = (watch, done));
    }

    pub(super) fn handle_listed(&mut self, from: NodeId, listed: Listed) {
        // What answers an earlier watch may be out of date.
        if self.catalog.watching == 0
            || self.peers.known.get(&from).is_none_or(|peer| peer.listing.0 != self.catalog.watching)
        {
            return;
        }
        if self.peers.described_bytes + listed.size() > limits::DESCRIPTION_BYTES {
            return self.refuse("DESCRIPTION_BYTES", limits::DESCRIPTION_BYTES);
        }
        self.peers.described_bytes += listed.size();
        self.note_topics(Side::Offer, &listed.topics(), true);
        self.handle_unlisted(from, listed.stream);
        self.peers.known.entry(from).and_modify(|peer| _ = peer.streams.insert(listed.stream, listed));
    }

    pub(super) fn handle_unlisted(&mut self, from: NodeId, stream: StreamId) {
        if let Some(listed) = self.peers.known.get_mut(&from).and_then(|peer| peer.streams.remove(&stream)) {
            self.peers.described_bytes -= listed.size();
            self.note_topics(Side::Offer, &listed.topics(), false);
        }
    }

    pub(super) fn unlist_all(&mut self, node: NodeId) {
        while let Some(&stream) = self.peers.known.get(&node).and_then(|peer| peer.streams.keys().next()) {
            self.handle_unlisted(node, stream);
        }
    }

    pub fn list_nodes(&self) -> Vec<NodeInfo> {
        self.peers
            .known
            .iter()
            .filter(|(_, peer)| peer.synced)
            .map(|(node, peer)| NodeInfo { id: crate::NodeId(*node), address: peer.address() })
            .collect()
    }

    pub fn list_suppliers(&self, pattern: &Pattern) -> Vec<SupplierInfo> {
        let schema = |layout: &Vec<u8>| {
            if let Layout::Typed(method) = Layout::decode(layout) { Some(Schema(method)) } else { None }
        };
        let streams = self
            .peers
            .known
            .iter()
            .flat_map(|(node, peer)| peer.streams.values().map(|listed| (crate::NodeId(*node), listed)));
        let info = |(node, listed): (_, &Listed)| SupplierInfo {
            id: SupplierId(listed.stream),
            node,
            subject: listed.subject.to_string(),
            topics: listed.topics(),
            schemas: listed.layouts.iter().filter_map(schema).collect(),
        };
        streams.filter(|(_, listed)| pattern.matches(&listed.subject)).map(info).collect()
    }

    pub fn list_consumers(&self, pattern: &Pattern) -> Vec<ConsumerInfo> {
        let consumers = self.peers.known.iter().flat_map(|(node, peer)| {
            peer.consumers.iter().map(|(index, remote)| (ConsumerId { node: *node, index: *index }, remote))
        });
        let info = |(id, remote): (_, &Remote)| ConsumerInfo {
            id,
            patterns: remote.spec.patterns.iter().map(|pattern| pattern.as_str().to_owned()).collect(),
            topics: remote.topics(),
            filter: remote.filter.0.clone(),
            group: remote.spec.group.as_deref().map(str::to_owned),
            passive: remote.spec.passive,
        };
        consumers
            .filter(|(_, remote)| remote.spec.patterns.iter().any(|own| pattern.overlaps(own.as_str())))
            .map(info)
            .collect()
    }
}

/// The watched side.
impl Engine {
    pub(super) fn handle_watch(&mut self, from: NodeId, watch: u64) {
        self.peers.known.entry(from).and_modify(|peer| peer.watches = watch != 0);
        if watch != 0 {
            self.peers.send(from, &Message::Listing(watch, false));
            for outlet in self.outlets.values() {
                Some(outlet.lock())
                    .filter(|state| state.is_open())
                    .inspect(|state| self.peers.send(from, &listed(outlet, state)));
            }
            self.peers.send(from, &Message::Listing(watch, true));
        }
    }

    /// Tells the watchers of a stream that has opened, changed or begun to close.
    pub(super) fn announce(&mut self, outlet: &SendStream, state: &State) {
        let watchers: Vec<_> =
            self.peers.known.iter().filter(|(_, peer)| peer.watches).map(|(node, _)| *node).collect();
        for node in watchers {
            self.peers.send(
                node,
                &if state.is_open() { listed(outlet, state) } else { Message::Unlisted(outlet.stream) },
            );
        }
    }
}

fn listed(outlet: &SendStream, state: &State) -> Message {
    let (subject, layouts, types) = (Arc::clone(&outlet.subject), state.layouts.clone(), state.types.clone());
    Message::Listed(Listed { stream: outlet.stream, subject, layouts, types })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::EventType;

    #[test]
    fn the_changes_of_a_directory_that_is_not_read_stay_bounded_however_many_come_at_once() {
        let pattern = Pattern::parse("#").unwrap();
        let mut listing =
            Listing { pattern, counts: BTreeMap::new(), changes: VecDeque::new(), netted: 0, waker: None };
        let types = ["x", "y", "z"].map(|name| EventType { family: "f".into(), name: name.into() });
        let topics: Vec<_> = Topic::of(&"a".into(), &types).collect();
        for round in 0..limits::CHANGES {
            listing.note(Side::Offer, &topics, round % 2 == 0, &mut Vec::new());
            assert!(listing.changes.len() < limits::CHANGES + 20);
        }
    }
}
