//! Follows the consumers on the far side of every route, and confirms each once it is served.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::RelayStats;
use super::bell::Bell;
use super::route::Network;
use super::wants::Wants;
use crate::base::sync::lock;
use crate::engine::PATIENCE;
use crate::{ConsumerId, Error};

/// What the relay's handle shares with its steering thread.
#[derive(Debug, Default)]
pub(super) struct Helm {
    pub bell: Arc<Bell>,
    pub is_stopping: AtomicBool,
    pub stats: Mutex<RelayStats>,
}

#[derive(Debug)]
pub(super) struct Steering {
    helm: Arc<Helm>,
    routes: Vec<Wants>,
    /// Each network, with its consumers that wait to be confirmed.
    networks: Vec<(Network, BTreeSet<ConsumerId>)>,
}

impl Steering {
    /// Returns once the consumers that are open are served, or has given up waiting for that as an `open` does.
    pub fn start(helm: Arc<Helm>, networks: &[Network], routes: Vec<Wants>) -> Result<Self, Error> {
        let is_far = |network: &&Network| routes.iter().any(|route| route.plan.to.id == network.id);
        let networks = networks.iter().filter(is_far).map(|far| (far.clone(), BTreeSet::new())).collect();
        let mut steering = Self { helm, routes, networks };
        for (network, _) in &steering.networks {
            network
                .node
                .shared()
                .inspect(|engine| engine.begin_relaying(Arc::clone(&steering.helm.bell).into()));
        }
        let deadline = Instant::now() + PATIENCE;
        while !steering.step()?
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            steering.helm.bell.wait(left);
        }
        Ok(steering)
    }

    /// It also ends if one of the nodes has been shut down.
    pub fn run(mut self) {
        while !self.helm.is_stopping.load(SeqCst) && self.step().is_ok() {
            self.helm.bell.wait(Duration::MAX);
        }
    }

    /// Says whether every consumer is confirmed. It never blocks on that, or a ring of relays would wait for itself.
    fn step(&mut self) -> Result<bool, Error> {
        for (network, unconfirmed) in &mut self.networks {
            for (id, spec) in network.node.shared().inspect(|engine| engine.take_news_for_relay()) {
                _ = if spec.is_some() { unconfirmed.insert(id) } else { unconfirmed.remove(&id) };
                let routes = self.routes.iter_mut().filter(|route| route.plan.to.id == network.id);
                routes.for_each(|route| route.note(id, spec.as_ref()));
            }
        }
        self.routes.iter_mut().try_for_each(Wants::apply)?;
        *lock(&self.helm.stats) =
            self.routes.iter().map(Wants::stats).fold(RelayStats::default(), RelayStats::plus);
        let waker = Waker::from(Arc::clone(&self.helm.bell));
        for (network, unconfirmed) in &mut self.networks {
            let is_served = |id: &ConsumerId| self.routes.iter().all(|route| route.serves(*id, &waker));
            let served: BTreeSet<_>;
            (served, *unconfirmed) = std::mem::take(unconfirmed).into_iter().partition(is_served);
            if !served.is_empty() {
                network
                    .node
                    .shared()
                    .run(|engine, _| served.into_iter().for_each(|id| engine.confirm_now(id)));
            }
        }
        Ok(self.networks.iter().all(|(_, unconfirmed)| unconfirmed.is_empty()))
    }
}
