//! The settings of one route, and their checking.

use super::subjects::Subjects;
use crate::{Error, Filter, FilterError, IntoFilter, Node, limits};

/// Which events a [`Relay`](super::Relay) takes from one network to another. A setting that is wrong is
/// reported when the relay opens.
#[derive(Debug, Clone)]
#[must_use]
pub struct Route {
    pub(super) from: String,
    pub(super) to: String,
    pub(super) patterns: Vec<String>,
    pub(super) filter: Result<Filter, FilterError>,
    pub(super) rename: (String, String),
    pub(super) max_suppliers: usize,
}

impl Route {
    /// Takes the subjects that match `pattern` from the network named `from` to the one named `to`.
    pub fn new(from: impl Into<String>, to: impl Into<String>, pattern: impl Into<String>) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            patterns: vec![pattern.into()],
            filter: Ok(Filter::all()),
            rename: Default::default(),
            max_suppliers: limits::RELAY_SUPPLIERS,
        }
    }

    /// Also takes the subjects that match `pattern`.
    pub fn pattern(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Takes only events that match: an SQL selector, or any [`Filter`]. It sees them before renaming. Each
    /// further filter narrows the earlier ones. By default every event is taken.
    pub fn filter(self, filter: impl IntoFilter) -> Self {
        Self { filter: self.filter.and_then(|so_far| Ok(so_far.and(filter.into_filter()?))), ..self }
    }

    /// Replaces the levels `old`, with which every pattern must start, by `new`. An empty `old` adds a prefix,
    /// and an empty `new` removes one. By default subjects stay as they are.
    pub fn rename(self, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { rename: (old.into(), new.into()), ..self }
    }

    /// The most suppliers that the route keeps open, of which a subject usually needs one. The default is 16,384.
    /// At the limit it closes the one that has been idle longest.
    pub fn max_suppliers(self, max_suppliers: usize) -> Self {
        Self { max_suppliers, ..self }
    }

    /// `find` gives the network with a name.
    pub(super) fn check(self, find: impl Fn(&str) -> Result<Network, Error>) -> Result<Plan, Error> {
        let (from, to) = (find(&self.from)?, find(&self.to)?);
        if from.id == to.id {
            return Err(Error::invalid("it leads back to its own network, which an event never re-enters"));
        }
        if self.max_suppliers == 0 {
            return Err(Error::invalid("max_suppliers is 0, and must be at least 1"));
        }
        let filter = self.filter.and_then(IntoFilter::into_filter).map_err(Error::invalid)?;
        let subjects = Subjects::new(&self.patterns, self.rename)?;
        Ok(Plan { from, to, subjects, filter, max_suppliers: self.max_suppliers })
    }
}

#[derive(Debug, Clone)]
pub(super) struct Network {
    pub id: u64,
    pub node: Node,
}

/// A route that has been checked.
#[derive(Debug)]
pub(super) struct Plan {
    pub from: Network,
    pub to: Network,
    pub subjects: Subjects,
    pub filter: Filter,
    pub max_suppliers: usize,
}
