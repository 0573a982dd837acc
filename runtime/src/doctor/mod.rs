//! What [`NodeBuilder::diagnose`] finds of a host and its network.

// `sounder` tests the paths to other nodes, and `paths` says what the results mean.
// `host` looks at this host, and `elsewhere` listens on its other interfaces.
mod elsewhere;
mod finding;
mod host;
mod paths;
mod sounder;

use std::net::SocketAddr;

pub use self::finding::{Check, Finding, Verdict};
use self::sounder::Sounder;
use crate::config::Settings;
use crate::{Error, Node, NodeBuilder};

impl NodeBuilder {
    /// Tests the host and the network as a node with these settings would use them, and the paths to
    /// and from each node of the domain. It blocks for two to five seconds.
    ///
    /// If nobody answers on an interface that was named, it also listens on the others. It sends
    /// nothing there, but the host reports that it has joined the discovery group.
    pub fn diagnose(self) -> Result<Vec<Finding>, Error> {
        let settings = self.settings()?;
        // Without multicast, only a node learns where the others are.
        let needs_node = !settings.uses_multicast() && settings.socket_options().is_ok();
        let node = needs_node.then(|| self.with_reactor().open()).transpose()?;
        node.iter().for_each(Node::settle);
        let known = || node.as_ref().map(|node| node.shared().inspect(|engine| engine.addresses_of_peers()));
        examine(&settings, known)
    }
}

/// Without multicast, `known` says which nodes there are at the moment.
fn examine(settings: &Settings, known: impl Fn() -> Option<Vec<SocketAddr>>) -> Result<Vec<Finding>, Error> {
    let options = match settings.socket_options() {
        Ok(options) if options.interface.is_up() => options,
        Ok(options) => return Ok(vec![host::interface_is_down(&options.interface)]),
        Err(error) => return Ok(vec![host::no_interface(&error)]),
    };
    let (own, filter) = (&options.interface, host::ReversePathFilter::watch(&options.interface));
    let loopback = elsewhere::Ears::on_loopback(settings, &options);
    let sounder = Sounder::open(settings, &options).map_err(Error::io(format!("open sockets on {own}")))?;
    let mut soundings = sounder.sound(&known().unwrap_or_default());
    if let Some(present) = known() {
        soundings.paths.retain(|address, path| present.contains(address) || path.barrier.is_some());
    }
    let is_alone = soundings.paths.is_empty();
    let mut findings = vec![elsewhere::judge(settings, &options, loopback, is_alone)];
    findings.extend(settings.uses_multicast().then(|| host::round_trip(settings, own, &soundings)));
    findings.extend([host::buffers(settings, &soundings), host::offload(settings, own, &soundings)]);
    findings.push(host::mtu(settings, own, &soundings));
    findings.extend(filter.map(|filter| filter.judge(is_alone)));
    findings.push(paths::census(settings, own, &soundings));
    for (address, path) in &soundings.paths {
        findings.extend(paths::judge(settings, &soundings, *address, path));
    }
    Ok(findings)
}
