//! Sending events.
//!
//! Every supplier has the functions of this module as methods, unless one of its events has taken
//! the name. The function still works then: `fanfare::supplier::close(quotes)`.

mod builder;
mod controls;
mod error;
pub(crate) mod port;
mod pull;
mod report;
pub(crate) mod request;
mod send;
mod sequence;
mod slow_path;
mod stage;
mod structured;
mod sync;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod wrapper;

pub use builder::SupplierBuilder;
pub use controls::{
    asynchronous, close, close_async, commit, commit_async, effective_options, flush, has_consumers, id,
    nonblocking, sequence, stats, timeout, wait_for_consumers, with,
};
pub use error::SendError;
pub use port::View;
pub use pull::{PullError, Pulled, Pulling, pull, pull_from};
pub use request::{Replies, ReplyError};
pub use send::Supplier;
pub(crate) use send::end_burst;
pub use sequence::Sequence;
pub use structured::{StructuredAsyncSupplier, StructuredSupplier};
pub use sync::{sync, sync_async};

pub use crate::observe::outcome::{CloseError, CloseReport, SyncError, Unfinished};
