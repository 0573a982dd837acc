//! What a stream's subscribers want, so that its supplier need not send what nobody does.

use std::sync::Arc;

use super::subscribers::Subscribers;
use crate::base::ids::ConsumerId;
use crate::base::limits;
use crate::base::subject_list::SubjectList;
use crate::data::Layout;
use crate::engine::coverage::Coverage;
use crate::engine::peers::PeerTable;
use crate::event::EventType;
use crate::filter::{Filter, FilterContext, Verdict};

/// The events that some subscriber of a stream wants.
#[derive(Debug, Clone)]
pub(crate) enum Wanted {
    Everything,
    /// There are no subscribers.
    Nothing,
    /// The events that match any of these filters. None of them uses the clock or the sequence, on which the
    /// supplier and the consumer could disagree.
    Matching(Vec<Filter>),
    /// The events that are of interest to any subscriber, of which some take only a part of the subjects.
    BySubject(Vec<Interest>),
}

/// The events on some subjects that match a filter.
#[derive(Debug, Clone)]
pub(crate) struct Interest {
    pub coverage: Coverage,
    pub filter: Filter,
}

impl Interest {
    pub fn is_everything(&self) -> bool {
        self.coverage.is_whole() && self.filter.is_all()
    }
}

impl Wanted {
    /// Adds the events that match `filter`. With too many different filters, sending is cheaper than
    /// evaluating them.
    fn widen(&mut self, filter: Filter) {
        match self {
            Self::Everything => {}
            _ if filter.is_all() => *self = Self::Everything,
            Self::Nothing => *self = Self::Matching(vec![filter]),
            Self::Matching(filters) if filters.contains(&filter) => {}
            Self::Matching(filters) if filters.len() == limits::SOURCE_FILTERS => *self = Self::Everything,
            Self::Matching(filters) => filters.push(filter),
            Self::BySubject(interests) => interests.push(Interest { coverage: Coverage::Whole, filter }),
        }
    }

    /// These events, and also those of `interests`.
    fn with_interests(self, mut interests: Vec<Interest>) -> Self {
        if interests.is_empty() {
            return self;
        }
        match self {
            Self::Everything => return self,
            Self::Nothing => {}
            Self::Matching(filters) => {
                interests
                    .extend(filters.into_iter().map(|filter| Interest { coverage: Coverage::Whole, filter }));
            }
            Self::BySubject(earlier) => interests.extend(earlier),
        }
        Self::BySubject(interests)
    }
}

/// A subscriber that answers requests.
#[derive(Debug)]
struct RemoteResponder {
    id: ConsumerId,
    /// Its methods, or none if it answers structured requests.
    types: Vec<EventType>,
    coverage: Coverage,
    filter: Filter,
    group: Option<Arc<str>>,
}

impl RemoteResponder {
    fn knows(&self, layout: &Layout) -> bool {
        match layout {
            Layout::Typed(method) => self.types.iter().any(|known| known.is(method)),
            _ => self.types.is_empty(),
        }
    }

    fn wants(
        &self,
        layout: &Layout,
        payload: &[u8],
        subjects: &SubjectList,
        context: &FilterContext<'_>,
    ) -> bool {
        let Some(subject) = self.coverage.first_match(subjects) else { return false };
        let context = FilterContext { subject, ..*context };
        self.filter.is_all() || self.filter.compile(layout).eval(payload, &context) == Verdict::Match
    }
}

/// A copy of what the subscribers have asked for. The supplier's thread cannot read the table of peers.
#[derive(Debug, Default)]
pub(super) struct SourceFilters {
    /// The latest result of a review, until the supplier takes it.
    untaken: Option<Wanted>,
    responders: Vec<RemoteResponder>,
}

impl SourceFilters {
    /// Looks up every subscriber, remembers those that answer requests, and returns what they all want
    /// together.
    pub fn review(&mut self, subscribers: &Subscribers, table: &PeerTable, needs_everything: bool) -> Wanted {
        let mut wanted = if needs_everything { Wanted::Everything } else { Wanted::Nothing };
        let mut partial = Vec::new();
        self.responders.clear();
        for (id, subscriber) in subscribers.iter().filter(|(_, subscriber)| !subscriber.is_retiring()) {
            // A subscriber that has just left the table is removed from the stream later in the same call.
            let Some(consumer) = table.consumer(id) else {
                wanted = Wanted::Everything;
                continue;
            };
            let filter = consumer.filter().at_source();
            let spec = consumer.spec();
            if spec.replies {
                let (types, group) = (spec.types.clone(), spec.group.clone());
                let coverage = subscriber.coverage.clone();
                self.responders.push(RemoteResponder { id, types, coverage, filter: filter.clone(), group });
            }
            if subscriber.coverage.is_whole() {
                wanted.widen(filter);
            } else {
                partial.push(Interest { coverage: subscriber.coverage.clone(), filter });
            }
        }
        wanted.with_interests(partial)
    }

    pub fn set_untaken(&mut self, wanted: Wanted) {
        self.untaken = Some(wanted);
    }

    pub fn take_untaken(&mut self) -> Option<Wanted> {
        self.untaken.take()
    }

    /// The subscribers that will answer the request in `payload`. `owner_in` gives the member of a group that
    /// gets it.
    pub fn responders_of(
        &self,
        layout: &Layout,
        payload: &[u8],
        subjects: &SubjectList,
        context: &FilterContext<'_>,
        owner_in: impl Fn(&str) -> Option<ConsumerId>,
    ) -> Vec<ConsumerId> {
        let gets_it = |responder: &RemoteResponder| match &responder.group {
            Some(group) => owner_in(group) == Some(responder.id),
            None => true,
        };
        self.responders
            .iter()
            .filter(|responder| responder.knows(layout) && gets_it(responder))
            .filter(|responder| responder.wants(layout, payload, subjects, context))
            .map(|responder| responder.id)
            .collect()
    }
}
