//! Settings for a relay, and its opening.

use std::path::PathBuf;

use super::route::{Network, Route};
use super::{Relay, file, network_id};
use crate::base::subject::check_name;
use crate::{Error, NodeBuilder};

/// Settings for a [`Relay`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct RelayBuilder {
    networks: Vec<(Option<String>, NodeBuilder)>,
    routes: Vec<Route>,
    config: Option<PathBuf>,
}

impl RelayBuilder {
    /// Joins a network with a node of these settings. The network's name is its domain.
    pub fn network(mut self, node: NodeBuilder) -> Self {
        self.networks.push((None, node));
        self
    }

    /// Likewise under another name, to tell apart networks that have the same domain. Every relay and bridge on
    /// a network must use the same name for it.
    pub fn named_network(mut self, name: impl Into<String>, node: NodeBuilder) -> Self {
        self.networks.push((Some(name.into()), node));
        self
    }

    /// Adds a route. It leads one way.
    pub fn route(mut self, route: Route) -> Self {
        self.routes.push(route);
        self
    }

    /// Adds the networks and routes of a TOML file, after those that are given here.
    pub fn config(mut self, path: impl Into<PathBuf>) -> Self {
        self.config = Some(path.into());
        self
    }

    /// Opens the nodes and starts the relay's threads.
    ///
    /// Consumers that are open by now get what is sent after this returns, which takes about 100 ms. It goes
    /// ahead after a further second if a known peer does not answer.
    pub fn open(self) -> Result<Relay, Error> {
        let Self { mut networks, mut routes, config } = self;
        if let Some(path) = config {
            file::read(&path, &mut networks, &mut routes)?;
        }
        if routes.is_empty() {
            return Err(Error::invalid("the relay has no route, and needs at least one"));
        }
        let join = |((name, node), number)| join(name, node).map_err(within(format!("network {number}")));
        let networks = networks.into_iter().zip(1..).map(join).collect::<Result<Vec<_>, _>>()?;
        check_pairs(
            &networks,
            |one, other| one.id == other.id,
            "have the same name, which is the domain unless another is given; give each a name of its own",
        )?;
        let find = |name: &str| {
            networks.iter().find(|network| network.id == network_id(name)).cloned().ok_or_else(|| {
                Error::invalid(format!(
                    "no network is named {name:?}; a name is the domain unless another is given"
                ))
            })
        };
        let check = |(route, number): (Route, usize)| {
            let place = format!("route {number}, from {:?} to {:?}", route.from, route.to);
            route.check(find).map_err(within(place))
        };
        let plans = routes.into_iter().zip(1..).map(check).collect::<Result<_, _>>()?;
        networks.iter().for_each(|network| network.node.settle());
        let hears = |one: &Network, other: &Network| {
            let nodes = one.node.shared().inspect(|engine| engine.list_nodes());
            nodes.iter().any(|node| node.id == other.node.id())
        };
        check_pairs(
            &networks,
            hears,
            "hear each other, and so are one; give them different domains or interfaces",
        )?;
        Relay::start(networks, plans)
    }
}

fn join(name: Option<String>, node: NodeBuilder) -> Result<Network, Error> {
    name.iter().try_for_each(|name| check_name("name", name))?;
    if node.is_manual() {
        return Err(Error::invalid("a relay's node cannot be manual, because nothing would poll it"));
    }
    let node = node.open()?;
    Ok(Network { id: name.map_or(node.shared().settings.domain.0, |name| network_id(&name)), node })
}

fn check_pairs(
    networks: &[Network],
    clash: impl Fn(&Network, &Network) -> bool,
    cause: &str,
) -> Result<(), Error> {
    let mut pairs = (0..networks.len()).flat_map(|other| (0..other).map(move |one| (one, other)));
    match pairs.find(|(one, other)| clash(&networks[*one], &networks[*other])) {
        Some((one, other)) => Err(Error::invalid(format!("networks {} and {} {cause}", one + 1, other + 1))),
        None => Ok(()),
    }
}

/// Says where a wrong setting is.
fn within(place: String) -> impl FnOnce(Error) -> Error {
    move |error| {
        if let Error::Invalid(cause) = error { Error::Invalid(format!("{place}: {cause}")) } else { error }
    }
}
