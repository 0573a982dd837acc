//! The facts that come with every event.

/// Where an event came from, and when.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Meta {}
