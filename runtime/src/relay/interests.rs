//! What the far network of one route wants, and the consumers with which the route asks its near network for
//! that.
//!
//! An *interest* is a near pattern that some far consumer needs. The public counters and limits call it a
//! "want". A route opens two kinds of consumer in its near network:
//!
//! - One *input* consumer receives all of the route's events. Its patterns are those of the interests.
//! - For each interest, an *advertising* consumer receives nothing, and exists so that other relays in the
//!   near network see the interest and pass it on. It names the networks that the interest has come through.
//!   An interest is never passed back into one of those networks, so a ring of relays cannot keep it alive.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::Waker;

use super::forwarder::RouteInput;
use super::network::Network;
use super::route::CheckedRoute;
use super::stats::RelayStats;
use crate::base::error::Error;
use crate::base::ids::{ConsumerId, ConsumerIndex};
use crate::base::limits;
use crate::base::subject::Pattern;
use crate::consumer::{self, ConsumerOptions, RawConsumer};
use crate::engine::{PatternChange, Subscription};
use crate::filter::Filter;
use crate::queue::sorter::Load;
use crate::queue::{ConsumerQueue, ConsumerSpec, Effects, Policy, Purpose};

/// A near pattern that a far consumer needs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    pattern: String,
    /// The ids of the networks that the interest has come through, from the consumer's own to the route's far
    /// one.
    via: Vec<u64>,
}

impl Interest {
    /// The settings of the consumer that advertises this interest in the near network.
    fn advertisement(&self) -> Result<Subscription, Error> {
        let spec = ConsumerSpec {
            patterns: vec![Pattern::parse(&self.pattern)?],
            passive: true,
            capacity: Load { events: 1, bytes: 1 },
            purpose: Purpose::Ask(self.via.clone()),
            ..ConsumerSpec::default()
        };
        Ok(Subscription { spec, filter: Filter::all(), policy: Policy::default(), expected: None })
    }
}

/// What the controller keeps of the input consumer, in order to change its patterns and to close it. The
/// consumer itself belongs to the forwarder.
#[derive(Debug)]
struct OpenInput {
    queue: Arc<ConsumerQueue>,
    patterns: BTreeSet<String>,
}

/// The interests of one route. The controller adds and removes far consumers, and then calls
/// [`apply_changes`](Self::apply_changes) once for all of them.
#[derive(Debug)]
pub(super) struct Interests {
    route: Arc<CheckedRoute>,
    /// The interests of each far consumer that has any.
    by_consumer: BTreeMap<ConsumerId, BTreeSet<Interest>>,
    /// For each interest in `by_consumer`, how many consumers have it.
    consumer_counts: BTreeMap<Interest, usize>,
    /// The far consumers whose interests are ignored, because no event can travel through that many relays.
    out_of_reach: BTreeSet<ConsumerId>,
    /// Whether an interest has appeared or disappeared since the last `apply_changes`.
    has_changed: bool,
    /// The advertising consumer of each interest, in the near node.
    advertised: BTreeMap<Interest, ConsumerIndex>,
    /// The input consumer, which is open while the route has any interest.
    input: Option<OpenInput>,
    /// Hands each new input consumer to the route's forwarder. The forwarder ends when this sender is
    /// dropped.
    forwarder: Sender<RouteInput>,
}

impl Interests {
    pub fn new(route: Arc<CheckedRoute>, forwarder: Sender<RouteInput>) -> Self {
        Self {
            route,
            by_consumer: BTreeMap::new(),
            consumer_counts: BTreeMap::new(),
            out_of_reach: BTreeSet::new(),
            has_changed: false,
            advertised: BTreeMap::new(),
            input: None,
            forwarder,
        }
    }

    /// Whether `network` is the route's far network.
    pub fn leads_to(&self, network: &Network) -> bool {
        self.route.far.id == network.id
    }

