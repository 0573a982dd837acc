//! The event that a filter looks at, and what its paths lead to there.

use fanfare_multicast::{StreamId, WallTime};

use super::datum::{Datum, Map, Read, Unreadable};
use super::path::{Fact, Path, Root};
use crate::base::short::Short;
use crate::data::Layout;
use crate::data::schema::{Cursor, Method};
use crate::data::structured::View;

/// From 1582-10-15 to 1970-01-01, in units of 100 ns.
const GREGORIAN_TO_UNIX: i128 = 122_192_928_000_000_000;

/// What is known of an event beside its bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FilterContext<'a> {
    pub subject: &'a str,
    pub source: StreamId,
    pub sequence: u64,
    pub priority: i16,
    pub sent: WallTime,
    pub now: WallTime,
    /// Its id and time in a log.
    pub record: Option<(u64, WallTime)>,
}

#[derive(Debug)]
pub(super) enum Content<'a> {
    Typed(&'a Method, Cursor<'a>),
    Structured(View<'a>),
}

impl<'a> Content<'a> {
    #[inline]
    pub fn new(layout: &'a Layout, payload: &'a [u8]) -> Read<Self> {
        match layout {
            Layout::Typed(method) => Ok(Self::Typed(method, method.cursor(payload)?)),
            Layout::Structured => View::parse(payload).map(Self::Structured).map_err(|_| Unreadable),
            Layout::Extended | Layout::Unreadable(_) => Err(Unreadable),
        }
    }

    /// The family, the type and the name.
    pub fn names(&self) -> [&'a str; 3] {
        match self {
            Self::Typed(method, _) => [method.family(), method.name(), ""],
            Self::Structured(view) => [view.family(), view.event_type(), view.name()],
        }
    }

    pub fn fields(&self) -> Read<Datum<'a>> {
        match self {
            Self::Typed(_, parameters) => Datum::at(*parameters),
            Self::Structured(view) => Ok(Datum::Map(Map::Encoded(view.fields()))),
        }
    }

    /// What `path` leads to, or else null.
    pub fn resolve(&self, path: &Path, facts: &FilterContext<'a>) -> Read<Datum<'a>> {
        let view = if let Self::Structured(view) = self { Some(view) } else { None };
        let header = || view.map_or(Datum::Null, |view| Datum::Map(Map::Encoded(view.header())));
        let [one, other] = match path.root {
            Root::Fact(fact) => return self.fact(fact, facts).follow(&path.steps),
            Root::Fields => return self.fields()?.follow(&path.steps),
            Root::Header => return header().follow(&path.steps),
            Root::Body => {
                return view.and_then(View::body).map_or(Datum::Null, Datum::from).follow(&path.steps);
            }
            Root::FieldFirst => [self.fields()?, header()],
            Root::HeaderFirst => [header(), self.fields()?],
        };
        let Some((name, rest)) = path.steps.split_first() else { return Ok(Datum::Null) };
        match one.step(name)?.map_or_else(|| other.step(name), |found| Ok(Some(found)))? {
            Some(found) => found.follow(rest),
            None if path.falls_back_to_priority() => Ok(self.fact(Fact::Priority, facts)),
            None => Ok(Datum::Null),
        }
    }

    fn fact(&self, fact: Fact, facts: &FilterContext<'a>) -> Datum<'a> {
        let [family, event_type, name] = self.names();
        match fact {
            Fact::Subject => Datum::Str(facts.subject),
            Fact::Family => Datum::Str(family),
            Fact::Type => Datum::Str(event_type),
            Fact::Name => Datum::Str(name),
            Fact::Priority => Datum::Int(facts.priority.into()),
            Fact::Source => Datum::Short(Short::of(facts.source)),
            Fact::Sequence => Datum::Int(facts.sequence.into()),
            Fact::Time => Datum::Int((facts.sent.0 / 1_000_000).into()),
            Fact::RecordId => facts.record.map_or(Datum::Null, |(id, _)| Datum::Int(id.into())),
            Fact::RecordTime => {
                facts.record.map_or(Datum::Null, |(_, time)| Datum::Int((time.0 / 1_000_000).into()))
            }
            Fact::Clock => Datum::Int(GREGORIAN_TO_UNIX + i128::from(facts.now.0 / 100)),
        }
    }
}
