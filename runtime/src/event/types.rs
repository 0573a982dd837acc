//! The name of a type of event, as suppliers offer it and consumers ask for it.

use std::sync::Arc;

use crate::data::schema::Method;

/// An estimate of the memory that an [`EventType`] takes beside the bytes of its names.
const OVERHEAD_BYTES: usize = 96;

/// The names of a trait and its method, or the family and the type of a structured event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct EventType {
    pub family: Arc<str>,
    pub name: Arc<str>,
}

impl EventType {
    /// The type of the events of `method`.
    pub fn of(method: &Method) -> Self {
        Self { family: method.family().into(), name: method.name().into() }
    }

    /// Whether this is the type of the events of `method`.
    pub fn is(&self, method: &Method) -> bool {
        *self.family == *method.family() && *self.name == *method.name()
    }

    /// About how many bytes of memory the type takes, by which lists of types are limited.
    pub fn size(&self) -> usize {
        OVERHEAD_BYTES + self.family.len() + self.name.len()
    }
}