    /// Records the interests of a consumer in the far network, which must not be recorded already.
    pub fn add_consumer(&mut self, consumer: ConsumerId, spec: &ConsumerSpec) {
        debug_assert!(!self.by_consumer.contains_key(&consumer));
        let earlier_networks: &[u64] = match &spec.purpose {
            Purpose::Receive => &[],
            Purpose::Ask(via) => via,
            // The input consumer of another relay. That relay's advertising consumers say what it wants.
            Purpose::Carry => return,
        };
        if self.route.near.identity.is_among(earlier_networks.iter().copied()) {
            return;
        }

        let via = [earlier_networks, &[self.route.far.identity.mark()]].concat();
        let mut interests = BTreeSet::new();
        for far_pattern in &spec.patterns {
            for near_pattern in self.route.subjects.near_patterns_for(far_pattern) {
                interests.insert(Interest { pattern: near_pattern.to_string(), via: via.clone() });
            }
        }
        if interests.is_empty() {
            return;
        }
        if via.len() > limits::HOPS {
            self.out_of_reach.insert(consumer);
            return;
        }

        for interest in &interests {
            let count = self.consumer_counts.entry(interest.clone()).or_default();
            if *count == 0 {
                self.has_changed = true;
            }
            *count += 1;
        }
        self.by_consumer.insert(consumer, interests);
    }

