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
use crate::base::ids::ConsumerIndex;
use crate::queue::{ConsumerSpec, Purpose};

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
                peer.consumers.keys().map(|index| ConsumerId { node: *node, index: *index })
            })
            .collect();
        self.relaying = Some(Box::new(Relaying { waker, news, told: BTreeSet::new() }));
    }

    /// Confirms a consumer, or leaves that to the relay.
    pub(super) fn confirm(&mut self, node: NodeId, index: ConsumerIndex) {
        let id = ConsumerId { node, index };
        let asks = self.remote(id).is_some_and(|remote| remote.spec.purpose != Purpose::Carry);
        match &mut self.relaying {
            Some(relaying) if asks => {
                relaying.news.insert(id);
                self.output.effects.wakers.push(relaying.waker.clone());
            }
            _ => self.confirm_now(id),
        }
    }

    pub fn confirm_now(&mut self, ConsumerId { node, index }: ConsumerId) {
        if self.peers.known.get(&node).is_some_and(|peer| peer.synced && peer.consumers.contains_key(&index))
        {
            self.peers.send(node, &Message::Known(index));
        }
    }

    /// A consumer of `node` has gone, or with `None` all of them.
    pub(super) fn tell_relay_of_leaving(&mut self, node: NodeId, index: Option<ConsumerIndex>) {
        let Some(Relaying { waker, news, told }) = self.relaying.as_deref_mut() else { return };
        let (first, last) = index.map_or((ConsumerIndex(0), ConsumerIndex(u64::MAX)), |index| (index, index));
        let gone = ConsumerId { node, index: first }..=ConsumerId { node, index: last };
        // One that came and went unseen is no news, which also bounds the news.
        while let Some(id) = news.range(gone.clone()).next().copied() {
            news.remove(&id);
        }
        news.extend(told.range(gone));
        self.output.effects.wakers.push(waker.clone());
    }

    /// The consumers that have come, each with what it wants, and those that have gone.
    pub fn take_news_for_relay(&mut self) -> Vec<(ConsumerId, Option<ConsumerSpec>)> {
        let Some(mut relaying) = self.relaying.take() else { return Vec::new() };
        let describe = |id| {
            let spec = self.remote(id).map(|remote| remote.spec.clone());
            _ = if spec.is_some() { relaying.told.insert(id) } else { relaying.told.remove(&id) };
            (id, spec)
        };
        let news = std::mem::take(&mut relaying.news).into_iter().map(describe).collect();
        self.relaying = Some(relaying);
        news
    }
}
