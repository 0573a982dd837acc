//! This node's consumers, and how peers learn of them.

use std::sync::Arc;

use fanfare_multicast::{NodeId, Now, Time};

use super::Engine;
use super::agenda::{Task, Timer};
use super::discovery::PATIENCE;
use super::message::{Interest, Message};
use crate::ids::Seat;
use crate::inbox::{Demand, Inbox, Policy};
use crate::schema::Method;
use crate::{ConsumerId, Error, Filter, Notice};

#[derive(Debug)]
pub(super) struct Subscriber {
    pub inbox: Arc<Inbox>,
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
        let (seat, demand, filter) =
            (self.inbox.id.seat, self.inbox.demand.clone(), self.announced.to_bytes());
        Message::Interest(Interest { seat, demand, filter, age: now.since(self.since), open: self.open })
    }
}

/// What a new consumer asks for.
#[derive(Debug)]
pub(crate) struct Subscription {
    pub demand: Demand,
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
    ) -> Result<(Arc<Inbox>, Time), Error> {
        let Subscription { demand, filter, policy, expected } = subscription;
        if self.shutting_down {
            return Err(Error::Closed);
        }
        let seat = self.next_seat;
        self.next_seat.0 += 1;
        let inbox = Arc::new(Inbox::new(ConsumerId { node: self.id, seat }, demand, policy, expected));
        let subscriber = Subscriber {
            inbox: Arc::clone(&inbox),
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
        self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.insert(seat));
        self.subscribers.insert(seat, subscriber);
        self.inlets
            .streams
            .values_mut()
            .for_each(|inlet| inlet.taps.expect(&inbox, inlet.receiver.sequence()));
        Ok((inbox, now + PATIENCE))
    }

    pub(super) fn describe_consumers_to(&mut self, node: NodeId, now: Time) {
        for subscriber in self.subscribers.values() {
            self.peers.send(node, &subscriber.interest(now));
            if subscriber.leaving {
                self.peers.send(node, &Message::Leave(subscriber.inbox.id.seat));
            }
        }
        self.peers.send(node, &Message::Synced);
        if let Some(peer) = self.peers.known.get_mut(&node) {
            peer.unconfirmed.extend(self.subscribers.keys());
        }
    }

    pub(super) fn handle_known(&mut self, from: NodeId, seat: Seat) {
        if let Some(peer) = self.peers.known.get_mut(&from) {
            peer.unconfirmed.remove(&seat);
        }
        let is_counted_on = |subscriber: &Subscriber| subscriber.inbox.demand.is_counted_on();
        if self.subscribers.get(&seat).is_some_and(is_counted_on) {
            let inlets = self.inlets.streams.values_mut().filter(|inlet| inlet.node == from);
            inlets.for_each(|inlet| drop(inlet.taps.stop_expecting(seat)));
        }
        self.switch_the_rest(from, seat);
        self.drop_unattended();
    }

    /// Whether every supplier in the domain will send a consumer what it sends from now on.
    pub fn is_known_everywhere(&self, seat: Seat) -> bool {
        self.shutting_down
            || (self.discovery.settled
                && self.peers.known.values().all(|peer| !peer.unconfirmed.contains(&seat)))
    }

    /// Ends the opening of a consumer, with a notice for each peer that has not answered.
    pub fn mark_open(&mut self, seat: Seat) -> Result<(), Error> {
        self.subscribers.get_mut(&seat).ok_or(Error::Closed)?.open = true;
        for (node, peer) in self.peers.known.iter().filter(|(_, peer)| peer.unconfirmed.contains(&seat)) {
            self.output
                .notices
                .push(Notice::PeerUnresponsive { node: crate::NodeId(*node), address: peer.address() });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn set_alarms(&mut self) {
        while let Some((seat, at)) = self.output.effects.alarms.pop() {
            if let Some(subscriber) = self.subscribers.get_mut(&seat) {
                subscriber.timer.set(at, Task::Consumer(seat), &self.agenda);
            }
        }
    }

    pub(super) fn run_alarm(&mut self, seat: Seat, at: Time, now: Time) {
        if let Some(subscriber) = self.subscribers.get_mut(&seat)
            && subscriber.timer.fire(at)
        {
            subscriber.inbox.tick(now, &mut self.output.effects);
        }
    }

    pub fn renew_lease(&mut self, seat: Seat, now: Time) -> Result<(), Error> {
        let Subscriber { inbox, lease: (until, timer), .. } =
            self.subscribers.get_mut(&seat).filter(|subscriber| !subscriber.leaving).ok_or(Error::Closed)?;
        *until = inbox.lease().map_or(Time::NEVER, |lease| now + lease);
        timer.set(*until, Task::Lease(seat), &self.agenda);
        Ok(())
    }

    pub(super) fn run_lease(&mut self, seat: Seat, at: Time, now: Now) {
        let Some(Subscriber { lease: (until, timer), .. }) = self.subscribers.get_mut(&seat) else { return };
        if timer.fire(at) && *until <= now.time {
            self.output.notices.push(Notice::LeaseExpired { consumer: ConsumerId { node: self.id, seat } });
            self.leave(seat, now);
        } else if *until > now.time {
            timer.set(*until, Task::Lease(seat), &self.agenda);
        }
    }

    pub fn remove_consumer(&mut self, seat: Seat, now: Now) {
        let Some(subscriber) = self.subscribers.remove(&seat) else { return };
        self.deliver(now);
        self.detach_everywhere(seat, now);
        subscriber.inbox.close(&mut self.output.effects);
        #[cfg(feature = "metrics")]
        self.retire_consumer(&subscriber.inbox);
        self.peers.send_to_all(&Message::Withdraw(seat));
        self.peers.known.values_mut().for_each(|peer| _ = peer.unconfirmed.remove(&seat));
    }

    pub fn remove_consumers(&mut self, now: Now) {
        while let Some(seat) = self.subscribers.keys().next().copied() {
            self.remove_consumer(seat, now);
        }
    }
}