    /// Forgets the interests of a far consumer, if it has any.
    pub fn remove_consumer(&mut self, consumer: ConsumerId) {
        self.out_of_reach.remove(&consumer);
        let Some(interests) = self.by_consumer.remove(&consumer) else { return };
        for interest in interests {
            debug_assert!(self.consumer_counts.contains_key(&interest));
            let Entry::Occupied(mut count) = self.consumer_counts.entry(interest) else { continue };
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                self.has_changed = true;
            }
        }
    }

    /// Whether there are too many interests to advertise each, so that the route asks for all of its
    /// subjects.
    fn is_unselective(&self) -> bool {
        self.consumer_counts.len() > limits::RELAY_WANTS
    }

    /// Makes the consumers in the near network match the interests. It does not wait for any other relay.
    pub fn apply_changes(&mut self) -> Result<(), Error> {
        if !self.has_changed {
            return Ok(());
        }
        self.has_changed = false;
        let interests: BTreeSet<Interest> = if self.is_unselective() {
            let whole = |own: &Pattern| Interest {
                pattern: own.to_string(),
                via: vec![self.route.far.identity.mark()],
            };
            self.route.subjects.patterns().iter().map(whole).collect()
        } else {
            self.consumer_counts.keys().cloned().collect()
        };
        self.update_input(&interests)?;
        self.update_advertisements(&interests)
    }

    /// Opens the input consumer, changes its patterns or closes it, so that it receives the events of
    /// `interests`.
    fn update_input(&mut self, interests: &BTreeSet<Interest>) -> Result<(), Error> {
        let near_node = self.route.near.node.shared();
        if interests.is_empty() {
            if let Some(input) = self.input.take() {
                near_node.run(|engine, now| engine.remove_consumer(input.queue.id.index, now));
            }
            return Ok(());
        }

        let wanted = self.input_patterns(interests);
        let Some(input) = &mut self.input else { return self.open_input(wanted) };
        let difference = |one: &BTreeSet<String>, other| {
            one.difference(other).map(|text| Pattern::parse(text)).collect::<Result<Vec<_>, _>>()
        };
        let added = difference(&wanted, &input.patterns)?;
        let mut stale = difference(&input.patterns, &wanted)?;
        // New patterns come first where there is room, because they may take over subjects from stale ones.
        let excess = (input.patterns.len() + added.len()).saturating_sub(limits::PATTERNS);
        let in_the_way = stale.drain(..excess).collect();
        for change in
            [PatternChange::Remove(in_the_way), PatternChange::Add(added), PatternChange::Remove(stale)]
        {
            consumer::change_patterns(near_node, &input.queue, change)?;
        }
        input.patterns = wanted;
        Ok(())
    }

    /// The patterns of `interests`, or the route's own if a consumer could not have both at once. So a change
    /// from the one kind to the other never leaves a wanted subject without a pattern.
    fn input_patterns(&self, interests: &BTreeSet<Interest>) -> BTreeSet<String> {
        let own = self.route.subjects.patterns();
        let wanted: BTreeSet<String> = interests.iter().map(|interest| interest.pattern.clone()).collect();
        if wanted.len() + own.len() <= limits::PATTERNS {
            return wanted;
        }
        own.iter().map(Pattern::to_string).collect()
    }

    /// Opens the input consumer for `patterns`, and hands it to the forwarder.
    fn open_input(&mut self, patterns: BTreeSet<String>) -> Result<(), Error> {
        let Some(first) = patterns.first() else { return Ok(()) };
        let mut builder = self.route.near.node.consumer(first.as_str());
        for pattern in patterns.iter().skip(1) {
            builder = builder.pattern(pattern.as_str());
        }
        let (loss_sender, losses) = mpsc::channel();
        let consumer: RawConsumer = builder
            .options(
                &ConsumerOptions::carrying(self.route.far.identity.clone()).filter(self.route.filter.clone()),
            )
            .on_loss(move |loss| {
                // The receiver lives as long as the consumer that calls this handler.
                let _ = loss_sender.send(loss.clone());
            })
            .open()?;
        self.input = Some(OpenInput { queue: Arc::clone(consumer.queue()), patterns });
        self.forwarder.send(RouteInput::new(consumer, losses)).map_err(|_| Error::Closed)
    }

    /// Opens and closes advertising consumers, so that there is exactly one for each of `interests`.
    fn update_advertisements(&mut self, interests: &BTreeSet<Interest>) -> Result<(), Error> {
        self.route.near.node.shared().run(|engine, now| {
            // The new consumers open before the old ones close. Otherwise another relay could see no interest
            // for a moment, and close its input.
            for interest in interests {
                if !self.advertised.contains_key(interest) {
                    let queue = engine.add_consumer(interest.advertisement()?, now)?.queue;
                    self.advertised.insert(interest.clone(), queue.id.index);
                }
            }
            for (interest, index) in &self.advertised {
                if !interests.contains(interest) {
                    engine.remove_consumer(*index, now);
                }
            }
            self.advertised.retain(|interest, _| interests.contains(interest));
            Ok(())
        })
    }

    /// Whether every supplier behind the route will send what `consumer` wants. That is so once every node in
    /// the near network has confirmed the advertising consumers. If some node has not, `waker` is woken at
    /// the next change.
    pub fn serves(&self, consumer: ConsumerId, waker: &Waker) -> bool {
        let Some(interests) = self.by_consumer.get(&consumer) else { return true };
        self.route.near.node.shared().inspect(|engine| {
            let is_confirmed = |index: &ConsumerIndex| engine.is_known_everywhere(*index);
            let is_served = if self.is_unselective() {
                self.advertised.values().all(is_confirmed)
            } else {
                interests.iter().filter_map(|interest| self.advertised.get(interest)).all(is_confirmed)
            };
            if !is_served {
                engine.watch(waker);
            }
            is_served
        })
    }

    /// The counters that describe the interests. All others are zero.
    pub fn stats(&self) -> RelayStats {
        RelayStats {
            wants: self.advertised.len() as u64,
            unselective: if self.is_unselective() { 1 } else { 0 },
            out_of_reach: self.out_of_reach.len() as u64,
            ..RelayStats::default()
        }
    }
}

impl Drop for Interests {
    /// Closes the input consumer because the relay stops. The far consumers may still want events, so they
    /// are told that an unknown number follow which they will not get.
    fn drop(&mut self) {
        let Some(input) = self.input.take() else { return };
        let near_node = self.route.near.node.shared();
        let mut effects = Effects::default();
        near_node.run(|engine, now| {
            input.queue.cut_off(&mut effects);
            engine.remove_consumer(input.queue.id.index, now);
        });
        // The losses reach the far network through the queue. The near node has lost nothing, and posts no
        // notice.
        effects.notices.clear();
        near_node.apply(&mut effects);
    }
}
