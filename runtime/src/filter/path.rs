//! Names a part of an event.

/// Something that every event has beside its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fact {
    Subject,
    Family,
    Type,
    Name,
    Priority,
    Source,
    Sequence,
    /// When it was sent, in Unix milliseconds.
    Time,
    /// The present, in units of 100 ns since 1582-10-15.
    Clock,
    /// Its id in a log, and when it was logged, in Unix milliseconds.
    RecordId,
    RecordTime,
}

/// Where a path starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Root {
    Fact(Fact),
    Fields,
    Header,
    Body,
    /// The first step names a field, or else a header property.
    FieldFirst,
    /// The first step names a header property, or else a field, or else the priority.
    HeaderFirst,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    /// An entry of a map, or a field of a struct.
    Name(Box<str>),
    /// A member of a map or a list, from 0.
    Position(usize),
    /// An element of a list, from 0.
    Index(usize),
    /// An entry of a map, or of a list of names and values.
    Lookup(Box<str>),
    /// The number of elements in a list.
    Length,
}

#[derive(Debug, Clone)]
pub(super) struct Path {
    /// Where it starts in the text, in bytes.
    pub offset: usize,
    pub root: Root,
    pub steps: Vec<Step>,
}

impl Path {
    /// Whether a supplier and a consumer could find different values here.
    pub fn depends_on_place(&self) -> bool {
        matches!(
            self.root,
            Root::Fact(Fact::Sequence | Fact::Time | Fact::Clock | Fact::RecordId | Fact::RecordTime)
        )
    }

    /// Whether it starts among a typed event's parameters.
    pub fn names_a_field(&self) -> bool {
        matches!(self.root, Root::Fields | Root::FieldFirst | Root::HeaderFirst)
    }

    /// Whether it is the event's priority if nothing else has its name.
    pub fn falls_back_to_priority(&self) -> bool {
        self.root == Root::HeaderFirst
            && matches!(&self.steps[..], [Step::Name(name)] if matches!(&**name, "priority" | "Priority"))
    }
}
