//! What a node reports about itself: counters, notices, listings and metrics.

pub(crate) mod listing;
pub(crate) mod metrics;
pub(crate) mod notice;
pub(crate) mod outcome;
pub(crate) mod stats;
