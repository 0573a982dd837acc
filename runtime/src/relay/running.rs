//! A relay that runs: its threads, its counters and its end.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::task::Wake;
use std::thread::JoinHandle;

use super::route::{Network, Plan};
use super::steering::{Helm, Steering};
use super::wants::Wants;
use super::{RelayBuilder, RelayStats, ferry};
use crate::base::sync::lock;
use crate::{Error, Node};

/// Forwards events between networks, on a thread for each route and one more. Dropping it stops it.
#[derive(Debug)]
pub struct Relay {
    networks: Vec<Network>,
    helm: Arc<Helm>,
    /// Of each route.
    counters: Vec<Arc<Mutex<ferry::Counters>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Relay {
    /// Settings with no network and no route.
    pub fn builder() -> RelayBuilder {
        RelayBuilder::default()
    }

    pub(super) fn start(networks: Vec<Network>, plans: Vec<Plan>) -> Result<Self, Error> {
        let mut relay = Self { networks, helm: Arc::default(), counters: Vec::new(), threads: Vec::new() };
        let mut routes = Vec::new();
        for plan in plans.into_iter().map(Arc::new) {
            let ((ferry, carriers), counters) = (mpsc::channel(), Arc::default());
            routes.push(Wants::new(Arc::clone(&plan), ferry));
            relay.counters.push(Arc::clone(&counters));
            let node = plan.from.node.clone();
            relay
                .threads
                .push(node.shared().spawn("fanfare-route", move || ferry::run(&plan, carriers, &counters))?);
        }
        let steering = Steering::start(Arc::clone(&relay.helm), &relay.networks, routes)?;
        relay.threads.push(relay.networks[0].node.shared().spawn("fanfare-relay", move || steering.run())?);
        Ok(relay)
    }

    /// Its nodes, in the order of its networks, for their notices, counters and keys.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.networks.iter().map(|network| &network.node)
    }

    /// Its counters.
    pub fn stats(&self) -> RelayStats {
        let wants = *lock(&self.helm.stats);
        self.counters.iter().map(|counters| lock(counters).total()).fold(wants, RelayStats::plus)
    }

    /// Takes no more events, sends on those that it has, closes its suppliers and shuts its nodes down. Returns
    /// its final counters.
    ///
    /// Sending and closing may each take the far side's close timeout.
    pub fn stop(mut self) -> RelayStats {
        self.end();
        self.stats()
    }

    fn end(&mut self) {
        self.helm.is_stopping.store(true, SeqCst);
        self.helm.bell.wake_by_ref();
        // If one panicked, the panic has been printed.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        *lock(&self.helm.stats) = RelayStats::default();
        self.nodes().for_each(Node::shutdown);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.end();
    }
}
