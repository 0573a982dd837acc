//! Tells a relay of the consumers in the network that it leads to, and lets it delay their opening.
//!
//! A consumer's `open` returns when every node has confirmed it. A relay's node does so only once the
//! suppliers behind the relay will send what the consumer wants.

use std::collections::BTreeSet;
use std::task::Waker;

use fanfare_multicast::NodeId;

use super::Engine;
use super::message::Message;
use crate::ConsumerId;
use crate::ids::Seat;
use crate::inbox::{Demand, Purpose};

#[derive(Debug)]
pub(super) struct Relaying {
    waker: Waker,
    /// Consumers that have come or gone since it last asked. Those that are there wait to be confirmed.
    news: BTreeSet<ConsumerId>,
    /// The consumers that it has been told of, and not yet that they have gone.
    told: BTreeSet<ConsumerId>,
}

impl Engine {
    /// From now on `waker` is woken for each change among the consumers.
    pub fn begin_relaying(&mut self, waker: Waker) {
        let synced = self.peers.known.iter().filter(|(_, peer)| peer.synced);
        let news = synced
            .flat_map(|(node, peer)| {
                peer.consumers.keys().map(|seat| ConsumerId { node: *node, seat: *seat })
            })
            .collect();
        self.relaying = Some(Box::new(Relaying { waker, news, told: BTreeSet::new() }));
    }

    /// Confirms a consumer, or leaves that to the relay.
    pub(super) fn confirm(&mut self, node: NodeId, seat: Seat) {
        let id = ConsumerId { node, seat };
        let asks = self.remote(id).is_some_and(|remote| remote.demand.purpose != Purpose::Carry);
        match &mut self.relaying {
            Some(relaying) if asks => {
                relaying.news.insert(id);
                self.output.effects.wakers.push(relaying.waker.clone());
            }
            _ => self.confirm_now(id),
        }
    }

    pub fn confirm_now(&mut self, ConsumerId { node, seat }: ConsumerId) {
        if self.peers.known.get(&node).is_some_and(|peer| peer.synced && peer.consumers.contains_key(&seat)) {
            self.peers.send(node, &Message::Known(seat));
        }
    }

    /// A consumer of `node` has gone, or with `None` all of them.
    pub(super) fn tell_relay_of_leaving(&mut self, node: NodeId, seat: Option<Seat>) {
        let Some(Relaying { waker, news, told }) = self.relaying.as_deref_mut() else { return };
        let (first, last) = seat.map_or((Seat(0), Seat(u64::MAX)), |seat| (seat, seat));
        let gone = ConsumerId { node, seat: first }..=ConsumerId { node, seat: last };
        // One that came and went unseen is no news, which also bounds the news.
        while let Some(id) = news.range(gone.clone()).next().copied() {
            news.remove(&id);
        }
        news.extend(told.range(gone));
        self.output.effects.wakers.push(waker.clone());
    }

    /// The consumers that have come, each with what it wants, and those that have gone.
    pub fn take_news_for_relay(&mut self) -> Vec<(ConsumerId, Option<Demand>)> {
        let Some(mut relaying) = self.relaying.take() else { return Vec::new() };
        let describe = |id| {
            let demand = self.remote(id).map(|remote| remote.demand.clone());
            _ = if demand.is_some() { relaying.told.insert(id) } else { relaying.told.remove(&id) };
            (id, demand)
        };
        let news = std::mem::take(&mut relaying.news).into_iter().map(describe).collect();
        self.relaying = Some(relaying);
        news
    }
}
