//! Typed events fanned out over reliable UDP multicast, with no broker.
//!
//! Annotate a trait with [`interface`], open a [`Node`], and get suppliers and consumers from it.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! #[fanfare::interface]
//! pub trait Quotes {
//!     fn quote(&mut self, symbol: &str, price: f64);
//! }
//!
//! struct Printer;
//!
//! impl Quotes for Printer {
//!     fn quote(&mut self, symbol: &str, price: f64) {
//!         println!("{symbol} {price}");
//!     }
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let node = fanfare::Node::from_env()?;
//! let mut consumer = node.consumer("market.*").open::<QuotesConsumer>()?;
//! let mut quotes = node.supplier("market.nyse").open::<QuotesSupplier>()?;
//! quotes.quote("ACME", 103.5)?;
//! quotes.close()?;
//! consumer.dispatch(&mut Printer, Duration::from_secs(1))?;
//! # Ok(())
//! # }
//! ```

// Lets the macros' absolute paths resolve in this crate too.
extern crate self as fanfare;

mod codec;
mod config;
pub mod consumer;
pub mod directory;
pub mod doctor;
mod engine;
mod error;
mod event;
mod filter;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod ids;
mod inbox;
pub mod limits;
mod listing;
mod metrics;
mod node;
mod notice;
mod outcome;
pub mod raw;
pub mod relay;
mod schema;
mod short;
#[cfg(test)]
mod simulator;
mod sorter;
mod stats;
mod structured;
mod subject;
pub mod supplier;
mod sync;
mod text;
mod value;

pub use codec::{ArchiveBuf, archive, unarchive};
pub use config::{Flow, read_keys};
pub use consumer::{
    Batches, Consumer, ConsumerOptions, DeadLetter, RawConsumer, Received, Retry, Running,
    StructuredConsumer, Suspend,
};
pub use directory::Directory;
pub use error::{Error, RecvError};
pub use event::{EventOptions, InvalidEvent, Loss, Meta, Origin, RawEvent, Responder};
pub use fanfare_macros::{data, interface};
pub use fanfare_multicast::seal::{Key, ParseKeyError};
pub use filter::{Filter, FilterError, IntoFilter};
pub use ids::{ConsumerId, NodeId, SupplierId};
pub use node::{Node, NodeBuilder, Notices};
pub use notice::Notice;
pub use outcome::{CloseError, CloseReport, SyncError};
pub use schema::{Archived, Data};
pub use sorter::{Discard, Order, ParsePolicyError};
pub use stats::{ConsumerStats, NodeStats, SupplierStats};
pub use structured::StructuredEvent;
pub use subject::Pattern;
pub use supplier::{Replies, ReplyError, SendError, StructuredSupplier, Supplier};
pub use value::{Fields, FieldsIter, Value, ValueError};

#[doc(hidden)]
#[path = "support.rs"]
pub mod __support;
