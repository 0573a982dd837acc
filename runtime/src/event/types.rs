//! The name of a kind of event, as suppliers offer it and consumers ask for it.

use std::sync::Arc;

use crate::data::schema::Method;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct EventType {
    pub family: Arc<str>,
    pub name: Arc<str>,
}

impl EventType {
    pub fn of(method: &Method) -> Self {
        Self { family: method.family().into(), name: method.name().into() }
    }

    pub fn is(&self, method: &Method) -> bool {
        (&*self.family, &*self.name) == (method.family(), method.name())
    }

    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        96 + self.family.len() + self.name.len()
    }
}
