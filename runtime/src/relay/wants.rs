//! What the far side of one route wants, and how the route asks its near side for that.
//!
//! One consumer *carries* the route's events, with a filter for the wanted subjects. Each want is also a
//! consumer that only *asks*, so that relays further back see it. It names the networks that the want has come
//! through and is never passed into one of them, so no ring keeps a want alive.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::Waker;

use super::RelayStats;
use super::ferry::Carrier;
use super::route::Plan;
use crate::base::ids::ConsumerIndex;
use crate::engine::Subscription;
use crate::queue::sorter::Load;
use crate::queue::{ConsumerQueue, ConsumerSpec, Effects, Policy, Purpose};
use crate::{ConsumerId, ConsumerOptions, Error, Filter, Pattern, consumer, limits};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Want {
    pattern: String,
    via: Vec<u64>,
}

#[derive(Debug)]
pub(super) struct Wants {
    pub plan: Arc<Plan>,
    of_consumers: BTreeMap<ConsumerId, BTreeSet<Want>>,
    out_of_reach: BTreeSet<ConsumerId>,
    /// How many consumers have each.
    counts: BTreeMap<Want, usize>,
    has_changed: bool,
    asks: BTreeMap<Want, ConsumerIndex>,
    carrier: Option<(Arc<ConsumerQueue>, Filter)>,
    ferry: Sender<Carrier>,
}

impl Wants {
    pub fn new(plan: Arc<Plan>, ferry: Sender<Carrier>) -> Self {
        let (of_consumers, out_of_reach, counts, asks) = Default::default();
        Self { plan, of_consumers, out_of_reach, counts, has_changed: false, asks, carrier: None, ferry }
    }

    /// A consumer on the far side has come with `spec`, or has gone.
    pub fn note(&mut self, id: ConsumerId, spec: Option<&ConsumerSpec>) {
        self.out_of_reach.remove(&id);
        for want in self.of_consumers.remove(&id).into_iter().flatten() {
            if let Some(count @ 2..) = self.counts.remove(&want) {
                self.counts.insert(want, count - 1);
            } else {
                self.has_changed = true;
            }
        }
        let (patterns, via) = match spec {
            Some(ConsumerSpec { patterns, purpose: Purpose::Receive, .. }) => (patterns, &[][..]),
            Some(ConsumerSpec { patterns, purpose: Purpose::Ask(via), .. }) => (patterns, &via[..]),
            _ => return,
        };
        let Plan { from, to, subjects, .. } = &*self.plan;
        let want = |near: Pattern| Want { pattern: near.to_string(), via: [via, &[to.id]].concat() };
        let wants: BTreeSet<_> = patterns.iter().flat_map(|far| subjects.wanted_by(far)).map(want).collect();
        if wants.is_empty() || via.contains(&from.id) {
            return;
        }
        if via.len() >= limits::HOPS {
            self.out_of_reach.insert(id);
            return;
        }
        for want in &wants {
            let count = self.counts.entry(want.clone()).or_default();
            *count += 1;
            self.has_changed |= *count == 1;
        }
        self.of_consumers.insert(id, wants);
    }

    fn is_unselective(&self) -> bool {
        self.counts.len() > limits::RELAY_WANTS
    }

    /// Brings the consumers on the near side up to the wants. It waits for no other relay.
    pub fn apply(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.has_changed) {
            return Ok(());
        }
        let whole = |own: &Pattern| Want { pattern: own.to_string(), via: vec![self.plan.to.id] };
        let wants: BTreeSet<_> = if self.is_unselective() {
            self.plan.subjects.patterns.iter().map(whole).collect()
        } else {
            self.counts.keys().cloned().collect()
        };
        self.carry(&wants.iter().map(|want| want.pattern.as_str()).collect())?;
        self.plan.from.node.shared().run(|engine, cx| {
            // The new come first, so that a relay further back never sees none in between.
            for want in &wants {
                if !self.asks.contains_key(want) {
                    let (queue, _) = engine.add_consumer(asking(want)?, cx.now.time)?;
                    self.asks.insert(want.clone(), queue.id.index);
                }
            }
            let stale = self.asks.iter().filter(|(want, _)| !wants.contains(want));
            stale.for_each(|(_, index)| engine.remove_consumer(*index, cx.now));
            self.asks.retain(|want, _| wants.contains(want));
            Ok(())
        })
    }

    fn carry(&mut self, wanted: &BTreeSet<&str>) -> Result<(), Error> {
        let Plan { from, to, subjects, filter: own, .. } = &*self.plan;
        if wanted.is_empty() {
            if let Some((queue, _)) = self.carrier.take() {
                from.node.shared().run(|engine, cx| engine.remove_consumer(queue.id.index, cx.now));
            }
            return Ok(());
        }
        let filter =
            Some(subjects.filter(wanted).and(own.clone())).filter(|both| both.check_limits().is_ok());
        let filter = filter.unwrap_or_else(|| own.clone());
        match &mut self.carrier {
            Some((_, current)) if *current == filter => Ok(()),
            Some((queue, current)) => {
                *current = filter.clone();
                consumer::set_filter(from.node.shared(), queue, filter)
            }
            None => {
                let (report, losses) = mpsc::channel();
                let first = from.node.consumer(subjects.patterns[0].as_str());
                let consumer: crate::RawConsumer = subjects.patterns[1..]
                    .iter()
                    .fold(first, |builder, pattern| builder.pattern(pattern.as_str()))
                    .options(&ConsumerOptions::carrying(to.id).filter(filter.clone()))
                    .on_loss(move |loss| _ = report.send(loss.clone()))
                    .open()?;
                self.carrier = Some((Arc::clone(consumer.queue()), filter));
                self.ferry.send(Carrier { consumer, losses }).map_err(|_| Error::Closed)
            }
        }
    }

    /// Whether every supplier behind the route will send what the consumer wants. If not, `waker` is woken.
    pub fn serves(&self, id: ConsumerId, waker: &Waker) -> bool {
        let Some(wants) = self.of_consumers.get(&id) else { return true };
        self.plan.from.node.shared().inspect(|engine| {
            let is_known = |index: &ConsumerIndex| engine.is_known_everywhere(*index);
            let serves = if self.is_unselective() {
                self.asks.values().all(is_known)
            } else {
                wants.iter().filter_map(|want| self.asks.get(want)).all(is_known)
            };
            if !serves {
                engine.watch(waker);
            }
            serves
        })
    }

    pub fn stats(&self) -> RelayStats {
        RelayStats {
            wants: self.asks.len() as u64,
            unselective: self.is_unselective().into(),
            out_of_reach: self.out_of_reach.len() as u64,
            ..RelayStats::default()
        }
    }
}

/// The relay stops, though the far side may still want events.
impl Drop for Wants {
    fn drop(&mut self) {
        if let Some((queue, _)) = self.carrier.take() {
            let (shared, mut effects) = (self.plan.from.node.shared(), Effects::default());
            shared.run(|engine, cx| {
                queue.cut_off(&mut effects);
                engine.remove_consumer(queue.id.index, cx.now);
            });
            // They are news to the far side only.
            effects.losses.clear();
            shared.apply(&mut effects);
        }
    }
}

fn asking(want: &Want) -> Result<Subscription, Error> {
    let spec = ConsumerSpec {
        patterns: vec![Pattern::parse(&want.pattern)?],
        passive: true,
        capacity: Load { events: 1, bytes: 1 },
        purpose: Purpose::Ask(want.via.clone()),
        ..ConsumerSpec::default()
    };
    Ok(Subscription { spec, filter: Filter::all(), policy: Policy::default(), expected: None })
}
