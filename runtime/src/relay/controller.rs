//! The controller thread, which follows the consumers in the far network of every route.
//!
//! A consumer's `open` returns when every node has confirmed the consumer. A relay's node leaves that
//! confirmation to the controller. The controller first passes the consumer's patterns to the routes, and
//! confirms the consumer only once it is *served*: every supplier behind the relay will send what the
//! consumer wants.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::Instant;

use parking::{Parker, Unparker};

use super::interests::Interests;
use super::network::Network;
use super::stats::RelayStats;
use crate::base::error::Error;
use crate::base::ids::ConsumerId;
use crate::base::sync::lock;
use crate::engine::{ConsumerNews, PEER_ANSWER_TIMEOUT};

/// What the relay's handle shares with the controller thread.
#[derive(Debug)]
pub(super) struct Control {
    /// Wakes the controller.
    unparker: Unparker,
    is_stopping: AtomicBool,
    /// The counters of all routes' [`Interests`], as of the controller's last step.
    stats: Mutex<RelayStats>,
}

impl Control {
    /// `unparker` must belong to the parker that is given to [`Controller::start`].
    pub fn new(unparker: Unparker) -> Self {
        Self { unparker, is_stopping: AtomicBool::new(false), stats: Mutex::default() }
    }

    /// Tells the controller to end, without waiting for it.
    pub fn request_stop(&self) {
        self.is_stopping.store(true, SeqCst);
        self.unparker.unpark();
    }

    pub fn stats(&self) -> RelayStats {
        *lock(&self.stats)
    }

    pub fn set_stats(&self, stats: RelayStats) {
        *lock(&self.stats) = stats;
    }
}

/// A network that at least one route leads to.
#[derive(Debug)]
struct FarNetwork {
    network: Network,
    /// The network's consumers that wait for the relay's confirmation.
    unconfirmed: BTreeSet<ConsumerId>,
}

/// The state of the controller thread.
#[derive(Debug)]
pub(super) struct Controller {
    control: Arc<Control>,
    /// The controller sleeps here between steps.
    parker: Parker,
    /// Unparks the controller. Each node gets a clone, so that the one thread can wait for all the nodes.
    waker: Waker,
    /// The interests of each route.
    routes: Vec<Interests>,
    far_networks: Vec<FarNetwork>,
}

impl Controller {
    /// Takes over the confirmation of consumers in the far networks, and waits until the consumers that are
    /// already open are served. Like a consumer's `open`, it goes ahead after a timeout if some node does not
    /// answer.
    pub fn start(
        control: Arc<Control>,
        parker: Parker,
        networks: &[Network],
        routes: Vec<Interests>,
    ) -> Result<Self, Error> {
        debug_assert!(control.unparker.will_unpark(&parker));
        let waker = Waker::from(parker.unparker());
        let mut far_networks = Vec::new();
        for network in networks {
            if routes.iter().any(|route| route.leads_to(network)) {
                network.node.shared().inspect(|engine| engine.attach_relay(waker.clone()));
                far_networks.push(FarNetwork { network: network.clone(), unconfirmed: BTreeSet::new() });
            }
        }
        let mut controller = Self { control, parker, waker, routes, far_networks };

        let deadline = Instant::now() + PEER_ANSWER_TIMEOUT;
        loop {
            controller.step()?;
            if controller.has_confirmed_all() || Instant::now() > deadline {
                return Ok(controller);
            }
            controller.parker.park_deadline(deadline);
        }
    }

    /// Runs until the relay is stopped, or until a step fails because one of the nodes has been shut down.
    pub fn run(mut self) {
        while !self.control.is_stopping.load(SeqCst) {
            if self.step().is_err() {
                return;
            }
            self.parker.park();
        }
    }

    fn has_confirmed_all(&self) -> bool {
        self.far_networks.iter().all(|far| far.unconfirmed.is_empty())
    }

    /// Does all the work that can be done at once.
    ///
    /// A step never waits for a consumer to be served. Being served can depend on the controller of the next
    /// relay, so a ring of relays would wait for itself.
    fn step(&mut self) -> Result<(), Error> {
        self.collect_consumer_changes();
        for route in &mut self.routes {
            route.apply_changes()?;
        }
        let stats = self.routes.iter().map(Interests::stats).fold(RelayStats::default(), RelayStats::plus);
        self.control.set_stats(stats);
        self.confirm_served_consumers();
        Ok(())
    }

    /// Tells each route which consumers have opened or closed in its far network since the last step.
    fn collect_consumer_changes(&mut self) {
        for FarNetwork { network, unconfirmed } in &mut self.far_networks {
            let changes = network.node.shared().inspect(|engine| engine.take_news_for_relay());
            for ConsumerNews { id: consumer, spec } in changes {
                if spec.is_some() {
                    unconfirmed.insert(consumer);
                } else {
                    unconfirmed.remove(&consumer);
                }
                for route in self.routes.iter_mut().filter(|route| route.leads_to(network)) {
                    route.remove_consumer(consumer);
                    if let Some(spec) = &spec {
                        route.add_consumer(consumer, spec);
                    }
                }
            }
        }
    }

    /// Confirms each waiting consumer that all routes serve. For the others, a near node wakes the controller
    /// later.
    fn confirm_served_consumers(&mut self) {
        for FarNetwork { network, unconfirmed } in &mut self.far_networks {
            let is_served =
                |consumer: &ConsumerId| self.routes.iter().all(|route| route.serves(*consumer, &self.waker));
            let served: Vec<ConsumerId> = unconfirmed.iter().copied().filter(is_served).collect();
            if served.is_empty() {
                continue;
            }
            for consumer in &served {
                unconfirmed.remove(consumer);
            }
            network.node.shared().run(|engine, _| {
                for consumer in served {
                    engine.confirm_consumer(consumer);
                }
            });
        }
    }
}
