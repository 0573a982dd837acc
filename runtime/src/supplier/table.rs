//! A supplier's layouts by tag, each with its options and the filters that are compiled for it.

use crate::data::Layout;
use crate::data::schema::Method;
use crate::engine::Wanted;
use crate::event::kind::Kind;
use crate::filter::{FieldPath, Filter, FilterContext, KeyReader, Program, Verdict};
use crate::{Error, EventOptions};

/// What becomes of an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Sent,
    /// It fails the supplier's own filter.
    Filtered,
    /// No consumer wants it.
    Withheld,
}

#[derive(Debug)]
struct Entry {
    layout: Layout,
    /// What applies unless the event says otherwise.
    options: EventOptions,
    /// The supplier's filter and the consumers', once an event has needed them.
    own: Option<Program>,
    wanted: Option<Vec<Program>>,
    key: Option<KeyReader>,
}

impl Entry {
    fn new(layout: Layout, options: EventOptions) -> Self {
        Self { layout, options, own: None, wanted: None, key: None }
    }

    fn priority(&self) -> i16 {
        if let Layout::Typed(method) = &self.layout { method.priority() } else { 0 }
    }

    fn needs_marks(&self) -> bool {
        self.options.is_timed()
            || self.options.removal
            || self.options.priority.is_some_and(|priority| priority != self.priority())
    }
}

#[derive(Debug)]
pub(super) struct Table {
    entries: Vec<Entry>,
    /// The options of the supplier and its subject.
    defaults: EventOptions,
    filter: Option<Filter>,
    filter_at_source: bool,
    wanted: Wanted,
    /// Whether the options of some layout take extensions.
    has_options: bool,
    /// Whether one of the layouts is [`Layout::Extended`].
    marked: bool,
    /// Whether events are appended under the stream's lock, for its history or its groups.
    locking: bool,
    /// The field that is an event's key, unless that is each method's own.
    pub key: Option<FieldPath>,
}

impl Table {
    /// The table of a new supplier. It refuses options and a filter that do not fit the interface.
    pub fn new<K: Kind>(
        defaults: EventOptions,
        filter: Option<Filter>,
        filter_at_source: bool,
    ) -> Result<Self, Error> {
        defaults.check().map_err(|why| Error::invalid(format!("for the supplier, {why}")))?;
        if defaults.id.is_some() {
            return Err(Error::invalid("an id names one event; give it with `supplier.with(options)`"));
        }
        if defaults.origin.is_some() {
            return Err(Error::invalid(
                "an origin is that of one event; give it with `supplier.with(options)`",
            ));
        }
        let mut entries = Vec::new();
        if let Some(methods) = K::shared_methods().map_err(Error::invalid)? {
            if let Some(filter) = &filter {
                let methods: Vec<_> = methods.iter().map(|method| Method::clone(method)).collect();
                filter.check(&methods).map_err(Error::invalid)?;
            }
            entries.reserve_exact(methods.len());
            for (method, declared) in methods.into_iter().zip(K::DECLARED) {
                let priority = declared.has_priority.then(|| method.priority());
                let options =
                    EventOptions { priority, ttl: declared.ttl, ..EventOptions::new() }.or(defaults);
                let refuse = |why| Error::invalid(format!("for the method `{}`, {why}", method.name()));
                options.check().map_err(refuse)?;
                entries.push(Entry::new(Layout::Typed(method), options));
            }
        } else {
            entries.push(Entry::new(Layout::Structured, defaults));
        }
        let (has_options, wanted) = (entries.iter().any(Entry::needs_marks), Wanted::Everything);
        let mut table = Self {
            entries,
            defaults,
            filter,
            filter_at_source,
            wanted,
            has_options,
            marked: false,
            locking: false,
            key: None,
        };
        if has_options {
            table.add(Layout::Extended);
        }
        Ok(table)
    }

    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.entries.iter().map(|entry| &entry.layout)
    }

    /// Adds a layout that the stream has described, and returns its tag.
    pub fn add(&mut self, layout: Layout) -> u16 {
        self.marked |= layout == Layout::Extended;
        self.entries.push(Entry::new(layout, self.defaults));
        self.entries.len() as u16 - 1
    }

    pub fn is_marked(&self) -> bool {
        self.marked
    }

    /// The options of the events with this tag, and the priority that their layout implies.
    pub fn options(&self, tag: u16) -> (EventOptions, i16) {
        let entry = &self.entries[usize::from(tag)];
        (entry.options, entry.priority())
    }

    /// The options of a method. Structured events share theirs, whatever their type.
    pub fn options_of(&self, name: &str) -> Option<EventOptions> {
        let is_named = |entry: &&Entry| match &entry.layout {
            Layout::Typed(method) => method.name() == name,
            layout => *layout == Layout::Structured,
        };
        self.entries.iter().find(is_named).map(|entry| entry.options)
    }

    pub fn want(&mut self, wanted: Wanted) {
        self.wanted = match wanted {
            Wanted::Matching(filters) if !self.filter_at_source || filters.iter().any(Filter::is_all) => {
                Wanted::Everything
            }
            wanted => wanted,
        };
        self.entries.iter_mut().for_each(|entry| entry.wanted = None);
    }

    pub fn has_own_filter(&self) -> bool {
        self.filter.is_some()
    }

    /// Whether every event is sent.
    pub fn sends_all(&self) -> bool {
        self.filter.is_none() && matches!(self.wanted, Wanted::Everything)
    }

    /// Whether every event is sent, and as a bare record unless it has options of its own.
    pub fn is_plain(&self) -> bool {
        self.sends_all() && !self.has_options && !self.locking
    }

    pub fn is_locking(&self) -> bool {
        self.locking
    }

    pub fn set_locking(&mut self, locking: bool) {
        self.locking = locking;
    }

    pub fn layout(&self, tag: u16) -> &Layout {
        &self.entries[usize::from(tag)].layout
    }

    /// `None` while nothing needs the keys.
    pub fn key_reader(&mut self, tag: u16) -> Option<&KeyReader> {
        let Entry { layout, key, .. } = &mut self.entries[usize::from(tag)];
        self.locking.then(|| &*key.get_or_insert_with(|| KeyReader::new(layout, self.key.as_ref())))
    }

    pub fn judge(&mut self, tag: u16, payload: &[u8], facts: &FilterContext<'_>) -> Fate {
        let Entry { layout, own, wanted, .. } = &mut self.entries[usize::from(tag)];
        let passes = |program: &Program| program.eval(payload, facts) == Verdict::Match;
        if self
            .filter
            .as_ref()
            .is_some_and(|filter| !passes(own.get_or_insert_with(|| filter.compile(layout))))
        {
            return Fate::Filtered;
        }
        let is_wanted = match &self.wanted {
            Wanted::Everything => true,
            Wanted::Nothing => false,
            Wanted::Matching(filters) => {
                let compile = || filters.iter().map(|filter| filter.compile(layout)).collect();
                wanted.get_or_insert_with(compile).iter().any(passes)
            }
        };
        if is_wanted { Fate::Sent } else { Fate::Withheld }
    }
}
