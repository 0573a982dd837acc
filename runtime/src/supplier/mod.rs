//! Sending events.
//!
//! Every supplier has the functions of this module as methods, unless one of its events has taken
//! the name. The function still works then: `fanfare::supplier::close(quotes)`.

mod builder;
mod controls;
mod error;
pub(crate) mod port;
mod send;
mod structured;
pub(crate) mod wrapper;

pub use builder::SupplierBuilder;
pub use controls::{asynchronous, close, flush, id, nonblocking, stats, timeout, wait_for_consumers};
pub use error::{CloseError, CloseReport, SendError, Unfinished};
pub use port::View;
pub use send::Supplier;
pub(crate) use send::end_burst;
pub use structured::{StructuredAsyncSupplier, StructuredSupplier};
