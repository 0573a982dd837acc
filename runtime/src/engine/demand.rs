//! This node's consumers, and how peers learn of them.

use std::sync::Arc;

use fanfare_multicast::{NodeId, Now, Time};

use super::Engine;
use super::discovery::PATIENCE;
use super::message::{Interest, Message};
use super::timers::{Task, Timer};
use crate::base::ids::ConsumerIndex;
use crate::data::schema::Method;
use crate::queue::{ConsumerQueue, ConsumerSpec, ConsumerTimer, Policy};
use crate::{ConsumerId, Error, Filter, Notice};

#[derive(Debug)]
pub(super) struct Subscriber {
    pub queue: Arc<ConsumerQueue>,
    pub filter: Filter,
    /// The filter before the last change, which holds for a peer until it has confirmed the change.
    pub previous: Option<Filter>,
    /// What suppliers were last told to apply.
    pub announced: Filter,
    /// Whether it is a member that has asked for no more events.
    pub leaving: bool,
    /// When its lease runs out.
    lease: (Time, Timer),
    since: Time,
    open: bool,
    timer: Timer,
}

impl Subscriber {
    fn interest(&self, now: Time) -> Message {
        let (index, spec, filter) = (self.queue.id.index, self.queue.spec.clone(), self.announced.to_bytes());
        Message::Interest(Interest { index, spec, filter, age: now.since(self.since), open: self.open })
    }
}

/// What a new consumer asks for.
#[derive(Debug)]
pub(crate) struct Subscription {
    pub spec: ConsumerSpec,
    pub filter: Filter,
    pub policy: Policy,
    /// The methods of a typed consumer.
    pub expected: Option<Vec<Method>>,
}

impl Engine {
    /// Begins to open a consumer. Returns its inbox, and when to stop waiting for peers.
    pub fn add_consumer(
        &mut self,
        subscription: Subscription,
        now: Time,
    ) -> Result<(Arc<ConsumerQueue>, Time), Error> {
        let Subscription { spec, filter, policy, expected } = subscription;
        if self.shutting_down {
            return Err(Error::Closed);
        }
        let index = self.next_seat;
        self.next_seat.0 += 1;
        let queue = Arc::new(ConsumerQueue::new(ConsumerId { node: self.id, index }, spec, policy, expected));
        let subscriber = Subscriber {
            queue: Arc::clone(&queue),
            announced: filter.clone(),
            leaving: false,
            lease: (Time::NEVER, Timer::default()),
            filter,
            previous: None,
            since: now,
            open: false,
            timer: Timer::default(),
        };
        self.peers.send_to_all(&subscriber.interest(now));
        self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.insert(index));
        self.subscribers.insert(index, subscriber);
        self.inlets
            .streams
            .values_mut()
            .for_each(|inlet| inlet.taps.expect(&queue, inlet.receiver.sequence()));
        Ok((queue, now + PATIENCE))
    }

    pub(super) fn describe_consumers_to(&mut self, node: NodeId, now: Time) {
        for subscriber in self.subscribers.values() {
            self.peers.send(node, &subscriber.interest(now));
            if subscriber.leaving {
                self.peers.send(node, &Message::Leave(subscriber.queue.id.index));
            }
        }
        self.peers.send(node, &Message::Synced);
        if let Some(peer) = self.peers.known.get_mut(&node) {
            peer.unconfirmed.extend(self.subscribers.keys());
        }
    }

    pub(super) fn handle_known(&mut self, from: NodeId, index: ConsumerIndex) {
        if let Some(peer) = self.peers.known.get_mut(&from) {
            peer.unconfirmed.remove(&index);
        }
        let is_counted_on = |subscriber: &Subscriber| subscriber.queue.spec.is_counted_on();
        if self.subscribers.get(&index).is_some_and(is_counted_on) {
            let inlets = self.inlets.streams.values_mut().filter(|inlet| inlet.node == from);
            inlets.for_each(|inlet| drop(inlet.taps.stop_expecting(index)));
        }
        self.switch_the_rest(from, index);
        self.drop_unattended();
    }

    /// Whether every supplier in the domain will send a consumer what it sends from now on.
    pub fn is_known_everywhere(&self, index: ConsumerIndex) -> bool {
        self.shutting_down
            || (self.discovery.settled
                && self.peers.known.values().all(|peer| !peer.unconfirmed.contains(&index)))
    }

    /// Ends the opening of a consumer, with a notice for each peer that has not answered.
    pub fn mark_open(&mut self, index: ConsumerIndex) -> Result<(), Error> {
        self.subscribers.get_mut(&index).ok_or(Error::Closed)?.open = true;
        for (node, peer) in self.peers.known.iter().filter(|(_, peer)| peer.unconfirmed.contains(&index)) {
            self.output
                .notices
                .push(Notice::PeerUnresponsive { node: crate::NodeId(*node), address: peer.address() });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn set_alarms(&mut self) {
        while let Some(ConsumerTimer { consumer: index, at }) = self.output.effects.alarms.pop() {
            if let Some(subscriber) = self.subscribers.get_mut(&index) {
                subscriber.timer.set(at, Task::Consumer(index), &self.timers);
            }
        }
    }

    pub(super) fn run_alarm(&mut self, index: ConsumerIndex, at: Time, now: Time) {
        if let Some(subscriber) = self.subscribers.get_mut(&index)
            && subscriber.timer.fire(at)
        {
            subscriber.queue.handle_timer(now, &mut self.output.effects);
        }
    }

    pub fn renew_lease(&mut self, index: ConsumerIndex, now: Time) -> Result<(), Error> {
        let Subscriber { queue, lease: (until, timer), .. } =
            self.subscribers.get_mut(&index).filter(|subscriber| !subscriber.leaving).ok_or(Error::Closed)?;
        *until = queue.lease().map_or(Time::NEVER, |lease| now + lease);
        timer.set(*until, Task::Lease(index), &self.timers);
        Ok(())
    }

    pub(super) fn run_lease(&mut self, index: ConsumerIndex, at: Time, now: Now) {
        let Some(Subscriber { lease: (until, timer), .. }) = self.subscribers.get_mut(&index) else { return };
        if timer.fire(at) && *until <= now.time {
            self.output.notices.push(Notice::LeaseExpired { consumer: ConsumerId { node: self.id, index } });
            self.leave(index, now);
        } else if *until > now.time {
            timer.set(*until, Task::Lease(index), &self.timers);
        }
    }

    pub fn remove_consumer(&mut self, index: ConsumerIndex, now: Now) {
        let Some(subscriber) = self.subscribers.remove(&index) else { return };
        self.deliver(now);
        self.detach_everywhere(index, now);
        subscriber.queue.close(&mut self.output.effects);
        #[cfg(feature = "metrics")]
        self.retire_consumer(&subscriber.queue);
        self.peers.send_to_all(&Message::Withdraw(index));
        self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.remove(&index));
    }

    pub fn remove_consumers(&mut self, now: Now) {
        while let Some(index) = self.subscribers.keys().next().copied() {
            self.remove_consumer(index, now);
        }
    }
}
